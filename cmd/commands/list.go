package commands

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/runner/kube"
	"handcar/runner/logs"
	"handcar/spec"
	"handcar/store"
)

// tableLimit is how many jobs a table shows unless asked for all.
const tableLimit = 50

type listOptions struct {
	connectOptions
	filter     store.Filter
	all, watch bool
	metrics    []string
	format     format
}

func listCommand(ios *streams) *cli.Command {
	opts := &listOptions{}
	return &cli.Command{
		Name: "list", Aliases: []string{"ls"}, Usage: "list jobs, newest first",
		Flags: []cli.Flag{
			opts.namespaceFlag(), opts.allNamespacesFlag(), outputFlag(&opts.format, formatName),
			switchFlag(&opts.all, "all", "show every match, not only the newest 50", "a"),
			statusFlag(&opts.filter.Statuses, "status", "only jobs with this `STATUS`"),
			textFlag(&opts.filter.Runtime, "runtime", "only jobs of the runtime `NAME`"),
			labelFilterFlag(&opts.filter.Labels),
			textFlag(&opts.filter.Search, "search", "only jobs with `TEXT` in their name, command or labels"),
			listFlag(&opts.metrics, "metric", "show the last value of the metric `NAME` (default: the two likeliest to matter)", "m"),
			textFlag(&opts.filter.SortBy, "sort", "order by the last value of the metric `NAME`, lowest first"),
			switchFlag(&opts.filter.Descending, "desc", "with --sort, put the highest first"),
			switchFlag(&opts.watch, "watch", "keep showing changes", "w"),
			opts.clusterFlag(),
		},
		Action: action(ios, opts, runList),
	}
}

func runList(ctx context.Context, ios *streams, conn *connection, opts *listOptions) error {
	filter := opts.filter
	filter.Namespace = conn.scope
	if filter.Descending && filter.SortBy == "" {
		return spec.Invalid("--desc turns round the order of --sort; add --sort METRIC")
	}
	if opts.format != formatJSON && opts.format != formatName && !opts.all {
		filter.Limit = tableLimit + 1
	}
	switch {
	case opts.watch:
		return watchJobs(ctx, ios, conn, opts, filter)
	case opts.format == formatJSON:
		return printJobsJSON(ctx, ios, conn, filter)
	}
	jobs, err := runner.Jobs(ctx, conn.backend, filter)
	if err == nil {
		printJobs(ios, opts, jobs, filter)
	}
	return err
}

// printJobsJSON streams one record to a line, so that memory does not grow with the list.
func printJobsJSON(ctx context.Context, ios *streams, conn *connection, filter store.Filter) error {
	// Reading and printing take about as long as each other, so they get a core each.
	jobs := make(chan *store.Job, 256)
	var readErr error
	go func() {
		defer close(jobs)
		readErr = conn.backend.EachJob(ctx, filter, func(job store.Job) error {
			jobs <- &job
			return nil
		})
	}()
	encoder, separator := ios.jsonEncoder(), "["
	var err error
	for job := range jobs {
		if err == nil {
			ios.printf("%s", separator)
			separator, err = ",", encoder.Encode(job)
		}
	}
	if err = cmp.Or(readErr, err); err == nil {
		ios.printf("%s]\n", strings.TrimSuffix(separator, ","))
	}
	return err
}

func printJobs(ios *streams, opts *listOptions, jobs []store.Job, filter store.Filter) {
	if len(jobs) == 0 {
		ios.remark("no jobs match")
		return
	}
	if filter.Limit > 0 && len(jobs) == filter.Limit {
		jobs = jobs[:tableLimit]
		which := "newest"
		if filter.SortBy != "" {
			which = "first"
		}
		defer ios.remark("these are the %s %d; --all shows the rest", which, tableLimit)
	}
	columns, reported := opts.reportColumns(jobs), metricsOf(jobs)
	for _, name := range columns.metrics {
		if !slices.Contains(reported, name) {
			defer ios.remark("none of these jobs has reported %q%s", name, when(len(reported) > 0, "; "+logs.Printable(spec.Suggest(name, slices.Clone(reported)))))
		}
	}
	printRows(ios, opts, jobs, columns, true)
	_ = ios.out.Flush() // so that the remark comes last; a failure shows at the final flush
}

// reportColumns says what a table shows of jobs' own reports.
type reportColumns struct {
	progress, left bool
	metrics        []string
}

func (opts *listOptions) reportColumns(jobs []store.Job) (columns reportColumns) {
	const unasked = 2
	for _, job := range jobs {
		columns.progress, columns.left = columns.progress || job.Progress != nil, columns.left || timeLeft(job) != ""
	}
	names := opts.metrics
	if len(names) == 0 {
		names = metricsOf(jobs)
		names = names[:min(len(names), unasked)]
	}
	if sortBy := opts.filter.SortBy; sortBy != "" && !slices.Contains(names, sortBy) {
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

func printRows(ios *streams, opts *listOptions, jobs []store.Job, columns reportColumns, header bool) {
	qualified := opts.allNamespaces
	if opts.format == formatName {
		for _, job := range jobs {
			if qualified {
				ios.printf("%s/", job.Namespace)
			}
			ios.printf("%s\n", job.Name)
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
	ios.printFitted(t)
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
		return cmp.Or(strings.Join(names, ", "), when(job.Host.Platform == kube.Platform, job.Message))
	}
	return strings.Join(job.Command, " ")
}

// watchJobs redraws the table on a terminal. Elsewhere it prints each job whenever its status changes.
func watchJobs(ctx context.Context, ios *streams, conn *connection, opts *listOptions, filter store.Filter) error {
	const fastest = 100 * time.Millisecond
	redraw := isTerminal(ios.stdout) && opts.format == ""
	shown, first := map[int64]string{}, true
	return conn.backend.Watch(ctx, func() (bool, error) {
		defer time.Sleep(fastest)
		jobs, err := runner.Jobs(ctx, conn.backend, filter)
		if err != nil {
			return false, err
		}
		if redraw {
			ios.printf("\x1b[H\x1b[J")
			jobs = jobs[:min(len(jobs), max(1, int(ios.windowSize().Rows)-2))]
			printRows(ios, opts, jobs, opts.reportColumns(jobs), true)
			return false, ios.out.Flush()
		}
		jobs = slices.DeleteFunc(jobs, func(job store.Job) bool {
			state, before := string(job.Status)+job.Message, shown[job.Serial]
			shown[job.Serial] = state
			return state == before
		})
		if opts.format == formatJSON {
			for _, job := range jobs {
				if err := ios.jsonEncoder().Encode(job); err != nil {
					return false, err
				}
			}
		} else {
			printRows(ios, opts, jobs, opts.reportColumns(nil), first) // rows that come later must fit the first header
		}
		first = false
		return false, ios.out.Flush()
	})
}
