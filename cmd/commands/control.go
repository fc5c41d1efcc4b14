package commands

import (
	"context"
	"time"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/spec"
	"handcar/store"
)

// controlOptions are those of stop, suspend and delete.
type controlOptions struct {
	connectOptions
	jobs selection
	// grace is nil for each job's own.
	grace *time.Duration
}

const selectionUsage = "NAME... | --all | -l KEY=VALUE"

func (o *controlOptions) flags() []cli.Flag {
	return []cli.Flag{
		o.namespaceFlag(), o.onFlag(), labelFilterFlag(&o.jobs.labels), switchFlag(&o.jobs.all, "all", "every job in the namespace"),
		graceFlag(&o.grace),
	}
}

func graceFlag(to **time.Duration) cli.Flag {
	return durationFlag(to, "grace", "allow `TIME` between SIGTERM and SIGKILL (default: the job's own, normally 30s)")
}

type haltOptions struct {
	controlOptions
	to store.Status
}

func stopCommand(ios *streams) *cli.Command {
	opts := &haltOptions{to: store.Stopped}
	return &cli.Command{
		Name: "stop", Usage: "stop jobs, and return when their processes are gone", ArgsUsage: selectionUsage,
		Flags:  append(opts.flags(), opts.clusterFlag()),
		Before: operandsThen(&opts.jobs.names),
		Action: action(ios, opts, runHalt),
	}
}

func suspendCommand(ios *streams) *cli.Command {
	opts := &haltOptions{to: store.Suspended}
	return &cli.Command{
		Name: "suspend", Usage: "end jobs' processes, to continue later with resume", ArgsUsage: selectionUsage,
		Flags:  opts.flags(),
		Before: operandsThen(&opts.jobs.names),
		Action: action(ios, opts, runHalt),
	}
}

func runHalt(ctx context.Context, ios *streams, conn *connection, opts *haltOptions) error {
	if opts.to == store.Stopped {
		if _, err := opts.jobs.endSweeps(ctx, conn); err != nil {
			return err
		}
	}
	ids, err := opts.jobs.resolve(ctx, ios, conn, runner.Unfinished)
	if err != nil {
		return err
	}
	if err := conn.backend.Halt(ctx, ids, opts.to, opts.grace); err != nil {
		return err
	}
	return printStatuses(ctx, ios, conn, ids)
}

func printStatuses(ctx context.Context, ios *streams, conn *connection, ids []spec.ID) error {
	jobs, errs := runner.Named(ctx, conn.backend, ids)
	for i, id := range ids {
		if err := errs[i]; err == nil {
			ios.printf("%s is %s\n", reference(id), jobs[i].Status)
		} else if !notFound(err) {
			return err
		}
	}
	return nil
}
