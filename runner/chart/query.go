package chart

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"handcar/spec"
	"handcar/store"
)

// Query asks for one metric of some runs.
type Query struct {
	Metric string
	// A run is a job, or several whose mean is wanted.
	Runs      [][]spec.ID
	ByTime    bool
	Smoothing float64
	Window    Window
	Options   Options
	// Drawn differs each time that the chart has been redrawn, so that readings then come from the new points.
	Drawn string
}

// Source is what a chart is read from.
type Source interface {
	Job(ctx context.Context, id spec.ID) (store.Job, error)
	Events(ctx context.Context, job store.Job) ([]store.Event, error)
	EachRun(ctx context.Context, job store.Job, visit func(store.History) error, names ...string) error
}

// Draw returns nil where there are no points. It holds only a few runs' histories at a time.
func Draw(ctx context.Context, source Source, q Query) (*Layout, error) {
	// A stretch gives two points, so this is one for each pixel.
	outlines, err := eachSeries(ctx, source, q, func(series Series) Outline { return series.Outline(q.Window, q.Options.Width/2) })
	return Lay(outlines, q.Options), err
}

// eachSeries reads the runs side by side, and gathers what keep makes of each series, in the runs' order.
func eachSeries[T any](ctx context.Context, source Source, q Query, keep func(Series) T) ([]T, error) {
	kept := make([][]T, len(q.Runs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(4, runtime.GOMAXPROCS(0)))
	for run := range q.Runs {
		group.Go(func() error {
			all, err := seriesOfRun(ctx, source, q, run)
			for _, series := range all {
				series.Smooth(q.Smoothing)
				kept[run] = append(kept[run], keep(series))
			}
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(kept...), err
}

func seriesOfRun(ctx context.Context, source Source, q Query, run int) ([]Series, error) {
	var members [][]Series
	for _, id := range q.Runs[run] {
		attempts, err := seriesOfJob(ctx, source, q, run, id)
		if err != nil {
			return nil, err
		}
		members = append(members, attempts)
	}
	if len(members) == 1 {
		return members[0], nil
	}
	return Mean(run, members), nil
}

func seriesOfJob(ctx context.Context, source Source, q Query, run int, id spec.ID) ([]Series, error) {
	job, err := source.Job(ctx, id)
	if err != nil {
		return nil, err
	}
	builder := Builder{Run: run, OverTime: q.ByTime}
	if q.ByTime {
		events, err := source.Events(ctx, job)
		if err != nil {
			return nil, err
		}
		// Time counts from the start of training, so that a download or a build does not set a job back.
		if i := slices.IndexFunc(events, func(event store.Event) bool { return event.Status == store.Running }); i >= 0 {
			builder.Start = events[i].Time
		}
	}
	err = source.EachRun(ctx, job, func(history store.History) error {
		builder.Add(history.Points)
		return ctx.Err()
	}, q.Metric)
	return builder.Series(), err
}

// Cursor reads exact values. It keeps the histories of the one chart that was last pointed at, for a minute after that.
type Cursor struct {
	mutex  sync.Mutex
	key    string
	series []Series
	expiry *time.Timer
}

// Read returns each series' value at this x.
func (c *Cursor) Read(ctx context.Context, source Source, q Query, x float64) ([]Reading, error) {
	all, err := c.seriesOf(ctx, source, q)
	read := Series.At
	if q.Options.OverTime {
		read = Series.During
	}
	readings := []Reading{}
	for _, series := range all {
		if reading, found := read(series, x); found {
			readings = append(readings, reading)
		}
	}
	return readings, err
}

func (c *Cursor) seriesOf(ctx context.Context, source Source, q Query) ([]Series, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.expiry == nil {
		c.expiry = time.AfterFunc(time.Minute, c.clear)
	}
	c.expiry.Reset(time.Minute)
	if key := fmt.Sprintf("%#v", q); c.key != key {
		c.key, c.series = "", nil
		series, err := eachSeries(ctx, source, q, func(series Series) Series { return series })
		if err != nil {
			return nil, err
		}
		c.key, c.series = key, series
	}
	return c.series, nil
}

func (c *Cursor) clear() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.key, c.series = "", nil
}
