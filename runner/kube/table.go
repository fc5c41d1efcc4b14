package kube

import (
	"context"

	"handcar/runner/results"
	"handcar/store"
)

// Table implements runner.Records.
func (c *Cluster) Table(ctx context.Context, query results.Query) (results.Table, error) {
	return results.Build(ctx, c, query)
}

// Metrics implements results.Source. A cluster keeps only each metric's last value.
func (c *Cluster) Metrics(context.Context, store.Job) ([]store.Metric, error) {
	return nil, c.Cannot("tell a metric's lowest and highest values")
}

// DiskUsage implements results.Source.
func (c *Cluster) DiskUsage(context.Context, store.Job) (int64, error) {
	return 0, c.Cannot("tell a job's size")
}
