package commands

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"handcar/store"
)

// tableLimit is how many jobs a table shows unless asked for all.
const tableLimit = 50

func listCommand() *cli.Command {
	return &cli.Command{
		Name: "list", Aliases: []string{"ls"}, Usage: "list jobs, newest first",
		Flags: []cli.Flag{
			namespaceFlag(), allNamespacesFlag(), outputFlag("name"),
			switchFlag("all", "show every match, not only the newest 50", "a"),
			listFlag("status", "only jobs with this `STATUS`"),
			textFlag("runtime", "only jobs of the runtime `NAME`"),
			labelFilterFlag(),
			switchFlag("watch", "keep showing changes", "w"),
		},
		Action: action(0, 0, (*call).list),
	}
}

func allNamespacesFlag() cli.Flag {
	return switchFlag("all-namespaces", "look in every namespace", "A")
}
func labelFilterFlag() cli.Flag { return listFlag("label", "only jobs labelled `KEY=VALUE`", "l") }

// scope is the namespace to look in, or "" for all.
func (c *call) scope() string {
	if c.cli.Bool("all-namespaces") {
		return ""
	}
	return c.namespace()
}

// filter reads whichever of the filtering flags the command has.
func (c *call) filter() (filter store.Filter, err error) {
	filter = store.Filter{Namespace: c.scope(), Runtime: c.cli.String("runtime")}
	if filter.Statuses, err = c.statuses("status"); err != nil {
		return filter, err
	}
	filter.Labels, err = c.labels()
	return filter, err
}

// statuses reads a flag that may be repeated, or hold several names with commas. extra are names that
// it takes besides a job's statuses.
func (c *call) statuses(flag string, extra ...store.Status) (statuses []store.Status, err error) {
	for _, value := range c.cli.StringSlice(flag) {
		for name := range strings.SplitSeq(value, ",") {
			status, err := store.ParseStatus(name, extra...)
			if err != nil {
				return nil, err
			}
			statuses = append(statuses, status)
		}
	}
	return statuses, nil
}

func (c *call) list() error {
	filter, err := c.filter()
	if err != nil {
		return err
	}
	format := c.cli.String("output")
	if format != "json" && format != "name" && !c.cli.Bool("all") {
		filter.Limit = tableLimit + 1
	}
	switch {
	case c.cli.Bool("watch"):
		return c.watchJobs(filter)
	case format == "json":
		return c.printJobsJSON(filter)
	}
	jobs, err := c.runner.Jobs(filter)
	if err == nil {
		c.printJobs(jobs, filter)
	}
	return err
}

// printJobsJSON streams one record to a line, so that memory does not grow with the list.
func (c *call) printJobsJSON(filter store.Filter) error {
	encoder, separator := c.jsonEncoder(), "["
	err := c.runner.EachJob(filter, func(job store.Job) error {
		c.printf("%s", separator)
		separator = ","
		return encoder.Encode(job)
	})
	if err == nil {
		c.printf("%s]\n", strings.TrimSuffix(separator, ","))
	}
	return err
}

func (c *call) printJobs(jobs []store.Job, filter store.Filter) {
	if len(jobs) == 0 {
		remark("no jobs match")
		return
	}
	if filter.Limit > 0 && len(jobs) == filter.Limit {
		jobs = jobs[:tableLimit]
		defer remark("these are the newest %d; --all shows the rest", tableLimit)
	}
	c.printRows(jobs, true)
	_ = c.out.Flush() // so that the remark comes last; a failure shows at the final flush
}

func (c *call) printRows(jobs []store.Job, header bool) {
	qualified := c.scope() == ""
	if c.cli.String("output") == "name" {
		for _, job := range jobs {
			if qualified {
				c.printf("%s/", job.Namespace)
			}
			c.printf("%s\n", job.Name)
		}
		return
	}
	t := newTable()
	row := func(cells ...string) {
		if !qualified {
			cells = cells[1:]
		}
		t.add(cells...)
	}
	if header {
		row("NAMESPACE", "NAME", "STATUS", "RUNTIME", "AGE", "TOOK", "DETAIL")
	}
	for _, job := range jobs {
		row(job.Namespace, job.Name, string(job.Status), job.Runtime.Name, span(job.CreatedAt, 0), ranFor(job), detailOf(job))
	}
	t.writeFitted(c.out)
}

// detailOf is what matters most about a job in its present status.
func detailOf(job store.Job) string {
	switch job.Status {
	case store.Queued, store.Failed:
		return job.Message
	case store.Preparing:
		var names []string
		for _, step := range job.Steps {
			if step.Status == store.StepRunning {
				names = append(names, step.Name)
			}
		}
		return strings.Join(names, ", ")
	}
	return strings.Join(job.Command, " ")
}

// watchJobs redraws the table on a terminal. Elsewhere it prints each job whenever its status changes.
func (c *call) watchJobs(filter store.Filter) error {
	const fastest = 100 * time.Millisecond
	redraw := isTerminal(os.Stdout) && !c.cli.IsSet("output")
	shown, first := map[int64]string{}, true
	return c.runner.Watch(c.cli.Context, func() (bool, error) {
		defer time.Sleep(fastest)
		jobs, err := c.runner.Jobs(filter)
		if err != nil {
			return false, err
		}
		if redraw {
			c.printf("\x1b[H\x1b[J")
			c.printRows(jobs[:min(len(jobs), max(1, int(windowSize().Rows)-2))], true)
			return false, c.out.Flush()
		}
		jobs = slices.DeleteFunc(jobs, func(job store.Job) bool {
			state, before := string(job.Status)+job.Message, shown[job.Serial]
			shown[job.Serial] = state
			return state == before
		})
		if c.wantsJSON() {
			for _, job := range jobs {
				if err := c.jsonEncoder().Encode(job); err != nil {
					return false, err
				}
			}
		} else {
			c.printRows(jobs, first)
		}
		first = false
		return false, c.out.Flush()
	})
}
