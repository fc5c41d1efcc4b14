package web

import (
	"math"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/chart"
	"handcar/store"
)

func TestAChartHasALineForEachRunWithinItsWindow(t *testing.T) {
	s := newSite(t)
	s.report(s.add("first"), "loss", 4, 3, math.NaN(), 2, 1)
	s.report(s.add("second"), "loss", 5, 4)
	const address = "/api/chart?job=default/first&job=default/second&metric=loss"

	lines := read[chart.Layout](s, address).Lines
	require.Len(t, lines, 2)
	assert.Equal(t, []int{2, 1, 1}, []int{len(lines[0].Strokes), lines[0].NotFinite, len(lines[1].Strokes)})

	zoomed := read[chart.Layout](s, address+"&first=4&last=5")
	assert.Equal(t, []float64{4, 5}, []float64{zoomed.X.Min, zoomed.X.Max})
	assert.Len(t, zoomed.Lines, 1)
	assert.Nil(t, read[*chart.Layout](s, address+"&first=9"))
}

func TestTheCursorReadsEveryRunExactlyAndAtOneStep(t *testing.T) {
	s := newSite(t)
	var histories [2][]float64
	for step := range 20_000 {
		histories[0], histories[1] = append(histories[0], 7.123456789+math.Sin(float64(step))), append(histories[1], 0.99996+math.Cos(float64(3*step)))
	}
	histories[0][12_344] = 9.5
	s.report(s.add("a"), "loss", histories[0]...)
	s.report(s.add("b"), "loss", histories[1]...)
	s.report(s.add("short"), "loss", 1, 2)
	const query = "?job=default/a&job=default/b&job=default/short&metric=loss&width=400"

	drawn := read[chart.Layout](s, "/api/chart"+query).Lines[0].Strokes[0].X
	assert.Less(t, len(drawn), 410)
	assert.Contains(t, drawn, 12_345.0, "the spike can be pointed at")
	readings := read[[]chart.Reading](s, "/api/readings"+query+"&at=12345")
	require.Len(t, readings, 2)
	for run, reading := range readings {
		assert.Equal(t, []float64{12_345, histories[run][12_344]}, []float64{reading.Step, float64(reading.Value)})
	}
}

func TestReadingsFollowARedrawnChart(t *testing.T) {
	s := newSite(t)
	job := s.add("a")
	const address = "/api/readings?job=default/a&metric=loss&at=1&drawn="
	assert.Empty(t, read[[]chart.Reading](s, address+"1"))
	s.report(job, "loss", 0.5)
	assert.Len(t, read[[]chart.Reading](s, address+"2"), 1)
}

func TestAGroupIsChartedAsItsMeanInABand(t *testing.T) {
	s := newSite(t)
	s.report(s.add("a"), "loss", 1, 2)
	s.report(s.add("b"), "loss", 3, 6)
	const query = "?job=default/a,default/b&metric=loss"
	stroke := read[chart.Layout](s, "/api/chart"+query).Lines[0].Strokes[0]
	assert.True(t, stroke.Low[1] < stroke.Y[1] && stroke.Y[1] < stroke.High[1], stroke)
	assert.Equal(t, []chart.Reading{{Step: 2, Value: 4, Count: 2, Low: 2, High: 6}}, read[[]chart.Reading](s, "/api/readings"+query+"&at=2"))
}

func TestTimeCountsFromTheStartOfTraining(t *testing.T) {
	s := newSite(t)
	job := s.add("a")
	require.NoError(t, s.store.Update(store.Unsynced, func(tx *store.Tx) error {
		require.NoError(t, tx.AddEvent(job, store.Event{Status: store.Preparing, Time: 1e6}))
		require.NoError(t, tx.AddEvent(job, store.Event{Status: store.Running, Time: 100e6}))
		return tx.AddPoints(job, []store.History{{Name: "loss", Points: []store.Point{{Step: 1, Time: 102e6}, {Step: 2, Time: 130e6}}}})
	}))
	assert.Equal(t, []float64{2, 30}, read[chart.Layout](s, "/api/chart?job=default/a&metric=loss&x=time").Lines[0].Strokes[0].X)
}

func TestAComparisonKeepsTheJobsThatAreLeft(t *testing.T) {
	s := newSite(t)
	s.report(s.add("a"), "loss", 1)
	s.add("c")
	answer := s.send(http.MethodGet, "/api/comparison?job=default/a&job=team/b&job=default/c")
	assert.Contains(t, answer.body, `"missing":[{"namespace":"team","name":"b"}]`)
	assert.Contains(t, answer.body, `"metrics":["loss"]`)
	assert.Contains(t, answer.body, `"name":"c"`)
}
