package commands

import (
	"cmp"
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
	words   []string
	changes prepare.Rerun
}

func rerunCommand(ios *streams) *cli.Command {
	opts := &rerunOptions{}
	return &cli.Command{
		Name: "rerun", Usage: "run a job again with the same code, packages and files, or with one thing changed", ArgsUsage: "NAME [-- ARG...]",
		Description: "Flags override the job's settings. --set changes one argument, and arguments after -- replace them all.\n" +
			"--refresh, --exclude, --share, --extra and --group need --current.",
		Flags: slices.Concat([]cli.Flag{
			listFlag(&opts.changes.Edits.Set, "set", "change or add one argument, as `KEY=VALUE`, and keep the others"),
			listFlag(&opts.changes.Edits.Unset, "unset", "leave out the argument `KEY`, and its value"),
			listFlag(&opts.changes.Edits.Add, "add", "append the argument `WORD`, such as a switch"),
			switchFlag(&opts.changes.Current, "current", "take the project's code and requirements as they are now"),
			listFlag(&opts.changes.Drop, "drop", "take away a `SETTING`, such as base-env, deadline or env=NAME"),
		}, without(opts.jobFlags(), "project", "in-place"), []cli.Flag{
			opts.detachFlag(), outputFlag(&opts.format),
			switchFlag(&opts.dryRun, "dry-run", "print the job's manifest, and submit nothing"),
			switchFlag(&opts.changes.Relock, "relock", "keep the packages' versions, but fetch their files for this platform"),
		}, opts.shippingFlags()),
		Before: operandsThen(&opts.words, &opts.parent),
		Action: action(ios, opts, runRerun),
	}
}

func (o *rerunOptions) validate() error {
	f := o.job
	ofProject := cmp.Or(when(f.Refresh, "refresh"), when(f.Exclude != nil, "exclude"), when(f.Share != nil, "share"), when(f.Extras != nil, "extra"), when(f.Groups != nil, "group"))
	switch {
	case len(o.words) > 0 && o.words[0] != endOfFlags:
		return spec.Invalid("%q is one argument too many; change one of the job's with --set KEY=VALUE, or give them all after --", o.words[0])
	case ofProject != "" && !o.changes.Current:
		return spec.Invalid("--%s has a meaning only when the project is read anew; add --current, or leave it out", ofProject)
	case o.changes.Relock && o.changes.Current:
		return spec.Invalid("--relock keeps the recorded packages, and --current takes today's requirements; give one of the two")
	}
	return nil
}

func runRerun(ctx context.Context, ios *streams, conn *connection, opts *rerunOptions) (err error) {
	if err := opts.validate(); err != nil {
		return err
	}
	again := opts.changes
	again.Flags = opts.settings()
	if len(opts.words) > 0 {
		again.Args = opts.words[1:]
	}
	there, err := findParent(ctx, ios, conn, idIn(opts.localNamespace(), opts.parent), &again)
	if err != nil {
		return err
	}
	if there && !again.Current {
		return rerunThere(ctx, ios, conn, opts, again)
	}
	if err := fromHere(&again.Flags); err != nil {
		return err
	}
	return submit(ctx, ios, conn, &opts.submitOptions, prepare.Request{Rerun: &again, Environ: os.Environ()})
}
