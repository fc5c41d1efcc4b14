package local

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"handcar/runner/attempt"
	"handcar/runner/locks"
	"handcar/spec"
	"handcar/store"
)

// supervise is the life of a supervisor: it is given a job, and runs one attempt.
func (r *Runner) supervise(attemptID string) error {
	id, descriptors, err := awaitAssignment(syscall.Stdin)
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err == nil {
		err = r.runAttempt(id, attemptID, descriptors[1:], func(*attempt.Attempt) {})
	}
	if err != nil {
		return fmt.Errorf("job %s: %w", id, err)
	}
	return nil
}

// runAttempt ends with the transaction that says how it went. inherit gives it what was held for it.
func (r *Runner) runAttempt(id spec.ID, attemptID string, gpuClaims []int, inherit func(*attempt.Attempt)) error {
	defer os.Remove(locks.Attempt(r.Store.Home, attemptID))
	run, err := attempt.Begin(r.Store, id, attemptID)
	if errors.Is(err, attempt.ErrNotAdmitted) {
		return nil
	}
	if err != nil {
		return err
	}
	inherit(run)
	var outcome attempt.Outcome
	if !run.Follows() {
		outcome = run.Run()
	} else if outcome, err = run.Follow(); err != nil {
		return err
	}
	release(gpuClaims...) // no process uses those devices any longer
	finish := func(c *queueTx) error {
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
		c.closeQueue = outcome.Reason == store.ReasonInterrupted
		return c.conclude(&job, outcome)
	}
	// Only this process knows how the job ended, so it waits for room, or for a repair, to write that down.
	for spareTries := 3; ; time.Sleep(pollInterval) {
		err := r.updateQueue(finish)
		if err == nil {
			run.Recorded()
		}
		if err == nil && run.MayRepeat() && outcome.Reason != store.ReasonInterrupted {
			_ = r.standByForNextRun(id) // the next run then starts cold
		}
		if !r.Store.Home.DiskFull() && !store.IsDamage(err) {
			spareTries--
		}
		if err == nil || errors.Is(err, attempt.ErrNotAdmitted) || spareTries == 0 {
			return err
		}
	}
}
