package commands

import (
	"context"
	"slices"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/spec"
	"handcar/store"
)

type rerunOptions struct {
	submitOptions
	parent string
	// words follow the name: nothing, or -- and the job's arguments.
	words  []string
	relock bool
}

func rerunCommand(ios *streams) *cli.Command {
	opts := &rerunOptions{}
	return &cli.Command{
		Name: "rerun", Usage: "run a job again with the very same code, packages and files", ArgsUsage: "NAME [-- ARG...]",
		Description: "Flags override the job's settings, and arguments after -- replace all of its own.",
		Flags: slices.Concat(without(opts.jobFlags(), "refresh", "project", "in-place", "extra", "group"), []cli.Flag{
			opts.detachFlag(), outputFlag(&opts.format),
			switchFlag(&opts.dryRun, "dry-run", "with --cluster, print the manifests and send nothing"),
			switchFlag(&opts.relock, "relock", "keep the packages' versions, but fetch their files for this platform"),
		}, opts.shippingFlags()),
		Before: operandsThen(&opts.words, &opts.parent),
		Action: action(ios, opts, runRerun),
	}
}

func runRerun(ctx context.Context, ios *streams, conn *connection, opts *rerunOptions) (err error) {
	again := runner.Rerun{Flags: opts.settings(), Relock: opts.relock}
	if again.Parent, err = conn.runner.Job(idIn(opts.localNamespace(), opts.parent)); err != nil {
		return err
	}
	if words := opts.words; len(words) > 0 {
		if words[0] != endOfFlags {
			return spec.Invalid("%q is one argument too many; the job's own go after --", words[0])
		}
		again.Args = words[1:]
	}
	s, err := submissionFrom(ios, "", "")
	if err == nil {
		err = fromHere(&again.Flags)
	}
	if err != nil {
		return err
	}
	if conn.onCluster {
		return ship(ctx, ios, conn, &opts.submitOptions, s, func(to runner.Destination) error {
			return conn.runner.PackRerun(ctx, again, s, to, ios.stderr)
		})
	}
	if opts.dryRun {
		return spec.Invalid("--dry-run prints a rerun's manifests only for a cluster; add --cluster CONTEXT, or drop it")
	}
	return start(ctx, ios, conn, opts.startOptions, s, func(s runner.Submission) ([]store.Job, error) { return conn.runner.Rerun(again, s) })
}
