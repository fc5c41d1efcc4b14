package commands

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"handcar/runner/cluster"
	"handcar/runner/logs"
	"handcar/spec"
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
			textFlag("search", "only jobs with `TEXT` in their name, command or labels"),
			listFlag("metric", "show the last value of the metric `NAME` (default: the two likeliest to matter)", "m"),
			textFlag("sort", "order by the last value of the metric `NAME`, lowest first"),
			switchFlag("desc", "with --sort, put the highest first"),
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
	filter.Search, filter.SortBy, filter.Descending = c.cli.String("search"), c.cli.String("sort"), c.cli.Bool("desc")
	if filter.Descending && filter.SortBy == "" {
		return spec.Invalid("--desc turns round the order of --sort; add --sort METRIC")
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
	jobs, err := c.place.Jobs(filter)
	if err == nil {
		c.printJobs(jobs, filter)
	}
	return err
}

// printJobsJSON streams one record to a line, so that memory does not grow with the list.
func (c *call) printJobsJSON(filter store.Filter) error {
	// Reading and printing take about as long as each other, so they get a core each.
	jobs := make(chan *store.Job, 256)
	var readErr error
	go func() {
		defer close(jobs)
		readErr = c.place.EachJob(filter, func(job store.Job) error {
			jobs <- &job
			return nil
		})
	}()
	encoder, separator := c.jsonEncoder(), "["
	var err error
	for job := range jobs {
		if err == nil {
			c.printf("%s", separator)
			separator, err = ",", encoder.Encode(job)
		}
	}
	if err = cmp.Or(readErr, err); err == nil {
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
		which := "newest"
		if filter.SortBy != "" {
			which = "first"
		}
		defer remark("these are the %s %d; --all shows the rest", which, tableLimit)
	}
	columns, reported := c.reportColumns(jobs), metricsOf(jobs)
	for _, name := range columns.metrics {
		if !slices.Contains(reported, name) {
			defer remark("none of these jobs has reported %q%s", name, when(len(reported) > 0, "; "+logs.Printable(spec.Suggest(name, slices.Clone(reported)))))
		}
	}
	c.printRows(jobs, columns, true)
	_ = c.out.Flush() // so that the remark comes last; a failure shows at the final flush
}

// reportColumns says what a table shows of jobs' own reports.
type reportColumns struct {
	progress, left bool
	metrics        []string
}

func (c *call) reportColumns(jobs []store.Job) (columns reportColumns) {
	const unasked = 2
	for _, job := range jobs {
		columns.progress, columns.left = columns.progress || job.Progress != nil, columns.left || timeLeft(job) != ""
	}
	names := c.cli.StringSlice("metric")
	if len(names) == 0 {
		names = metricsOf(jobs)
		names = names[:min(len(names), unasked)]
	}
	if sortBy := c.cli.String("sort"); sortBy != "" && !slices.Contains(names, sortBy) {
		names = append([]string{sortBy}, names...)
	}
	columns.metrics = names
	return columns
}

func (r reportColumns) cells(progress, left string, metric func(name string) string) (cells []string) {
	if r.progress {
		cells = append(cells, cmp.Or(progress, "-"))
	}
	if r.left {
		cells = append(cells, cmp.Or(left, "-"))
	}
	for _, name := range r.metrics {
		cells = append(cells, cmp.Or(metric(name), "-"))
	}
	return cells
}

func (c *call) printRows(jobs []store.Job, columns reportColumns, header bool) {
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
	row := func(cells, reports []string, detail string) {
		if !qualified {
			cells = cells[1:]
		}
		t.add(slices.Concat(cells, reports, []string{detail})...)
	}
	if header {
		row([]string{"NAMESPACE", "NAME", "STATUS", "RUNTIME", "AGE", "TOOK"},
			columns.cells("PROGRESS", "LEFT", func(name string) string { return name }), "DETAIL")
	}
	for _, job := range jobs {
		last := func(name string) string {
			value, reported := job.Metrics[name]
			return when(reported, figure(value))
		}
		row([]string{job.Namespace, job.Name, string(job.Status), job.Runtime.Name, span(job.CreatedAt, 0), ranFor(job)},
			columns.cells(progressOf(job), timeLeft(job), last), detailOf(job))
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
		return cmp.Or(strings.Join(names, ", "), when(job.Host.Platform == cluster.Platform, job.Message))
	}
	return strings.Join(job.Command, " ")
}

// watchJobs redraws the table on a terminal. Elsewhere it prints each job whenever its status changes.
func (c *call) watchJobs(filter store.Filter) error {
	const fastest = 100 * time.Millisecond
	redraw := isTerminal(os.Stdout) && !c.cli.IsSet("output")
	shown, first := map[int64]string{}, true
	return c.place.Watch(c.cli.Context, func() (bool, error) {
		defer time.Sleep(fastest)
		jobs, err := c.place.Jobs(filter)
		if err != nil {
			return false, err
		}
		if redraw {
			c.printf("\x1b[H\x1b[J")
			jobs = jobs[:min(len(jobs), max(1, int(windowSize().Rows)-2))]
			c.printRows(jobs, c.reportColumns(jobs), true)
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
			c.printRows(jobs, c.reportColumns(nil), first) // rows that come later must fit the first header
		}
		first = false
		return false, c.out.Flush()
	})
}
