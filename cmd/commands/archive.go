package commands

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"handcar/runner/archive"
	"handcar/spec"
	"handcar/store/files"
)

// standardStream stands for standard input or output in place of a file's name.
const standardStream = "-"

// leanGCPercent trades a little time for memory, which an archive of very many files needs for their names.
const leanGCPercent = 20

type exportOptions struct {
	connectOptions
	name, to string
	archive.ExportOptions
}

func exportCommand(ios *streams) *cli.Command {
	opts := &exportOptions{}
	return &cli.Command{
		Name: "export", Usage: "write a job or a whole sweep, with all that a rerun needs, as one tar file", ArgsUsage: "NAME --to FILE",
		Description: "The archive holds the code, lock, wheels, installer, dataset, model, logs and metrics, and no credentials.",
		Flags: []cli.Flag{
			opts.namespaceFlag(), textFlag(&opts.to, "to", "write the archive to `FILE`, or - for standard output"),
			switchFlag(&opts.Outputs, "outputs", "also include the files that the job wrote"),
			switchFlag(&opts.Data, "data", "also include git-ignored and large files, and inputs that are over the budget or shared"),
			listFlag(&opts.Keep, "keep", "export this `PATH` of the archive as it is, although it seems to hold a credential"),
			listFlag(&opts.Mask, "mask", "withhold the credentials in this `PATH` of the archive, although a rerun reads it"),
		},
		Before: operands(&opts.name),
		Action: action(ios, opts, runExport),
	}
}

func runExport(ctx context.Context, ios *streams, conn *connection, opts *exportOptions) error {
	debug.SetGCPercent(leanGCPercent)
	dest := opts.to
	if dest == "" || dest == standardStream && isTerminal(ios.stdout) {
		return spec.Invalid("say where the archive goes, as in `handcar export %s --to job.tar`", opts.name)
	}
	id := conn.id(opts.name)
	job, err := conn.backend.Job(ctx, id)
	export := func(to io.Writer) (archive.Exported, error) {
		return archive.Export(ctx, conn.local.Store, job, opts.ExportOptions, to)
	}
	if whole, absent := conn.local.Store.Sweep(id); notFound(err) && absent == nil {
		export = func(to io.Writer) (archive.Exported, error) {
			return archive.ExportSweep(ctx, conn.local.Store, whole, opts.ExportOptions, to)
		}
	} else if err != nil {
		return err
	}
	var summary archive.Exported
	write := func(to io.Writer) (err error) {
		opts.Environ, opts.Log = os.Environ(), ios.stderr
		summary, err = export(to)
		return err
	}
	if dest == standardStream {
		dest, err = "standard output", write(ios.stdout)
	} else {
		err = replaceFile(dest, write)
	}
	if err == nil {
		ios.remarkEach(summary.Notices)
		ios.remark("exported %s to %s: %s, %s", reference(id), dest, english.Plural(summary.Files, "file", ""), size(summary.Bytes))
	}
	return err
}

// replaceFile leaves path as it was unless all was written.
func replaceFile(path string, write func(io.Writer) error) error {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return spec.Invalid("--to %s is a folder, a pipe or a device; name a file, or - for standard output", path)
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	file, err := files.Replace(path, 0o666)
	if err != nil {
		return spec.Invalid("--to %s: cannot write in %s: %v", path, filepath.Dir(path), errors.Unwrap(err))
	}
	defer file.Discard()
	done := make(chan error, 1)
	go func() { done <- write(file) }()
	select {
	case <-signals:
		return exitWith(exitInterrupted)
	case err := <-done:
		if err != nil {
			return err
		}
		return file.Commit()
	}
}

type importOptions struct {
	connectOptions
	file, name string
	format     format
}

func importCommand(ios *streams) *cli.Command {
	opts := &importOptions{}
	return &cli.Command{
		Name: "import", Usage: "check an archive, record its job or sweep and print the name", ArgsUsage: "FILE",
		Description: "FILE may be - for standard input. Nothing runs until `handcar rerun NAME`.",
		Flags:       []cli.Flag{opts.namespaceFlag(), textFlag(&opts.name, "name", "call the job or sweep `NAME` (default: the name that it had)"), outputFlag(&opts.format)},
		Before:      operands(&opts.file),
		Action:      action(ios, opts, runImport),
	}
}

func runImport(ctx context.Context, ios *streams, conn *connection, opts *importOptions) error {
	debug.SetGCPercent(leanGCPercent)
	input := ios.stdin
	if path := opts.file; path != standardStream {
		var err error
		if input, err = os.Open(path); err != nil {
			return spec.Invalid("%v; name a file that `handcar export` wrote", err)
		}
		defer input.Close()
		if info, err := input.Stat(); err == nil && info.IsDir() {
			return spec.Invalid("%s is a folder; name the tar file that `handcar export` wrote", path)
		}
	}
	// Through a pipe of its own, a signal ends even a read that is stuck, and the import then clears up.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	from, to := io.Pipe()
	context.AfterFunc(ctx, func() { to.CloseWithError(exitWith(exitInterrupted)) })
	go func() {
		_, err := io.Copy(to, input)
		to.CloseWithError(err)
	}()
	job, err := archive.Import(conn.local.Store, from, spec.ID{Namespace: conn.namespace, Name: opts.name})
	if err != nil {
		return err
	}
	whole, err := conn.local.Store.SweepOf(job)
	if err != nil {
		return err
	}
	if whole != nil {
		return ios.show(opts.format, whole, func() { ios.printf("%s\n", whole.Name) })
	}
	return ios.show(opts.format, job, func() { ios.printf("%s\n", job.Name) })
}
