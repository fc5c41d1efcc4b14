package commands

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"handcar/runner/sweep"
	"handcar/spec"
	"handcar/store"
)

// followSweeps stays with the sweeps until their trials have ended, unless told to detach. It fails if one has no winner.
func (a *attachment) followSweeps(ctx context.Context, opts startOptions, ids []spec.ID) (result error) {
	if opts.detach {
		return a.printDetached(ctx, opts.format, ids)
	}
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	go a.obeySignals(ctx, leave, func(grace *time.Duration) (err error) {
		for _, id := range ids {
			_, stopErr := sweep.Stop(ctx, a.conn.backend, id, grace)
			err = errors.Join(err, stopErr)
		}
		return err
	})
	for _, id := range ids {
		ranking, err := watchRanking(ctx, a.ios, a.conn, opts.format, id, "", &a.interrupted)
		if left := new(leftRunning); errors.As(context.Cause(ctx), left) || errors.Is(err, syscall.EPIPE) {
			a.ios.remark("left sweep %s running; `%s` returns to it", reference(id), a.conn.command("sweep rank --watch", reference(id)))
			if left.signal == syscall.SIGTERM {
				return exitWith(128 + syscall.SIGTERM)
			}
			return nil
		}
		if err != nil {
			return err
		}
		if hasFailed(ranking) {
			if err := a.ios.out.Flush(); err != nil {
				return err
			}
			a.explainFailure(ctx, ranking)
			result = exitWith(exitFailed)
		}
	}
	if a.interrupted.Load() {
		return exitWith(exitInterrupted)
	}
	return result
}

func (a *attachment) printDetached(ctx context.Context, as format, ids []spec.ID) error {
	for _, id := range ids {
		if as != formatJSON {
			break
		}
		ranking, err := sweep.Rank(ctx, a.conn.backend, id, "")
		if err != nil {
			return err
		}
		if err := a.ios.printJSON(ranking); err != nil {
			return err
		}
	}
	return nil
}

func hasFailed(r sweep.Ranking) bool {
	if r.Objective.Metric == "" {
		return r.Failed || r.Finished && r.Counts[store.Complete] == 0
	}
	return r.Failed || r.Finished && r.Winner == nil
}

// usageError is the exit code of a Python program that does not accept its arguments.
const usageError = 2

func (a *attachment) explainFailure(ctx context.Context, r sweep.Ranking) {
	i := slices.IndexFunc(r.Trials, func(trial sweep.Trial) bool { return trial.Status == store.Failed })
	if i < 0 {
		return
	}
	job := r.Trials[i].Job
	a.ios.remark("%s", outcomeOf(job))
	printLastLines(ctx, a.conn, a.ios.stderr, job)
	if step := job.Step(job.FailedStep); r.Arguments == spec.AsFlags && step != nil && step.ExitCode != nil && *step.ExitCode == usageError {
		a.ios.remark("the sweep added --%s=VALUE; a program that takes another form, as Hydra does, needs it after the script: %[1]s={%[1]s}", r.Parameters[0].Name)
	}
}

// watchRanking prints the ranking once the sweep has come to rest. Until then it redraws the top
// of it on a terminal, and elsewhere remarks on each trial that ends.
func watchRanking(ctx context.Context, ios *streams, conn *connection, as format, id spec.ID, use string, interrupted *atomic.Bool) (ranking sweep.Ranking, err error) {
	redraw, drawn, told := isTerminal(ios.stdout) && as != formatJSON && !as.isSheet(), 0, map[string]bool{}
	err = conn.backend.Watch(ctx, func() (bool, error) {
		began := time.Now()
		if ranking, err = sweep.Rank(ctx, conn.backend, id, use); err != nil {
			return false, err
		}
		// Ctrl-C and its remark have moved the cursor.
		if drawn > 0 && !interrupted.Load() {
			ios.printf("\r\x1b[%dA\x1b[J", drawn)
		}
		if ranking.Changes == 0 && !slices.ContainsFunc(ranking.Trials, func(trial sweep.Trial) bool { return !trial.Status.Settled() }) {
			return true, nil
		}
		if redraw && !interrupted.Load() {
			var text bytes.Buffer
			writeRanking(&text, ios.fitted(), ios.hints, ranking, max(3, int(ios.windowSize().Rows)-8))
			drawn = bytes.Count(text.Bytes(), []byte("\n"))
			ios.printf("\x1b[?7l%s\x1b[?7h", text.Bytes()) // a line that wrapped would spoil the count
		}
		for _, trial := range ranking.Trials {
			if !redraw && trial.Status.Finished() && !told[trial.Name] {
				told[trial.Name] = true
				ios.remark("%s is %s (%d of %d)", trial.Name, trialStatus(trial), len(told), len(ranking.Trials)+ranking.ToCome)
			}
		}
		// However many trials there are, watching them takes little from them.
		pause, err := max(100*time.Millisecond, min(10*time.Since(began), time.Second)), ios.out.Flush()
		time.Sleep(pause)
		return false, err
	})
	if err != nil {
		return ranking, err
	}
	return ranking, printRanking(ios, as, ranking)
}
