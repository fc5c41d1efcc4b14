package chart

import (
	"math"
	"slices"
)

// Window is the part of the x-axis that is shown, ends included.
type Window struct{ First, Last float64 }

func (w Window) holds(x float64) bool { return x >= w.First && x <= w.Last }

// point is one row of a series' columns. Low and high are a mean's, over the stretch that it stands for.
type point struct{ x, value, smoothed, low, high float64 }

// Outline is all that a chart needs of a series. Its size goes with the chart's width, not the history's length.
type Outline struct {
	run, attempt             int
	earlier, smooth, hasBand bool
	points                   []point
	// sample is an even share of the finite values in the window, and opening the first of the whole history.
	sample  []float64
	opening float64
	// notFinite counts NaN and infinity in the window.
	notFinite int
}

const sampleSize = 500

// Outline cuts what the window holds into about so many stretches, and keeps of each its lowest point,
// its highest, and its first that is not finite. So a spike stays. The very first and last points stay too.
func (s Series) Outline(window Window, stretches int) Outline {
	o := Outline{run: s.Run, attempt: s.Attempt, earlier: s.Earlier, smooth: s.smoothed != nil, hasBand: s.counts != nil}
	if i := slices.IndexFunc(s.values, isFinite); i >= 0 {
		o.opening = s.values[i]
	}
	count, travel, last := s.measure(window)
	reach, every := travel/float64(stretches), count/sampleSize+1
	current, previous, travelled, untilSample := newStretch(), -1, 0.0, 0
	for i, x := range s.x {
		if !window.holds(x) {
			continue
		}
		if previous < 0 {
			current.first = i
		} else if travelled += math.Abs(x - s.x[previous]); travelled > reach {
			o.keep(s, current)
			current, travelled = newStretch(), 0
		}
		previous = i
		current.add(&s, i)
		if !isFinite(s.values[i]) {
			o.notFinite++
		} else if untilSample--; untilSample < 0 {
			o.sample, untilSample = append(o.sample, s.values[i]), every-1
		}
	}
	current.last = last
	o.keep(s, current)
	return o
}

// measure counts the points in the window, sums the distance from each to the next, and finds the last.
// The distance is more than the window's width where steps start over.
func (s Series) measure(window Window) (count int, travel float64, last int) {
	last = -1
	for i, x := range s.x {
		if window.holds(x) {
			if last >= 0 {
				travel += math.Abs(x - s.x[last])
			}
			count, last = count+1, i
		}
	}
	return count, travel, last
}

// stretch holds the places of the points to keep, or -1, and the extent of a mean's band.
type stretch struct {
	first, lowest, highest, notFinite, last int
	low, high                               float64
}

func newStretch() stretch { return stretch{-1, -1, -1, -1, -1, math.Inf(1), math.Inf(-1)} }

func (t *stretch) add(s *Series, i int) {
	value := s.values[i]
	if !isFinite(value) {
		if t.notFinite < 0 {
			t.notFinite = i
		}
		return
	}
	if t.lowest < 0 || value < s.values[t.lowest] {
		t.lowest = i
	}
	if t.highest < 0 || value > s.values[t.highest] {
		t.highest = i
	}
	if s.counts != nil {
		t.low, t.high = min(t.low, s.bandLows[i]), max(t.high, s.bandHighs[i])
	}
}

func (o *Outline) keep(s Series, t stretch) {
	places := []int{t.first, t.lowest, t.highest, t.notFinite, t.last}
	slices.Sort(places)
	for _, i := range slices.Compact(places) {
		if i < 0 {
			continue
		}
		kept := point{x: s.x[i], value: s.values[i], low: t.low, high: t.high}
		if o.smooth {
			kept.smoothed = s.smoothed[i]
		}
		o.points = append(o.points, kept)
	}
}
