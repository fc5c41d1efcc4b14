package chart

import (
	"math"
	"slices"
)

const (
	// tail is the share of a curve's values, at each end, that may be outliers.
	tail = 0.05
	// fence is how far beyond the rest they must lie for that, in multiples of the rest's own range.
	fence = 2
	// divergence is how many times the chart's usual size a curve must reach to count as having blown up.
	divergence = 100
)

// span is a range that grows to hold what it is given.
type span struct{ low, high float64 }

func noSpan() span { return span{math.Inf(1), math.Inf(-1)} }

func (s span) empty() bool { return s.low > s.high }

// include passes over NaN.
func (s *span) include(values ...float64) {
	for _, value := range values {
		if !math.IsNaN(value) {
			s.low, s.high = min(s.low, value), max(s.high, value)
		}
	}
}

// extent is the range of the heights that are drawn, among those within the limits.
func (o Options) extent(outlines []Outline, limits span) span {
	found := noSpan()
	include := func(value float64) {
		if height := o.height(value); height >= limits.low && height <= limits.high {
			found.include(height)
		}
	}
	for _, outline := range outlines {
		for _, point := range outline.points {
			if include(point.value); outline.hasBand {
				include(point.low)
				include(point.high)
			}
		}
	}
	return found
}

// valueRange is the range of heights that the value axis must show.
func (o Options) valueRange(outlines []Outline) span {
	limits := span{math.Inf(-1), math.Inf(1)}
	if core := o.core(outlines); !o.Outliers && core.low < core.high {
		margin := fence * (core.high - core.low)
		limits = span{core.low - margin, core.high + margin}
	}
	return o.extent(outlines, limits)
}

// core is the range of heights that holds every curve but for its tails. Of a curve that has blown up,
// only the values of usual size count, since the others may be most of it.
func (o Options) core(outlines []Outline) span {
	core, usual := noSpan(), usualSize(outlines)
	for _, outline := range outlines {
		values := slices.Sorted(slices.Values(outline.sample))
		if low, high := withoutTails(values); max(-low, high) > divergence*usual {
			values = slices.DeleteFunc(values, func(value float64) bool { return math.Abs(value) > usual })
		}
		low, high := withoutTails(slices.DeleteFunc(values, func(value float64) bool { return math.IsNaN(o.height(value)) }))
		core.include(o.height(low), o.height(high))
	}
	return core
}

// usualSize is the median of the smallest curve, or where any curve began if that is larger. It is at least 1,
// so that an accuracy that leaps from 0.001 to 1 is no blow-up.
func usualSize(outlines []Outline) float64 {
	medians := noSpan()
	for _, outline := range outlines {
		if sorted := slices.Sorted(slices.Values(outline.sample)); len(sorted) > 0 {
			medians.include(math.Abs(sorted[len(sorted)/2]))
		}
	}
	size := max(1, medians.low)
	// A curve that is logged seldom may have blown up before its first point.
	plausible := size * divergence * divergence
	for _, outline := range outlines {
		if opening := math.Abs(outline.opening); opening <= plausible {
			size = max(size, opening)
		}
	}
	return size
}

// withoutTails returns the ends of sorted values less their tails, or NaN if there are none.
func withoutTails(sorted []float64) (low, high float64) {
	if len(sorted) == 0 {
		return math.NaN(), math.NaN()
	}
	cut := int(tail * float64(len(sorted)))
	return sorted[cut], sorted[len(sorted)-1-cut]
}
