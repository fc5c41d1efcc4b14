package web

import (
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"handcar/runner/chart"
	"handcar/spec"
	"handcar/store"
)

// chartQueryOf reads each parameter `job` as a run: NAMESPACE/NAME, or several with commas between.
func chartQueryOf(r *http.Request) (q chart.Query, err error) {
	values := r.URL.Query()
	q.Metric, q.ByTime, q.Drawn = values.Get("metric"), values.Get("x") == "time", values.Get("drawn")
	for _, run := range values["job"] {
		q.Runs = append(q.Runs, idsOf(strings.Split(run, ",")))
	}
	// A sample of what a job uses has the second for its step.
	ofResource := strings.HasPrefix(q.Metric, store.SystemPrefix)
	q.Options = chart.Options{
		Logarithmic: values.Get("scale") == "log", Outliers: values.Get("outliers") != "" || ofResource,
		OverTime: q.ByTime || ofResource, FromZero: ofResource, Bytes: q.Metric == store.SystemMemory || q.Metric == store.SystemGPUMemory,
	}
	var errs [5]error
	var width int64
	width, errs[0] = number(r, "width", 600, 100, 8000)
	q.Smoothing, errs[1] = decimal(r, "smooth", 0, 0, 0.999)
	q.Window.First, errs[2] = decimal(r, "first", math.Inf(-1), math.Inf(-1), math.Inf(1))
	q.Window.Last, errs[3] = decimal(r, "last", math.Inf(1), math.Inf(-1), math.Inf(1))
	errs[4] = checkCompared(len(slices.Concat(q.Runs...)), 1)
	q.Options.Width = int(width)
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

// layChart answers with null where there are no points.
func (s *Server) layChart(r *http.Request) (any, error) {
	q, err := chartQueryOf(r)
	if err != nil {
		return nil, err
	}
	return s.backend.Chart(r.Context(), q)
}

// readChart answers with each series' exact value at the x in the parameter `at`.
func (s *Server) readChart(r *http.Request) (any, error) {
	q, err := chartQueryOf(r)
	at, atErr := decimal(r, "at", 0, math.Inf(-1), math.Inf(1))
	if err := errors.Join(err, atErr); err != nil {
		return nil, err
	}
	return s.backend.ChartReadings(r.Context(), q, at)
}
