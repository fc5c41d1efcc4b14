package sweep

import (
	"context"
	"math/rand/v2"
	"slices"

	"handcar/runner/results"
	"handcar/runner/sweep/optuna"
	"handcar/spec"
	"handcar/store"
)

// mostAsks is how often the sampler may suggest a setting that has been tried, before a new one is drawn at random.
const mostAsks = 8

// NextPoint returns the point of the trial with this number, given the trials so far, by number, and their defeats.
func NextPoint(ctx context.Context, s spec.Sweep, number int, trials []store.Trial, defeats map[int]Defeat, sampler *optuna.Sampler) (spec.Point, error) {
	if s.Algorithm != spec.Bayes {
		return s.Points(number)[number-1], nil
	}
	setting, repeat := s.Place(number)
	question := optuna.Question{}
	for _, p := range s.Searched() {
		question.Choices = append(question.Choices, len(p.Choices))
	}
	var taken []spec.Point
	tried := map[string]bool{}
	for _, group := range bySetting(s, trials, func(t store.Trial) int { return t.Number }) {
		point := group[0].Point
		if index, _ := s.Place(group[0].Number); index == setting {
			return s.Repeated(point, repeat), nil
		}
		taken, tried[s.SettingKey(point)] = append(taken, point), true
		if result, telling := resultOf(s, group, defeats); telling {
			question.Results = append(question.Results, result)
		}
	}
	seeds := rand.NewPCG(uint64(*s.Seed), uint64(setting))
	for range mostAsks {
		question.Seed = uint32(seeds.Uint64())
		point, err := sampler.Ask(ctx, question)
		if err != nil {
			return nil, err
		}
		for i, p := range s.Searched() {
			if p.Choices != nil {
				point[i] = p.Fraction(int(point[i]))
			}
		}
		if !tried[s.SettingKey(point)] {
			return s.Repeated(point, repeat), nil
		}
	}
	return s.Repeated(s.Draws(taken...)(), repeat), nil
}

// bySetting cuts trials that are in order of number into those of each setting.
func bySetting[T any](s spec.Sweep, trials []T, number func(T) int) (groups [][]T) {
	last := -1
	for _, trial := range trials {
		if setting, _ := s.Place(number(trial)); setting != last {
			groups, last = append(groups, nil), setting
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], trial)
	}
	return groups
}

// resultOf says what a setting's trials have shown. One that the user stopped shows nothing.
func resultOf(s spec.Sweep, group []store.Trial, defeats map[int]Defeat) (result optuna.Result, telling bool) {
	for i, p := range s.Searched() {
		if result.Point = append(result.Point, group[0].Point[i]); p.Choices != nil {
			result.Point[i] = float64(p.Index(result.Point[i]))
		}
	}
	var values []store.Value
	for _, trial := range group {
		if value := valueOf(trial, s.Objective); trial.Status == store.Complete && value != nil && value.Finite() {
			values = append(values, *value)
		}
	}
	has := func(test func(store.Trial) bool) bool { return slices.ContainsFunc(group, test) }
	// A loser may complete before it can be stopped. With one trial at a time, that matter of timing must not steer the search.
	defeat, lost := defeats[group[0].Number]
	switch result.State = optuna.Stopped; {
	case lost && (s.Parallel == 1 || len(values) < s.Repeats()):
		if defeat.Value.Finite() {
			result.Reports, result.Loss = defeat.Rung, lossOf(s.Objective, defeat.Value)
		}
	case has(func(t store.Trial) bool { return !t.Status.Finished() }):
		result.State = optuna.Running
	case len(values) == len(group):
		mean, _ := results.MeanAndSpread(values)
		result.State, result.Loss = optuna.Complete, lossOf(s.Objective, mean)
	case has(func(t store.Trial) bool { return t.Status == store.Stopped && !t.StoppedEarly }):
		return result, false
	}
	// What is left has failed or diverged. It counts as the worst, or the search would keep returning there.
	return result, true
}
