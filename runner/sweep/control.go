package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"handcar/runner"
	"handcar/runner/prepare"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store"
)

// Stop stops all of a sweep's unfinished trials at once, and returns them when their processes are gone.
func Stop(ctx context.Context, r runner.Backend, id spec.ID, grace *time.Duration) (stopped []spec.ID, err error) {
	// A retry that is under way gets no more jobs in after this, and those that it has are in the ranking.
	if err := r.CountStop(ctx, id); err != nil {
		return nil, err
	}
	ranking, err := Rank(ctx, r, id, "")
	if err != nil {
		return nil, err
	}
	for _, trial := range ranking.Trials {
		if !trial.Status.Finished() {
			stopped = append(stopped, spec.ID{Namespace: id.Namespace, Name: trial.Name})
		}
	}
	return stopped, r.Halt(ctx, stopped, store.Stopped, grace)
}

// Retry reruns the trials that have one of these statuses, Failed or Stopped, but none that was stopped early. Each new job takes
// its trial's place in the ranking. It passes over a trial that someone else reruns first, and ends with
// runner.ErrSweepStopped if the sweep is stopped before it is through.
func Retry(ctx context.Context, r runner.Backend, id spec.ID, environ []string, statuses ...store.Status) (jobs []store.Job, err error) {
	ranking, err := Rank(ctx, r, id, "")
	if err != nil {
		return nil, err
	}
	for _, trial := range ranking.Trials {
		if !slices.Contains(statuses, trial.Status) || trial.StoppedEarly {
			continue
		}
		provenance.FillMissing(&trial.Job.Provenance, ranking.Shared.Provenance)
		again, err := r.Rerun(ctx, prepare.Rerun{Parent: trial.Job, Retry: &prepare.Retry{Stops: ranking.Shared.Stops}}, environ)
		if errors.Is(err, runner.ErrTrialTaken) {
			continue
		}
		if err != nil {
			return jobs, fmt.Errorf("rerun %s: %w", trial.Name, err)
		}
		jobs = append(jobs, again...)
	}
	return jobs, nil
}
