package commands

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/spec"
)

// standardStream stands for standard input or output in place of a file's name.
const standardStream = "-"

// leanGCPercent trades a little time for memory, which an archive of very many files needs for their names.
const leanGCPercent = 20

func exportCommand() *cli.Command {
	return &cli.Command{
		Name: "export", Usage: "write a job, with all that a rerun needs, as one tar file", ArgsUsage: "NAME --to FILE",
		Description: "The archive holds the code, lock, wheels, installer, dataset, model, logs and metrics, and no credentials.",
		Flags: []cli.Flag{
			namespaceFlag(), textFlag("to", "write the archive to `FILE`, or - for standard output"),
			switchFlag("outputs", "also include the files that the job wrote"),
		},
		Action: action(1, 1, (*call).export),
	}
}

func (c *call) export() error {
	debug.SetGCPercent(leanGCPercent)
	dest := c.cli.String("to")
	if dest == "" || dest == standardStream && isTerminal(os.Stdout) {
		return spec.Invalid("say where the archive goes, as in `handcar export %s --to job.tar`", c.cli.Args().First())
	}
	job, err := c.job()
	if err != nil {
		return err
	}
	var summary runner.Exported
	write := func(to io.Writer) (err error) {
		options := runner.ExportOptions{Outputs: c.cli.Bool("outputs"), Environ: os.Environ(), Log: os.Stderr}
		summary, err = c.runner.Export(c.cli.Context, job, options, to)
		return err
	}
	if dest == standardStream {
		dest, err = "standard output", write(os.Stdout)
	} else {
		err = replaceFile(dest, write)
	}
	if err == nil {
		remarkEach(summary.Notices)
		remark("exported %s to %s: %s, %s", reference(job.ID), dest, english.Plural(summary.Files, "file", ""), size(summary.Bytes))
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
	temp := filepath.Join(filepath.Dir(path), ".handcar-"+rand.Text())
	defer os.Remove(temp)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if cause := new(*fs.PathError); errors.As(err, cause) {
		return spec.Invalid("--to %s: cannot write in %s: %v", path, filepath.Dir(path), (*cause).Err)
	}
	done := make(chan error, 1)
	go func() { done <- cmp.Or(write(file), file.Sync(), file.Close()) }()
	select {
	case <-signals:
		return exitWith(exitInterrupted)
	case err := <-done:
		if err != nil {
			return err
		}
		return os.Rename(temp, path)
	}
}

func importCommand() *cli.Command {
	return &cli.Command{
		Name: "import", Usage: "check an archive, record its job and print the job's name", ArgsUsage: "FILE",
		Description: "FILE may be - for standard input. Nothing runs until `handcar rerun NAME`.",
		Flags:       []cli.Flag{namespaceFlag(), textFlag("name", "call the job `NAME` (default: the name that it had)"), outputFlag()},
		Action:      action(1, 1, (*call).importArchive),
	}
}

func (c *call) importArchive() error {
	debug.SetGCPercent(leanGCPercent)
	input := os.Stdin
	if path := c.cli.Args().First(); path != standardStream {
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
	ctx, stop := signal.NotifyContext(c.cli.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	from, to := io.Pipe()
	context.AfterFunc(ctx, func() { to.CloseWithError(exitWith(exitInterrupted)) })
	go func() {
		_, err := io.Copy(to, input)
		to.CloseWithError(err)
	}()
	job, err := c.runner.Import(from, spec.ID{Namespace: c.namespace(), Name: c.cli.String("name")})
	if err != nil {
		return err
	}
	return c.show(job, func() { c.printf("%s\n", job.Name) })
}
