package local

import (
	"context"
	"errors"

	"handcar/runner"
	"handcar/runner/prepare"
	"handcar/runner/sweep"
	"handcar/spec"
	"handcar/store"
)

// changeSweep saves what change makes of a sweep.
func (r *Runner) changeSweep(id spec.ID, change func(*queueTx, *store.Sweep) error) error {
	return r.updateQueue(func(c *queueTx) error {
		s, err := c.Sweep(id)
		if err != nil {
			return err
		}
		if err := change(c, &s); err != nil {
			return err
		}
		return c.SaveSweep(s)
	})
}

// CountStop implements runner.Backend.
func (r *Runner) CountStop(_ context.Context, id spec.ID) error {
	return r.changeSweep(id, func(_ *queueTx, s *store.Sweep) error {
		if s.Shared.Stops++; s.Growing() {
			s.Ended = "it was stopped"
		}
		return nil
	})
}

// ExtendSweep implements runner.Backend.
func (r *Runner) ExtendSweep(_ context.Context, id spec.ID, more runner.Extension) error {
	return r.changeSweep(id, func(c *queueTx, s *store.Sweep) error {
		config, err := templateConfig(c.Reader, *s)
		if err != nil {
			return err
		}
		if config.SweepTemplate == nil {
			return spec.Invalid("sweep %s was imported, or submitted by an earlier Handcar, so it has no template for more trials; start a new sweep", id.Name)
		}
		return sweep.Extend(s, more, c.Now)
	})
}

// templateConfig returns the configuration of a trial that holds the sweep's template, or else a zero one.
func templateConfig(r store.Reader, s store.Sweep) (prepare.RunConfig, error) {
	trials, err := r.Trials(s)
	for _, trial := range trials {
		if config, err := prepare.ReadRunConfig(r.Home.Job(spec.ID{Namespace: s.Namespace, Name: trial.Name})); err == nil && config.SweepTemplate != nil {
			return config, nil
		}
	}
	return prepare.RunConfig{}, err
}

// StartBudget implements sweep.Home.
func (r *Runner) StartBudget(_ context.Context, id spec.ID, end store.Time) error {
	return r.changeSweep(id, func(_ *queueTx, s *store.Sweep) error {
		if s.BudgetEnd == 0 {
			s.BudgetEnd = end
		}
		return nil
	})
}

// EndSweep implements sweep.Home.
func (r *Runner) EndSweep(_ context.Context, seen store.Sweep, end sweep.Ending) error {
	return r.changeSweep(seen.ID, func(c *queueTx, s *store.Sweep) error {
		if s.Progress != seen.Progress || s.CreatedAt != seen.CreatedAt {
			return nil // it was stopped or extended meanwhile
		}
		if s.Ended, s.Failed = end.Why, end.Failed; end.Why == "" {
			s.ToCome = 0
			return nil
		}
		trials, err := c.Trials(*s)
		for _, trial := range trials {
			job, err := c.Job(spec.ID{Namespace: s.Namespace, Name: trial.Name})
			if err == nil && !job.Status.Settled() && (end.StopsRunning || sweep.AwaitsFirstTurn(job)) {
				err = c.stopTrial(job.ID, store.ReasonSweepEnded, "its sweep ended, since "+end.Why)
			}
			if err != nil {
				return err
			}
		}
		return err
	})
}

// StopEarly implements sweep.Home.
func (r *Runner) StopEarly(_ context.Context, id spec.ID, message string) error {
	return r.updateQueue(func(c *queueTx) error { return c.stopTrial(id, store.ReasonStoppedEarly, message) })
}

// stopTrial leaves alone a job that the user has stopped, suspended or deleted meanwhile.
func (c *queueTx) stopTrial(id spec.ID, reason, message string) error {
	job, err := c.Job(id)
	if err == nil {
		err = c.stopInSlurm(&job, nil)
	}
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil
	case err != nil:
		return err
	case job.Status.Active() && job.Control.EndAs == "":
		job.Control.EndReason, job.Control.EndMessage = reason, message
		return c.askToEnd(job, store.Stopped, nil)
	case job.Status == store.Queued:
		return c.leave(&job, transition{store.Stopped, reason, message})
	}
	return nil
}

// StandingPoints implements sweep.Home.
func (r *Runner) StandingPoints(_ context.Context, job store.Job, metric string) (points []store.Point, err error) {
	err = r.Store.EachStanding(job, metric, func(point store.Point) { points = append(points, point) })
	return points, err
}
