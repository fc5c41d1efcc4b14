package local

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"handcar/runner/attempt"
	"handcar/runner/locks"
	"handcar/runner/proc"
	"handcar/store"
)

// killTimeout is how long Recover waits for a lost job's processes. One that is stuck in a driver
// keeps the job active, and its resources taken, until a later call finds it gone.
const killTimeout = 3 * time.Second

// Recover fails the jobs whose supervisor has died, clears what they left running, and makes sure
// that the queue is moving. When nothing is amiss it only reads.
func (r *Runner) Recover() error {
	if err := r.recoverSupervisors(); err != nil {
		return err
	}
	return r.syncSlurm()
}

func (r *Runner) recoverSupervisors() error {
	lost, err := r.clearLost()
	if err != nil {
		return err
	}
	if len(lost) == 0 {
		needed, err := r.Store.NeedsWatcher()
		if err != nil || !needed {
			return err
		}
		if watched, err := locks.Held(locks.Watcher(r.Store.Home)); err != nil || watched {
			return err
		}
	}
	return r.updateQueue(func(c *queueTx) error {
		for _, seen := range lost {
			if err := c.markLost(seen); err != nil {
				return err
			}
		}
		return nil
	})
}

// clearLost returns the active jobs that have no supervisor and, by now, no process.
func (r *Runner) clearLost() (lost []store.Job, err error) {
	active, err := r.Store.Jobs(activeFilter())
	if err != nil {
		return nil, err
	}
	for _, job := range active {
		alive, err := locks.Held(locks.Attempt(r.Store.Home, job.Control.AttemptID))
		if err != nil {
			return nil, err
		}
		// In a copy of the home, or after the lock's file was removed, a live job's lock is free.
		if alive || slices.Contains(proc.Arguments(job.SupervisorPID), job.Control.AttemptID) {
			continue
		}
		// The supervisor may have finished, or recorded more processes, since the list was read.
		now, err := r.Store.Job(job.ID)
		if err != nil || !sameAttempt(now, job) {
			continue
		}
		family := proc.Family{AttemptID: now.Control.AttemptID, Known: now.Control.Processes}
		gone, err := family.Kill(killTimeout)
		if err != nil {
			return nil, err
		}
		if gone && now.Slurm == nil {
			attempt.CloseLost(r.Store.Reader, now)
		}
		if gone {
			lost = append(lost, now)
		}
	}
	return lost, nil
}

func sameAttempt(a, b store.Job) bool {
	return a.Control != nil && b.Control != nil && a.Control.AttemptID == b.Control.AttemptID
}

func (c *queueTx) markLost(seen store.Job) error {
	job, err := c.Job(seen.ID)
	if errors.Is(err, store.ErrNotFound) || err == nil && !sameAttempt(job, seen) {
		return nil // another process got here first
	}
	if err != nil {
		return err
	}
	if err := os.RemoveAll(locks.Attempt(c.Home, job.Control.AttemptID)); err != nil {
		return err
	}
	if job.Slurm != nil {
		if kept, err := c.keepInSlurm(&job); kept || err != nil {
			return err
		}
	}
	if err := attempt.SalvageMetrics(c.Tx, &job); err != nil {
		return err
	}
	return c.conclude(&job, attempt.Outcome{
		Status: store.Failed, Reason: store.ReasonSupervisorLost,
		Message: fmt.Sprintf("its supervisor (process %d) was killed, or the machine restarted", job.SupervisorPID),
	})
}
