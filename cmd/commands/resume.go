package commands

import (
	"context"

	"github.com/urfave/cli/v2"
)

type resumeOptions struct {
	connectOptions
	names []string
}

func resumeCommand(ios *streams) *cli.Command {
	opts := &resumeOptions{}
	return &cli.Command{
		Name: "resume", Usage: "continue suspended, stopped or failed jobs in their workspaces", ArgsUsage: "NAME...",
		Flags:  []cli.Flag{opts.namespaceFlag()},
		Before: someOperands(&opts.names),
		Action: action(ios, opts, runResume),
	}
}

func runResume(ctx context.Context, ios *streams, conn *connection, opts *resumeOptions) error {
	ids := conn.ids(opts.names)
	for _, id := range ids {
		if err := conn.backend.Resume(ctx, id); err != nil {
			return err
		}
	}
	return printStatuses(ctx, ios, conn, ids)
}
