package local

import (
	"cmp"
	"slices"

	"handcar/runner/attempt"
	"handcar/runner/prepare"
	"handcar/store"
)

// A job whose environment or downloads are not ready is Unprepared. It gets a supervisor that only
// prepares it, holds no resources, and returns it to its place in the queue. One job at a time is prepared
// ahead of its turn. A job whose turn has come is prepared so only if it would otherwise hold an idle GPU.

// leastRoomAhead is the free space below which nothing is prepared ahead of its turn.
const leastRoomAhead = 2 * store.LeastFree

// isUnprepared is what a new job's record says.
func (r *Runner) isUnprepared(config prepare.RunConfig) bool {
	return !config.Job.PrepareOnly && attempt.NeedsPreparation(r.Store, config)
}

// clearIfPrepared notices that other jobs have made ready all that this one needs.
func (a *admission) clearIfPrepared(job store.Job) (cleared bool, err error) {
	if !job.Unprepared {
		return false, nil
	}
	sweep, err := a.SweepOf(job)
	if err != nil {
		return false, err
	}
	if sweep == nil || !sweep.Shared.Settled {
		// The job's attempt reports a configuration that cannot be read.
		if config, err := prepare.ReadRunConfig(a.Home.Job(job.ID)); err == nil && a.runner.isUnprepared(config) {
			return false, nil
		}
	}
	job.Unprepared = false
	return true, a.Save(job)
}

// prepareAhead starts on the nearest job that is held back: by resources, or else by other jobs.
func (a *admission) prepareAhead() error {
	if a.preparing[store.AheadOfTurn] > 0 {
		return nil
	}
	candidates, err := a.UnpreparedDependants()
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(a.waiting, func(w wait) bool { return w.job.Unprepared }); i >= 0 {
		candidates = []store.Job{a.waiting[i].job}
	}
	if len(candidates) == 0 || a.Home.Free() < leastRoomAhead {
		return nil
	}
	for _, job := range candidates {
		if held, err := a.holdTrial(&job); held || err != nil {
			return err
		}
		cleared, err := a.clearIfPrepared(job)
		if err != nil {
			return err
		}
		if !cleared {
			_, err = a.prepare(&job, store.AheadOfTurn)
			return err
		}
	}
	return nil
}

// prepare gives the job a supervisor that only prepares it. If none starts, the next pass tries again.
func (a *admission) prepare(job *store.Job, when store.Preparation) (started bool, err error) {
	supervisor, err := a.supervisorFor(job.ID, nil)
	if err != nil {
		return false, nil
	}
	a.preparing[when]++
	a.handOver(job, supervisor)
	job.Control.Preparation = when
	message := map[store.Preparation]string{store.AheadOfTurn: "preparing ahead of its turn", store.BeforeGPUs: "preparing before it takes a GPU"}
	return true, a.Move(job, store.Preparing, store.ReasonPreparingFirst, message[when])
}

// concludePreparation also takes up what became of the jobs that this one follows meanwhile.
func (c *queueTx) concludePreparation(job *store.Job, outcome attempt.Outcome) error {
	if err := c.afterPreparation(job, outcome); err != nil {
		return err
	}
	return c.reviewDependencies(job)
}

// afterPreparation returns a job to the queue, unless it was asked to end or cannot be prepared. What
// was cut short through no fault of the job's is done again in its turn.
func (c *queueTx) afterPreparation(job *store.Job, outcome attempt.Outcome) error {
	cutShort := []string{store.ReasonSupervisorLost, store.ReasonInterrupted, store.ReasonDiskFull}
	if outcome.Status != store.Complete && !slices.Contains(cutShort, outcome.Reason) {
		return c.retryOrEnd(job, outcome)
	}
	next := transition{store.Queued, store.ReasonPrepared, "its environment and downloads are ready"}
	if outcome.Status != store.Complete {
		next = transition{store.Queued, outcome.Reason, "it will prepare in its turn: " + outcome.Message}
	}
	if asked := job.Control.EndAs; asked != "" {
		next = requested(job.Control)
	}
	job.Unprepared, job.DeadlineAt, job.FailedStep = false, 0, ""
	if job.Attempt == 0 {
		job.StartedAt = 0
	}
	for i, step := range job.Steps {
		if step.Status != store.StepSucceeded {
			job.Steps[i] = store.Step{Name: step.Name, Status: store.StepPending}
		}
	}
	return c.leave(job, next)
}

// mostBeforeGPUs is how many jobs may prepare at once for devices that stand free.
func (a *admission) mostBeforeGPUs() int { return cmp.Or(len(a.devices), 1) }
