package web

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-analyze/charts/chartdraw"

	"handcar/store"
)

const (
	chartHeight = 200
	// detail is the number of drawing units to a pixel. The library draws at whole units, which
	// would turn a gentle slope into stairs.
	detail = 4
	// drawable bounds values, so that the distance between two is finite.
	drawable = 1e300
)

// drawing is a line chart. It holds no names, and classes in place of colours: those are the page's.
type drawing struct {
	width                 int
	logarithmic, overTime bool
	curves                [][]store.Point
}

// picture is a drawn chart. The steps First and Last lie at the shares Left and Right of its width.
type picture struct {
	SVG   string  `json:"svg"`
	Left  float64 `json:"left"`
	Right float64 `json:"right"`
	First float64 `json:"first"`
	Last  float64 `json:"last"`
}

// height is where a value is drawn, or NaN if it cannot be.
func (d drawing) height(value store.Value) float64 {
	if !value.Finite() || d.logarithmic && value <= 0 {
		return math.NaN()
	}
	height := min(max(float64(value), -drawable), drawable)
	if d.logarithmic {
		return math.Log10(max(height, 1/drawable))
	}
	return height
}

// axes returns nil for a drawing without points.
func (d drawing) axes() (x, y *axis) {
	first, last, low, high := math.Inf(1), math.Inf(-1), math.Inf(1), math.Inf(-1)
	for _, curve := range d.curves {
		for _, point := range curve {
			first, last = min(first, float64(point.Step)), max(last, float64(point.Step))
			if height := d.height(point.Value); !math.IsNaN(height) {
				low, high = min(low, height), max(high, height)
			}
		}
	}
	if first > last {
		return nil, nil
	}
	if low > high {
		low, high = 0, 1
	}
	across, upward := stepAxis, valueAxis
	if d.overTime {
		across = timeAxis
	}
	if d.logarithmic {
		upward = logAxis
	} else if d.overTime {
		low, high = min(low, 0), max(high, 1)
	}
	return across(first, last, max(2, d.width/100)), upward(low, high)
}

func segment(class string, x1, y1, x2, y2 float64) chartdraw.Series {
	return chartdraw.ContinuousSeries{Style: chartdraw.Style{ClassName: class}, XValues: []float64{x1, x2}, YValues: []float64{y1, y2}}
}

// backdrop is the grid, over a stripe at each value that is not finite. The library's own grid takes
// no class, and the page's content policy forbids inline styles.
func (d drawing) backdrop(x, y *axis) (all []chartdraw.Series) {
	for _, point := range slices.Concat(d.curves...) {
		if !point.Value.Finite() {
			all = append(all, segment("gap", float64(point.Step), y.Min, float64(point.Step), y.Max))
		}
	}
	for _, tick := range y.ticks {
		all = append(all, segment("grid", x.Min, tick.Value, x.Max, tick.Value))
	}
	return all
}

// lines breaks a curve where a value cannot be drawn, and where its steps start over, as after a retry.
func (d drawing) lines(index int) (all []chartdraw.Series) {
	const fewEnoughForDots = 20
	curve, line := d.curves[index], chartdraw.ContinuousSeries{}
	endLine := func() {
		line.Style.ClassName = fmt.Sprint("curve series-", index)
		if line.Len() == 1 || len(curve) <= fewEnoughForDots {
			line.Style.DotWidth = 2.5 * detail
		}
		all, line = append(all, line), chartdraw.ContinuousSeries{}
	}
	for i, point := range curve {
		height := d.height(point.Value)
		if math.IsNaN(height) || i > 0 && point.Step < curve[i-1].Step {
			endLine()
		}
		if !math.IsNaN(height) {
			line.XValues, line.YValues = append(line.XValues, float64(point.Step)), append(line.YValues, height)
		}
	}
	endLine()
	return all
}

// draw returns nil for a drawing without points.
func (d drawing) draw() (*picture, error) {
	x, y := d.axes()
	if x == nil {
		return nil, nil
	}
	class := func(name string) chartdraw.Style { return chartdraw.Style{ClassName: name} }
	drawn, hidden := &picture{First: x.Min, Last: x.Max}, chartdraw.Hidden()
	chart := chartdraw.Chart{
		Width: d.width * detail, Height: chartHeight * detail, DPI: 96 * detail,
		Background: class("blank"), Canvas: class("blank"), YAxisSecondary: chartdraw.HideYAxis(),
		XAxis: chartdraw.XAxis{Range: x, Style: class("across"), GridMajorStyle: hidden, GridMinorStyle: hidden},
		YAxis: chartdraw.YAxis{Range: y, Style: class("upward"), GridMajorStyle: hidden, GridMinorStyle: hidden, Zero: chartdraw.GridLine{Style: hidden}},
		Elements: []chartdraw.Renderable{func(_ chartdraw.Renderer, plot chartdraw.Box, _ chartdraw.Style) {
			drawn.Left, drawn.Right = float64(plot.Left)/float64(d.width*detail), float64(plot.Right)/float64(d.width*detail)
		}},
	}
	chart.Series = d.backdrop(x, y)
	// The first curve matters most, so it is drawn last, on top.
	for i := len(d.curves) - 1; i >= 0; i-- {
		chart.Series = append(chart.Series, d.lines(i)...)
	}
	var svg strings.Builder
	err := chart.Render(chartdraw.SVG, &svg)
	drawn.SVG = svg.String()
	return drawn, err
}
