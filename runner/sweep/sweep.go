// Package sweep decides a search's trials from their results, and ranks them. It only submits, reads and stops jobs.
//
// Rank, Stop and Retry work on any backend. Only a Complete trial with a finite value gets a rank, so one that
// failed, diverged, was stopped early or has yet to finish never wins. While the value of a Complete trial is in doubt, none does.
//
// A Controller runs beside the jobs. It stops hopeless trials by the rule of Halving, and submits the trials that NextPoint chooses.
package sweep

import (
	"cmp"
	"context"
	"slices"

	"handcar/runner"
	"handcar/runner/results"
	"handcar/spec"
	"handcar/store"
)

// Summary is how a sweep stands.
type Summary struct {
	store.Sweep
	// Counts holds the number of trials in each status.
	Counts map[store.Status]int `json:"counts"`
	// StoppedEarly is how many of the Stopped trials were found hopeless.
	StoppedEarly int `json:"stoppedEarly,omitempty"`
	// Finished is set when every trial has ended, and no more will come. Until then Winner only leads.
	Finished bool `json:"finished"`
	// Doubt says why no trial has a rank: a Complete one's value cannot be told, and might be the best.
	Doubt string `json:"doubt,omitempty"`
	// Winner is null while no trial has a rank. With repeats, it is the first trial of the best setting.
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
	// The repeats of a setting share a rank.
	Rank *int `json:"rank"`
	// Value is the trial's last or best value of the objective, or null if it has reported none or there is a Doubt.
	Value *store.Value `json:"value"`
	// Reported sums up the objective's points, where there is a Value.
	Reported *store.Metric `json:"reported,omitempty"`
	// Mean and Spread, the sample standard deviation, are over the repeats of a ranked setting.
	Mean   *store.Value `json:"mean,omitempty"`
	Spread *store.Value `json:"spread,omitempty"`
	// Job is the trial's record, which List leaves empty. It is read after the ranking and may be ahead of it.
	Job store.Job `json:"-"`
}

// Score is what the trial is ranked by.
func (t Trial) Score() *store.Value { return cmp.Or(t.Mean, t.Value) }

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

// Members returns a sweep's trials, and those that reruns have replaced, newest first.
func Members(ctx context.Context, r runner.Backend, id spec.ID) (members []spec.ID, err error) {
	sweep, err := r.Sweep(ctx, id)
	if err != nil {
		return nil, err
	}
	trials, err := r.Trials(ctx, sweep)
	if err != nil {
		return nil, err
	}
	// These need no question each, which on another machine is a round trip.
	current := map[string]bool{}
	for _, trial := range trials {
		current[trial.Name] = true
	}
	labelled, err := runner.Jobs(ctx, r, Jobs(id))
	if err != nil {
		return nil, err
	}
	for _, job := range labelled {
		if !current[job.Name] {
			if owner, err := r.SweepOf(ctx, job); err != nil {
				return nil, err
			} else if owner == nil || owner.ID != id {
				continue
			}
		}
		members = append(members, job.ID)
	}
	return members, nil
}

// Jobs selects the jobs that bear a sweep's label: its members, and any that a user has labelled so.
func Jobs(id spec.ID) store.Filter {
	return store.Filter{Namespace: id.Namespace, Labels: map[string]string{spec.SweepLabel: id.Name}}
}

func rank(sweep store.Sweep, stored []store.Trial) Ranking {
	r := Ranking{Summary: Summary{Sweep: sweep, Counts: map[store.Status]int{}, Finished: !sweep.Growing()}}
	if i := slices.IndexFunc(stored, func(t store.Trial) bool { return t.Status == store.Complete && t.Doubt != "" }); i >= 0 {
		r.Doubt = "in " + stored[i].Name + ", " + stored[i].Doubt
	}
	trials := make([]Trial, len(stored))
	for i, trial := range stored {
		if r.Counts[trial.Status]++; trial.StoppedEarly {
			r.StoppedEarly++
		}
		r.Finished = r.Finished && trial.Status.Finished()
		trials[i] = Trial{Trial: trial, Value: valueOf(trial, sweep.Objective)}
		if trials[i].Value != nil {
			trials[i].Reported = &store.Metric{Name: sweep.Objective.Metric, Last: trial.Last, Bounds: trial.Bounds}
		}
	}
	var ranked [][]Trial
	var rest []Trial
	for _, group := range bySetting(sweep.Sweep, trials, func(t Trial) int { return t.Number }) {
		if r.Doubt == "" && summarise(group, sweep.Repeats()) {
			ranked = append(ranked, group)
		} else {
			rest = append(rest, group...)
		}
	}
	slices.SortStableFunc(ranked, func(a, b []Trial) int {
		return cmp.Compare(lossOf(sweep.Objective, *a[0].Score()), lossOf(sweep.Objective, *b[0].Score()))
	})
	for i, group := range ranked {
		for _, trial := range group {
			trial.Rank = new(i + 1)
			r.Trials = append(r.Trials, trial)
		}
	}
	if r.Trials = append(r.Trials, rest...); len(ranked) > 0 {
		r.Winner = &r.Trials[0]
	}
	return r
}

// summarise reports whether a setting can be ranked, and gives its trials their mean if there are several.
// A mean over fewer repeats would favour the setting whose bad runs crashed.
func summarise(group []Trial, repeats int) bool {
	var values []store.Value
	for _, trial := range group {
		if trial.Status == store.Complete && trial.Value != nil && trial.Value.Finite() {
			values = append(values, *trial.Value)
		}
	}
	if len(values) == repeats && repeats > 1 {
		mean, spread := results.MeanAndSpread(values)
		for i := range group {
			group[i].Mean, group[i].Spread = &mean, &spread
		}
	}
	return len(values) == repeats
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
