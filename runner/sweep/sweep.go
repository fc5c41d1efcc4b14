// Package sweep ranks, stops and retries the trials of a search, on any backend. Only a Complete trial with a finite
// value gets a rank, so one that failed, diverged or has yet to finish never wins. While the
// value of a Complete trial is in doubt, none does.
package sweep

import (
	"cmp"
	"context"
	"slices"

	"handcar/runner"
	"handcar/spec"
	"handcar/store"
)

// Summary is how a sweep stands.
type Summary struct {
	store.Sweep
	// Counts holds the number of trials in each status.
	Counts map[store.Status]int `json:"counts"`
	// Finished is set when every trial has ended. Until then Winner only leads.
	Finished bool `json:"finished"`
	// Doubt says why no trial has a rank: a Complete one's value cannot be told, and might be the best.
	Doubt string `json:"doubt,omitempty"`
	// Winner is null while no trial has a rank.
	Winner *Trial `json:"winner"`
}

// Ranking is a sweep with its trials: those with a rank, best first, and then the rest by number.
type Ranking struct {
	Summary
	Trials []Trial `json:"trials"`
}

// Trial is one line of a ranking.
type Trial struct {
	store.Trial
	// Rank counts from 1, and is null for a trial that cannot win. The lower number wins a tie.
	Rank *int `json:"rank"`
	// Value is the trial's last or best value of the objective, or null if it has reported none or there is a Doubt.
	Value *store.Value `json:"value"`
	// Job is the trial's record, which List leaves empty. It is read after the ranking and may be ahead
	// of it, so it is for display only.
	Job store.Job `json:"-"`
}

// List returns the sweeps of a namespace, or with "" of all, newest first.
func List(ctx context.Context, r runner.Backend, namespace string) ([]Summary, error) {
	sweeps, err := r.Sweeps(ctx, namespace)
	if err != nil {
		return nil, err
	}
	summaries := make([]Summary, len(sweeps))
	for i, sweep := range sweeps {
		trials, err := r.Trials(ctx, sweep)
		if err != nil {
			return nil, err
		}
		summaries[i] = rank(sweep, trials).Summary
	}
	return summaries, nil
}

// Rank ranks one sweep, or returns store.ErrNotFound. use is spec.UseLast, spec.UseBest, or "" for
// the sweep's own choice; the ranking's Objective says which it was.
func Rank(ctx context.Context, r runner.Backend, id spec.ID, use string) (Ranking, error) {
	return RankBy(ctx, r, id, "", use)
}

// RankBy is Rank by another metric, in the sweep's own direction. "" stands for the sweep's own metric.
func RankBy(ctx context.Context, r runner.Backend, id spec.ID, metric, use string) (Ranking, error) {
	sweep, err := r.Sweep(ctx, id)
	if err != nil {
		return Ranking{}, err
	}
	sweep.Objective.Metric = cmp.Or(metric, sweep.Objective.Metric)
	if sweep.Objective.Use, err = spec.ParseUse(cmp.Or(use, sweep.Objective.Use)); err != nil {
		return Ranking{}, err
	}
	trials, err := r.Trials(ctx, sweep)
	if err != nil {
		return Ranking{}, err
	}
	ranking, byName := rank(sweep, trials), map[string]*Trial{}
	for i, trial := range ranking.Trials {
		byName[trial.Name] = &ranking.Trials[i]
	}
	err = r.EachJob(ctx, Jobs(id), func(job store.Job) error {
		if trial := byName[job.Name]; trial != nil {
			trial.Job = job
		}
		return nil
	})
	return ranking, err
}

// Jobs selects the jobs that bear a sweep's label: its trials, and those that reruns have replaced.
func Jobs(id spec.ID) store.Filter {
	return store.Filter{Namespace: id.Namespace, Labels: map[string]string{spec.SweepLabel: id.Name}}
}

func rank(sweep store.Sweep, trials []store.Trial) Ranking {
	r := Ranking{Summary: Summary{Sweep: sweep, Counts: map[store.Status]int{}, Finished: true}}
	if i := slices.IndexFunc(trials, func(t store.Trial) bool { return t.Status == store.Complete && t.Doubt != "" }); i >= 0 {
		r.Doubt = "in " + trials[i].Name + ", " + trials[i].Doubt
	}
	var rest []Trial
	for _, stored := range trials {
		r.Counts[stored.Status]++
		r.Finished = r.Finished && stored.Status.Finished()
		trial := Trial{Trial: stored, Value: valueOf(stored, sweep.Objective)}
		if r.Doubt == "" && trial.Status == store.Complete && trial.Value != nil && trial.Value.Finite() {
			r.Trials = append(r.Trials, trial)
		} else {
			rest = append(rest, trial)
		}
	}
	slices.SortStableFunc(r.Trials, func(a, b Trial) int {
		if sweep.Objective.Direction == spec.Maximize {
			a, b = b, a
		}
		return cmp.Compare(*a.Value, *b.Value)
	})
	for i := range r.Trials {
		r.Trials[i].Rank = new(i + 1)
	}
	if r.Trials = append(r.Trials, rest...); len(r.Trials) > len(rest) {
		r.Winner = &r.Trials[0]
	}
	return r
}

func valueOf(trial store.Trial, objective spec.Objective) *store.Value {
	switch {
	case !trial.HasValue || trial.Doubt != "":
		return nil
	case objective.Use == spec.UseLast || !trial.Lowest.Finite():
		return &trial.Last
	case objective.Direction == spec.Maximize:
		return &trial.Highest
	}
	return &trial.Lowest
}
