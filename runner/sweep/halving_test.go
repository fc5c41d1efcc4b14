package sweep_test

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/runner/sweep"
	"handcar/spec"
	"handcar/store"
)

func halving(direction string, firstRung, length int) sweep.Halving {
	objective := spec.Objective{Direction: direction, Use: spec.UseLast}
	return sweep.NewHalving(spec.Sweep{Objective: objective, StopEarly: &spec.EarlyStopping{FirstRung: firstRung}}, length)
}

func curveOf(values ...float64) (curve []store.Point) {
	for _, value := range values {
		curve = append(curve, store.Point{Value: store.Value(value)})
	}
	return curve
}

func TestRungsFollowFromTheLengthOfAWholeTraining(t *testing.T) {
	for _, test := range []struct {
		firstRung, length int
		want              []int
	}{
		{0, 0, nil},
		{0, 1, nil},
		{0, 2, []int{1}},
		{0, 27, []int{1, 3, 9}},
		{0, 1000, []int{37, 111, 333}},
		{5, 0, []int{5, 15, 45, 135, 405}},
		{8, 10, []int{8}},
		{10, 10, nil},
	} {
		var rungs []int
		for _, mark := range halving(spec.Minimize, test.firstRung, test.length).Marks(make([]store.Point, 1000), false) {
			rungs = append(rungs, mark.Rung)
		}
		assert.Equal(t, test.want, rungs, "%+v", test)
	}
}

func TestATrialPassesARungAmongTheBestThirdSoFar(t *testing.T) {
	for direction, sign := range map[string]float64{spec.Minimize: 1, spec.Maximize: -1} {
		rule, marks := halving(direction, 1, 2), map[int][]sweep.Mark{}
		for i, value := range []float64{5, 6, 4, 4, math.NaN(), 4.5, 3, 4, 4.2} {
			marks[i+1] = rule.Marks(curveOf(sign*value), false)
		}
		assert.Equal(t, []int{2, 5, 6, 9}, slices.Sorted(maps.Keys(rule.Defeats(marks))), direction)
		assert.True(t, rule.Leads(7, marks))
		assert.False(t, rule.Leads(3, marks))
	}
}

func TestAFastStarterThatGetsWorseAgainKeepsNoSlowOneOut(t *testing.T) {
	rule := halving(spec.Minimize, 1, 5)
	for _, test := range []struct {
		fast       []float64
		slowPasses bool
	}{
		{[]float64{4, 3, 2, 2, 2}, false},
		{[]float64{4, 3, 5}, true},
		{[]float64{4, 3, 2, 2, 3}, true},
		{[]float64{4, 3, 2, 2, math.NaN()}, true},
		{[]float64{4, 3, 5, 3, 2}, false},
	} {
		fast, slow := rule.Marks(curveOf(test.fast...), len(test.fast) == 5), rule.Marks(curveOf(9), false)
		assert.Equal(t, test.slowPasses, len(rule.Defeats(map[int][]sweep.Mark{1: fast, 2: slow})) == 0, "%v", test.fast)
		// What the rival does after the verdict cannot undo it.
		fast[len(fast)-1].Time = 1
		assert.Equal(t, test.fast[2] == 5 && len(test.fast) == 5, len(rule.Defeats(map[int][]sweep.Mark{1: fast, 2: slow})) == 0, "%v", test.fast)
	}
}

func TestAfterTheFirstRungAGapSmallerThanTheLastChangeIsATie(t *testing.T) {
	rule := halving(spec.Minimize, 2, 9)
	lostAt := func(values ...float64) int {
		return rule.Defeats(map[int][]sweep.Mark{1: rule.Marks(curveOf(9, 8, 7, 6, 5, 5), false), 2: rule.Marks(curveOf(values...), false)})[2].Rung
	}
	assert.Equal(t, 2, lostAt(90, 9))
	assert.Equal(t, 6, lostAt(9, 8, 7, 7, 6.5, 6))
	assert.Equal(t, 6, lostAt(9, 8, 7, 7, math.Inf(1), 6))
	assert.Zero(t, lostAt(9, 8, 8, 8, 7.5, 6))
	assert.Zero(t, lostAt(9, 8, 7, 6, 4, 6))
}

func TestVerdictsDoNotDependOnHowFarALoserRan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rule := halving(spec.Minimize, 0, 27)
		curves := rapid.SliceOfN(rapid.SliceOfN(rapid.Float64Range(0, 1), 27, 27), 1, 20).Draw(t, "curves")
		whole, cut := map[int][]sweep.Mark{}, map[int][]sweep.Mark{}
		for i, values := range curves {
			// As in a sweep that runs one trial at a time, each is judged before the next begins.
			whole[i+1] = rule.Marks(curveOf(values...), true)
			cut[i+1] = whole[i+1]
			if defeat, lost := rule.Defeats(cut)[i+1]; lost {
				ran := rapid.IntRange(defeat.Rung, 27).Draw(t, "stopped")
				cut[i+1] = rule.Marks(curveOf(values[:ran]...), ran == 27)
			}
		}
		require.Equal(t, rule.Defeats(whole), rule.Defeats(cut))
		require.NotContains(t, rule.Defeats(cut), 1)
	})
}
