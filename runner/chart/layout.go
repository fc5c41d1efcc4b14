package chart

import (
	"math"

	"handcar/store"
)

// Options say how a chart is laid out.
type Options struct {
	// Width is in pixels.
	Width int
	// Logarithmic is for the value axis, and Outliers makes that axis hold every value.
	Logarithmic, Outliers bool
	// OverTime says that x is in seconds.
	OverTime bool
	// FromZero starts the value axis at 0, and Bytes labels it in MiB or GiB.
	FromZero, Bytes bool
}

// Layout is a chart, ready to be drawn.
type Layout struct {
	X     Axis   `json:"x"`
	Y     Axis   `json:"y"`
	Unit  string `json:"unit"`
	Lines []Line `json:"lines"`
	// Clipped is set when outliers lie beyond the value axis, and NotPositive when a logarithmic one leaves values out.
	Clipped     bool `json:"clipped"`
	NotPositive bool `json:"notPositive"`
}

// Line is a series as it is drawn.
type Line struct {
	Run     int  `json:"run"`
	Attempt int  `json:"attempt"`
	Earlier bool `json:"earlier"`
	// Strokes break where a value cannot be drawn, and where steps start over.
	Strokes []Stroke `json:"strokes"`
	// Gaps are the stretches of values that are not finite, and NotFinite counts those values.
	Gaps      []Gap `json:"gaps"`
	NotFinite int   `json:"notFinite"`
	// Last is the value of the last point.
	Last store.Value `json:"last"`
}

// Stroke holds a column for each thing drawn. X is exact; the others are positions on the value axis.
type Stroke struct {
	X        []float64 `json:"x"`
	Y        []int     `json:"y"`
	Smoothed []int     `json:"smoothed,omitempty"`
	Low      []int     `json:"low,omitempty"`
	High     []int     `json:"high,omitempty"`
}

// Gap runs from one x to another. Value is its first.
type Gap struct {
	From  float64     `json:"from"`
	To    float64     `json:"to"`
	Value store.Value `json:"value"`
}

// drawable bounds values, so that the distance between two is finite.
const drawable = 1e300

// height is where a value lies in the units of its axis, or NaN if it cannot be drawn.
func (o Options) height(value float64) float64 {
	if !isFinite(value) || o.Logarithmic && value <= 0 {
		return math.NaN()
	}
	height := min(max(value, -drawable), drawable)
	if o.Logarithmic {
		return math.Log10(max(height, 1/drawable))
	}
	return height
}

// Lay returns nil where there are no points.
func Lay(outlines []Outline, o Options) *Layout {
	across := noSpan()
	for _, outline := range outlines {
		for _, point := range outline.points {
			across.include(point.x)
		}
	}
	if across.empty() {
		return nil
	}
	layout, xAxis := &Layout{}, stepAxis
	if o.OverTime {
		xAxis = timeAxis
	}
	layout.X = xAxis(across.low, across.high, max(3, o.Width/110))
	heights := o.valueRange(outlines)
	if layout.Y, layout.Unit = o.axisFor(heights); heights.empty() {
		layout.Y.Ticks = []Tick{}
	}
	for _, outline := range outlines {
		if len(outline.points) > 0 {
			layout.add(outline, o)
		}
	}
	return layout
}

func (o Options) axisFor(heights span) (axis Axis, unit string) {
	if heights.empty() {
		heights = span{0, 1}
	}
	if o.Logarithmic {
		return logAxis(heights.low, heights.high), ""
	}
	size := 1.0
	switch {
	case o.Bytes && heights.high >= 1<<30:
		size, unit = 1<<30, "GiB"
	case o.Bytes:
		size, unit = 1<<20, "MiB"
	}
	if o.FromZero {
		heights.include(0, size)
	}
	axis = valueAxis(heights.low/size, heights.high/size)
	axis.Min, axis.Max = axis.Min*size, axis.Max*size
	return axis, unit
}

func (l *Layout) add(outline Outline, o Options) {
	points := outline.points
	line := Line{
		Run: outline.run, Attempt: outline.attempt, Earlier: outline.earlier, Strokes: []Stroke{}, Gaps: []Gap{},
		NotFinite: outline.notFinite, Last: store.Value(points[len(points)-1].value),
	}
	position := func(value float64) int { return l.Y.position(o.height(value)) }
	for i, point := range points {
		if !isFinite(point.value) {
			if i == 0 || isFinite(points[i-1].value) {
				line.Gaps = append(line.Gaps, Gap{From: point.x, Value: store.Value(point.value)})
			}
			line.Gaps[len(line.Gaps)-1].To = point.x
			continue
		}
		if math.IsNaN(o.height(point.value)) {
			l.NotPositive = true
			continue
		}
		if i == 0 || point.x < points[i-1].x || math.IsNaN(o.height(points[i-1].value)) {
			line.Strokes = append(line.Strokes, Stroke{})
		}
		stroke, y := &line.Strokes[len(line.Strokes)-1], position(point.value)
		stroke.X, stroke.Y = append(stroke.X, point.x), append(stroke.Y, y)
		l.Clipped = l.Clipped || y < -axisLength*slack || y > axisLength*(1+slack)
		if outline.smooth {
			stroke.Smoothed = append(stroke.Smoothed, position(point.smoothed))
		}
		if outline.hasBand {
			stroke.Low, stroke.High = append(stroke.Low, position(point.low)), append(stroke.High, position(point.high))
		}
	}
	l.Lines = append(l.Lines, line)
}
