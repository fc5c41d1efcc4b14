package local

import (
	"context"

	"handcar/runner/chart"
)

func (r *Runner) Chart(ctx context.Context, query chart.Query) (*chart.Layout, error) {
	return chart.Draw(ctx, r, query)
}

func (r *Runner) ChartReadings(ctx context.Context, query chart.Query, x float64) ([]chart.Reading, error) {
	return r.cursor.Read(ctx, r, query, x)
}
