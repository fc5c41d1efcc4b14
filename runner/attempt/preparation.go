package attempt

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"handcar/runner/proc"
	"handcar/runner/scrub"
	"handcar/store"
	"handcar/store/files"
)

// pin puts a step's record into the job's.
func (a *Attempt) pin(field *json.RawMessage, record any) {
	data, err := a.redactor.Provenance(record)
	*field, a.dirty = data, true
	a.check(err)
}

// runTask runs one of Handcar's own steps in a child process. succeeded takes the result, and sums it up.
func (a *Attempt) runTask(step string, work task, succeeded func(taskResult) string) {
	work.Home, work.Job, work.Step = a.store.Home, a.config.Job, step
	request, err := json.Marshal(work)
	if !a.check(errors.Join(err, os.RemoveAll(resultFile(a.dir, step)))) {
		return
	}
	cmd := &exec.Cmd{
		Path: proc.Self(), Args: []string{"handcar", TaskCommand, step}, Dir: "/",
		Env: append(slices.Clone(a.config.Environ), a.marker()), Stdin: bytes.NewReader(request),
	}
	a.runPreparation(step, cmd, func(ended exit) (string, error) {
		var result taskResult
		err := files.LoadJSON(resultFile(a.dir, step), &result)
		switch {
		case result.Error != "":
			a.outOfRoom = a.outOfRoom || result.OutOfRoom
			// It may quote what the project's own build has printed.
			return "", errors.New("failed: " + scrub.For(a.store.Home, a.job).Mask(result.Error))
		case ended.code != 0:
			return "", errors.New(ended.String())
		case err != nil:
			return "", fmt.Errorf("left no result: %w", err)
		}
		return succeeded(result), nil
	})
}

// runPreparation runs a step that writes straight to its log; judge says how it went.
func (a *Attempt) runPreparation(step string, cmd *exec.Cmd, judge func(exit) (summary string, err error)) {
	log, err := a.openLog(step)
	if !a.check(err) {
		return
	}
	defer log.Close()
	// With no terminal, a tool that wants a password fails instead of waiting for one.
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
	a.event(store.EventStepStarted, "%s started", step)
	a.start(step, cmd, func(ended exit) {
		summary, err := judge(ended)
		switch record := a.job.Step(step); {
		case record.Status != store.StepRunning:
		case err == nil:
			a.succeed(step, &ended.code, summary)
		case a.outcome != nil:
			a.finishStep(step, store.StepSkipped, &ended.code, "cancelled")
		default:
			a.finishStep(step, store.StepFailed, &ended.code, err.Error())
			a.fail(step, store.ReasonStepFailed, fmt.Sprintf("%s %v", step, err))
		}
	})
}

func (a *Attempt) succeed(step string, code *int, summary string) {
	a.finishStep(step, store.StepSucceeded, code, summary)
	record := a.job.Step(step)
	took := record.FinishedAt.Time().Sub(record.StartedAt.Time()).Round(time.Millisecond)
	a.event(store.EventStepSucceeded, "%s took %s: %s", step, took, cmp.Or(summary, "done"))
}
