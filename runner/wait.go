package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"handcar/spec"
	"handcar/store"
)

// Created is the status that every job has had, for Wait.
const Created store.Status = "Created"

// UnreachableError reports a job that ended without ever having the status that was waited for.
type UnreachableError struct{ Job store.Job }

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("job %s is %s (%s): %s", e.Job.Name, e.Job.Status, e.Job.Reason, e.Job.Message)
}

// Wait returns the jobs once each has, or has ever had, one of the statuses. It fails as soon as any
// of them no longer can.
func Wait(ctx context.Context, r Records, ids []spec.ID, wanted ...store.Status) ([]store.Job, error) {
	jobs := make([]store.Job, len(ids))
	reached := make([]bool, len(ids))
	err := r.Watch(ctx, func() (bool, error) {
		var places []int
		var pending []spec.ID
		for i, id := range ids {
			if !reached[i] {
				places, pending = append(places, i), append(pending, id)
			}
		}
		now, errs := Named(ctx, r, pending)
		for k, i := range places {
			job, err := now[k], errs[k]
			if err != nil {
				return false, err
			}
			if reached[i], err = everHad(ctx, r, job, wanted); err != nil {
				return false, err
			}
			if jobs[i] = job; !reached[i] && job.Status.Finished() {
				return false, &UnreachableError{job}
			}
			// The history was read later than the job, which may have got there in between.
			if reached[i] && !slices.Contains(wanted, job.Status) {
				if jobs[i], err = r.Job(ctx, ids[i]); err != nil {
					return false, err
				}
			}
		}
		return !slices.Contains(reached, false), nil
	})
	return jobs, err
}

func everHad(ctx context.Context, r Records, job store.Job, wanted []store.Status) (bool, error) {
	if slices.Contains(wanted, Created) || slices.Contains(wanted, job.Status) {
		return true, nil
	}
	// Nothing follows Complete, so the history cannot hold it.
	if len(wanted) == 1 && wanted[0] == store.Complete {
		return false, nil
	}
	events, err := r.Events(ctx, job)
	return slices.ContainsFunc(events, func(event store.Event) bool { return slices.Contains(wanted, event.Status) }), err
}

// Unfinished selects the jobs that have not ended.
func Unfinished(filter store.Filter) store.Filter {
	filter.Statuses = slices.DeleteFunc(store.Statuses(), store.Status.Finished)
	return filter
}

// WaitAll returns when no job that the filter selects is unfinished or yet to be submitted by a sweep, with
// those that it waited for.
func WaitAll(ctx context.Context, r Backend, filter store.Filter) (ended []store.Job, err error) {
	var pending []store.Job
	err = r.Watch(ctx, func() (done bool, err error) {
		// Only the oldest is read each time, which keeps a long queue cheap to wait for.
		for {
			if len(pending) == 0 {
				// The sweeps are read first, since one stops growing only after its last trial is there.
				growing, err := GrowingSweeps(ctx, r, filter)
				if err != nil {
					return false, err
				}
				if pending, err = Jobs(ctx, r, Unfinished(filter)); err != nil || len(pending) == 0 {
					return len(growing) == 0, err
				}
			}
			oldest := pending[len(pending)-1]
			found, err := Jobs(ctx, r, store.Filter{Namespace: oldest.Namespace, Name: oldest.Name})
			if err != nil || len(found) > 0 && !found[0].Status.Finished() {
				return false, err
			}
			ended, pending = append(ended, found...), pending[:len(pending)-1]
		}
	})
	return ended, err
}

// GrowingSweeps returns the sweeps that will submit more trials, and have some that the filter selects.
func GrowingSweeps(ctx context.Context, r Backend, filter store.Filter) (growing []spec.ID, err error) {
	sweeps, err := r.Sweeps(ctx, filter.Namespace)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, nil
	}
	for _, sweep := range sweeps {
		labels := map[string]string{spec.SweepLabel: sweep.Name}
		if maps.Copy(labels, filter.Labels); !sweep.Growing() || labels[spec.SweepLabel] != sweep.Name {
			continue
		}
		count, err := r.Count(ctx, store.Filter{Namespace: sweep.Namespace, Labels: labels})
		if err != nil {
			return nil, err
		}
		if count > 0 {
			growing = append(growing, sweep.ID)
		}
	}
	return growing, err
}
