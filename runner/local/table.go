package local

import (
	"context"

	"handcar/runner/gc"
	"handcar/runner/results"
	"handcar/store"
)

// Table implements runner.Records.
func (r *Runner) Table(ctx context.Context, query results.Query) (results.Table, error) {
	return results.Build(ctx, r, query)
}

// Metrics implements results.Source.
func (r *Runner) Metrics(_ context.Context, job store.Job) ([]store.Metric, error) {
	return r.Store.Metrics(job)
}

// DiskUsage implements results.Source.
func (r *Runner) DiskUsage(_ context.Context, job store.Job) (int64, error) {
	return gc.JobSize(r.Store.Home, job.ID), nil
}
