package ssh

import (
	"context"
	"time"

	"handcar/initializer"
	"handcar/runner"
	"handcar/runner/chart"
	"handcar/runner/compare"
	"handcar/runner/gc"
	"handcar/runner/host"
	"handcar/runner/outputs"
	"handcar/runner/prepare"
	"handcar/runner/results"
	"handcar/runner/terminal"
	"handcar/spec"
	"handcar/store"
)

// The methods of runner.Backend that are one call each. ask and tell repeat a call after a lost connection;
// once does not.

func (h *Host) once(ctx context.Context, method string, args []any, results ...any) error {
	return h.unlessLost(h.call(ctx, method, args, results...))
}

func (h *Host) Job(ctx context.Context, id spec.ID) (store.Job, error) {
	return ask[store.Job](ctx, h, "Job", id)
}

func (h *Host) EachJob(ctx context.Context, filter store.Filter, visit func(store.Job) error) error {
	return each(ctx, h, "EachJob", visit, filter)
}

func (h *Host) Count(ctx context.Context, filter store.Filter) (int, error) {
	return ask[int](ctx, h, "Count", filter)
}

func (h *Host) Table(ctx context.Context, query results.Query) (results.Table, error) {
	return ask[results.Table](ctx, h, "Table", query)
}

func (h *Host) Events(ctx context.Context, job store.Job) ([]store.Event, error) {
	return ask[[]store.Event](ctx, h, "Events", job)
}

// Rerun leaves this shell's credentials here. The job has its parent's, and the host's.
func (h *Host) Rerun(ctx context.Context, again prepare.Rerun, _ []string) (jobs []store.Job, err error) {
	err = h.once(ctx, "Rerun", []any{again}, &jobs)
	return jobs, err
}

func (h *Host) Halt(ctx context.Context, ids []spec.ID, to store.Status, grace *time.Duration) error {
	return h.tell(ctx, "Halt", ids, to, grace)
}

func (h *Host) Resume(ctx context.Context, ids []spec.ID, with spec.ResumeFlags) error {
	return h.once(ctx, "Resume", []any{ids, with})
}

func (h *Host) InterruptDebugger(ctx context.Context, id spec.ID) (atPrompt bool, err error) {
	err = h.once(ctx, "InterruptDebugger", []any{id}, &atPrompt)
	return atPrompt, err
}

func (h *Host) Annotate(ctx context.Context, id spec.ID, change store.Annotation) error {
	return h.tell(ctx, "Annotate", id, change)
}

func (h *Host) Delete(ctx context.Context, ids []spec.ID, grace *time.Duration) error {
	return h.once(ctx, "Delete", []any{ids, grace})
}

func (h *Host) ShowWindow(ctx context.Context, id spec.ID, size terminal.Size) error {
	return h.tell(ctx, "ShowWindow", id, size)
}

func (h *Host) SendKeys(ctx context.Context, id spec.ID, keys []byte) error {
	return h.once(ctx, "SendKeys", []any{id, keys})
}

func (h *Host) FetchProgress(ctx context.Context, id spec.ID, step string) (initializer.Progress, bool) {
	var progress *initializer.Progress
	if err := h.once(ctx, "FetchProgress", []any{id, step}, &progress); err != nil || progress == nil {
		return initializer.Progress{}, false
	}
	return *progress, true
}

func (h *Host) Outputs(ctx context.Context, job store.Job) ([]outputs.File, error) {
	return ask[[]outputs.File](ctx, h, "Outputs", job)
}

func (h *Host) MetricNames(ctx context.Context, job store.Job) ([]string, error) {
	return ask[[]string](ctx, h, "MetricNames", job)
}

func (h *Host) EachRun(ctx context.Context, job store.Job, visit func(store.History) error, names ...string) error {
	return each(ctx, h, "EachRun", visit, job, names)
}

func (h *Host) Curve(ctx context.Context, job store.Job, name string, about int) (store.Curve, error) {
	return ask[store.Curve](ctx, h, "Curve", job, name, about)
}

func (h *Host) Chart(ctx context.Context, query chart.Query) (*chart.Layout, error) {
	return ask[*chart.Layout](ctx, h, "Chart", query)
}

func (h *Host) ChartReadings(ctx context.Context, query chart.Query, x float64) ([]chart.Reading, error) {
	return ask[[]chart.Reading](ctx, h, "ChartReadings", query, x)
}

func (h *Host) ImageNames(ctx context.Context, job store.Job) ([]string, error) {
	return ask[[]string](ctx, h, "ImageNames", job)
}

func (h *Host) Images(ctx context.Context, job store.Job, name string) ([]store.Image, error) {
	return ask[[]store.Image](ctx, h, "Images", job, name)
}

func (h *Host) ReadImage(ctx context.Context, job store.Job, id int64) ([]byte, error) {
	return ask[[]byte](ctx, h, "ReadImage", job, id)
}

func (h *Host) Compare(ctx context.Context, a, b store.Job) (compare.Report, error) {
	return ask[compare.Report](ctx, h, "Compare", a, b)
}

func (h *Host) Contents(ctx context.Context, job store.Job) (compare.Contents, error) {
	return ask[compare.Contents](ctx, h, "Contents", job)
}

func (h *Host) Sweeps(ctx context.Context, namespace string) ([]store.Sweep, error) {
	return ask[[]store.Sweep](ctx, h, "Sweeps", namespace)
}

func (h *Host) Sweep(ctx context.Context, id spec.ID) (store.Sweep, error) {
	return ask[store.Sweep](ctx, h, "Sweep", id)
}

func (h *Host) SweepOf(ctx context.Context, job store.Job) (*store.Sweep, error) {
	return ask[*store.Sweep](ctx, h, "SweepOf", job)
}

func (h *Host) Trials(ctx context.Context, sweep store.Sweep) ([]store.Trial, error) {
	return ask[[]store.Trial](ctx, h, "Trials", sweep)
}

func (h *Host) CountStop(ctx context.Context, id spec.ID) error { return h.tell(ctx, "CountStop", id) }

func (h *Host) ExtendSweep(ctx context.Context, id spec.ID, more runner.Extension) error {
	return h.once(ctx, "ExtendSweep", []any{id, more})
}

func (h *Host) Revision(ctx context.Context) (string, error) { return ask[string](ctx, h, "Revision") }

func (h *Host) Capacity(ctx context.Context) (host.Config, error) {
	return ask[host.Config](ctx, h, "Capacity")
}

func (h *Host) GPUs(ctx context.Context) ([]runner.GPUState, error) {
	return ask[[]runner.GPUState](ctx, h, "GPUs")
}

func (h *Host) Prune(ctx context.Context, ids []spec.ID, options gc.PruneOptions) ([]gc.Pruned, error) {
	return ask[[]gc.Pruned](ctx, h, "Prune", ids, options)
}

func (h *Host) PickMetrics(ctx context.Context, jobs []store.Job, picks []string) ([]string, error) {
	return ask[[]string](ctx, h, "PickMetrics", jobs, picks)
}

// ForeignJob implements runner.Place.
func (h *Host) ForeignJob(ctx context.Context, id spec.ID) (job store.Job, submission *store.Submission, err error) {
	err = h.persist(func() error { return h.call(ctx, "ForeignJob", []any{id}, &job, &submission) })
	return job, submission, err
}
