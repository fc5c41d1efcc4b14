package commands

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/runner/prepare"
	"handcar/runner/project"
	"handcar/spec"
)

type runOptions struct {
	submitOptions
	file string
	// words are the script and its arguments, or -- and a command.
	words []string
}

func runCommand(ios *streams) *cli.Command {
	opts := &runOptions{}
	return &cli.Command{
		Name: "run", Usage: "submit a job and show its output",
		UsageText: "handcar run [flags] SCRIPT.py [ARG...]\nhandcar run [flags] -- COMMAND...\nhandcar run [flags] -f FILE",
		Description: "All that follows the script, or --, belongs to the job.\n" +
			"Ctrl-C stops the job. Ctrl-\\, or closing the terminal, leaves it running.",
		Flags: slices.Concat(opts.jobFlags(), []cli.Flag{
			textFlag(&opts.file, "file", "run the TrainJobs in a YAML or JSON `FILE`, or - for standard input", "f"),
			switchFlag(&opts.dryRun, "dry-run", "print the job's manifest, and submit nothing"),
			opts.detachFlag(), outputFlag(&opts.format),
		}, opts.shippingFlags()),
		Before: operandsThen(&opts.words),
		Action: action(ios, opts, runRun),
	}
}

func runRun(ctx context.Context, ios *streams, conn *connection, opts *runOptions) error {
	submission, err := opts.submission(ios)
	if err != nil {
		return err
	}
	return submit(ctx, ios, conn, &opts.submitOptions, submission)
}

// submission reads the jobs from a file or from the command line, and lays the flags over them.
func (opts *runOptions) submission(ios *streams) (s prepare.Request, err error) {
	flags := opts.settings()
	if s, err = submissionFrom(ios, opts.file, flags.Namespace); err != nil {
		return s, err
	}
	if opts.file != "" {
		if len(opts.words) > 0 {
			return s, spec.Invalid("%q cannot follow -f; a manifest holds its own command and arguments", strings.Join(opts.words, " "))
		}
		if len(s.Bundle.Jobs) == 0 {
			return s, spec.Invalid("%s holds no TrainJob to run; `handcar apply -f` stores runtimes and Secrets", opts.file)
		}
		if err = fromHere(&flags); err == nil {
			err = nameSweep(&flags, s.Bundle)
		}
	} else {
		var manifest *spec.Manifest
		manifest, err = typedJob(opts.words)
		s.Bundle.Jobs = []*spec.Manifest{manifest}
	}
	if err != nil {
		return s, err
	}
	return s, applyFlags(flags, s)
}

// submissionFrom reads a manifest file, if there is one. Its jobs start in its folder.
func submissionFrom(ios *streams, file, namespace string) (s prepare.Request, err error) {
	s.Environ = os.Environ()
	if s.Dir, err = os.Getwd(); err != nil || file == "" {
		return s, err
	}
	var input io.Reader = ios.stdin
	source := "standard input"
	if file != "-" {
		opened, err := os.Open(file)
		if err != nil {
			return s, spec.Invalid("-f: %v", err)
		}
		defer opened.Close()
		input, source = opened, file
		// A pipe, such as <(...), has no folder of its own.
		if info, err := opened.Stat(); err == nil && info.IsDir() {
			return s, spec.Invalid("-f %s is a folder; name a YAML or JSON file", file)
		} else if err == nil && info.Mode().IsRegular() && !strings.HasPrefix(file, "/dev/") {
			if s.Dir, err = filepath.Abs(filepath.Dir(file)); err != nil {
				return s, err
			}
		}
	}
	s.Bundle, err = spec.Read(input, source, namespace)
	return s, err
}

func typedJob(words []string) (*spec.Manifest, error) {
	switch {
	case len(words) == 0 || len(words) == 1 && words[0] == endOfFlags:
		return nil, spec.Invalid("nothing to run; write `handcar run SCRIPT.py`, `handcar run -- COMMAND` or `handcar run -f FILE`")
	case words[0] == endOfFlags:
		return spec.NewManifest("", words[1:]), nil
	}
	switch filepath.Ext(words[0]) {
	case ".py":
		return spec.NewManifest(words[0], words[1:]), nil
	case ".yaml", ".yml", ".json":
		return nil, spec.Invalid("%q is not a Python script; for a manifest write `handcar run -f %[1]s`", words[0])
	case ".sh":
		return nil, spec.Invalid("%q is not a Python script; for a shell script write `handcar run -- bash %[1]s`", words[0])
	case ".ipynb":
		return nil, spec.Invalid("%q is a notebook; make a script of it with `jupyter nbconvert --to script %[1]s`, and run that", words[0])
	}
	stray := slices.ContainsFunc(words[1:], func(word string) bool { return filepath.Ext(word) == ".py" }) && !strings.HasPrefix(words[0], "python")
	return nil, spec.Invalid("%q is not a Python script; for a command write `handcar run -- %[1]s ...`%s", words[0],
		when(stray, ", and for another value of a flag, repeat the flag"))
}

// applyFlags lays the flags, and under them the project's defaults, over each job.
func applyFlags(flags spec.Flags, s prepare.Request) error {
	if len(s.Bundle.Jobs) == 0 {
		return nil
	}
	pyproject, err := projectSettings(s.Dir, flags.Project)
	if err != nil {
		return err
	}
	if flags, err = flags.WithProjectDefaults(pyproject); err != nil {
		return err
	}
	return s.Bundle.Apply(flags)
}

// projectSettings returns the path of the pyproject.toml whose defaults hold in dir. It need not exist.
func projectSettings(dir, explicitProject string) (string, error) {
	root, rel, err := project.Locate(dir, explicitProject)
	if err != nil {
		return "", err
	}
	nearest := filepath.Join(root, rel, "pyproject.toml")
	if _, err := os.Stat(nearest); errors.Is(err, fs.ErrNotExist) {
		return filepath.Join(root, "pyproject.toml"), nil
	}
	return nearest, nil
}
