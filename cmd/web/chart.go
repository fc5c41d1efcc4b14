package web

import (
	"errors"
	"math"
	"net/http"
	"slices"
	"strings"

	"handcar/store"
)

// chartMetric draws one metric of the named jobs. The curves come along, for the page's cursor.
func (s *Server) chartMetric(r *http.Request) (any, error) {
	jobs, jobsErr := s.namedJobs(r, 1)
	width, widthErr := number(r, "width", 600, 100, 8000)
	first, firstErr := number(r, "first", math.MinInt64, math.MinInt64, math.MaxInt64)
	last, lastErr := number(r, "last", math.MaxInt64, math.MinInt64, math.MaxInt64)
	if err := errors.Join(jobsErr, widthErr, firstErr, lastErr); err != nil {
		return nil, err
	}
	metric := r.URL.Query().Get("metric")
	var curves []store.Curve
	for _, job := range jobs {
		curve, err := s.backend.Curve(r.Context(), job, metric, 2*int(width), first, last)
		if err != nil {
			return nil, err
		}
		curves = append(curves, curve)
	}
	d := drawing{width: int(width), logarithmic: r.URL.Query().Get("scale") == "log", overTime: strings.HasPrefix(metric, store.SystemPrefix)}
	unit, size := unitOf(metric, curves)
	for _, curve := range curves {
		for i := range curve.Points {
			curve.Points[i].Value /= size
		}
		d.curves = append(d.curves, curve.Points)
	}
	drawn, err := d.draw()
	return object{"picture": drawn, "curves": curves, "unit": unit}, err
}

// unitOf names the unit in which a metric's points are shown, and gives its size.
func unitOf(metric string, curves []store.Curve) (string, store.Value) {
	switch metric {
	case store.SystemGPU:
		return "%", 1
	case store.SystemMemory, store.SystemGPUMemory:
		if slices.ContainsFunc(curves, func(curve store.Curve) bool { return curve.Highest >= 1<<30 }) {
			return "GiB", 1 << 30
		}
		return "MiB", 1 << 20
	}
	return "", 1
}
