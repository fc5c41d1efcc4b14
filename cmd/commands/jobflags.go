package commands

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/spec"
)

// jobFlag ties a flag that shapes a job to its field of spec.Flags: a *string, *[]string or *bool.
type jobFlag struct {
	name, alias, usage string
	field              any
}

func jobFlagTable(f *spec.Flags) []jobFlag {
	return []jobFlag{
		{"name", "", "call the job `NAME`", &f.Name},
		{"runtime", "", "use the runtime `NAME` (default: python)", &f.Runtime},
		{"env", "e", "set a variable, as `KEY=VALUE`", &f.Env},
		{"label", "l", "label the job, as `KEY=VALUE`", &f.Labels},

		{"with", "", "also install `PACKAGE`", &f.With},
		{"requirements", "r", "install the requirements in `FILE`", &f.Requirements},
		{"index-url", "", "take packages from the index at `URL`; any after the first are extra", &f.IndexURLs},
		{"find-links", "", "also look for packages in `DIR`", &f.FindLinks},
		{"extra", "", "install the project's extra `NAME`", &f.Extras},
		{"group", "", "install the project's dependency group `NAME`", &f.Groups},
		{"python", "", "use the Python of this `VERSION` or path", &f.Python},
		{"base-env", "", "layer over the conda or venv environment in `DIR`", &f.BaseEnv},

		{"dataset", "", "fill $HANDCAR_DATASET from `URI`: hf://, s3://, https://, job:// or a path", &f.Dataset},
		{"model", "", "fill $HANDCAR_MODEL from `URI`", &f.Model},
		{"ignore", "", "leave out dataset and model files that match `PATTERN`", &f.Ignore},
		{"from", "", "start with the outputs of the job `NAME` in the working directory", &f.From},
		{"prepare-only", "", "build the environment and fetch the files, but do not train", &f.PrepareOnly},
		{"offline", "", "make no connection, and fail at once if something is not cached", &f.Offline},
		{"refresh", "", "resolve packages anew, and insist on the sources' answers", &f.Refresh},
		{"project", "", "copy `DIR` as the project (default: the git root, else this folder)", &f.Project},
		{"in-place", "", "run in the project itself, not in a copy", &f.InPlace},

		{"metric", "", "pick `NAME` out of the output, as in loss=0.41, or give NAME=REGEX", &f.Metrics},

		{"nodes", "", "run `N` nodes on this machine", &f.Nodes},
		{"procs", "", "run `N` processes on each node", &f.Procs},
		{"gpus", "", "give each node `N` GPUs, or a share such as 0.5 (default: 1, where there are any)", &f.GPUs},
		{"cpus", "", "count `N` CPUs for each node", &f.CPUs},
		{"memory", "", "give each node `SIZE` of memory, such as 8Gi, and no more", &f.Memory},

		{"priority", "", "start before jobs whose priority is below `N`", &f.Priority},
		{"after", "", "start once the job `NAME` is Complete", &f.After},
		{"suspend", "", "submit the job as suspended", &f.Suspend},
		{"deadline", "", "fail the job this `TIME` after it is admitted, such as 8h", &f.Deadline},
		{"grace", "", "allow `TIME` between SIGTERM and SIGKILL (default: 30s)", &f.Grace},
		{"retries", "", "try again up to `N` times after a failure", &f.Retries},
		{"resume-args", "", "add `ARGS` to the command from the second attempt on", &f.ResumeArgs},
	}
}

func jobFlags() []cli.Flag {
	flags := []cli.Flag{namespaceFlag()}
	for _, flag := range jobFlagTable(&spec.Flags{}) {
		declare := textFlag
		switch flag.field.(type) {
		case *[]string:
			declare = listFlag
		case *bool:
			declare = switchFlag
		}
		flags = append(flags, declare(flag.name, flag.usage, strings.Fields(flag.alias)...))
	}
	return flags
}

func (c *call) jobFlags() spec.Flags {
	flags := spec.Flags{Namespace: c.cli.String("namespace")}
	for _, flag := range jobFlagTable(&flags) {
		switch field := flag.field.(type) {
		case *string:
			*field = c.cli.String(flag.name)
		case *[]string:
			*field = c.cli.StringSlice(flag.name)
		case *bool:
			*field = c.cli.Bool(flag.name)
		}
	}
	return flags
}

// fromHere makes the paths among the flags absolute, for a job whose own are relative to another folder.
func fromHere(f *spec.Flags) error {
	here, err := os.Getwd()
	anchor := func(path *string) {
		if _, err := os.Stat(*path); err == nil && !filepath.IsAbs(*path) {
			*path = filepath.Join(here, *path)
		}
	}
	// A bare word is a package or a Python version, even where a folder has that name.
	anchorUnlessBare := func(word *string) {
		if strings.Contains(*word, "/") || strings.HasSuffix(*word, ".whl") {
			anchor(word)
		}
	}
	for _, path := range []*string{&f.BaseEnv, &f.Dataset, &f.Model, &f.Project} {
		anchor(path)
	}
	for _, list := range [][]string{f.Requirements, f.FindLinks} {
		for i := range list {
			anchor(&list[i])
		}
	}
	for i := range f.With {
		anchorUnlessBare(&f.With[i])
	}
	anchorUnlessBare(&f.Python)
	return err
}
