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

// cutShort reports whether it was Handcar's own processes that were ended. A trainer that is killed may have taken too much
// memory, or be one that the user wants gone.
func cutShort(job store.Job, end transition) bool {
	if step := job.Step(job.FailedStep); end.reason == store.ReasonStepFailed && step != nil {
		return !spec.IsNodeStep(step.Name) && step.ExitCode != nil && *step.ExitCode == 128+int(syscall.SIGKILL)
	}
	return end.reason == store.ReasonSupervisorLost || end.reason == store.ReasonInterrupted
}
