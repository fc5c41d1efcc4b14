// Package chart lays out metrics for the web page: it smooths and averages histories, chooses the
// axes, and cuts each curve down to what a screen can show. It runs beside the database, so that
// only that much crosses a network, and the page does the drawing. Every point that it keeps is one that was reported.
package chart

import (
	"cmp"
	"math"
	"slices"

	"handcar/store"
)

// Series is one line of a chart: an attempt's history of a metric, or the mean of several histories.
// It is held in columns, since a chart may take millions of points.
type Series struct {
	// Run is the caller's number for the job or group.
	Run int
	// Attempt counts from 1. It is 0 where the job has points of only one.
	Attempt int
	// Earlier is set when a later attempt has points too.
	Earlier bool

	// x is the step, or seconds.
	x, steps, values []float64
	// smoothed is nil until Smooth is called.
	smoothed []float64
	// Only a mean has these: the lowest and highest of the values behind it, and their number.
	lows, highs []float64
	counts      []int
	// The band that is drawn around a mean is lows and highs, smoothed as the mean is.
	bandLows, bandHighs []float64
}

// Builder makes a series of each attempt of a job, from points that come a few at a time.
type Builder struct {
	Run int
	// OverTime makes x the seconds since Start, or if that is zero since the first point.
	OverTime bool
	Start    store.Time
	attempts []Series
}

// Add takes points in the order reported.
func (b *Builder) Add(points []store.Point) {
	for len(points) > 0 {
		attempt := points[0].Attempt
		length := slices.IndexFunc(points, func(point store.Point) bool { return point.Attempt != attempt })
		if length < 0 {
			length = len(points)
		}
		if len(b.attempts) == 0 || b.attempts[len(b.attempts)-1].Attempt != int(attempt) {
			b.attempts = append(b.attempts, Series{Run: b.Run, Attempt: int(attempt)})
		}
		b.Start = cmp.Or(b.Start, points[0].Time)
		b.extend(&b.attempts[len(b.attempts)-1], points[:length])
		points = points[length:]
	}
}

func (b *Builder) extend(s *Series, points []store.Point) {
	s.steps, s.values = withRoom(s.steps, len(points)), withRoom(s.values, len(points))
	for _, point := range points {
		s.steps, s.values = append(s.steps, float64(point.Step)), append(s.values, float64(point.Value))
	}
	if !b.OverTime {
		s.x = s.steps
		return
	}
	s.x = withRoom(s.x, len(points))
	for _, point := range points {
		s.x = append(s.x, float64(point.Time-b.Start)/1e6)
	}
}

// withRoom doubles a full column. Append alone adds a quarter, and would copy a long history five times over.
func withRoom(column []float64, more int) []float64 {
	if len(column)+more <= cap(column) {
		return column
	}
	return slices.Grow(column, max(more, len(column)))
}

// Series returns one for each attempt that has points.
func (b *Builder) Series() []Series {
	for i := range b.attempts {
		b.attempts[i].Earlier = i < len(b.attempts)-1
	}
	if len(b.attempts) == 1 {
		b.attempts[0].Attempt = 0
	}
	return b.attempts
}

func isFinite(value float64) bool { return value-value == 0 }

// smoothingSpan is the length of history for which a weight is taken as it is. TensorBoard smooths a
// sample of so many points.
const smoothingSpan = 1000

// Smooth adds an exponential moving average, corrected for its start, in which the past has this
// weight. A longer history than smoothingSpan is smoothed over more points in proportion, so that a
// weight looks the same however often a job logs. Values that are not finite are passed over.
func (s *Series) Smooth(weight float64) {
	if weight == 0 {
		return
	}
	weight = math.Pow(weight, min(1, smoothingSpan/float64(len(s.values))))
	s.smoothed = s.averaged(s.values, weight)
	if s.counts != nil {
		s.bandLows, s.bandHighs = s.averaged(s.lows, weight), s.averaged(s.highs, weight)
	}
}

func (s *Series) averaged(column []float64, weight float64) []float64 {
	averages := make([]float64, len(column))
	var sum, mass float64
	for i, value := range column {
		if i > 0 && s.x[i] < s.x[i-1] {
			sum, mass = 0, 0
		}
		if averages[i] = value; isFinite(value) {
			sum, mass = weight*sum+(1-weight)*value, weight*mass+(1-weight)
			averages[i] = sum / mass
		}
	}
	return averages
}
