package commands

import (
	"context"

	"github.com/urfave/cli/v2"
)

type deleteOptions struct {
	controlOptions
}

func deleteCommand(ios *streams) *cli.Command {
	opts := &deleteOptions{}
	return &cli.Command{
		Name: "delete", Aliases: []string{"rm"}, Usage: "stop jobs, and remove them with their logs and outputs", ArgsUsage: selectionUsage,
		Flags:  append(opts.flags(), statusFlag(&opts.jobs.statuses, "status", "every job with this `STATUS`"), opts.clusterFlag()),
		Before: operandsThen(&opts.jobs.names),
		Action: action(ios, opts, runDelete),
	}
}

func runDelete(ctx context.Context, ios *streams, conn *connection, opts *deleteOptions) error {
	ids, err := opts.jobs.resolve(ctx, ios, conn, anyStatus)
	if err != nil {
		return err
	}
	if err := conn.backend.Delete(ctx, ids, opts.grace); err != nil {
		return err
	}
	for _, id := range ids {
		ios.printf("%s deleted\n", reference(id))
	}
	return nil
}
