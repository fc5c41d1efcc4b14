package chart

import (
	"math"

	"handcar/store"
)

// Reading is what a series holds at one place, exactly.
type Reading struct {
	Run     int         `json:"run"`
	Attempt int         `json:"attempt"`
	Step    float64     `json:"step"`
	Value   store.Value `json:"value"`
	// Smoothed is null without smoothing.
	Smoothed *store.Value `json:"smoothed"`
	// Count is the number of values here, from Low to High: a mean's members, or all that a job
	// reported for the step, of which Value is the last.
	Count int         `json:"count"`
	Low   store.Value `json:"low"`
	High  store.Value `json:"high"`
}

// At reads the series at just this x, if it has a point there.
func (s Series) At(x float64) (reading Reading, found bool) {
	values := noSpan()
	for i := range s.x {
		if s.x[i] == x {
			values.include(s.values[i])
			count := reading.Count + 1
			if reading = s.reading(i); s.counts == nil {
				reading.Count, reading.Low, reading.High = count, store.Value(values.low), store.Value(values.high)
			}
		}
	}
	return reading, reading.Count > 0
}

// During reads the latest point up to this time, if the series had begun by then and had not ended.
// Two jobs hardly ever report at the same instant.
func (s Series) During(seconds float64) (reading Reading, found bool) {
	latest, end := math.Inf(-1), math.Inf(-1)
	for _, x := range s.x {
		if x <= seconds && x > latest {
			latest = x
		}
		if x > end {
			end = x
		}
	}
	if end < seconds {
		return reading, false
	}
	return s.At(latest)
}

func (s Series) reading(i int) Reading {
	reading := Reading{Run: s.Run, Attempt: s.Attempt, Step: s.steps[i], Value: store.Value(s.values[i])}
	if s.smoothed != nil {
		reading.Smoothed = new(store.Value(s.smoothed[i]))
	}
	if s.counts != nil {
		reading.Count, reading.Low, reading.High = s.counts[i], store.Value(s.lows[i]), store.Value(s.highs[i])
	}
	return reading
}
