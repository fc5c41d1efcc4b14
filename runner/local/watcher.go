package local

import (
	"os"
	"time"

	"handcar/runner/locks"
	"handcar/runner/proc"
	"handcar/store"
)

// While jobs are queued or a sweep is under way, a watcher repeats recovery and admission. A supervisor inherits the
// niceness and hard limits of whoever starts it, and cannot undo them. So each confinement that has queued
// a job gets a watcher of its own, and the others leave that job to it. With a single watcher, one
// `nice handcar run` or `ulimit -v` would pass its limits on to every job that it later admitted.

// keepWatcher starts a watcher if jobs wait and there is none, or none with this process's confinement.
func (c *queueTx) keepWatcher() error {
	needed, err := c.NeedsWatcher()
	if err != nil || !needed {
		return err
	}
	var held []*os.File
	for _, path := range []string{locks.Watcher(c.Home), locks.ConfinedWatcher(c.Home, proc.Confinement())} {
		if lock, err := locks.Take(path); err == nil {
			defer lock.Close()
			held = append(held, lock)
		}
	}
	// Failing to start one must not undo the change; every later command tries again.
	if len(held) > 0 {
		_, _ = startDetached(service(c.program(), c.Home, watchCommand, held, proc.Confinement()), c.Home.Log("handcar"))
	}
	return nil
}

// watchQueue is the life of the watcher. It repeats recovery and admission, for what nobody
// announces: a dead supervisor, or a GPU that someone else has finished with.
func (r *Runner) watchQueue(lockCount int, confinement string) error {
	// Asking the GPU driver can take seconds, so the watcher rests in proportion to its work.
	const restPerWork, longestRest = 20, 5 * time.Second
	var stoodByFor int64
	for work := time.Duration(0); ; {
		time.Sleep(max(pollInterval, min(restPerWork*work, longestRest)))
		if _, err := os.Stat(locks.Watcher(r.Store.Home)); err != nil {
			return nil // the home has been removed
		}
		retired := false
		// Both are tried again at the next turn.
		_ = r.Recover()
		began := time.Now()
		_ = r.updateQueue(func(c *queueTx) error {
			began = time.Now() // waiting for the write lock is no work
			needed, err := c.NeedsWatcher()
			// One that was reniced as it started would leave its own jobs to itself for ever.
			if err != nil || needed && !c.Outdated() && confinement == proc.Confinement() {
				return err
			}
			// The locks go inside the transaction, so whoever queues a job next starts a new watcher.
			retired = true
			for i := range lockCount {
				release(firstLock + i)
			}
			return nil
		})
		if retired {
			return nil
		}
		work = time.Since(began)
		_ = r.standByForQueue(&stoodByFor) // the job then starts cold
	}
}

// hasOwnWatcher reports whether a watcher can give the job its submitter's confinement, where this
// process would pass on another. With no such watcher, as after a restart, any process will do.
func (a *admission) hasOwnWatcher(job store.Job) bool {
	if job.Confinement == proc.Confinement() {
		return false
	}
	held, _ := locks.Held(locks.ConfinedWatcher(a.Home, job.Confinement)) // a lock that cannot be probed is no reason to wait
	return held
}
