// Package runner says what a backend is: a place where jobs run. Commands, the web page and the SDK use
// one without asking which it is. What can be written once above every backend, such as waiting, stands here.
//
// A job is prepared once, by package prepare, and then handed to a backend:
//
//	jobs, err := runner.Submit(ctx, home, backend, request, runner.Console{})
package runner

import (
	"context"
	"errors"
	"io"
	"time"

	"handcar/initializer"
	"handcar/runner/chart"
	"handcar/runner/compare"
	"handcar/runner/gc"
	"handcar/runner/gpu"
	"handcar/runner/host"
	"handcar/runner/outputs"
	"handcar/runner/prepare"
	"handcar/runner/results"
	"handcar/runner/terminal"
	"handcar/spec"
	"handcar/store"
)

// Backend is a place where jobs run. It is safe for concurrent use. One that lacks some abilities embeds Unsupported.
type Backend interface {
	Info() Info
	prepare.Target
	Records
	Control
	Terminals
	Results
	Sweeps
	Machine
}

// Info is what a command must know in order to speak of a backend's jobs.
type Info struct {
	// Namespace is the one that a name without a namespace is in.
	Namespace string
	// Flags choose this backend on the command line.
	Flags string
	// Terminal says that keys can reach a job.
	Terminal bool
}

// Records reads jobs' records and logs. A job that does not exist gives store.ErrNotFound.
type Records interface {
	Job(ctx context.Context, id spec.ID) (store.Job, error)
	// EachJob visits the matching jobs, in the filter's order.
	EachJob(ctx context.Context, filter store.Filter, visit func(store.Job) error) error
	// Count ignores the filter's offset and limit.
	Count(ctx context.Context, filter store.Filter) (int, error)
	Table(ctx context.Context, query results.Query) (results.Table, error)
	Events(ctx context.Context, job store.Job) ([]store.Event, error)
	// Logs copies a step's log to out. A step that has not started has an empty one.
	Logs(ctx context.Context, id spec.ID, options LogOptions, out io.Writer) error
	// Watch calls look now, and again whenever a job may have changed, until look is done.
	Watch(ctx context.Context, look func() (done bool, err error)) error
}

// Control starts and ends jobs. A nil grace means each job's own.
type Control interface {
	// Submit takes all of the batch's jobs, or none.
	Submit(ctx context.Context, batch *prepare.Batch, console Console) ([]store.Job, error)
	// Preview refuses what Submit would, and changes nothing.
	Preview(ctx context.Context, batch *prepare.Batch, log io.Writer) (Preview, error)
	// Rerun repeats one of this backend's own jobs, with the credentials in environ.
	Rerun(ctx context.Context, again prepare.Rerun, environ []string) ([]store.Job, error)
	// Halt stops or suspends jobs, as to says, and returns when their processes are gone.
	Halt(ctx context.Context, ids []spec.ID, to store.Status, grace *time.Duration) error
	// StopSeen is Halt for a job that was shown a while ago. It refuses one that has been replaced or restarted since.
	StopSeen(ctx context.Context, seen store.Seen) error
	// Resume queues all of the jobs again, or none.
	Resume(ctx context.Context, ids []spec.ID, with spec.ResumeFlags) error
	Annotate(ctx context.Context, id spec.ID, change store.Annotation) error
	Delete(ctx context.Context, ids []spec.ID, grace *time.Duration) error
	// Prune removes finished jobs' outputs, and skips a job whose outputs may still be needed.
	Prune(ctx context.Context, ids []spec.ID, options gc.PruneOptions) ([]gc.Pruned, error)
}

// Console is the submitter's terminal and input, for a single job that it stays attached to.
type Console struct {
	Window terminal.Size
	// Attached says that the submitter stays to watch its one job, and so may soon run it again.
	Attached bool
	// Keyboard says that the submitter will pass keys on; Input is set instead when its input is piped.
	Keyboard bool
	Input    io.Reader
	// Log is told of slow work that comes before the jobs are taken.
	Log io.Writer
}

// Preview is what a dry run shows. It holds no credential.
type Preview struct {
	Manifests []any
	// AsList says that the manifests belong together, as one Kubernetes List.
	AsList  bool
	Notices []string
}

// Terminals joins a user's terminal to a job.
type Terminals interface {
	// ShowWindow says that a terminal of this size is attached.
	ShowWindow(ctx context.Context, id spec.ID, size terminal.Size) error
	SendKeys(ctx context.Context, id spec.ID, keys []byte) error
	// InterruptDebugger types Ctrl-C at a debugger's prompt, and reports whether the job is at one.
	InterruptDebugger(ctx context.Context, id spec.ID) (bool, error)
	// FetchProgress says how far an initializer has come, if it has said so.
	FetchProgress(ctx context.Context, id spec.ID, step string) (progress initializer.Progress, known bool)
}

// ErrLinksOutside is why OpenOutput refuses a symbolic link.
var ErrLinksOutside = errors.New("is a link to a file outside the job")

// Results reads what jobs wrote and reported.
type Results interface {
	Outputs(ctx context.Context, job store.Job) ([]outputs.File, error)
	OpenOutput(ctx context.Context, job store.Job, output outputs.File) (io.ReadSeekCloser, error)
	MetricNames(ctx context.Context, job store.Job) ([]string, error)
	// EachRun visits the points of the named metrics, or of all, in runs of bounded length.
	EachRun(ctx context.Context, job store.Job, visit func(store.History) error, names ...string) error
	// Curve thins a metric to about so many points.
	Curve(ctx context.Context, job store.Job, name string, about int) (store.Curve, error)
	// Chart lays out one metric of some jobs for the web page, and ChartReadings gives their exact values at one place.
	Chart(ctx context.Context, query chart.Query) (*chart.Layout, error)
	ChartReadings(ctx context.Context, query chart.Query, x float64) ([]chart.Reading, error)
	// ImageNames lists the names under which the job logged images, and Images those of one name.
	ImageNames(ctx context.Context, job store.Job) ([]string, error)
	Images(ctx context.Context, job store.Job, name string) ([]store.Image, error)
	ReadImage(ctx context.Context, job store.Job, id int64) ([]byte, error)
	// PickMetrics picks metrics, each NAME or NAME=REGEX, from the logs of jobs that have ended: of all, or of none.
	PickMetrics(ctx context.Context, jobs []store.Job, picks []string) (notices []string, err error)
	Compare(ctx context.Context, a, b store.Job) (compare.Report, error)
	Contents(ctx context.Context, job store.Job) (compare.Contents, error)
}

// Why a rerun with a prepare.Retry or a prepare.NextTrial is refused.
var (
	ErrTrialTaken   = errors.New("the trial has been rerun or resumed meanwhile")
	ErrSweepStopped = errors.New("the sweep was stopped meanwhile")
)

// Sweeps keeps sweeps. Package sweep ranks them.
type Sweeps interface {
	// Sweeps returns those of a namespace, or with "" of all, newest first.
	Sweeps(ctx context.Context, namespace string) ([]store.Sweep, error)
	Sweep(ctx context.Context, id spec.ID) (store.Sweep, error)
	// SweepOf returns nil for a job that is no trial.
	SweepOf(ctx context.Context, job store.Job) (*store.Sweep, error)
	Trials(ctx context.Context, sweep store.Sweep) ([]store.Trial, error)
	// CountStop adds one to the sweep's Stops, which ends the retries that are under way. It submits no more trials.
	CountStop(ctx context.Context, id spec.ID) error
	// ExtendSweep gives a sweep more trials or time, and lets one that has ended go on.
	ExtendSweep(ctx context.Context, id spec.ID, more Extension) error
}

// Extension is what a sweep is given later. Zero adds nothing.
type Extension struct {
	Settings int
	// BudgetSeconds count from now.
	BudgetSeconds float64
}

// Machine describes the host that the jobs share.
type Machine interface {
	// Revision changes whenever a record does.
	Revision(ctx context.Context) (string, error)
	Capacity(ctx context.Context) (host.Config, error)
	GPUs(ctx context.Context) ([]GPUState, error)
}

// GPUState is a device, and its use by anyone's work.
type GPUState struct {
	gpu.Device
	// Percent is null where the driver does not say.
	Percent    *int  `json:"percent"`
	Processes  int   `json:"processes"`
	MemoryUsed int64 `json:"memoryUsed"`
}

// Submit prepares the request in this machine's home, and hands its jobs to the backend.
func Submit(ctx context.Context, home *store.Store, to Backend, request prepare.Request, console Console) ([]store.Job, error) {
	batch, err := prepare.Jobs(ctx, home, request, to)
	if err != nil {
		return nil, err
	}
	jobs, err := to.Submit(ctx, batch, console)
	return jobs, errors.Join(err, batch.Close())
}

// Jobs returns the matching jobs, in the filter's order.
func Jobs(ctx context.Context, b Records, filter store.Filter) ([]store.Job, error) {
	jobs := []store.Job{}
	err := b.EachJob(ctx, filter, func(job store.Job) error {
		jobs = append(jobs, job)
		return nil
	})
	return jobs, err
}
