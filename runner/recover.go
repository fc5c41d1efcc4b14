package runner

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"handcar/runner/attempt"
	"handcar/runner/proc"
	"handcar/store"
)

// killPatience is how long Recover waits for a lost job's processes. One that is stuck in a driver
// keeps the job active, and its resources taken, until a later call finds it gone.
const killPatience = 3 * time.Second

// Recover fails the jobs whose supervisor has died, clears what they left running, and makes sure
// that the queue is moving. When nothing is amiss it only reads.
func (r *Runner) Recover() error {
	lost, err := r.clearLost()
	if err != nil {
		return err
	}
	if len(lost) == 0 {
		queued, err := r.AnyQueued()
		if err != nil || !queued {
			return err
		}
		if watched, err := isHeld(watcherLock(r.Home)); err != nil || watched {
			return err
		}
	}
	return r.change(func(c *change) error {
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
	active, err := r.Jobs(activeFilter())
	if err != nil {
		return nil, err
	}
	for _, job := range active {
		alive, err := isHeld(attemptLock(r.Home, job.Control.AttemptID))
		if err != nil {
			return nil, err
		}
		// In a copy of the home, or after the lock's file was removed, a live job's lock is free.
		if alive || slices.Contains(proc.Arguments(job.SupervisorPID), job.Control.AttemptID) {
			continue
		}
		// The supervisor may have finished, or recorded more processes, since the list was read.
		now, err := r.Job(job.ID)
		if err != nil || !sameAttempt(now, job) {
			continue
		}
		family := proc.Family{AttemptID: now.Control.AttemptID, Known: now.Control.Processes}
		gone, err := family.Kill(killPatience)
		if err != nil {
			return nil, err
		}
		if gone {
			attempt.CloseLost(r.Home.Job(now.ID))
			lost = append(lost, now)
		}
	}
	return lost, nil
}

func sameAttempt(a, b store.Job) bool {
	return a.Control != nil && b.Control != nil && a.Control.AttemptID == b.Control.AttemptID
}

func (c *change) markLost(seen store.Job) error {
	job, err := c.Job(seen.ID)
	if errors.Is(err, store.ErrNotFound) || err == nil && !sameAttempt(job, seen) {
		return nil // another process got here first
	}
	if err != nil {
		return err
	}
	if err := os.RemoveAll(attemptLock(c.Home, job.Control.AttemptID)); err != nil {
		return err
	}
	if err := attempt.SalvageMetrics(c.Tx, &job); err != nil {
		return err
	}
	return c.leave(&job, store.Failed, ReasonSupervisorLost,
		fmt.Sprintf("its supervisor (process %d) was killed, or the machine restarted", job.SupervisorPID))
}

// keepWatcher starts a watcher if jobs wait and there is none, or none with this process's confinement.
func (c *change) keepWatcher() error {
	queued, err := c.AnyQueued()
	if err != nil || !queued {
		return err
	}
	var locks []*os.File
	for _, path := range []string{watcherLock(c.Home), confinedLock(c.Home, proc.Confinement())} {
		if lock, err := takeLock(path); err == nil {
			defer lock.Close()
			locks = append(locks, lock)
		}
	}
	// Failing to start one must not undo the change; every later command tries again.
	if len(locks) > 0 {
		_, _ = startDetached(service(c.program(), c.Home, watchCommand, locks, proc.Confinement()), c.Home.Log("handcar"))
	}
	return nil
}

// watchQueue is the life of the watcher. It repeats recovery and admission, for what nobody
// announces: a dead supervisor, or a GPU that someone else has finished with.
func (r *Runner) watchQueue(locks int, confinement string) error {
	// Asking the GPU driver can take seconds, so the watcher rests in proportion to its work.
	const restPerWork, longestRest = 20, 5 * time.Second
	for work := time.Duration(0); ; {
		time.Sleep(max(patrolInterval, min(restPerWork*work, longestRest)))
		if _, err := os.Stat(watcherLock(r.Home)); err != nil {
			return nil // the home has been removed
		}
		retired := false
		// Both are tried again at the next turn.
		_ = r.Recover()
		began := time.Now()
		_ = r.change(func(c *change) error {
			began = time.Now() // waiting for the write lock is no work
			queued, err := c.AnyQueued()
			// One that was reniced as it started would leave its own jobs to itself for ever.
			if err != nil || queued && !c.Outdated() && confinement == proc.Confinement() {
				return err
			}
			// The locks go inside the transaction, so whoever queues a job next starts a new watcher.
			retired = true
			for i := range locks {
				release(firstLock + i)
			}
			return nil
		})
		if retired {
			return nil
		}
		work = time.Since(began)
	}
}
