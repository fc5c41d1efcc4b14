package local

import (
	"context"

	"handcar/runner/compare"
	"handcar/spec"
	"handcar/store"
)

// The methods of runner.Backend that only read. The store answers at once, so few heed their context.

func (r *Runner) EachJob(_ context.Context, filter store.Filter, visit func(store.Job) error) error {
	return r.Store.EachJob(filter, visit)
}

func (r *Runner) Job(_ context.Context, id spec.ID) (store.Job, error) { return r.Store.Job(id) }

func (r *Runner) Count(_ context.Context, filter store.Filter) (int, error) {
	return r.Store.Count(filter)
}

func (r *Runner) Events(_ context.Context, job store.Job) ([]store.Event, error) {
	return r.Store.Events(job)
}

func (r *Runner) MetricNames(_ context.Context, job store.Job) ([]string, error) {
	return r.Store.MetricNames(job)
}

func (r *Runner) EachRun(_ context.Context, job store.Job, visit func(store.History) error, names ...string) error {
	return r.Store.EachRun(job, visit, names...)
}

func (r *Runner) Curve(_ context.Context, job store.Job, name string, about int) (store.Curve, error) {
	return r.Store.Curve(job, name, about)
}

func (r *Runner) ImageNames(_ context.Context, job store.Job) ([]string, error) {
	return r.Store.ImageNames(job)
}

func (r *Runner) Images(_ context.Context, job store.Job, name string) ([]store.Image, error) {
	return r.Store.Images(job, name)
}

func (r *Runner) ReadImage(_ context.Context, job store.Job, id int64) ([]byte, error) {
	return r.Store.ReadImage(job, id)
}

func (r *Runner) Contents(ctx context.Context, job store.Job) (compare.Contents, error) {
	return compare.ContentsOf(ctx, r.Store, job)
}

func (r *Runner) Compare(_ context.Context, a, b store.Job) (compare.Report, error) {
	return compare.Jobs(r.Store, a, b)
}

func (r *Runner) Sweeps(_ context.Context, namespace string) ([]store.Sweep, error) {
	return r.Store.Sweeps(namespace)
}

func (r *Runner) Sweep(_ context.Context, id spec.ID) (store.Sweep, error) { return r.Store.Sweep(id) }

func (r *Runner) SweepOf(_ context.Context, job store.Job) (*store.Sweep, error) {
	return r.Store.SweepOf(job)
}

func (r *Runner) Trials(_ context.Context, sweep store.Sweep) ([]store.Trial, error) {
	return r.Store.Trials(sweep)
}
