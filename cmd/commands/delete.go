package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/runner/sweep"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

type deleteOptions struct {
	controlOptions
	removalOptions
}

func deleteCommand(ios *streams) *cli.Command {
	opts := &deleteOptions{}
	return &cli.Command{
		Name: "delete", Aliases: []string{"rm"}, Usage: "stop jobs, and remove them with their logs and outputs", ArgsUsage: selectionUsage,
		Description: "On a terminal it asks first, unless one job is named and that is not running.",
		Flags: slices.Concat(opts.controlOptions.flags(), opts.removalOptions.flags(),
			[]cli.Flag{statusFlag(&opts.jobs.statuses, "status", "every job with this `STATUS`"), opts.clusterFlag()}),
		Before: operandsThen(&opts.jobs.names),
		Action: action(ios, opts, runDelete),
	}
}

type sweepDeleteOptions struct {
	deleteOptions
	name string
}

func sweepDeleteCommand(ios *streams) *cli.Command {
	opts := &sweepDeleteOptions{}
	return &cli.Command{
		Name: "delete", Aliases: []string{"rm"}, Usage: "stop a sweep, and remove its trials with their logs and outputs", ArgsUsage: "NAME",
		Description: "On a terminal it asks first, if a trial has run.",
		Flags:       append([]cli.Flag{opts.namespaceFlag(), opts.onFlag(), graceFlag(&opts.grace)}, opts.removalOptions.flags()...),
		Before:      operands(&opts.name),
		Action:      action(ios, opts, runSweepDelete),
	}
}

func runDelete(ctx context.Context, ios *streams, conn *connection, opts *deleteOptions) error {
	ids, err := opts.jobs.resolve(ctx, ios, conn, anyStatus)
	if err != nil {
		return err
	}
	return deleteJobs(ctx, ios, conn, opts, ids, func() ([]spec.ID, error) { return opts.jobs.endSweeps(ctx, conn) })
}

// runSweepDelete does not go by the sweep's label, which a job that is no trial may have too.
func runSweepDelete(ctx context.Context, ios *streams, conn *connection, opts *sweepDeleteOptions) error {
	id := conn.id(opts.name)
	ids, err := sweep.Members(ctx, conn.backend, id)
	if err != nil {
		return err
	}
	return deleteJobs(ctx, ios, conn, &opts.deleteOptions, ids, func() ([]spec.ID, error) {
		if err := conn.backend.CountStop(ctx, id); err != nil {
			return nil, err
		}
		return sweep.Members(ctx, conn.backend, id)
	})
}

// deleteJobs calls endSweeps once it is certain that the jobs go, and deletes the trials that this returns too.
func deleteJobs(ctx context.Context, ios *streams, conn *connection, opts *deleteOptions, ids []spec.ID, endSweeps func() ([]spec.ID, error)) error {
	if opts.dryRun || opts.mayAsk(ios) {
		jobs, err := readJobs(ctx, conn, ids)
		if err != nil {
			return err
		}
		if opts.dryRun {
			for _, job := range jobs {
				ios.printf("%s would be deleted (%s)\n", reference(job.ID), describeLoss(ctx, conn, job))
			}
			return nil
		}
		if err := confirmDelete(ctx, ios, conn, jobs, opts.jobs.isOneName()); err != nil {
			return err
		}
	}
	latecomers, err := endSweeps()
	if err != nil {
		return err
	}
	// A sweep goes whole, with the trials that it has submitted since the list was made.
	for _, id := range latecomers {
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	if err := conn.backend.Delete(ctx, ids, opts.grace); err != nil {
		return err
	}
	for _, id := range ids {
		ios.printf("%s deleted\n", reference(id))
	}
	return nil
}

// confirmDelete asks if a job is running, or if the user may not have every job with results in mind.
func confirmDelete(ctx context.Context, ios *streams, conn *connection, jobs []store.Job, oneName bool) error {
	if !slices.ContainsFunc(jobs, func(job store.Job) bool { return job.Status.Active() || !oneName && job.StartedAt != 0 }) {
		return nil
	}
	// Those that are running come first, so that a long list cannot hide one.
	running := slices.DeleteFunc(slices.Clone(jobs), func(job store.Job) bool { return !job.Status.Active() })
	jobs = append(running, slices.DeleteFunc(jobs, func(job store.Job) bool { return job.Status.Active() })...)
	describe := func(i int) string { return reference(jobs[i].ID) + ": " + describeLoss(ctx, conn, jobs[i]) }
	if err := ios.confirm(len(jobs), describe, "Delete "+english.Plural(len(jobs), "job", "")+", with logs and outputs?"); err != nil {
		return err
	}
	return checkUnreplaced(ctx, conn, jobs)
}

// describeLoss gives the job's status and, where the backend lists them, the outputs that go with it.
func describeLoss(ctx context.Context, conn *connection, job store.Job) string {
	all, err := conn.backend.Outputs(ctx, job)
	if err != nil {
		return string(job.Status)
	}
	var count int
	var bytes int64
	for _, file := range all {
		// What a job wrote in place stays.
		if _, goes := files.Within(filepath.Dir(filepath.Dir(job.OutputDir)), file.Location); goes {
			count, bytes = count+1, bytes+file.Size
		}
	}
	return fmt.Sprintf("%s, %s", job.Status, countOutputs(count, bytes))
}

func countOutputs(count int, bytes int64) string {
	return english.Plural(count, "output", "") + when(count > 0, " of "+size(bytes))
}

func readJobs(ctx context.Context, conn *connection, ids []spec.ID) ([]store.Job, error) {
	jobs, errs := runner.Named(ctx, conn.backend, ids)
	return jobs, cmp.Or(errs...)
}

// checkUnreplaced makes sure that no other job has taken a name while the question was open.
func checkUnreplaced(ctx context.Context, conn *connection, shown []store.Job) error {
	var ids []spec.ID
	for _, job := range shown {
		ids = append(ids, job.ID)
	}
	now, err := readJobs(ctx, conn, ids)
	if err != nil {
		return err
	}
	for i, job := range shown {
		if now[i].CreatedAt != job.CreatedAt {
			return errors.New("another job has taken the name " + reference(job.ID) + " meanwhile, so nothing was removed")
		}
	}
	return nil
}
