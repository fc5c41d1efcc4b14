package commands

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/runner/prepare"
	"handcar/runner/ssh"
	"handcar/spec"
)

// thisMachine is the destination that overrides a project's default.
const thisMachine = "local"

// onFlag also lets the command follow the project's default.
func (o *connectOptions) onFlag() cli.Flag {
	o.takesOn = true
	return textFlag(&o.on, "on", "work on the machine that ssh reaches as `DESTINATION`, on the cluster of slurm://LOGIN or slurm://, or with local here")
}

// findDestination settles on, which is then empty for this machine.
func (o *connectOptions) findDestination(ios *streams) error {
	if o.on != "" && o.cluster != "" {
		return spec.Invalid("--on and --cluster each name a place; keep one")
	}
	if o.takesOn && o.on == "" && o.cluster == "" {
		// A folder that has been removed is in no project.
		if pyproject, err := projectSettings(".", ""); err == nil {
			if o.on, err = spec.DefaultDestination(pyproject); err != nil {
				return err
			}
			ios.hints.byDefault = o.on != "" && o.on != thisMachine
		}
	}
	if o.on == thisMachine {
		o.on, ios.hints.flags = "", "--on "+thisMachine
	}
	return nil
}

// serveCommand is what a command with --on starts on the far side.
func serveCommand(ios *streams) *cli.Command {
	opts := &connectOptions{}
	return &cli.Command{
		Name: ssh.ServeCommand, Hidden: true, Flags: []cli.Flag{textFlag(&opts.on, "on", "serve this backend")},
		Action: action(ios, opts, func(_ context.Context, ios *streams, conn *connection, _ *connectOptions) error {
			return ssh.Serve(ios.stdin, ios.stdout, conn.local.Store, conn.backend, Version)
		}),
	}
}

type pullOptions struct {
	connectOptions
	job, name string
	format    format
}

func pullCommand(ios *streams) *cli.Command {
	opts := &pullOptions{}
	return &cli.Command{
		Name: "pull", Usage: "bring a finished job from another machine, with its outputs and all that a rerun needs", ArgsUsage: "NAME --on DESTINATION",
		Flags: []cli.Flag{
			opts.namespaceFlag(), opts.onFlag(), outputFlag(&opts.format),
			textFlag(&opts.name, "name", "call the job `NAME` here (default: the name that it has there)"),
		},
		Before: operands(&opts.job),
		Action: action(ios, opts, runPull),
	}
}

func runPull(ctx context.Context, ios *streams, conn *connection, opts *pullOptions) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	pulled, summary, err := conn.backend.Pull(ctx, conn.id(opts.job), conn.local.Store, opts.name)
	if !notFound(err) {
		// A name that is taken, or a disk that is full, is this machine's.
		ios.hints.flags = "--on " + thisMachine
	}
	if errors.Is(err, context.Canceled) {
		return exitWith(exitInterrupted)
	}
	if err != nil {
		return err
	}
	ios.remarkEach(summary.Notices)
	ios.remark("pulled %s: %s, %s", reference(pulled.ID), english.Plural(summary.Files, "file", ""), size(summary.Bytes))
	return ios.show(opts.format, pulled, func() { ios.printf("%s\n", pulled.Name) })
}

// findParent gives a rerun the job of this name in the backend's own home, if there is one, and otherwise this machine's.
func findParent(ctx context.Context, ios *streams, conn *connection, id spec.ID, again *prepare.Rerun) (there bool, err error) {
	own, ownErr := conn.local.Job(ctx, id)
	foreign, submission, err := conn.backend.ForeignJob(ctx, id)
	if notFound(err) {
		again.Parent = own
		return false, ownErr
	}
	if err != nil {
		return false, err
	}
	again.Parent = foreign
	if ownErr == nil && own.CreatedAt != again.Parent.CreatedAt {
		ios.remark("this reruns the host's job %s, not the other of that name on this machine", id.Name)
	}
	if again.Current {
		again.Foreign = submission
	}
	return true, nil
}

// rerunThere repeats a job of another machine's home, whose files are all there.
func rerunThere(ctx context.Context, ios *streams, conn *connection, opts *rerunOptions, again prepare.Rerun) error {
	isHere := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}
	f := again.Flags
	packages := slices.DeleteFunc(slices.Clone(f.With), isBareWord)
	if slices.ContainsFunc(slices.Concat(f.Requirements, f.FindLinks, packages, []string{f.Dataset, f.Model}), isHere) {
		return spec.Invalid("job %s is rerun where it is, so without files of this machine; add --current to send the project with them", again.Parent.Name)
	}
	if opts.dryRun {
		preview, err := conn.backend.PreviewRerun(ctx, again)
		if err != nil {
			return err
		}
		return printManifests(ios, opts.format, preview)
	}
	jobs, err := conn.backend.Rerun(ctx, again, nil)
	if err != nil {
		return err
	}
	if opts.detach || opts.format == formatJSON {
		return announce(ctx, ios, conn, opts.format, jobs)
	}
	return newAttachment(ios, conn, runner.AllLines).followJobs(ctx, jobs)
}
