package local

import (
	"context"
	"errors"
	"slices"

	"handcar/runner/scrub"
	"handcar/spec"
	"handcar/store"
)

// Annotate implements runner.Control. It withholds the job's credentials, and what looks like one.
func (r *Runner) Annotate(_ context.Context, id spec.ID, change store.Annotation) error {
	job, err := r.Store.Job(id)
	if err != nil {
		return err
	}
	known, labels := scrub.For(r.Store.Home, job), map[string]string{}
	for key, value := range change.Labels {
		if err := spec.CheckLabel(key, value); err != nil {
			return err
		}
		labels[key] = known.Mask(value)
	}
	if change.Labels = labels; change.Note != nil {
		if err := spec.CheckNote(*change.Note); err != nil {
			return err
		}
		change.Note = new(known.Mask(*change.Note))
	}
	return r.Store.Update(store.Synced, func(tx *store.Tx) error {
		job, err := tx.Job(id)
		if err != nil {
			return err
		}
		if err := checkSweepLabel(tx.Reader, job, change); err != nil {
			return err
		}
		return tx.Annotate(job, change)
	})
}

// checkSweepLabel keeps a job from seeming to join or leave a sweep, since `delete -l sweep=NAME` goes by the label.
func checkSweepLabel(r store.Reader, job store.Job, change store.Annotation) error {
	next, set := change.Labels[spec.SweepLabel]
	if !set && !slices.Contains(change.Unlabels, spec.SweepLabel) {
		return nil
	}
	for _, name := range []string{job.Labels[spec.SweepLabel], next} {
		if _, err := r.Sweep(spec.ID{Namespace: job.Namespace, Name: name}); err == nil {
			return spec.Invalid("the label %s=%s marks that sweep's trials, and cannot be changed; choose another key", spec.SweepLabel, name)
		} else if !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return nil
}
