package commands

import (
	"context"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"handcar/runner/prepare"
	"handcar/spec"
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
		Flags: slices.Concat(without(opts.jobFlags(), "refresh", "project", "in-place", "exclude", "share", "extra", "group"), []cli.Flag{
			opts.detachFlag(), outputFlag(&opts.format),
			switchFlag(&opts.dryRun, "dry-run", "print the job's manifest, and submit nothing"),
			switchFlag(&opts.relock, "relock", "keep the packages' versions, but fetch their files for this platform"),
		}, opts.shippingFlags()),
		Before: operandsThen(&opts.words, &opts.parent),
		Action: action(ios, opts, runRerun),
	}
}

func runRerun(ctx context.Context, ios *streams, conn *connection, opts *rerunOptions) (err error) {
	again := prepare.Rerun{Flags: opts.settings(), Relock: opts.relock}
	if again.Parent, err = conn.local.Job(ctx, idIn(opts.localNamespace(), opts.parent)); err != nil {
		return err
	}
	if words := opts.words; len(words) > 0 {
		if words[0] != endOfFlags {
			return spec.Invalid("%q is one argument too many; the job's own go after --", words[0])
		}
		again.Args = words[1:]
	}
	if err := fromHere(&again.Flags); err != nil {
		return err
	}
	return submit(ctx, ios, conn, &opts.submitOptions, prepare.Request{Rerun: &again, Environ: os.Environ()})
}
