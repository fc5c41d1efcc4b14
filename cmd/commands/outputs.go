package commands

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"handcar/runner/outputs"
)

func outputsCommand(ios *streams) *cli.Command {
	opts := &showOptions{}
	return &cli.Command{
		Name: "outputs", Usage: "list the files that a job wrote", ArgsUsage: "NAME",
		Flags:  []cli.Flag{opts.namespaceFlag(), opts.onFlag(), outputFlag(&opts.format)},
		Before: operands(&opts.name),
		Action: action(ios, opts, runOutputs),
	}
}

func runOutputs(ctx context.Context, ios *streams, conn *connection, opts *showOptions) error {
	written, err := outputsOf(ctx, conn, opts.name)
	if err != nil {
		return err
	}
	return ios.show(opts.format, written, func() {
		if len(written) == 0 {
			ios.remark("the job has written no files")
			return
		}
		t := newTable("PATH", "SIZE", "MODIFIED", "IN")
		for _, file := range written {
			t.add(file.Path, size(file.Size), clock(file.Modified), file.Kind)
		}
		ios.printTable(t)
	})
}

func outputsOf(ctx context.Context, conn *connection, name string) ([]outputs.File, error) {
	job, err := conn.backend.Job(ctx, conn.id(name))
	if err != nil {
		return nil, err
	}
	return conn.backend.Outputs(ctx, job)
}

type copyOptions struct {
	connectOptions
	source, dest string
}

func copyCommand(ios *streams) *cli.Command {
	opts := &copyOptions{}
	return &cli.Command{
		Name: "cp", Usage: "copy a job's outputs, or the files or folders that PATH names or matches", ArgsUsage: "NAME[:PATH] DEST",
		Flags:  []cli.Flag{opts.namespaceFlag(), opts.onFlag()},
		Before: operands(&opts.source, &opts.dest),
		Action: action(ios, opts, runCopy),
	}
}

// runCopy places things as cp -r does: inside DEST if that is a folder, and otherwise as DEST.
func runCopy(ctx context.Context, ios *streams, conn *connection, opts *copyOptions) error {
	name, wanted, _ := strings.Cut(opts.source, ":")
	job, err := conn.backend.Job(ctx, conn.id(name))
	if err != nil {
		return err
	}
	written, err := conn.backend.Outputs(ctx, job)
	if err != nil {
		return err
	}
	selected, err := outputs.Find(written, wanted)
	if err != nil {
		return fmt.Errorf("%w in job %s; `handcar outputs %[2]s` lists what it wrote", err, name)
	}
	dest := opts.dest
	if info, err := os.Stat(dest); (err != nil || !info.IsDir()) && !strings.HasSuffix(dest, "/") {
		if err := selected.NeedOne("name one, or end DEST with a slash to copy them all into that folder"); err != nil {
			return err
		}
	} else if len(selected.Matches) == 1 {
		dest = filepath.Join(dest, path.Base("/"+selected.Matches[0]))
	}
	open := outputs.Opener(func(file outputs.File) (io.ReadCloser, error) {
		file.AnyTarget = true
		return conn.backend.OpenOutput(ctx, job, file)
	})
	if selected.Single {
		err = open.CopyTo(selected.Files[0], dest)
	} else {
		err = errors.Join(open.CopyInto(selected.Files, dest), outputs.NoteCopied(conn.local.Store.Files, selected.Files, dest))
	}
	if err == nil {
		ios.remark("copied %s to %s", english.Plural(len(selected.Files), "file", ""), dest)
	}
	return err
}
