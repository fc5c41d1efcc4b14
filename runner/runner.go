// Package runner is a job's life: submit, admit, supervise, stop and recover.
//
// There is no daemon. A queued job is a row. Whoever changes the queue admits, in the same
// transaction, what can then run, and starts a supervisor for each. A job is alive exactly while the
// lock of its attempt is held, so any process can tell that a supervisor has died, and mend the record.
package runner

import (
	"context"
	"time"

	"handcar/runner/filewatch"
	"handcar/store"
)

// Runner acts on one home. It is safe for concurrent use.
type Runner struct {
	*store.Store
	watches filewatch.Hub
	standby <-chan *standby
}

// Open opens a home. A command calls Recover next, so that it answers with the truth.
func Open(home store.Home) (*Runner, error) {
	s, err := store.Open(home)
	return &Runner{Store: s}, err
}

// OpenToSubmit is Open for a command that is about to submit. Loading a supervisor takes as long as
// reading a small project, so one starts now and the two go side by side.
func OpenToSubmit(home store.Home) (r *Runner, err error) {
	r = &Runner{standby: anticipate(home)}
	if r.Store, err = store.Open(home); err != nil {
		r.dismissStandby()
	}
	return r, err
}

// Close closes the home.
func (r *Runner) Close() error {
	r.dismissStandby()
	return r.Store.Close()
}

// patrolInterval is how soon a waiter or the queue's watcher notices what nobody announces.
const patrolInterval = 500 * time.Millisecond

// Watch calls look now, and again whenever a job may have changed, until look is done.
func (r *Runner) Watch(ctx context.Context, look func() (done bool, err error)) error {
	// What is already so needs no watch, which is slow to close.
	if done, err := look(); done || err != nil {
		return err
	}
	changed, cancel := r.watches.Watch(r.Home.Changed())
	defer cancel()
	patrol := time.NewTicker(patrolInterval)
	defer patrol.Stop()
	for {
		if done, err := look(); done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-patrol.C:
			_ = r.Recover() // tried again at the next tick, as when the disk has room again
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
