package local

import (
	"context"
	"errors"
	"time"

	"handcar/runner/attempt"
	"handcar/runner/jobdir"
	"handcar/runner/locks"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// Halt stops or suspends jobs, as to says, and returns when their processes are gone. A nil grace
// means each job's own. A job that has already ended stays as it is. All are halted in one
// transaction, so that none is started in the room that another leaves.
func (r *Runner) Halt(ctx context.Context, ids []spec.ID, to store.Status, grace *time.Duration) error {
	return r.halt(ctx, ids, nil, to, grace)
}

// StopSeen implements runner.Control.
func (r *Runner) StopSeen(ctx context.Context, seen store.Seen) error {
	return r.halt(ctx, []spec.ID{seen.ID}, &seen, store.Stopped, nil)
}

func (r *Runner) halt(ctx context.Context, ids []spec.ID, seen *store.Seen, to store.Status, grace *time.Duration) error {
	var active []store.Job
	err := r.updateQueue(func(c *queueTx) error {
		for _, id := range ids {
			job, err := c.Job(id)
			if err == nil {
				err = seen.Check(job)
			}
			if err == nil {
				err = c.stopInSlurm(&job, grace)
			}
			switch {
			case err != nil:
			case job.Status.Active():
				active = append(active, job)
				err = c.askToEnd(job, to, grace)
			case !job.Status.Finished() && job.Status != to:
				err = c.leave(&job, halted(to))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	for _, asked := range active {
		if err == nil {
			err = r.awaitEnd(ctx, asked)
		}
	}
	return err
}

func (c *queueTx) askToEnd(job store.Job, as store.Status, grace *time.Duration) error {
	if job.Control.EndAs != store.Stopped {
		job.Control.EndAs = as
	}
	if grace != nil {
		job.Control.Grace = grace
	}
	attempt.Wake(c.Home.Job(job.ID))
	return c.Save(job)
}

// awaitEnd returns when the attempt is over in the record, and its supervisor has gone.
func (r *Runner) awaitEnd(ctx context.Context, asked store.Job) error {
	released := make(chan error, 1)
	go func() { released <- locks.AwaitRelease(locks.Attempt(r.Store.Home, asked.Control.AttemptID)) }()
	select {
	case <-released: // the watch below makes up for a wait that failed
	case <-ctx.Done():
		return ctx.Err()
	}
	return r.Watch(ctx, func() (bool, error) {
		job, err := r.Store.Job(asked.ID)
		if errors.Is(err, store.ErrNotFound) {
			return true, nil
		}
		return !sameAttempt(job, asked), err
	})
}

// Delete stops jobs, then removes their records, logs, outputs and credentials.
func (r *Runner) Delete(ctx context.Context, ids []spec.ID, grace *time.Duration) error {
	var trash []string
	// A job that someone resumes between the two steps is stopped again.
	for len(ids) > 0 {
		if err := r.Halt(ctx, ids, store.Stopped, grace); err != nil {
			return err
		}
		var resumed []spec.ID
		if err := r.updateQueue(func(c *queueTx) error {
			for _, id := range ids {
				job, err := c.Job(id)
				if errors.Is(err, store.ErrNotFound) {
					continue
				}
				if err != nil {
					return err
				}
				if !job.Status.Finished() {
					resumed = append(resumed, id)
					continue
				}
				c.Home.Job(id).MarkDisposable()
				if err := c.Delete(job); err != nil {
					return err
				}
			}
			return nil
		}); err != nil {
			return err
		}
		// Folders go only after the records have, and under the lock, since the names are free again.
		if err := r.Store.Update(store.Unsynced, func(tx *store.Tx) error {
			for _, id := range ids {
				if _, err := tx.Job(id); errors.Is(err, store.ErrNotFound) {
					moved, err := jobdir.Discard(tx.Home, id)
					if err != nil {
						return err
					}
					trash = append(trash, moved)
				}
			}
			return nil
		}); err != nil {
			return err
		}
		ids = resumed
	}
	var err error
	for _, path := range trash {
		err = errors.Join(err, files.RemoveTree(path))
	}
	return err
}
