package chart

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// axisLength is the position of an axis's far end. Whole positions keep a large chart's JSON short.
const axisLength = 10_000

// Axis is a range with round ticks. On a logarithmic axis, Min and Max are exponents.
type Axis struct {
	Min   float64 `json:"min"`
	Max   float64 `json:"max"`
	Ticks []Tick  `json:"ticks"`
}

// Tick is a label at a position.
type Tick struct {
	At    int    `json:"at"`
	Label string `json:"label"`
}

// position is from 0 to axisLength for what lies on the axis. What lies far beyond is brought near
// enough for a browser to draw a line towards it, and NaN goes below.
func (a Axis) position(value float64) int {
	const furthest = 20
	share := (value - a.Min) / (a.Max - a.Min)
	if math.IsNaN(share) {
		share = -furthest
	}
	return int(math.Round(axisLength * min(max(share, -furthest), furthest)))
}

// marked gives the axis a tick at each place.
func (a Axis) marked(places []float64, labels []string) Axis {
	for i, place := range places {
		a.Ticks = append(a.Ticks, Tick{a.position(place), labels[i]})
	}
	return a
}

// roundStep is 1, 2 or 5 times a power of ten, and cuts the span into about so many parts.
func roundStep(span float64, parts int) float64 {
	power := math.Pow(10, math.Floor(math.Log10(span/float64(parts))))
	for _, factor := range []float64{1, 2, 5} {
		if span/float64(parts) <= 1.4*factor*power {
			return factor * power
		}
	}
	return 10 * power
}

// slack is the share of a step by which a value may miss a tick, and still count as on it.
const slack = 1e-3

// multiples lists those of step from low to high.
func multiples(low, high, step float64) (values []float64) {
	for i := math.Ceil(low/step - slack); i <= high/step+slack; i++ {
		values = append(values, i*step)
	}
	return values
}

func evenAxis(low, high, step float64) Axis {
	places := multiples(low, high, step)
	return Axis{Min: low, Max: high}.marked(places, evenLabels(places, step))
}

// widened gives room to a range whose ends are too close to tell apart.
func widened(low, high, least float64) (float64, float64) {
	if size := max(math.Abs(low), math.Abs(high)); high-low <= max(size*1e-9, 1e-290) {
		margin := max(size/10, least)
		if size < 1e-280 {
			return 0, 1
		}
		return low - margin, high + margin
	}
	return low, high
}

func stepAxis(first, last float64, parts int) Axis {
	first, last = widened(first, last, 1)
	step := max(1, roundStep(last-first, parts))
	first, last = outToTicks(first, last, step)
	return evenAxis(first, last, step)
}

// outToTicks takes an end that is all but on a tick out to it, as steps from 1 to 9,999 to 0 and 10k.
func outToTicks(first, last, step float64) (float64, float64) {
	const near = 0.15
	return min(first, step*math.Ceil(first/step-near)), max(last, step*math.Floor(last/step+near))
}

// timeAxis counts seconds.
func timeAxis(first, last float64, parts int) Axis {
	first, last = widened(first, last, 1)
	unit, suffix := 1.0, "s"
	switch span := last - first; {
	case span >= 4*3600:
		unit, suffix = 3600, "h"
	case span >= 4*60:
		unit, suffix = 60, "m"
	}
	step := roundStep((last-first)/unit, parts)
	var a Axis
	a.Min, a.Max = outToTicks(first, last, step*unit)
	for _, place := range multiples(a.Min/unit, a.Max/unit, step) {
		a.Ticks = append(a.Ticks, Tick{a.position(place * unit), plain(place) + suffix})
	}
	return a
}

const valueParts = 4

func valueAxis(low, high float64) Axis {
	low, high = widened(low, high, 0)
	step := roundStep(high-low, valueParts)
	return evenAxis(math.Floor(low/step+slack)*step, math.Ceil(high/step-slack)*step, step)
}

// logAxis is for values that have been replaced by their logarithms, as low and high have.
func logAxis(low, high float64) Axis {
	low, high = widened(low, high, 0.1)
	a := Axis{Min: low, Max: high}
	var places, values []float64
	if high-low >= 2 {
		a.Min, a.Max = math.Floor(low+slack), math.Ceil(high-slack)
		places = multiples(a.Min, a.Max, max(1, roundStep(high-low, valueParts)))
		for _, exponent := range places {
			values = append(values, math.Pow(10, exponent))
		}
	} else {
		// Each tick is the roundest number near an even share of the length.
		for i := range valueParts + 1 {
			value := math.Pow(10, low+(high-low)*float64(i)/valueParts)
			grain := roundStep(value*(math.Pow(10, (high-low)/valueParts)-1), 3)
			value = math.Round(value/grain) * grain
			a.Min, a.Max = min(a.Min, math.Log10(value)), max(a.Max, math.Log10(value))
			places, values = append(places, math.Log10(value)), append(values, value)
		}
	}
	if a.Min < -3-slack || a.Max > 5+slack {
		return a.marked(places, labelled(values, scientific))
	}
	return a.marked(places, labelled(values, plain))
}

// evenLabels writes all of an axis's values in one notation: 0.25, 2.5e-5 or 250k.
func evenLabels(values []float64, step float64) []string {
	if len(values) == 0 {
		return nil
	}
	largest := max(-slices.Min(values), slices.Max(values))
	if largest < 1e-3 || largest >= 1e15 {
		return labelled(values, scientific)
	}
	thousands := int(math.Log10(largest)+slack) / 3
	if unit := math.Pow(1000, float64(thousands)); largest >= 1e4 && step >= unit/100 {
		return labelled(values, func(value float64) string { return plain(value/unit) + " kMGT"[thousands:thousands+1] })
	}
	return labelled(values, plain)
}

func labelled(values []float64, write func(float64) string) []string {
	labels := make([]string, len(values))
	for i, value := range values {
		if labels[i] = "0"; value != 0 {
			labels[i] = write(value)
		}
	}
	return labels
}

// rounded takes away the noise of binary fractions.
func rounded(value float64) float64 {
	value, _ = strconv.ParseFloat(fmt.Sprintf("%.11g", value), 64)
	return value + 0 // which makes 0 of -0
}

func plain(value float64) string { return strconv.FormatFloat(rounded(value), 'f', -1, 64) }

func scientific(value float64) string {
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(rounded(value), 'e', -1, 64), "e")
	power, _ := strconv.Atoi(exponent)
	return fmt.Sprintf("%se%d", digits, power)
}
