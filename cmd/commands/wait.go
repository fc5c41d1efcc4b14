package commands

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/spec"
	"handcar/store"
)

func waitCommand() *cli.Command {
	return &cli.Command{
		Name: "wait", Usage: "wait until jobs have a status", ArgsUsage: "NAME... | --all",
		Description: "Exits 0 if each job has the status or ever had it, 1 as soon as one no longer can, and 124 at the timeout.",
		Flags: []cli.Flag{
			namespaceFlag(), outputFlag(), labelFilterFlag(),
			listFlag("for", "wait for `STATUS`, or for any of several (default: Complete)"),
			textFlag("timeout", "give up after `TIME`, such as 30s"),
			switchFlag("all", "wait until no job in the namespace is unfinished; exit 1 unless those waited for are Complete"),
		},
		Action: action(0, anyNumber, (*call).wait),
	}
}

func (c *call) wait() error {
	timeout, err := c.duration("timeout")
	if err != nil {
		return err
	}
	ctx := c.cli.Context
	if timeout != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, *timeout)
		defer cancel()
	}
	selects, err := c.selects()
	if err != nil {
		return err
	}
	if selects {
		err = c.waitAll(ctx)
	} else {
		err = c.waitFor(ctx)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		remark("still waiting after %s", *timeout)
		return exitWith(exitTimedOut)
	}
	return err
}

// selects reports whether the command is about all the jobs that match, as opposed to named ones.
func (c *call) selects() (bool, error) {
	selects := c.cli.Bool("all") || c.cli.IsSet("label") || c.cli.IsSet("status")
	if selects == (c.cli.NArg() > 0) {
		return false, spec.Invalid("name the jobs, or select them with --all or -l, but not both")
	}
	return selects, nil
}

func (c *call) waitFor(ctx context.Context) error {
	wanted, err := c.statuses("for", runner.Created)
	if err != nil {
		return err
	}
	if len(wanted) == 0 {
		wanted = []store.Status{store.Complete}
	}
	jobs, err := runner.Wait(ctx, c.place, c.ids(), wanted...)
	if unreachable := new(*runner.UnreachableError); errors.As(err, unreachable) {
		job := (*unreachable).Job
		remark("%s", outcomeOf(job))
		c.printLastLines(os.Stderr, job)
		jobs, err = []store.Job{job}, exitWith(exitFailed)
	} else if err != nil {
		return err
	}
	if c.wantsJSON() && c.cli.NArg() == 1 {
		return errors.Join(c.printJSON(jobs[0]), err)
	}
	return errors.Join(c.show(jobs, func() {}), err)
}

func (c *call) waitAll(ctx context.Context) error {
	if c.cli.IsSet("for") {
		return spec.Invalid("--for %s needs the jobs' names; --all waits until each has ended", strings.Join(c.cli.StringSlice("for"), ","))
	}
	filter, err := c.filter()
	if err != nil {
		return err
	}
	filter.Statuses = []store.Status{store.Suspended}
	if err := c.place.EachJob(filter, func(job store.Job) error {
		remark("job %s is Suspended, and will not end until it is resumed or stopped", reference(job.ID))
		return nil
	}); err != nil {
		return err
	}
	ended, err := runner.WaitAll(ctx, c.place, filter)
	if err != nil {
		return err
	}
	failures := 0
	for _, job := range ended {
		if job.Status != store.Complete {
			remark("%s", outcomeOf(job))
			failures++
		}
	}
	if err := c.show(append([]store.Job{}, ended...), func() {}); err != nil || failures == 0 {
		return err
	}
	return fmt.Errorf("%d of the %d jobs waited for did not complete", failures, len(ended))
}
