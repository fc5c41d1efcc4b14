package commands

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/initializer"
	"handcar/runner/local"
	"handcar/spec"
)

// submitOptions are those of every command that makes a job: run, rerun and sweep.
type submitOptions struct {
	connectOptions
	startOptions
	job    spec.Flags
	dryRun bool
}

// jobFlags shape a job. A new one needs a line here, and a field of spec.Flags.
func (o *submitOptions) jobFlags() []cli.Flag {
	f := &o.job
	return []cli.Flag{
		o.namespaceFlag(), o.onFlag(),
		textFlag(&f.Name, "name", "call the job `NAME`"),
		textFlag(&f.Runtime, "runtime", "use the runtime `NAME` (default: python)"),
		listFlag(&f.Env, "env", "set a variable, as `KEY=VALUE`", "e"),
		listFlag(&f.Labels, "label", "label the job, as `KEY=VALUE`", "l"),

		listFlag(&f.With, "with", "also install `PACKAGE`"),
		listFlag(&f.Requirements, "requirements", "install the requirements in `FILE`", "r"),
		listFlag(&f.IndexURLs, "index-url", "take packages from the index at `URL`; any after the first are extra"),
		listFlag(&f.FindLinks, "find-links", "also look for packages in `DIR`"),
		textFlag(&f.IndexStrategy, "index-strategy", "choose among indexes by uv's `RULE`, such as unsafe-best-match"),
		listFlag(&f.Extras, "extra", "install the project's extra `NAME`"),
		listFlag(&f.Groups, "group", "install the project's dependency group `NAME`"),
		textFlag(&f.Python, "python", "use the Python of this `VERSION` or path"),
		textFlag(&f.BaseEnv, "base-env", "layer over the conda or venv environment in `DIR`"),

		textFlag(&f.Dataset, "dataset", "fill $HANDCAR_DATASET from `URI`: "+initializer.RemoteForms()+", job://NAME or a path"),
		textFlag(&f.Model, "model", "fill $HANDCAR_MODEL from `URI`"),
		listFlag(&f.Ignore, "ignore", "leave out dataset and model files that match `PATTERN`"),
		listFlag(&f.From, "from", "start with the outputs of the job `NAME` in the working directory, or with those that NAME:GLOB matches"),
		switchFlag(&f.PrepareOnly, "prepare-only", "build the environment and fetch the files, but do not train"),
		switchFlag(&f.Offline, "offline", "make no connection, and fail at once if something is not cached"),
		switchFlag(&f.Refresh, "refresh", "resolve packages anew, and insist on the sources' answers"),
		textFlag(&f.Project, "project", "copy `DIR` as the project (default: the git root, else this folder)"),
		listFlag(&f.Exclude, "exclude", "leave `PATH` out of the job's copy of the project, dataset or model"),
		listFlag(&f.Share, "share", "give the job the live `PATH`, writes included, in place of a copy"),
		switchFlag(&f.InPlace, "in-place", "run in the project itself, not in a copy"),

		listFlag(&f.Metrics, "metric", "pick `NAME` out of the output, as in loss=0.41, or give NAME=REGEX"),

		textFlag(&f.Nodes, "nodes", "run `N` nodes on this machine"),
		textFlag(&f.Procs, "procs", "run `N` processes on each node"),
		textFlag(&f.GPUs, "gpus", "give each node `N` GPUs, or a share such as 0.5 (default: 1, where there are any)"),
		textFlag(&f.CPUs, "cpus", "count `N` CPUs for each node"),
		textFlag(&f.Memory, "memory", "give each node `SIZE` of memory, such as 8Gi, and no more"),
		listFlag(&f.Slurm, "slurm", "on Slurm, give sbatch the `OPTION`, such as partition=gpu"),

		textFlag(&f.Priority, "priority", "start before jobs whose priority is below `N`"),
		listFlag(&f.After, "after", "start once the job `NAME` is Complete"),
		switchFlag(&f.Suspend, "suspend", "submit the job as suspended"),
		textFlag(&f.Deadline, "deadline", "fail the job this `TIME` after it is admitted, such as 8h"),
		textFlag(&f.Grace, "grace", "allow `TIME` between SIGTERM and SIGKILL (default: 30s)"),
		textFlag(&f.Retries, "retries", "try again up to `N` times after a failure"),
		textFlag(&f.ResumeArgs, "resume-args", "add `ARGS` to the command from the second attempt on"),
	}
}

func (o *submitOptions) detachFlag() cli.Flag {
	return switchFlag(&o.detach, "detach", "print the job's name and return", "d")
}

func (o *submitOptions) shippingFlags() []cli.Flag {
	return []cli.Flag{
		textFlag(&o.cluster, "cluster", "send the job to Kubeflow Trainer, on the cluster of the kubeconfig's `CONTEXT`"),
		textFlag(&o.clusterOptions.Image, "image", "on a cluster, run the nodes in `IMAGE`"),
		textFlag(&o.clusterOptions.Storage, "storage", "on a cluster, claim a volume of `SIZE` for /workspace, or 0 for none (default: 20Gi)"),
		textFlag(&o.clusterOptions.StorageClass, "storage-class", "on a cluster, take that volume from the class `NAME`"),
	}
}

// settings are what the flags say about the job.
func (o *submitOptions) settings() spec.Flags {
	flags := o.job
	flags.Namespace = o.namespace
	return flags
}

func (o *submitOptions) connect(ios *streams) (*connection, error) {
	if o.dryRun {
		return o.connectWith(ios, local.Open, true)
	}
	return o.connectWith(ios, o.openToSubmit, false)
}

// fromHere makes the paths among the flags absolute, for a job whose own are relative to another folder.
func fromHere(f *spec.Flags) error {
	here, err := os.Getwd()
	anchor := func(path *string) {
		if _, err := os.Stat(*path); err == nil && !filepath.IsAbs(*path) {
			*path = filepath.Join(here, *path)
		}
	}
	anchorUnlessBare := func(word *string) {
		if !isBareWord(*word) {
			anchor(word)
		}
	}
	for _, path := range []*string{&f.BaseEnv, &f.Dataset, &f.Model, &f.Project} {
		anchor(path)
	}
	for _, list := range [][]string{f.Requirements, f.FindLinks, f.Exclude, f.Share} {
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

// isBareWord reports whether a word is a package or a Python version, even where a folder has that name.
func isBareWord(word string) bool {
	return !strings.Contains(word, "/") && !strings.HasSuffix(word, ".whl")
}
