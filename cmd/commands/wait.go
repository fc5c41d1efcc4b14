package commands

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/spec"
	"handcar/store"
)

type waitOptions struct {
	connectOptions
	jobs    selection
	wanted  []store.Status
	timeout *time.Duration
	format  format
}

func waitCommand(ios *streams) *cli.Command {
	opts := &waitOptions{}
	return &cli.Command{
		Name: "wait", Usage: "wait until jobs have a status", ArgsUsage: "NAME... | --all",
		Description: "Exits 0 if each job has the status or ever had it, 1 as soon as one no longer can, and 124 at the timeout.",
		Flags: []cli.Flag{
			opts.namespaceFlag(), opts.onFlag(), outputFlag(&opts.format), labelFilterFlag(&opts.jobs.labels),
			statusFlag(&opts.wanted, "for", "wait for `STATUS`, or for any of several (default: Complete)", runner.Created),
			durationFlag(&opts.timeout, "timeout", "give up after `TIME`, such as 30s"),
			switchFlag(&opts.jobs.all, "all", "wait until no job in the namespace is unfinished; exit 1 unless those waited for are Complete"),
			opts.clusterFlag(),
		},
		Before: operandsThen(&opts.jobs.names),
		Action: action(ios, opts, runWait),
	}
}

func runWait(ctx context.Context, ios *streams, conn *connection, opts *waitOptions) error {
	if err := opts.jobs.validate(); err != nil {
		return err
	}
	if opts.timeout != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, *opts.timeout)
		defer cancel()
	}
	wait := waitForAll
	if opts.jobs.byName() {
		wait = waitForNamed
	}
	err := wait(ctx, ios, conn, opts)
	if errors.Is(err, context.DeadlineExceeded) && opts.timeout != nil {
		ios.remark("still waiting after %s", *opts.timeout)
		return exitWith(exitTimedOut)
	}
	return err
}

func waitForNamed(ctx context.Context, ios *streams, conn *connection, opts *waitOptions) error {
	wanted := opts.wanted
	if len(wanted) == 0 {
		wanted = []store.Status{store.Complete}
	}
	jobs, err := runner.Wait(ctx, conn.backend, conn.ids(opts.jobs.names), wanted...)
	if unreachable := new(*runner.UnreachableError); errors.As(err, unreachable) {
		job := (*unreachable).Job
		ios.remark("%s", outcomeOf(job))
		printLastLines(ctx, conn, ios.stderr, job)
		jobs, err = []store.Job{job}, exitWith(exitFailed)
	} else if err != nil {
		return err
	}
	if opts.format == formatJSON && len(opts.jobs.names) == 1 {
		return errors.Join(ios.printJSON(jobs[0]), err)
	}
	return errors.Join(ios.show(opts.format, jobs, func() {}), err)
}

func waitForAll(ctx context.Context, ios *streams, conn *connection, opts *waitOptions) error {
	if len(opts.wanted) > 0 {
		return spec.Invalid("--for %s needs the jobs' names; --all waits until each has ended", opts.wanted[0])
	}
	filter := opts.jobs.filter(conn)
	filter.Statuses = []store.Status{store.Suspended}
	if err := conn.backend.EachJob(ctx, filter, func(job store.Job) error {
		ios.remark("job %s is Suspended, and will not end until it is resumed or stopped", reference(job.ID))
		return nil
	}); err != nil {
		return err
	}
	ended, err := runner.WaitAll(ctx, conn.backend, filter)
	if err != nil {
		return err
	}
	failures := 0
	for _, job := range ended {
		if job.Status != store.Complete && job.Reason != store.ReasonStoppedEarly {
			ios.remark("%s", outcomeOf(job))
			failures++
		}
	}
	if err := ios.show(opts.format, append([]store.Job{}, ended...), func() {}); err != nil || failures == 0 {
		return err
	}
	return fmt.Errorf("%d of the %d jobs waited for did not complete", failures, len(ended))
}
