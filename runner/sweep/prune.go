package sweep

import (
	"context"
	"slices"

	"handcar/runner/gc"
	"handcar/spec"
	"handcar/store"
)

// prune removes the outputs of the trials that are out of the running for the best few.
func (c *Controller) prune(ctx context.Context, ranking Ranking) error {
	for _, trial := range outOfTheRunning(ranking) {
		if c.pruned[endingOf(trial.Job)] {
			continue
		}
		pruned, err := c.home.Prune(ctx, []spec.ID{trial.Job.ID}, gc.PruneOptions{})
		// Outputs that cannot be removed stay, and the sweep goes on. Those that another job needs are tried again.
		c.pruned[endingOf(trial.Job)] = err != nil || pruned[0].Skipped == ""
	}
	return ctx.Err()
}

// outOfTheRunning leaves out a trial that failed or that the user stopped, which may yet be resumed from its
// checkpoint and win, and one that has no value, which says nothing of how good it is.
func outOfTheRunning(ranking Ranking) (out []Trial) {
	if ranking.KeepBest == 0 || ranking.Doubt != "" {
		return nil
	}
	enoughRanked := slices.ContainsFunc(ranking.Trials, func(t Trial) bool { return t.Rank != nil && *t.Rank >= ranking.KeepBest })
	hopeless := map[int]bool{}
	for _, trial := range ranking.Trials {
		diverged := trial.Status == store.Complete && trial.Value != nil && !trial.Value.Finite()
		if setting, _ := ranking.Place(trial.Number); trial.StoppedEarly || diverged && enoughRanked || trial.Rank != nil && *trial.Rank > ranking.KeepBest {
			hopeless[setting] = true
		}
	}
	for _, trial := range ranking.Trials {
		if setting, _ := ranking.Place(trial.Number); hopeless[setting] && (trial.Status == store.Complete || trial.StoppedEarly) {
			out = append(out, trial)
		}
	}
	return out
}
