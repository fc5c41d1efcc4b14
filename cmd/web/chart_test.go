package web

import (
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/store"
)

type chartAnswer struct {
	Picture *picture
	Curves  []store.Curve
	Unit    string
}

func TestAChartBreaksAtNaNAndHoldsNoNames(t *testing.T) {
	s := newSite(t)
	const name = "</text><script>alert(1)</script>"
	s.report(s.add("first"), name, 4, 3, math.NaN(), 2, 1)
	s.report(s.add("second"), name, 5, 4)
	address := "/api/chart?job=default/first&job=default/second&metric=" + url.QueryEscape(name)

	chart := read[chartAnswer](s, address)
	paths := regexp.MustCompile(`<(path|circle) [^>]*class="(gap|curve series-\d)`).FindAllStringSubmatch(chart.Picture.SVG, -1)
	drawn := map[string]int{}
	for _, path := range paths {
		drawn[path[1]+" "+path[2]]++
	}
	assert.Equal(t, map[string]int{
		"path curve series-0": 2, "circle curve series-0": 4, "path gap": 1, "path curve series-1": 1, "circle curve series-1": 2,
	}, drawn)
	assert.Equal(t, 1, chart.Curves[0].NotFinite)
	for _, unwanted := range []string{"script", "first", "style="} {
		assert.NotContains(t, chart.Picture.SVG, unwanted)
	}

	zoomed := read[chartAnswer](s, address+"&first=4&last=5")
	assert.Equal(t, []float64{4, 5}, []float64{zoomed.Picture.First, zoomed.Picture.Last})
	assert.Empty(t, zoomed.Curves[1].Points)
	assert.Nil(t, read[chartAnswer](s, address+"&first=9").Picture)
}

func TestMemoryIsChartedInAUnitThatFits(t *testing.T) {
	s := newSite(t)
	s.report(s.add("a"), store.SystemMemory, 1<<29, 3<<30)
	chart := read[chartAnswer](s, "/api/chart?job=default/a&metric="+store.SystemMemory)
	assert.Equal(t, "GiB", chart.Unit)
	assert.EqualValues(t, 3, chart.Curves[0].Points[1].Value)
}

func labelsOf(a *axis) string {
	var labels []string
	for _, tick := range a.ticks {
		labels = append(labels, tick.Label)
	}
	return strings.Join(labels, " ")
}

func TestTicksAreRound(t *testing.T) {
	for want, a := range map[string]*axis{
		"0.1 0.2 0.3 0.4 0.5":      valueAxis(0.13, 0.47),
		"0 1e-05 2e-05 3e-05":      valueAxis(0, 3e-5),
		"1.8 1.9 2 2.1 2.2":        valueAxis(2, 2),
		"0.001 0.01 0.1 1 10":      logAxis(-2.5, 0.4),
		"0 200k 400k 600k 800k 1M": stepAxis(1, 1e6, 5),
		"1 2 3":                    stepAxis(1, 3, 9),
		"0m 10m 20m 30m":           timeAxis(0, 2000, 4),
	} {
		assert.Equal(t, want, labelsOf(a))
	}
}

func TestAnyValuesAreDrawnInsideTheChart(t *testing.T) {
	coordinates := regexp.MustCompile(`[ML] (-?\d+) (-?\d+)`)
	special := rapid.SampledFrom([]float64{0, 1, 1 + 1e-15, math.NaN(), math.Inf(-1), math.MaxFloat64, -math.MaxFloat64, 5e-324})
	rapid.Check(t, func(t *rapid.T) {
		d := drawing{width: 400, logarithmic: rapid.Bool().Draw(t, "log"), curves: make([][]store.Point, 1)}
		for _, value := range rapid.SliceOfN(rapid.OneOf(rapid.Float64(), special), 1, 4).Draw(t, "values") {
			d.curves[0] = append(d.curves[0], store.Point{Step: rapid.Int64().Draw(t, "step"), Value: store.Value(value)})
		}
		drawn, err := d.draw()
		require.NoError(t, err)
		for _, match := range coordinates.FindAllStringSubmatch(drawn.SVG, -1) {
			x, _ := strconv.Atoi(match[1])
			y, _ := strconv.Atoi(match[2])
			require.Positive(t, slices.Min([]int{x + 1, y + 1, (d.width+1)*detail - x, (chartHeight+1)*detail - y}), match[0])
		}
	})
}
