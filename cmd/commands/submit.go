package commands

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"sigs.k8s.io/yaml"

	"handcar/runner"
	"handcar/runner/logs"
	"handcar/runner/prepare"
	"handcar/runner/terminal"
	"handcar/store"
)

// startOptions say what a command does once it has submitted.
type startOptions struct {
	detach bool
	format format
}

// submit is the end of run, rerun and sweep. It prepares the jobs, and then prints or starts them.
func submit(ctx context.Context, ios *streams, conn *connection, opts *submitOptions, request prepare.Request) error {
	request.DryRun, request.Progress = opts.dryRun, ios.stderr
	batch, err := prepare.Jobs(ctx, conn.local.Store, request, conn.backend)
	if err != nil {
		return err
	}
	if opts.dryRun {
		return errors.Join(printPreview(ctx, ios, conn, opts.format, batch), batch.Close())
	}
	sweeps := len(batch.Bundle.Sweeps) > 0
	if !sweeps && (opts.detach || opts.format == formatJSON) {
		jobs, err := handOver(ctx, ios, conn, batch, runner.Console{})
		if err != nil {
			return err
		}
		return announce(ctx, ios, conn, opts.format, jobs)
	}
	// Signals are caught from here, so that a Ctrl-C just after the submit still stops the job.
	a := newAttachment(ios, conn, runner.AllLines)
	var console runner.Console
	if !sweeps && len(batch.Jobs) == 1 {
		console.Attached, console.Keyboard = true, a.keyboard
		// Where keys cannot reach a job, the lines that are typed go as piped input does.
		if info, err := ios.stdin.Stat(); err == nil && info.Mode()&os.ModeCharDevice == 0 || !a.keyboard && terminal.InForeground(ios.stdin) {
			console.Input = ios.stdin
		}
	}
	jobs, err := handOver(ctx, ios, conn, batch, console)
	if err != nil {
		return err
	}
	if sweeps {
		return a.announceSweeps(ctx, opts.startOptions, batch.Bundle, jobs)
	}
	return a.followJobs(ctx, jobs)
}

// handOver gives the batch to the backend, and closes it. A backend that is interrupted leaves nothing behind.
func handOver(ctx context.Context, ios *streams, conn *connection, batch *prepare.Batch, console runner.Console) ([]store.Job, error) {
	ctx, release := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer release()
	console.Window, console.Log = ios.windowSize(), ios.stderr
	jobs, err := conn.backend.Submit(ctx, batch, console)
	if err = errors.Join(err, batch.Close()); errors.Is(err, context.Canceled) {
		ios.remark("interrupted: %v", err)
		return nil, exitWith(exitInterrupted)
	}
	return jobs, err
}

// announce prints the names of jobs submitted detached, with what the user should know of each.
func announce(ctx context.Context, ios *streams, conn *connection, as format, jobs []store.Job) error {
	for _, job := range jobs {
		if err := (&narrator{backend: conn.backend, say: ios.remark}).tell(ctx, job); err != nil {
			return err
		}
		if as == formatJSON {
			if err := ios.printJSON(job); err != nil {
				return err
			}
		} else {
			ios.printf("%s\n", job.Name)
		}
	}
	return nil
}

func printPreview(ctx context.Context, ios *streams, conn *connection, as format, batch *prepare.Batch) error {
	preview, err := conn.backend.Preview(ctx, batch, ios.stderr)
	if err != nil {
		return err
	}
	return printManifests(ios, as, preview)
}

func printManifests(ios *streams, as format, preview runner.Preview) error {
	for _, notice := range slices.Compact(preview.Notices) {
		ios.remark("%s", logs.Printable(notice))
	}
	if as == formatJSON && preview.AsList {
		return ios.printJSON(map[string]any{"apiVersion": "v1", "kind": "List", "items": preview.Manifests})
	}
	for i, manifest := range preview.Manifests {
		if as == formatJSON {
			if err := ios.printJSON(manifest); err != nil {
				return err
			}
			continue
		}
		text, err := manifestYAML(manifest)
		if err != nil {
			return err
		}
		ios.printf("%s%s", when(i > 0, "---\n"), text)
	}
	return nil
}

func manifestYAML(manifest any) ([]byte, error) {
	if job, ok := manifest.(interface{ YAML() ([]byte, error) }); ok {
		return job.YAML()
	}
	return yaml.Marshal(manifest)
}
