package local

import (
	"fmt"
	"syscall"

	"handcar/spec"
	"handcar/store"
)

// mostRestarts bounds what a trial can cost if it is itself what brings the machine down.
const mostRestarts = 3

// restartTrial queues a sweep's trial again if a kill or a shutdown has cut it short. That takes the place of its end, in the
// same transaction, so the search never sees it fail. Any other job ends as it would have.
func (c *queueTx) restartTrial(job *store.Job, end transition) (transition, error) {
	if job.Slurm != nil || !cutShort(*job, end) {
		return end, nil
	}
	if s, err := c.SweepOf(*job); s == nil {
		return end, err
	}
	events, err := c.Events(*job)
	restarts := 0
	for _, event := range events {
		if event.Reason == store.ReasonRestarting {
			restarts++
		}
	}
	if err != nil || restarts >= mostRestarts {
		return end, err
	}
	job.DeadlineAt = 0 // it may have passed while the machine was off
	return transition{store.Queued, store.ReasonRestarting, fmt.Sprintf("%s; restart %d of %d", end.message, restarts+1, mostRestarts)}, nil
}

// cutShort reports whether an attempt was ended from outside. A shutdown's SIGTERM may end a step before the supervisor has
// noticed its own. A trainer that got SIGKILL does not count, since it may have taken too much memory.
func cutShort(job store.Job, end transition) bool {
	if step := job.Step(job.FailedStep); end.reason == store.ReasonStepFailed && step != nil && step.ExitCode != nil {
		signal := syscall.Signal(*step.ExitCode - 128)
		return signal == syscall.SIGTERM || signal == syscall.SIGKILL && !spec.IsNodeStep(step.Name)
	}
	return end.reason == store.ReasonSupervisorLost || end.reason == store.ReasonInterrupted
}
