// Package local is the backend that runs jobs on this machine: submit, admit, supervise, stop and recover.
//
// There is no daemon. A queued job is a row. Whoever changes the queue admits, in the same
// transaction, what can then run, and starts a supervisor for each. A job is alive exactly while the
// lock of its attempt is held, so any process can tell that a supervisor has died, and mend the record.
package local

import (
	"context"
	"os"
	"strconv"
	"time"

	"handcar/runner"
	"handcar/runner/chart"
	"handcar/runner/filewatch"
	"handcar/runner/host"
	"handcar/spec"
	"handcar/store"
)

// Runner acts on one home. It is a runner.Backend, and safe for concurrent use.
type Runner struct {
	Store      *store.Store
	watches    filewatch.Hub
	cursor     chart.Cursor
	prestarted <-chan *idleSupervisor
	slurm      slurmSync
}

// Open opens a home. A command calls Recover next, so that it answers with the truth.
func Open(home store.Home) (*Runner, error) {
	s, err := store.Open(home)
	return &Runner{Store: s}, err
}

// OpenToSubmit is Open for a command that is about to submit. Loading a supervisor takes as long as
// reading a small project, so one starts now and the two go side by side. That saves a tenth of a warm job.
func OpenToSubmit(home store.Home) (r *Runner, err error) {
	r = &Runner{prestarted: prestartSupervisor(home)}
	if r.Store, err = store.Open(home); err != nil {
		r.dismissPrestarted()
	}
	return r, err
}

// Close closes the home.
func (r *Runner) Close() error {
	r.dismissPrestarted()
	return r.Store.Close()
}

// Info implements runner.Backend.
func (r *Runner) Info() runner.Info {
	return runner.Info{Namespace: spec.DefaultNamespace, Terminal: true}
}

// SetConfig stores a setting, or with an empty value returns it to its default. It applies at once
// to the jobs that wait.
func (r *Runner) SetConfig(key, value string) error {
	if err := host.CheckSetting(key, value); err != nil {
		return err
	}
	err := r.updateQueue(func(c *queueTx) error { return c.SetSetting(key, value) })
	if err == nil && key == "import-ahead" && value == "off" {
		return r.dismissStandbys()
	}
	return err
}

// pollInterval is how soon a waiter or the queue's watcher notices what nobody announces.
const pollInterval = 500 * time.Millisecond

// Watch calls look now, and again whenever a job may have changed, until look is done.
func (r *Runner) Watch(ctx context.Context, look func() (done bool, err error)) error {
	// What is already so needs no watch, which is slow to close.
	if done, err := look(); done || err != nil {
		return err
	}
	changed, cancel := r.watches.Watch(r.Store.Home.Changed())
	defer cancel()
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for {
		if done, err := look(); done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-poll.C:
			_ = r.Recover() // tried again at the next tick, as when the disk has room again
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Revision implements runner.Backend.
func (r *Runner) Revision(context.Context) (string, error) {
	info, err := os.Stat(r.Store.Home.Changed())
	if err != nil {
		return "", err
	}
	return strconv.FormatInt(info.ModTime().UnixNano(), 10), nil
}
