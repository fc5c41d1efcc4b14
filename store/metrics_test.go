package store_test

import (
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/spec"
	"handcar/store"
)

type measuredHome struct{ *store.Store }

func newMeasuredHome(t *testing.T) measuredHome {
	s, err := store.Open(store.Home(t.TempDir()))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return measuredHome{s}
}

// add records a job, and each batch of values as points of its loss, numbered from 0.
func (h measuredHome) add(t require.TestingT, name string, detail store.Detail, batches ...[]float64) (job store.Job) {
	require.NoError(t, h.Update(store.Unsynced, func(tx *store.Tx) (err error) {
		job, err = tx.Insert(store.Job{ID: spec.ID{Namespace: "default", Name: name}, Status: store.Complete, Detail: detail}, store.Submission{})
		require.NoError(t, err)
		var step int64
		for _, values := range batches {
			history := store.History{Name: "loss"}
			for _, value := range values {
				history.Points, step = append(history.Points, store.Point{Step: step, Value: store.Value(value)}), step+1
			}
			require.NoError(t, tx.AddPoints(job, []store.History{history}))
		}
		return nil
	}))
	return job
}

func (h measuredHome) names(t *testing.T, filter store.Filter) (names []string) {
	require.NoError(t, h.EachJob(filter, func(job store.Job) error {
		names = append(names, job.Name)
		return nil
	}))
	return names
}

func TestSortingByAMetricPutsJobsWithNoFiniteValueLast(t *testing.T) {
	h := newMeasuredHome(t)
	h.add(t, "mid", store.Detail{}, []float64{0}, []float64{2})
	h.add(t, "nan", store.Detail{}, []float64{-9, math.NaN()})
	h.add(t, "low", store.Detail{}, []float64{-1})
	h.add(t, "inf", store.Detail{}, []float64{math.Inf(-1)})
	h.add(t, "high", store.Detail{}, []float64{10})
	h.add(t, "none", store.Detail{})
	assert.Equal(t, []string{"low", "mid", "high", "none", "inf", "nan"}, h.names(t, store.Filter{SortBy: "loss"}))
	assert.Equal(t, []string{"high", "mid", "low", "none", "inf", "nan"}, h.names(t, store.Filter{SortBy: "loss", Descending: true}))
	page := store.Filter{SortBy: "loss", Offset: 1, Limit: 2}
	assert.Equal(t, []string{"mid", "high"}, h.names(t, page))
	count, err := h.Count(page)
	require.NoError(t, err)
	assert.Equal(t, 6, count)
}

func TestSearchTakesItsTextLiterally(t *testing.T) {
	h := newMeasuredHome(t)
	h.add(t, "alpha", store.Detail{Command: []string{"python", "Train.py", `50%_"a"<é>`}})
	h.add(t, "beta", store.Detail{Labels: map[string]string{"team": "vision"}, SubmittedFrom: "/elsewhere"})
	for text, want := range map[string][]string{
		"a": {"beta", "alpha"}, "LPH": {"alpha"}, "python train": {"alpha"}, `%_"a"<é>`: {"alpha"}, "%": {"alpha"}, "team=vis": {"beta"},
		"b_ta": nil, "elsewhere": nil, "command": nil, "' OR 1 --": nil,
	} {
		assert.Equal(t, want, h.names(t, store.Filter{Search: text}), text)
	}
}

func TestPointsAloneWakeNoWatcher(t *testing.T) {
	h := newMeasuredHome(t)
	job := h.add(t, "job", store.Detail{})
	require.NoError(t, os.Truncate(h.Home.Changed(), 0))
	require.NoError(t, h.Update(store.Unsynced, func(tx *store.Tx) error {
		return tx.AddPoints(job, []store.History{{Name: store.SystemCPUs, Points: []store.Point{{Value: 1}}}})
	}))
	announced, err := os.ReadFile(h.Home.Changed())
	require.NoError(t, err)
	assert.Empty(t, announced)
	names, err := h.MetricNames(job)
	require.NoError(t, err)
	assert.Equal(t, []string{store.SystemCPUs}, names)
}

func TestACurveKeepsItsEndsExtremesAndGaps(t *testing.T) {
	h, jobs := newMeasuredHome(t), 0
	value := rapid.OneOf(rapid.Float64Range(-1e6, 1e6), rapid.Float64Range(0, 1), rapid.SampledFrom([]float64{0, math.NaN(), math.Inf(1)}))
	rapid.Check(t, func(t *rapid.T) {
		batches := rapid.SliceOfN(rapid.SliceOfN(value, 1, 40), 1, 5).Draw(t, "batches")
		batches[0] = slices.Repeat(batches[0], rapid.SampledFrom([]int{1, 10, 300}).Draw(t, "repeats"))
		jobs++
		job, all := h.add(t, fmt.Sprint("job-", jobs), store.Detail{}, batches...), slices.Concat(batches...)
		about := rapid.IntRange(2, 300).Draw(t, "about")
		curve, err := h.Curve(job, "loss", about)
		require.NoError(t, err)

		var shown []float64
		for i, point := range curve.Points {
			require.Equal(t, math.Float64bits(all[point.Step]), math.Float64bits(float64(point.Value)))
			require.True(t, i == 0 || point.Step > curve.Points[i-1].Step)
			shown = append(shown, float64(point.Value))
		}
		require.Equal(t, []int64{0, int64(len(all) - 1)}, []int64{curve.Points[0].Step, curve.Points[len(shown)-1].Step})
		require.Equal(t, len(all), curve.Count)
		require.LessOrEqual(t, len(shown), about*3/2+2)
		require.True(t, len(all) > about || len(shown) == len(all))
		finite := func(values []float64) []float64 {
			return slices.DeleteFunc(slices.Clone(values), func(v float64) bool { return !store.Value(v).Finite() })
		}
		require.Equal(t, len(all)-len(finite(all)), curve.NotFinite)
		require.Equal(t, curve.NotFinite > 0, len(finite(shown)) < len(shown))
		if all, shown = finite(all), finite(shown); len(all) > 0 {
			want := []float64{slices.Min(all), slices.Max(all)}
			require.Equal(t, want, []float64{slices.Min(shown), slices.Max(shown)})
			require.Equal(t, want, []float64{float64(curve.Lowest), float64(curve.Highest)})
		}
	})
}
