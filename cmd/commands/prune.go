package commands

import (
	"context"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"handcar/runner/gc"
	"handcar/runner/logs"
	"handcar/spec"
)

type pruneOptions struct {
	connectOptions
	removalOptions
	jobs   selection
	keep   []string
	format format
}

func pruneCommand(ios *streams) *cli.Command {
	opts := &pruneOptions{}
	return &cli.Command{
		Name: "prune", Usage: "remove finished jobs' outputs, and keep their records, logs and metrics", ArgsUsage: selectionUsage,
		Description: "Outputs of earlier attempts go too. On a terminal it asks first, unless one job is named.",
		Flags: append([]cli.Flag{
			opts.namespaceFlag(), opts.onFlag(), labelFilterFlag(&opts.jobs.labels), switchFlag(&opts.jobs.all, "all", "every job in the namespace"),
			statusFlag(&opts.jobs.statuses, "status", "every job with this `STATUS`"),
			listFlag(&opts.keep, "keep", "keep the outputs, and folders of them, that match `GLOB`"), outputFlag(&opts.format),
		}, opts.flags()...),
		Before: operandsThen(&opts.jobs.names),
		Action: action(ios, opts, runPrune),
	}
}

func runPrune(ctx context.Context, ios *streams, conn *connection, opts *pruneOptions) error {
	ids, err := opts.jobs.resolve(ctx, ios, conn, anyStatus)
	if err != nil {
		return err
	}
	results, err := conn.backend.Prune(ctx, ids, gc.PruneOptions{Keep: opts.keep, DryRun: true})
	if err != nil {
		return err
	}
	// A job that the flags match may be skipped. One that is named may not.
	if i := slices.IndexFunc(results, func(result gc.Pruned) bool { return result.Skipped != "" }); i >= 0 && opts.jobs.byName() {
		return spec.Invalid("job %s cannot be pruned: %s; nothing was removed", reference(results[i].ID), results[i].Skipped)
	}
	if !opts.dryRun {
		if opts.mayAsk(ios) && !opts.jobs.isOneName() {
			if ids, err = confirmPrune(ctx, ios, conn, results); err != nil {
				return err
			}
		}
		if results, err = conn.backend.Prune(ctx, ids, gc.PruneOptions{Keep: opts.keep}); err != nil {
			return err
		}
	}
	return ios.show(opts.format, results, func() {
		for _, result := range results {
			printPruned(ios, result, opts.dryRun)
		}
	})
}

// confirmPrune returns the jobs that the answer covers: not those that end while the question is open.
func confirmPrune(ctx context.Context, ios *streams, conn *connection, planned []gc.Pruned) (ids []spec.ID, err error) {
	var losing []gc.Pruned
	for _, plan := range planned {
		if plan.Skipped != "" {
			printPruned(ios, plan, true)
			continue
		}
		if ids = append(ids, plan.ID); len(plan.Removed) > 0 {
			losing = append(losing, plan)
		}
	}
	jobs, err := readJobs(ctx, conn, ids)
	if err != nil || len(losing) == 0 {
		return ids, err
	}
	describe := func(i int) string {
		return reference(losing[i].ID) + ": " + countOutputs(len(losing[i].Removed), losing[i].Freed)
	}
	if err := ios.confirm(len(losing), describe, "Remove the outputs of "+english.Plural(len(losing), "job", "")+"?"); err != nil {
		return nil, err
	}
	return ids, checkUnreplaced(ctx, conn, jobs)
}

func printPruned(ios *streams, result gc.Pruned, dryRun bool) {
	name, removed := reference(result.ID), countOutputs(len(result.Removed), result.Freed)
	switch {
	case result.Skipped != "":
		ios.remark("skipped job %s: %s", name, result.Skipped)
	case dryRun:
		ios.printf("%s: would remove %s, and keep %d\n", name, removed, result.Kept)
		for _, path := range result.Removed {
			ios.printf("  %s\n", logs.Printable(path))
		}
	default:
		ios.printf("%s: removed %s, and kept %d\n", name, removed, result.Kept)
	}
}
