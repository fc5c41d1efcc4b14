package local

import (
	"fmt"

	"handcar/runner/attempt"
	"handcar/store"
)

// transition is a job's next status, with the reason and message that the record gives for it.
type transition struct {
	to              store.Status
	reason, message string
}

// halted is the transition that a request to stop or suspend leads to.
func halted(to store.Status) transition {
	if to == store.Suspended {
		return transition{to, store.ReasonSuspended, "suspended on request"}
	}
	return transition{to, store.ReasonStopped, "stopped on request"}
}

// requested is the transition of an active job that was asked to end.
func requested(control *store.Control) transition {
	if control.EndReason != "" {
		return transition{control.EndAs, control.EndReason, control.EndMessage}
	}
	return halted(control.EndAs)
}

// afterAttempt decides what follows the end of an active job's attempt. Queued means a retry, or a wait in Slurm.
func afterAttempt(job store.Job, outcome attempt.Outcome) transition {
	retriable := outcome.Reason == store.ReasonStepFailed || outcome.Reason == store.ReasonOOM
	switch {
	case outcome.Status == store.Complete:
	case job.Control.EndAs != "":
		return requested(job.Control)
	case retriable && job.Retried < job.Retries:
		return transition{store.Queued, store.ReasonRetrying, fmt.Sprintf("%s; retry %d of %d", outcome.Message, job.Retried+1, job.Retries)}
	}
	return transition{outcome.Status, outcome.Reason, outcome.Message}
}

// conclude records the end of an attempt, whether its supervisor saw it or was lost.
func (c *queueTx) conclude(job *store.Job, outcome attempt.Outcome) error {
	if job.Control.Preparation != "" {
		return c.concludePreparation(job, outcome)
	}
	return c.retryOrEnd(job, outcome)
}

func (c *queueTx) retryOrEnd(job *store.Job, outcome attempt.Outcome) error {
	next, err := c.restartTrial(job, afterAttempt(*job, outcome))
	if err != nil {
		return err
	}
	if job.Ready = next.to == store.Queued && !job.InSlurm(); next.reason == store.ReasonRetrying {
		job.Retried++
	}
	if err := c.leave(job, next); err != nil || job.Slurm == nil || len(job.After) == 0 {
		return err
	}
	// A job for Slurm is prepared while those that it follows still run, and they may have ended meanwhile.
	return c.reviewDependencies(job)
}
