package chart

import (
	"encoding/json"
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/store"
)

func TestMain(m *testing.M) {
	// A -rapid.seed on the command line is parsed later, and wins.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var everything = Window{math.Inf(-1), math.Inf(1)}

func built(b Builder, points []store.Point) []Series {
	for some := range slices.Chunk(points, 4) {
		b.Add(some)
	}
	return b.Series()
}

// curve has a value at each step from 0.
func curve(steps int, valueAt func(step float64) float64) Series {
	points := make([]store.Point, steps)
	for step := range points {
		points[step] = store.Point{Step: int64(step), Value: store.Value(valueAt(float64(step)))}
	}
	return built(Builder{}, points)[0]
}

func listed(values ...float64) Series {
	return curve(len(values), func(step float64) float64 { return values[int(step)] })
}

func lay(o Options, all ...Series) *Layout {
	var outlines []Outline
	for _, series := range all {
		outlines = append(outlines, series.Outline(everything, 400))
	}
	return Lay(outlines, o)
}

func labelsOf(a Axis) string {
	var labels []string
	for _, tick := range a.Ticks {
		labels = append(labels, tick.Label)
	}
	return strings.Join(labels, " ")
}

func TestTicksAreRoundAndInOneNotation(t *testing.T) {
	for want, a := range map[string]Axis{
		"0.1 0.2 0.3 0.4 0.5":            valueAxis(0.13, 0.47),
		"0 1e-5 2e-5 3e-5":               valueAxis(0, 3e-5),
		"0 0.0005 0.001 0.0015 0.002":    valueAxis(0, 2e-3),
		"1.8 1.9 2 2.1 2.2":              valueAxis(2, 2),
		"-1 -0.5 0 0.5 1":                valueAxis(-0.9, 0.9),
		"0.001 0.01 0.1 1 10":            logAxis(-2.5, 0.4),
		"1e-4 1e-3 1e-2 1e-1 1e0":        logAxis(-4, 0),
		"0 5k 10k 15k 20k":               stepAxis(0, 20_000, 4),
		"0 0.2M 0.4M 0.6M 0.8M 1M":       stepAxis(1, 1e6, 5),
		"100000 100005 100010":           stepAxis(100_000, 100_010, 2),
		"0 500 1000":                     stepAxis(1, 999, 2),
		"1 2 3":                          stepAxis(1, 3, 9),
		"0m 10m 20m 30m":                 timeAxis(0, 2000, 4),
		"0s 0.2s 0.4s 0.6s":              timeAxis(0, 0.7, 4),
		"0 2e28 4e28 6e28 8e28 1e29":     valueAxis(0, 1e29),
		"0.9999 0.99995 1":               evenAxis(0.9999, 1, 0.00005),
		"0 1000 2000 3000 4000 5000":     valueAxis(0, 4900),
		"-20k -15k -10k -5k 0":           valueAxis(-20_000, 0),
		"0 0.5G 1G 1.5G 2G":              valueAxis(0, 2e9),
		"1e-6 1e-4 1e-2 1e0 1e2":         logAxis(-6, 2),
		"2 2.4 2.8 3.4 4":                logAxis(math.Log10(2), math.Log10(4)),
		"0h 2h 4h 6h 8h":                 timeAxis(0, 8*3600, 4),
		"0 0.00025 0.0005 0.00075 0.001": evenAxis(0, 0.001, 0.00025),
	} {
		assert.Equal(t, want, labelsOf(a))
	}
}

func TestMemoryIsLabelledInAUnitThatFits(t *testing.T) {
	layout := lay(Options{FromZero: true, Bytes: true}, listed(1<<29, 3<<30))
	assert.Equal(t, "GiB 0 1 2 3", layout.Unit+" "+labelsOf(layout.Y))
	assert.Equal(t, axisLength, layout.Lines[0].Strokes[0].Y[1])
	assert.Equal(t, "0 0.2 0.4 0.6 0.8 1", labelsOf(lay(Options{FromZero: true, Bytes: true}, listed(0, 0)).Y))
}

func TestTheValueAxisIgnoresOutliersAndNothingElse(t *testing.T) {
	loss := func(step float64) float64 { return 0.5 + 2*math.Exp(-step/200) }
	blowsUp := func(from, until float64) func(float64) float64 {
		return func(step float64) float64 {
			if step > until {
				return math.NaN()
			}
			return loss(step) * math.Pow(1e29, max(0, step-from)/(until-from))
		}
	}
	spiked := func(step float64) float64 { return loss(step) + map[float64]float64{500: 40}[step] }
	for name, c := range map[string]struct {
		curves   []Series
		from, to float64
		clipped  bool
	}{
		"a late blow-up":           {[]Series{curve(1000, loss), curve(1000, blowsUp(800, 820))}, 2.5, 8, true},
		"a long blow-up":           {[]Series{curve(1000, loss), curve(1000, blowsUp(10, 900))}, 2.5, 8, true},
		"a short blow-up":          {[]Series{curve(1000, loss), curve(12, blowsUp(0, 6))}, 2.5, 8, true},
		"one from the first point": {[]Series{curve(1000, loss), listed(5e226, math.NaN())}, 2.5, 3, true},
		"a spike":                  {[]Series{curve(1000, spiked)}, 2.5, 3, true},
		"a plain descent":          {[]Series{curve(30, func(step float64) float64 { return 1 / (step + 1) })}, 1, 1, false},
		"a late leap":              {[]Series{curve(1000, func(step float64) float64 { return min(1, 0.001*math.Exp(max(0, step-800))) })}, 1, 1, false},
		"a counter":                {[]Series{curve(1000, func(step float64) float64 { return step * 4096 })}, 4e6, 5e6, false},
		"one much worse":           {[]Series{curve(99, loss), curve(99, loss), curve(99, func(float64) float64 { return 40 })}, 40, 40, false},
		"a few rare events":        {[]Series{curve(1000, func(step float64) float64 { return math.Floor(math.Mod(step, 300) / 299) })}, 1, 1, false},
	} {
		layout := lay(Options{}, c.curves...)
		assert.True(t, layout.Y.Max >= c.from && layout.Y.Max <= c.to, "%s: the axis ends at %g", name, layout.Y.Max)
		assert.Equal(t, c.clipped, layout.Clipped, name)
		assert.False(t, lay(Options{Outliers: true}, c.curves...).Clipped, name)
	}
}

func TestALineBreaksWhereItCannotBeDrawn(t *testing.T) {
	series := listed(4, 3, math.NaN(), math.Inf(1), 2, 0, 1)
	line := lay(Options{}, series).Lines[0]
	assert.Equal(t, []float64{0, 1}, line.Strokes[0].X)
	assert.Equal(t, []float64{4, 5, 6}, line.Strokes[1].X)
	gaps, err := json.Marshal(line.Gaps)
	require.NoError(t, err)
	assert.JSONEq(t, `[{"from": 2, "to": 3, "value": "NaN"}]`, string(gaps))
	assert.Equal(t, 2, line.NotFinite)

	logarithmic := lay(Options{Logarithmic: true}, series)
	assert.Len(t, logarithmic.Lines[0].Strokes, 3)
	assert.True(t, logarithmic.NotPositive)
}

func TestAnyValuesCanBeLaidOut(t *testing.T) {
	special := rapid.SampledFrom([]float64{0, 1, 1 + 1e-15, math.NaN(), math.Inf(-1), math.MaxFloat64, -math.MaxFloat64, 5e-324})
	rapid.Check(t, func(t *rapid.T) {
		o := Options{Width: 400, Logarithmic: rapid.Bool().Draw(t, "log"), Outliers: rapid.Bool().Draw(t, "outliers")}
		var points []store.Point
		for _, value := range rapid.SliceOfN(rapid.OneOf(rapid.Float64(), special), 1, 30).Draw(t, "values") {
			points = append(points, store.Point{Step: rapid.Int64().Draw(t, "step"), Value: store.Value(value)})
		}
		all := built(Builder{}, points)
		all = append(all, Mean(1, [][]Series{all, {listed(1, 2)}})...)
		all[0].Smooth(0.6)
		layout := lay(o, all...)
		_, err := json.Marshal(layout)
		require.NoError(t, err)
		require.False(t, o.Outliers && layout.Clipped)
		hasStrokes := slices.ContainsFunc(layout.Lines, func(line Line) bool { return len(line.Strokes) > 0 })
		require.True(t, len(layout.Y.Ticks) > 0 || !hasStrokes)
	})
}

func TestAnOutlineIsSmallAndKeepsTheExtremes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		noise := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		series := curve(rapid.IntRange(1, 5000).Draw(t, "steps"), func(float64) float64 { return noise.NormFloat64() })
		// Steps may start over, as where a script counts them by epoch.
		period := rapid.SampledFrom([]float64{1, 2, 70, 1e9}).Draw(t, "period")
		for i, x := range series.x {
			series.x[i] = math.Mod(x, period)
		}
		var kept []float64
		for _, point := range series.Outline(everything, 50).points {
			kept = append(kept, point.value)
		}
		require.LessOrEqual(t, len(kept), 2*51+2)
		require.Subset(t, series.values, kept)
		require.Subset(t, kept, []float64{series.values[0], slices.Min(series.values), slices.Max(series.values), series.values[len(series.values)-1]})
	})
}

func TestSmoothingIsTensorBoardsAndScalesWithALongHistory(t *testing.T) {
	short := listed(1, 3, math.NaN(), 5)
	short.Smooth(0.5)
	assert.InDeltaSlice(t, []float64{1, 1.75 / 0.75, math.NaN(), 3.375 / 0.875}, short.smoothed, 1e-12)

	var halfway []float64
	for _, steps := range []int{1000, 100_000} {
		leap := curve(steps, func(step float64) float64 { return math.Floor(2 * step / float64(steps)) })
		leap.Smooth(0.99)
		halfway = append(halfway, leap.smoothed[steps*57/100])
	}
	assert.InDeltaSlice(t, []float64{0.5, 0.5}, halfway, 0.02)
}

// retried reports steps 1 to 3, and after a retry steps 2 to 4.
func retried(overTime bool) []Series {
	var points []store.Point
	for i, step := range []int64{1, 2, 3, 2, 3, 4} {
		points = append(points, store.Point{Step: step, Value: store.Value(i), Time: store.Time(i+11) * 1e6, Attempt: int32(1 + i/3)})
	}
	return built(Builder{OverTime: overTime, Start: 10e6}, points)
}

func TestAttemptsAreApartAndEachIsReadExactly(t *testing.T) {
	attempts := retried(false)
	require.Len(t, attempts, 2)
	assert.True(t, attempts[0].Earlier && !attempts[1].Earlier)
	for i, want := range []store.Value{1, 3} {
		reading, _ := attempts[i].At(2)
		assert.Equal(t, Reading{Attempt: i + 1, Step: 2, Value: want, Count: 1, Low: want, High: want}, reading)
	}
	_, found := attempts[0].At(4)
	assert.False(t, found, "a neighbouring step is no reading")
}

func TestOverTimeAReadingIsTheLatestPointAndNamesItsStep(t *testing.T) {
	attempts := retried(true)
	reading, _ := attempts[1].During(5.5)
	assert.Equal(t, []float64{3, 4}, []float64{reading.Step, float64(reading.Value)})
	for _, outside := range []float64{0.5, 5.5} {
		_, found := attempts[0].During(outside)
		assert.False(t, found)
	}
}

func TestAMeanCountsEachJobWhereItRan(t *testing.T) {
	sparse := built(Builder{}, []store.Point{{Step: 1, Value: 10}, {Step: 3, Value: 30}})
	mean := Mean(7, [][]Series{sparse, nil, retried(false)})[0]
	assert.Equal(t, []float64{1, 2, 3, 4}, mean.x)
	assert.Equal(t, []float64{5, 11.5, 17, 5}, mean.values)
	reading, _ := mean.At(2)
	assert.Equal(t, Reading{Run: 7, Step: 2, Value: 11.5, Count: 2, Low: 3, High: 20}, reading)
	assert.Empty(t, Mean(0, [][]Series{nil}))
}

func TestAParameterGetsAnAxisThatSuitsItsValues(t *testing.T) {
	for settings, want := range map[string]string{
		"sgd adam sgd": "adam sgd",
		"/data/imagenet/split-a /data/imagenet/split-b": "…it-a …it-b",
		"128 16 1e-3 16":               "1e-3 16 128",
		"1e-5 3e-5 2e-4 1e-3 0.01 0.1": "1e-5 1e-4 1e-3 1e-2 1e-1",
		"0 0.1 0.15 0.2 0.33 0.4":      "0 0.1 0.2 0.3 0.4",
	} {
		var dots []Dot
		for i, setting := range strings.Fields(settings) {
			dots = append(dots, Dot{setting, float64(i)})
		}
		scatter := LayScatter(dots, Options{})
		assert.Equal(t, want, labelsOf(scatter.X))
		assert.Len(t, scatter.Dots, len(dots))
	}
	diverged := LayScatter([]Dot{{"a", 0.2}, {"b", 0.4}, {"c", 1e29}}, Options{})
	assert.Equal(t, [][2]int{{1667, 0}, {5000, axisLength}, {8333, axisLength}}, diverged.Dots)
	assert.True(t, diverged.Clipped)
}

func TestAChartWithNoFiniteValueHasNoNumbersOnItsValueAxis(t *testing.T) {
	layout := lay(Options{}, listed(math.NaN(), math.Inf(1)))
	assert.Empty(t, layout.Y.Ticks)
	assert.Equal(t, 2, layout.Lines[0].NotFinite)
}
