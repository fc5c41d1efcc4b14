package commands

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"handcar/runner/outputs"
)

func outputsCommand() *cli.Command {
	return &cli.Command{
		Name: "outputs", Usage: "list the files that a job wrote", ArgsUsage: "NAME",
		Flags: []cli.Flag{namespaceFlag(), outputFlag()},
		Action: action(1, 1, func(c *call) error {
			written, err := c.outputsOf(c.cli.Args().First())
			if err != nil {
				return err
			}
			return c.show(written, func() {
				if len(written) == 0 {
					remark("the job has written no files")
					return
				}
				t := newTable("PATH", "SIZE", "MODIFIED", "IN")
				for _, file := range written {
					t.add(file.Path, size(file.Size), clock(file.Modified), file.Kind)
				}
				t.writeTo(c.out)
			})
		}),
	}
}

func (c *call) outputsOf(name string) ([]outputs.File, error) {
	job, err := c.runner.Job(c.id(name))
	if err != nil {
		return nil, err
	}
	return c.runner.Outputs(job)
}

func copyCommand() *cli.Command {
	return &cli.Command{
		Name: "cp", Usage: "copy a job's outputs, or one file or folder of them", ArgsUsage: "NAME[:PATH] DEST",
		Flags:  []cli.Flag{namespaceFlag()},
		Action: action(2, 2, (*call).copyOutputs),
	}
}

// copyOutputs places things as cp -r does: inside DEST if that is a folder, and otherwise as DEST.
func (c *call) copyOutputs() error {
	name, wanted, _ := strings.Cut(c.cli.Args().First(), ":")
	written, err := c.outputsOf(name)
	if err != nil {
		return err
	}
	selected, single, err := outputs.Select(written, wanted)
	if err != nil {
		return fmt.Errorf("%w in job %s; `handcar outputs %[2]s` lists what it wrote", err, name)
	}
	dest := c.cli.Args().Get(1)
	if info, err := os.Stat(dest); err == nil && info.IsDir() || strings.HasSuffix(dest, "/") {
		dest = filepath.Join(dest, path.Base(path.Clean("/"+wanted)))
	}
	if single {
		err = selected[0].CopyTo(dest)
	} else {
		err = outputs.CopyInto(selected, dest)
	}
	if err == nil {
		remark("copied %s to %s", english.Plural(len(selected), "file", ""), dest)
	}
	return err
}
