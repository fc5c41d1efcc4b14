package chart

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Dot is a trial: its value of one parameter, as typed, and of the objective.
type Dot struct {
	Setting string
	Value   float64
}

// Scatter is a parameter against an objective. Dots holds each one's position on the two axes.
type Scatter struct {
	X       Axis     `json:"x"`
	Y       Axis     `json:"y"`
	Dots    [][2]int `json:"dots"`
	Clipped bool     `json:"clipped"`
}

// LayScatter takes one or more dots, whose values are finite.
func LayScatter(dots []Dot, o Options) Scatter {
	settings, outlines := make([]string, len(dots)), []Outline{{}}
	all := &outlines[0]
	for i, dot := range dots {
		settings[i] = dot.Setting
		all.sample, all.points = append(all.sample, dot.Value), append(all.points, point{value: dot.Value})
	}
	var scatter Scatter
	var places []float64
	scatter.X, places = settingAxis(settings)
	scatter.Y, _ = o.axisFor(o.valueRange(outlines))
	for i, dot := range dots {
		y := scatter.Y.position(o.height(dot.Value))
		scatter.Clipped = scatter.Clipped || y < -axisLength*slack || y > axisLength*(1+slack)
		scatter.Dots = append(scatter.Dots, [2]int{scatter.X.position(places[i]), min(max(y, 0), axisLength)})
	}
	return scatter
}

const (
	// fewSettings is the most numbers that each get a tick of their own, as a grid's do.
	fewSettings = 5
	// wideRatio is the ratio of the ends at which numbers go on a logarithmic axis.
	wideRatio = 30
)

// settingAxis returns an axis for a parameter's values, and where each lies in its units.
func settingAxis(settings []string) (Axis, []float64) {
	places, numbers, allNumbers := make([]float64, len(settings)), noSpan(), true
	for i, setting := range settings {
		number, err := strconv.ParseFloat(setting, 64)
		places[i], allNumbers = number, allNumbers && err == nil && math.Abs(number) < drawable
		numbers.include(number)
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(settings)))
	switch {
	case allNumbers && len(distinct) > fewSettings && numbers.low > 0 && numbers.high >= wideRatio*numbers.low:
		for i, number := range places {
			places[i] = math.Log10(number)
		}
		return logAxis(math.Log10(numbers.low), math.Log10(numbers.high)), places
	case allNumbers && len(distinct) > fewSettings:
		return valueAxis(numbers.low, numbers.high), places
	case allNumbers:
		numberOf := func(setting string) float64 { return places[slices.Index(settings, setting)] }
		slices.SortStableFunc(distinct, func(a, b string) int { return cmp.Compare(numberOf(a), numberOf(b)) })
	}
	axis := Axis{Min: -0.5, Max: float64(len(distinct)) - 0.5}
	for i, label := range withoutSharedStart(distinct) {
		axis.Ticks = append(axis.Ticks, Tick{axis.position(float64(i)), label})
	}
	for i, setting := range settings {
		places[i] = float64(slices.Index(distinct, setting))
	}
	return axis, places
}

// withoutSharedStart shortens labels such as paths, which differ only at the end and would be cut alike.
func withoutSharedStart(labels []string) []string {
	const worthCutting = 12
	shared := []rune(labels[0])
	for _, label := range labels {
		for !strings.HasPrefix(label, string(shared)) {
			shared = shared[:len(shared)-1]
		}
	}
	if len(labels) == 1 || len(shared) < worthCutting {
		return labels
	}
	shortened := make([]string, len(labels))
	for i, label := range labels {
		shortened[i] = "…" + label[len(string(shared[:len(shared)-3])):]
	}
	return shortened
}
