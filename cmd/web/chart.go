package web

import (
	"context"
	"errors"
	"math"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"handcar/cmd/web/chart"
	"handcar/spec"
	"handcar/store"
)

// chartQuery asks for one metric of some runs.
type chartQuery struct {
	metric string
	// A run is a job, or several whose mean is wanted.
	runs      [][]spec.ID
	byTime    bool
	smoothing float64
	window    chart.Window
	options   chart.Options
}

// chartQueryOf reads each parameter `job` as a run: NAMESPACE/NAME, or several with commas between.
func chartQueryOf(r *http.Request) (q chartQuery, err error) {
	values := r.URL.Query()
	q.metric, q.byTime = values.Get("metric"), values.Get("x") == "time"
	for _, run := range values["job"] {
		q.runs = append(q.runs, idsOf(strings.Split(run, ",")))
	}
	// A sample of what a job uses has the second for its step.
	ofResource := strings.HasPrefix(q.metric, store.SystemPrefix)
	q.options = chart.Options{
		Logarithmic: values.Get("scale") == "log", Outliers: values.Get("outliers") != "" || ofResource,
		OverTime: q.byTime || ofResource, FromZero: ofResource, Bytes: q.metric == store.SystemMemory || q.metric == store.SystemGPUMemory,
	}
	var errs [5]error
	var width int64
	width, errs[0] = number(r, "width", 600, 100, 8000)
	q.smoothing, errs[1] = decimal(r, "smooth", 0, 0, 0.999)
	q.window.First, errs[2] = decimal(r, "first", math.Inf(-1), math.Inf(-1), math.Inf(1))
	q.window.Last, errs[3] = decimal(r, "last", math.Inf(1), math.Inf(-1), math.Inf(1))
	errs[4] = checkCompared(len(slices.Concat(q.runs...)), 1)
	q.options.Width = int(width)
	return q, errors.Join(errs[:]...)
}

// decimal reads a parameter that may be absent.
func decimal(r *http.Request, name string, absent, least, most float64) (float64, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return absent, nil
	}
	if value, err := strconv.ParseFloat(text, 64); err == nil && value >= least && value <= most {
		return value, nil
	}
	return 0, spec.Invalid("%s is %q; give a number from %g to %g", name, text, least, most)
}

// eachSeries reads the runs side by side, and gathers what keep makes of each series, in the runs' order.
func eachSeries[T any](ctx context.Context, s *Server, q chartQuery, keep func(chart.Series) T) ([]T, error) {
	kept := make([][]T, len(q.runs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(4, runtime.GOMAXPROCS(0)))
	for run := range q.runs {
		group.Go(func() error {
			all, err := s.seriesOfRun(ctx, q, run)
			for _, series := range all {
				series.Smooth(q.smoothing)
				kept[run] = append(kept[run], keep(series))
			}
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(kept...), err
}

func (s *Server) seriesOfRun(ctx context.Context, q chartQuery, run int) ([]chart.Series, error) {
	var members [][]chart.Series
	for _, id := range q.runs[run] {
		attempts, err := s.seriesOfJob(ctx, q, run, id)
		if err != nil {
			return nil, err
		}
		members = append(members, attempts)
	}
	if len(members) == 1 {
		return members[0], nil
	}
	return chart.Mean(run, members), nil
}

func (s *Server) seriesOfJob(ctx context.Context, q chartQuery, run int, id spec.ID) ([]chart.Series, error) {
	job, err := s.backend.Job(ctx, id)
	if err != nil {
		return nil, err
	}
	builder := chart.Builder{Run: run, OverTime: q.byTime}
	if q.byTime {
		events, err := s.backend.Events(ctx, job)
		if err != nil {
			return nil, err
		}
		// Time counts from the start of training, so that a download or a build does not set a job back.
		if i := slices.IndexFunc(events, func(event store.Event) bool { return event.Status == store.Running }); i >= 0 {
			builder.Start = events[i].Time
		}
	}
	err = s.backend.EachRun(ctx, job, func(history store.History) error {
		builder.Add(history.Points)
		return ctx.Err()
	}, q.metric)
	return builder.Series(), err
}

// layChart answers with null where there are no points. It holds only a few runs' histories at a time.
func (s *Server) layChart(r *http.Request) (any, error) {
	q, err := chartQueryOf(r)
	if err != nil {
		return nil, err
	}
	// A stretch gives two points, so this is one for each pixel.
	outlines, err := eachSeries(r.Context(), s, q, func(series chart.Series) chart.Outline { return series.Outline(q.window, q.options.Width/2) })
	return chart.Lay(outlines, q.options), err
}

// readChart answers with each series' exact value at the x in the parameter `at`.
func (s *Server) readChart(r *http.Request) (any, error) {
	q, err := chartQueryOf(r)
	at, atErr := decimal(r, "at", 0, math.Inf(-1), math.Inf(1))
	if err := errors.Join(err, atErr); err != nil {
		return nil, err
	}
	// The page adds the time at which it drew the chart, so histories are read anew once it has been redrawn.
	key := r.URL.Query()
	key.Del("at")
	all, err := s.pointedAt.get(key.Encode(), func() ([]chart.Series, error) {
		return eachSeries(r.Context(), s, q, func(series chart.Series) chart.Series { return series })
	})
	read := chart.Series.At
	if q.options.OverTime {
		read = chart.Series.During
	}
	readings := []chart.Reading{}
	for _, series := range all {
		if reading, found := read(series, at); found {
			readings = append(readings, reading)
		}
	}
	return readings, err
}

// seriesCache keeps the histories of the one chart that was last pointed at, for a minute after that.
type seriesCache struct {
	mutex  sync.Mutex
	key    string
	series []chart.Series
	expiry *time.Timer
}

func (c *seriesCache) get(key string, read func() ([]chart.Series, error)) ([]chart.Series, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.expiry == nil {
		c.expiry = time.AfterFunc(time.Minute, c.clear)
	}
	c.expiry.Reset(time.Minute)
	if c.key != key {
		c.key, c.series = "", nil
		series, err := read()
		if err != nil {
			return nil, err
		}
		c.key, c.series = key, series
	}
	return c.series, nil
}

func (c *seriesCache) clear() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.key, c.series = "", nil
}
