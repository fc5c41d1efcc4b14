package local

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"handcar/runner/locks"
	"handcar/runner/prepare"
	"handcar/runner/sweep"
	"handcar/runner/sweep/optuna"
	"handcar/spec"
	"handcar/store"
)

// A sweep has a controller process for as long as its row counts changes. The controller holds no state of its
// own. Whoever changes the queue starts one that is missing, and so does the watcher, which a controller restarts in turn.

func (c *queueTx) keepControllers() error {
	changed, err := c.ChangedSweeps()
	for _, id := range changed {
		if lock, err := locks.Take(locks.Controller(c.Home, id)); err == nil {
			// Failing to start one must not undo the change; the watcher tries again.
			_, _ = startDetached(service(c.program(), c.Home, sweepCommand, []*os.File{lock}, id.String()), c.Home.Log("handcar"))
			_ = lock.Close()
		}
	}
	return err
}

// controlSweep is the life of a controller.
func (r *Runner) controlSweep(name string) error {
	var id spec.ID
	id.Namespace, id.Name, _ = strings.Cut(name, "/")
	lock := locks.Controller(r.Store.Home, id)
	sampler := &optuna.Sampler{Find: func(ctx context.Context) (string, error) {
		s, err := r.Store.Sweep(id)
		if err != nil {
			return "", err
		}
		config, err := templateConfig(r.Store.Reader, s)
		if err != nil {
			return "", err
		}
		return optuna.Install(ctx, r.Store.Home.Sampler(), config.Environ, config.Job.Offline, io.Discard)
	}}
	defer sampler.Close()
	ctx, controller := context.Background(), sweep.NewController(r, id, sampler)
	return r.Watch(ctx, func() (bool, error) {
		// A newer Handcar starts its own controller.
		if _, err := os.Stat(lock); err != nil || r.Store.Outdated() {
			return true, nil
		}
		began := time.Now()
		seen, idle, err := controller.Step(ctx)
		if errors.Is(err, store.ErrNotFound) {
			return true, os.Remove(lock)
		}
		if err == nil && idle && r.retireController(seen, lock) {
			return true, nil
		}
		// An error here is the database's, such as a full disk, and the next look tries again. The rest keeps a
		// large sweep's controller from taking much from its trials.
		const restPerWork, shortestRest, longestRest = 10, 20 * time.Millisecond, time.Second
		time.Sleep(max(shortestRest, min(restPerWork*controller.ReadTime(), longestRest)) - time.Since(began))
		return false, nil
	})
}

// retireController gives the lock up inside the transaction, so whoever changes the sweep next starts a new controller.
func (r *Runner) retireController(seen store.Sweep, lock string) (retired bool) {
	_ = r.Store.Update(store.Synced, func(tx *store.Tx) (err error) { // after a failure the watcher starts another
		if retired, err = tx.ClearChanges(seen); retired {
			_ = os.Remove(lock) // an unused lock file is harmless
		}
		return err
	})
	return retired
}

// fetchSampler makes sure at submit that a Bayesian search will be able to choose its trials.
func (r *Runner) fetchSampler(ctx context.Context, batch *prepare.Batch, log io.Writer) error {
	if !slices.ContainsFunc(batch.Bundle.Sweeps, func(s *spec.Sweep) bool { return s.Algorithm == spec.Bayes }) {
		return nil
	}
	if log == nil {
		log = io.Discard
	}
	_, err := optuna.Install(ctx, r.Store.Home.Sampler(), batch.Environ, batch.Jobs[0].Config.Job.Offline, log)
	return err
}
