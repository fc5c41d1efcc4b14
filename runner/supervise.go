package runner

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"handcar/runner/attempt"
	"handcar/spec"
	"handcar/store"
)

// supervise is the life of a supervisor: it is given a job, and runs one attempt.
func (r *Runner) supervise(attemptID string) error {
	id, locks, err := awaitAssignment()
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err == nil {
		err = r.runAttempt(id, attemptID, locks[1:])
	}
	if err != nil {
		return fmt.Errorf("job %s: %w", id, err)
	}
	return nil
}

// runAttempt ends with the transaction that says how it went.
func (r *Runner) runAttempt(id spec.ID, attemptID string, gpuClaims []int) error {
	defer os.Remove(attemptLock(r.Home, attemptID))
	run, err := attempt.Begin(r.Store, id, attemptID)
	if errors.Is(err, attempt.ErrNotAdmitted) {
		return nil
	}
	if err != nil {
		return err
	}
	outcome := run.Run()
	release(gpuClaims...) // no process uses those devices any longer
	finish := func(c *change) error {
		job, err := c.Job(id)
		if err != nil {
			return err
		}
		if job.Control == nil || job.Control.AttemptID != attemptID {
			return attempt.ErrNotAdmitted
		}
		if err := run.Record(c.Tx, &job); err != nil {
			return err
		}
		// At a shutdown, the next job would only be killed in its turn.
		c.closeQueue = outcome.Reason == attempt.ReasonInterrupted
		return c.conclude(&job, outcome)
	}
	// Only this process knows how the job ended, so it waits for room to write that down.
	for spareTries := 3; ; time.Sleep(patrolInterval) {
		err := r.change(finish)
		if !r.Home.DiskFull() {
			spareTries--
		}
		if err == nil || errors.Is(err, attempt.ErrNotAdmitted) || spareTries == 0 {
			return err
		}
	}
}

// conclude decides what follows from an attempt's outcome.
func (c *change) conclude(job *store.Job, outcome attempt.Outcome) error {
	asked := job.Control.EndAs
	switch {
	case outcome.Status == store.Complete:
	case asked != "":
		return c.halt(job, asked)
	case job.Retried < job.Retries && (outcome.Reason == attempt.ReasonStepFailed || outcome.Reason == attempt.ReasonOOM):
		job.Retried++
		job.Ready = true
		return c.leave(job, store.Queued, ReasonRetrying, fmt.Sprintf("%s; retry %d of %d", outcome.Message, job.Retried, job.Retries))
	}
	return c.leave(job, outcome.Status, outcome.Reason, outcome.Message)
}
