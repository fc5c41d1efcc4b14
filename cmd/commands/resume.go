package commands

import (
	"context"
	"slices"

	"github.com/urfave/cli/v2"

	"handcar/spec"
)

type resumeOptions struct {
	connectOptions
	// words are the jobs' names, and perhaps -- and further arguments for them.
	words []string
	env   []string
}

func resumeCommand(ios *streams) *cli.Command {
	opts := &resumeOptions{}
	return &cli.Command{
		Name: "resume", Usage: "continue suspended, stopped or failed jobs in their workspaces", ArgsUsage: "NAME... [-- ARG...]",
		Description: "Arguments after -- and variables are added for this attempt and all later ones.\n" +
			"The code stays as it was submitted; `handcar rerun NAME --current --from NAME` continues with today's.",
		Flags:  []cli.Flag{opts.namespaceFlag(), opts.onFlag(), listFlag(&opts.env, "env", "set a variable, as `KEY=VALUE`", "e")},
		Before: someOperands(&opts.words),
		Action: action(ios, opts, runResume),
	}
}

func runResume(ctx context.Context, ios *streams, conn *connection, opts *resumeOptions) error {
	names, with := opts.words, spec.ResumeFlags{Env: opts.env}
	if i := slices.Index(opts.words, endOfFlags); i >= 0 {
		names, with.Args = opts.words[:i], opts.words[i+1:]
	}
	if len(names) == 0 {
		return spec.Invalid("name the job to resume, before --")
	}
	ids := conn.ids(names)
	if err := conn.backend.Resume(ctx, ids, with); err != nil {
		return err
	}
	return printStatuses(ctx, ios, conn, ids)
}
