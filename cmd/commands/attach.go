package commands

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/runner/terminal"
	"handcar/spec"
	"handcar/store"
)

// attachTail is how many lines `attach` shows of what came before.
const attachTail = 20

type attachOptions struct {
	connectOptions
	name string
}

func attachCommand(ios *streams) *cli.Command {
	opts := &attachOptions{}
	return &cli.Command{
		Name: "attach", Usage: "connect this terminal to a job", ArgsUsage: "NAME",
		Description: "Keys and the window's size reach the trainer. Ctrl-C stops the job; Ctrl-\\ leaves it running.",
		Flags:       []cli.Flag{opts.namespaceFlag(), opts.onFlag()},
		Before:      operands(&opts.name),
		Action:      action(ios, opts, runAttach),
	}
}

func runAttach(ctx context.Context, ios *streams, conn *connection, opts *attachOptions) error {
	job, err := conn.job(ctx, opts.name)
	if err != nil {
		return err
	}
	if !conn.backend.Info().Terminal && isTerminal(ios.stdin) {
		ios.remark("keys cannot reach this job; only the `run` that submitted it passes input on")
	}
	return newAttachment(ios, conn, attachTail).followJobs(ctx, []store.Job{job})
}

// attachment is this terminal, joined to jobs. The supervisor never waits for it: output comes by
// way of the log file, so a stalled or closed terminal cannot stall training.
type attachment struct {
	ios      *streams
	conn     *connection
	tail     int
	keyboard bool
	signals  chan os.Signal
	// current is the ID of the job that gets the keys.
	current     atomic.Value
	interrupted atomic.Bool
	passKeys    sync.Once
	restore     func()
}

func newAttachment(ios *streams, conn *connection, tail int) *attachment {
	a := &attachment{ios: ios, conn: conn, tail: tail, keyboard: conn.backend.Info().Terminal && terminal.InForeground(ios.stdin), signals: make(chan os.Signal, 8), restore: func() {}}
	signal.Notify(a.signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGWINCH)
	// With this caught, a closed pipe is an error from a write, and the terminal gets restored.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return a
}

// leftRunning is the cause of leaving a job to run on.
type leftRunning struct{ signal syscall.Signal }

func (leftRunning) Error() string { return "detached" }

// followJobs shows the jobs one after another, and exits as the first that failed.
func (a *attachment) followJobs(ctx context.Context, jobs []store.Job) (result error) {
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	var ids []spec.ID
	for _, job := range jobs {
		ids = append(ids, job.ID)
	}
	go a.obeySignals(ctx, leave, func(grace *time.Duration) error { return a.conn.backend.Halt(ctx, ids, store.Stopped, grace) })
	for _, submitted := range jobs {
		job, err := a.follow(ctx, submitted)
		if left := new(leftRunning); errors.As(context.Cause(ctx), left) || errors.Is(err, syscall.EPIPE) {
			a.ios.remark("left job %s running; `%s` returns to it", reference(submitted.ID), a.conn.reattachCommand(submitted.ID))
			if left.signal == syscall.SIGTERM {
				return exitWith(128 + syscall.SIGTERM)
			}
			return nil
		}
		if err != nil {
			return err
		}
		reportEnd(ctx, a.ios, a.conn, job)
		if code := exitCodeOf(job); code != 0 && result == nil && submitted.Status != store.Suspended {
			result = exitWith(code)
		}
	}
	if a.interrupted.Load() {
		return exitWith(exitInterrupted)
	}
	return result
}

// obeySignals calls stop at Ctrl-C, with no grace at the second.
func (a *attachment) obeySignals(ctx context.Context, leave context.CancelCauseFunc, stop func(grace *time.Duration) error) {
	for received := range a.signals {
		switch received {
		case syscall.SIGWINCH:
			a.showWindow(ctx)
		case syscall.SIGINT:
			if a.interruptDebugger(ctx) {
				continue
			}
			var grace *time.Duration
			again := a.interrupted.Swap(true)
			if again {
				grace = new(time.Duration)
			}
			go func() {
				// The command may see the job end, and close the store, before this does.
				if err := stop(grace); err != nil && !notFound(err) && ctx.Err() == nil {
					a.ios.remark("%v", err)
				}
			}()
			// Saying so comes second, and aside: the terminal may be stalled.
			if !again {
				go a.ios.remark("stopping; press Ctrl-C again to kill it at once")
			}
		default:
			leave(leftRunning{received.(syscall.Signal)})
		}
	}
}

// interruptDebugger reports whether a debugger's prompt took the Ctrl-C, as it would in a terminal of its own.
func (a *attachment) interruptDebugger(ctx context.Context) bool {
	id, known := a.current.Load().(spec.ID)
	if !known || !a.keyboard || a.interrupted.Load() {
		return false
	}
	taken, err := a.conn.backend.InterruptDebugger(ctx, id)
	return err == nil && taken
}

func (a *attachment) showWindow(ctx context.Context) {
	if id, known := a.current.Load().(spec.ID); known && a.keyboard {
		_ = a.conn.backend.ShowWindow(ctx, id, a.ios.windowSize()) // the job does as well with the old size
	}
}

// follow shows one job until it has settled.
func (a *attachment) follow(ctx context.Context, job store.Job) (store.Job, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer func() { a.restore() }()
	a.current.Store(job.ID)
	bars := &preparationBars{ios: a.ios, ctx: ctx, backend: a.conn.backend, job: job.ID}
	defer bars.close()
	story := &narrator{backend: a.conn.backend, say: bars.remark}
	if a.tail == runner.AllLines {
		a.ios.remark("submitted job %s", reference(job.ID))
	} else if err := story.skipPast(ctx, job); err != nil {
		return job, err
	}
	copied := make(chan struct{})
	var copyErr error
	copyLog := sync.OnceFunc(func() {
		go func() {
			defer close(copied)
			options := runner.LogOptions{Step: spec.NodeStep(0), Tail: a.tail, Follow: true}
			if copyErr = a.conn.backend.Logs(ctx, job.ID, options, a.ios.stdout); copyErr != nil {
				cancel(copyErr)
			}
		}()
	})
	takeKeys := sync.OnceFunc(a.takeKeys)
	a.showWindow(ctx)
	var now store.Job
	err := a.conn.backend.Watch(ctx, func() (done bool, err error) {
		if now, err = a.conn.backend.Job(ctx, job.ID); err != nil {
			return false, err
		}
		bars.update(now)
		if err := story.tell(ctx, now); err != nil {
			return false, err
		}
		if now.Status == store.Running {
			takeKeys()
			copyLog()
		}
		return now.Status.Settled(), nil
	})
	if err == nil {
		copyLog()
		select {
		case <-copied:
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return now, context.Cause(ctx)
	}
	return now, err
}

// takeKeys waits for training, so that until then the terminal behaves as usual.
func (a *attachment) takeKeys() {
	if !a.keyboard {
		return
	}
	a.restore, _ = terminal.PassKeys(a.ios.stdin) // keys then pass a line at a time
	a.passKeys.Do(func() {
		go func() {
			keys := make([]byte, 1024)
			for n, err := a.ios.stdin.Read(keys); err == nil; n, err = a.ios.stdin.Read(keys) {
				_ = a.conn.backend.SendKeys(context.Background(), a.current.Load().(spec.ID), keys[:n]) // the watch reports a lost backend
			}
		}()
	})
}

func exitCodeOf(job store.Job) int {
	step := job.Step(job.FailedStep)
	switch {
	case job.Status == store.Complete:
		return 0
	case job.Reason == store.ReasonDeadline:
		return exitTimedOut
	case job.Status == store.Failed && step != nil && spec.IsNodeStep(step.Name) && step.ExitCode != nil && *step.ExitCode != 0:
		return *step.ExitCode
	}
	return exitFailed
}
