package commands

import (
	"slices"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/spec"
	"handcar/store"
)

func rerunCommand() *cli.Command {
	notForRerun := []string{"refresh", "project", "in-place", "extra", "group"}
	flags := slices.DeleteFunc(jobFlags(), func(flag cli.Flag) bool { return slices.Contains(notForRerun, flag.Names()[0]) })
	return &cli.Command{
		Name: "rerun", Usage: "run a job again with the very same code, packages and files", ArgsUsage: "NAME [-- ARG...]",
		Description: "Flags override the job's settings, and arguments after -- replace all of its own.",
		Flags: append(flags, detachFlag(), outputFlag(),
			switchFlag("dry-run", "with --cluster, print the manifests and send nothing"),
			switchFlag("relock", "keep the packages' versions, but fetch their files for this platform")),
		Action: action(1, anyNumber, (*call).rerun),
	}
}

func (c *call) rerun() (err error) {
	again := runner.Rerun{Flags: c.jobFlags(), Relock: c.cli.Bool("relock")}
	if again.Parent, err = c.runner.Job(idIn(c.localNamespace(), c.cli.Args().First())); err != nil {
		return err
	}
	if words := c.cli.Args().Tail(); len(words) > 0 {
		if words[0] != endOfFlags {
			return spec.Invalid("%q is one argument too many; the job's own go after --", words[0])
		}
		again.Args = words[1:]
	}
	s, err := submissionFrom("", "")
	if err == nil {
		err = fromHere(&again.Flags)
	}
	if err != nil {
		return err
	}
	if c.onCluster() {
		return c.rerunOnCluster(again, s)
	}
	if c.cli.Bool("dry-run") {
		return spec.Invalid("--dry-run prints a rerun's manifests only for a cluster; add --cluster CONTEXT, or drop it")
	}
	return c.start(s, func(s runner.Submission) ([]store.Job, error) { return c.runner.Rerun(again, s) })
}
