package runner

import (
	"context"
	"errors"
	"fmt"
	"io"

	"handcar/initializer"
	"handcar/runner/chart"
	"handcar/runner/compare"
	"handcar/runner/gc"
	"handcar/runner/host"
	"handcar/runner/outputs"
	"handcar/runner/prepare"
	"handcar/runner/terminal"
	"handcar/spec"
	"handcar/store"
)

// Unsupported answers, with errors.ErrUnsupported, the calls that a backend can do without. Its value names the backend.
type Unsupported string

// Cannot words the error.
func (u Unsupported) Cannot(what string) error {
	return fmt.Errorf("%w: %s cannot %s", errors.ErrUnsupported, string(u), what)
}

func (Unsupported) FetchProgress(context.Context, spec.ID, string) (initializer.Progress, bool) {
	return initializer.Progress{}, false
}

func (u Unsupported) Rerun(context.Context, prepare.Rerun, []string) ([]store.Job, error) {
	return nil, u.Cannot("rerun its own jobs")
}

func (u Unsupported) Resume(context.Context, []spec.ID, spec.ResumeFlags) error {
	return u.Cannot("resume a job")
}

func (u Unsupported) Prune(context.Context, []spec.ID, gc.PruneOptions) ([]gc.Pruned, error) {
	return nil, u.Cannot("prune outputs")
}

func (u Unsupported) ShowWindow(context.Context, spec.ID, terminal.Size) error {
	return u.Cannot("attach a terminal")
}

func (u Unsupported) SendKeys(context.Context, spec.ID, []byte) error {
	return u.Cannot("attach a terminal")
}

func (u Unsupported) InterruptDebugger(context.Context, spec.ID) (bool, error) {
	return false, u.Cannot("attach a terminal")
}

func (u Unsupported) Outputs(context.Context, store.Job) ([]outputs.File, error) {
	return nil, u.Cannot("list outputs")
}

func (u Unsupported) OpenOutput(context.Context, store.Job, outputs.File) (io.ReadSeekCloser, error) {
	return nil, u.Cannot("read outputs")
}

func (u Unsupported) MetricNames(context.Context, store.Job) ([]string, error) {
	return nil, u.Cannot("read metrics")
}

func (u Unsupported) PickMetrics(context.Context, []store.Job, []string) ([]string, error) {
	return nil, u.Cannot("pick metrics from a log")
}

func (u Unsupported) EachRun(context.Context, store.Job, func(store.History) error, ...string) error {
	return u.Cannot("read metrics")
}

func (u Unsupported) Curve(context.Context, store.Job, string, int) (store.Curve, error) {
	return store.Curve{}, u.Cannot("read metrics")
}

func (u Unsupported) Chart(context.Context, chart.Query) (*chart.Layout, error) {
	return nil, u.Cannot("read metrics")
}

func (u Unsupported) ChartReadings(context.Context, chart.Query, float64) ([]chart.Reading, error) {
	return nil, u.Cannot("read metrics")
}

func (u Unsupported) ImageNames(context.Context, store.Job) ([]string, error) {
	return nil, u.Cannot("read images")
}

func (u Unsupported) Images(context.Context, store.Job, string) ([]store.Image, error) {
	return nil, u.Cannot("read images")
}

func (u Unsupported) ReadImage(context.Context, store.Job, int64) ([]byte, error) {
	return nil, u.Cannot("read images")
}

func (u Unsupported) Contents(context.Context, store.Job) (compare.Contents, error) {
	return compare.Contents{}, u.Cannot("read a job's code and packages")
}

func (u Unsupported) Compare(context.Context, store.Job, store.Job) (compare.Report, error) {
	return compare.Report{}, u.Cannot("compare jobs")
}

func (u Unsupported) Sweeps(context.Context, string) ([]store.Sweep, error) {
	return nil, u.Cannot("keep sweeps")
}

func (u Unsupported) Sweep(context.Context, spec.ID) (store.Sweep, error) {
	return store.Sweep{}, u.Cannot("keep sweeps")
}

func (u Unsupported) SweepOf(context.Context, store.Job) (*store.Sweep, error) {
	return nil, u.Cannot("keep sweeps")
}

func (u Unsupported) Trials(context.Context, store.Sweep) ([]store.Trial, error) {
	return nil, u.Cannot("keep sweeps")
}

func (u Unsupported) CountStop(context.Context, spec.ID) error {
	return u.Cannot("keep sweeps")
}

func (u Unsupported) ExtendSweep(context.Context, spec.ID, Extension) error {
	return u.Cannot("keep sweeps")
}

func (u Unsupported) Revision(context.Context) (string, error) {
	return "", u.Cannot("announce changes")
}

func (u Unsupported) Capacity(context.Context) (host.Config, error) {
	return host.Config{}, u.Cannot("describe its machines")
}

func (u Unsupported) GPUs(context.Context) ([]GPUState, error) {
	return nil, u.Cannot("describe its machines")
}

func (u Unsupported) Annotate(context.Context, spec.ID, store.Annotation) error {
	return u.Cannot("change a job's labels or note")
}
