package web

import (
	"fmt"
	"math"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/go-analyze/charts/chartdraw"
)

// axis is a range with round ticks. The library's own ticks divide a range evenly, whatever its ends.
type axis struct {
	chartdraw.ContinuousRange
	ticks []chartdraw.Tick
}

// GetTicks implements chartdraw.TicksProvider.
func (a *axis) GetTicks(chartdraw.ValueFormatter) []chartdraw.Tick { return a.ticks }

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

// evenAxis has a tick at each multiple of step from low to high.
func evenAxis(low, high, step float64, label func(float64) string) *axis {
	a := &axis{ContinuousRange: chartdraw.ContinuousRange{Min: low, Max: high}}
	for i := math.Ceil(low/step - slack); i <= high/step+slack; i++ {
		a.ticks = append(a.ticks, chartdraw.Tick{Value: i * step, Label: label(i * step)})
	}
	return a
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

func stepAxis(first, last float64, parts int) *axis {
	first, last = widened(first, last, 1)
	return evenAxis(first, last, max(1, roundStep(last-first, parts)), numberLabel)
}

// timeAxis counts seconds.
func timeAxis(first, last float64, parts int) *axis {
	first, last = widened(first, last, 1)
	unit, suffix := 1.0, "s"
	switch span := last - first; {
	case span >= 4*3600:
		unit, suffix = 3600, "h"
	case span >= 4*60:
		unit, suffix = 60, "m"
	}
	step := unit * max(1, roundStep((last-first)/unit, parts))
	return evenAxis(first, last, step, func(seconds float64) string { return numberLabel(seconds/unit) + suffix })
}

const valueParts = 4

func valueAxis(low, high float64) *axis {
	low, high = widened(low, high, 0)
	step := roundStep(high-low, valueParts)
	return evenAxis(math.Floor(low/step+slack)*step, math.Ceil(high/step-slack)*step, step, numberLabel)
}

// logAxis is for values that have been replaced by their logarithms, as low and high have.
func logAxis(low, high float64) *axis {
	low, high = widened(low, high, 0.1)
	if high-low >= 2 {
		return evenAxis(math.Floor(low), math.Ceil(high), max(1, roundStep(high-low, valueParts)),
			func(exponent float64) string { return numberLabel(math.Pow(10, exponent)) })
	}
	a := &axis{ContinuousRange: chartdraw.ContinuousRange{Min: low, Max: high}}
	// Each tick is the roundest number near an even share of the height.
	for i := range valueParts + 1 {
		value := math.Pow(10, low+(high-low)*float64(i)/valueParts)
		grain := roundStep(value*(math.Pow(10, (high-low)/valueParts)-1), 3)
		value = math.Round(value/grain) * grain
		a.Min, a.Max = min(a.Min, math.Log10(value)), max(a.Max, math.Log10(value))
		a.ticks = append(a.ticks, chartdraw.Tick{Value: math.Log10(value), Label: numberLabel(value)})
	}
	return a
}

// numberLabel writes 0.25, 1e-5, 2500 or 250k, without the noise of binary fractions.
func numberLabel(value float64) string {
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.11g", value), 64)
	switch size := math.Abs(rounded); {
	case size == 0:
		return "0"
	case size >= 1e4 && size < 1e15 && math.Mod(rounded, 100) == 0:
		scaled, prefix := humanize.ComputeSI(rounded)
		return fmt.Sprintf("%.11g%s", scaled, prefix)
	case size >= 1e-3 && size < 1e15:
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	return strconv.FormatFloat(rounded, 'e', -1, 64)
}
