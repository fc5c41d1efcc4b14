package commands

import (
	"time"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/spec"
	"handcar/store"
)

func stopCommand() *cli.Command {
	return controlCommand("stop", "stop jobs, and return when their processes are gone", runner.Unfinished, halt(store.Stopped))
}

func suspendCommand() *cli.Command {
	return controlCommand("suspend", "end jobs' processes, to continue later with resume", runner.Unfinished, halt(store.Suspended))
}

func deleteCommand() *cli.Command {
	command := controlCommand("delete", "stop jobs, and remove them with their logs and outputs", func(all store.Filter) store.Filter { return all },
		func(c *call, ids []spec.ID, grace *time.Duration) error {
			if err := c.place.Delete(c.cli.Context, ids, grace); err != nil {
				return err
			}
			for _, id := range ids {
				c.printf("%s deleted\n", reference(id))
			}
			return nil
		})
	command.Aliases, command.Flags = []string{"rm"}, append(command.Flags, listFlag("status", "every job with this `STATUS`"))
	return command
}

// controlCommand acts on the jobs that are named, or on those that the flags select within narrow.
func controlCommand(name, usage string, narrow func(store.Filter) store.Filter, act func(*call, []spec.ID, *time.Duration) error) *cli.Command {
	return &cli.Command{
		Name: name, Usage: usage, ArgsUsage: "NAME... | --all | -l KEY=VALUE",
		Flags: []cli.Flag{
			namespaceFlag(), labelFilterFlag(), switchFlag("all", "every job in the namespace"),
			textFlag("grace", "allow `TIME` between SIGTERM and SIGKILL (default: the job's own, normally 30s)"),
		},
		Action: action(0, anyNumber, func(c *call) error {
			grace, err := c.duration("grace")
			if err != nil {
				return err
			}
			ids, err := c.chosen(narrow)
			if err != nil {
				return err
			}
			return act(c, ids, grace)
		}),
	}
}

func (c *call) chosen(narrow func(store.Filter) store.Filter) (ids []spec.ID, err error) {
	if selects, err := c.selects(); err != nil || !selects {
		return c.ids(), err
	}
	filter, err := c.filter()
	if err != nil {
		return nil, err
	}
	err = c.place.EachJob(narrow(filter), func(job store.Job) error {
		ids = append(ids, job.ID)
		return nil
	})
	if err == nil && len(ids) == 0 {
		remark("no jobs match")
	}
	return ids, err
}

func halt(to store.Status) func(*call, []spec.ID, *time.Duration) error {
	return func(c *call, ids []spec.ID, grace *time.Duration) error {
		if err := c.place.Halt(c.cli.Context, ids, to, grace); err != nil {
			return err
		}
		return c.printStatuses(ids)
	}
}

func (c *call) printStatuses(ids []spec.ID) error {
	for _, id := range ids {
		if job, err := c.place.Job(id); err == nil {
			c.printf("%s is %s\n", reference(id), job.Status)
		} else if !notFound(err) {
			return err
		}
	}
	return nil
}

func resumeCommand() *cli.Command {
	return &cli.Command{
		Name: "resume", Usage: "continue suspended, stopped or failed jobs in their workspaces", ArgsUsage: "NAME...",
		Flags: []cli.Flag{namespaceFlag()},
		Action: action(1, anyNumber, func(c *call) error {
			for _, id := range c.ids() {
				if err := c.runner.Resume(id); err != nil {
					return err
				}
			}
			return c.printStatuses(c.ids())
		}),
	}
}
