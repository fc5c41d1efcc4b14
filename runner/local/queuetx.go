package local

import (
	"handcar/runner/host"
	"handcar/runner/slurm"
	"handcar/store"
)

// queueTx is a transaction that ends by admitting whatever can then run.
type queueTx struct {
	*store.Tx
	runner *Runner
	// survey is nil until an admission has needed to know which GPUs others use.
	survey      *survey
	needsSurvey bool
	// closeQueue leaves admission to others.
	closeQueue bool
	ended      []store.Job
	// withdrawn are to be cancelled after the commit, and the folders in leftSlurm removed.
	withdrawn []store.Slurm
	leftSlurm []slurm.Handover
}

// updateQueue applies do, moves the queue on, and announces the jobs that ended.
func (r *Runner) updateQueue(do func(*queueTx) error) error {
	c := &queueTx{}
	err := r.commit(c, do)
	if err == nil && c.needsSurvey {
		// Asking the driver is slow, so it happens between transactions. Should the second one
		// fail, the queue's watcher repeats it.
		_ = r.commit(&queueTx{survey: takeSurvey()}, nothing)
	}
	return err
}

func nothing(*queueTx) error { return nil }

func (r *Runner) commit(c *queueTx, do func(*queueTx) error) error {
	var config host.Config
	err := r.Store.Update(store.Synced, func(tx *store.Tx) (err error) {
		c.Tx, c.runner = tx, r
		if err := do(c); err != nil {
			return err
		}
		if config, err = host.Read(tx.Reader); err != nil || c.closeQueue {
			return err
		}
		if err := c.admit(config); err != nil {
			return err
		}
		if err := c.keepControllers(); err != nil {
			return err
		}
		return c.keepWatcher()
	})
	if err == nil {
		c.tidySlurm()
	}
	if err == nil && config.Notify != "" && len(c.ended) > 0 {
		_ = r.notify(config.Notify, c.ended) // a notification must not change how the job ended
	}
	return err
}

// leave takes a job out of the queue or off its supervisor, and settles its steps.
func (c *queueTx) leave(job *store.Job, next transition) error {
	for i := range job.Steps {
		switch step := &job.Steps[i]; {
		case step.Status == store.StepRunning:
			step.Status, step.FinishedAt, step.Message = store.StepFailed, c.Now, "its end was not seen"
		case step.Status == store.StepPending && next.to.Finished():
			step.Status = store.StepSkipped
		}
	}
	if job.InSlurm() && next.to != store.Queued {
		if err := c.withdraw(job); err != nil {
			return err
		}
	}
	// On Slurm, dependants also follow a job into its queue and out of it.
	if err := c.Move(job, next.to, next.reason, next.message); err != nil || !next.to.Finished() && job.Slurm == nil {
		return err
	}
	if next.to.Finished() {
		c.ended = append(c.ended, *job)
	}
	dependants, err := c.Dependants(job.ID)
	if err != nil {
		return err
	}
	for _, id := range dependants {
		dependant, err := c.Job(id)
		if err == nil {
			err = c.reviewDependencies(&dependant)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
