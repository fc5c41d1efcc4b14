package commands

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"handcar/runner/logs"
	"handcar/runner/project"
	"handcar/runner/results"
	"handcar/spec"
	"handcar/store"
)

// tableLimit is how many jobs a table shows unless asked for all.
const tableLimit = 50

type listOptions struct {
	connectOptions
	query      results.Query
	all, watch bool
	parameters []string
	format     format
}

func (o *listOptions) isTable() bool { return o.format == "" || o.format == "table" }

func listCommand(ios *streams) *cli.Command {
	opts := &listOptions{}
	return &cli.Command{
		Name: "list", Aliases: []string{"ls"}, Usage: "list jobs, newest first",
		Flags: []cli.Flag{
			opts.namespaceFlag(), opts.onFlag(), opts.allNamespacesFlag(), outputFlag(&opts.format, formatName, formatCSV, formatMarkdown),
			switchFlag(&opts.all, "all", "show every match, not only the newest 50", "a"),
			statusFlag(&opts.query.Statuses, "status", "only jobs with this `STATUS`"),
			textFlag(&opts.query.Runtime, "runtime", "only jobs of the runtime `NAME`"),
			labelFilterFlag(&opts.query.Labels),
			textFlag(&opts.query.Search, "search", "only jobs with `TEXT` in their name, command, labels or note"),
			textFlag(&opts.query.Project, "project", "only jobs of the project in `DIR`, or whose folder has that name"),
			listFlag(&opts.query.Where, "where", "only jobs whose parameter or metric meets a `CONDITION`, such as 'lr<0.01'"),
			listFlag(&opts.query.Columns, "metric", "show the metric `NAME`: its last value, or with min:NAME or max:NAME its best", "m"),
			listFlag(&opts.parameters, "param", "show the parameter `NAME` (default: those that differ)", "p"),
			switchFlag(&opts.query.Sizes, "size", "show each job's size on disk"),
			listFlag(&opts.query.GroupOver, "group", "give the mean and spread of jobs that differ only in the parameter `NAME`"),
			textFlag(&opts.query.SortBy, "sort", "order by the metric or parameter `NAME`, or by disk:size, lowest first"),
			switchFlag(&opts.query.Descending, "desc", "with --sort, put the highest first"),
			switchFlag(&opts.watch, "watch", "keep showing changes", "w"),
			opts.clusterFlag(),
		},
		Action: action(ios, opts, runList),
	}
}

func runList(ctx context.Context, ios *streams, conn *connection, opts *listOptions) error {
	query := &opts.query
	query.Namespace = conn.scope
	if query.Descending && query.SortBy == "" {
		return spec.Invalid("--desc turns round the order of --sort; add --sort METRIC")
	}
	if query.Project == "." || strings.Contains(query.Project, "/") {
		root, _, err := project.Locate(".", query.Project)
		if err == nil {
			query.Project = root // a project that has gone can still be named as it was
		}
	}
	if opts.isTable() && !opts.all {
		query.Limit = tableLimit
	}
	if opts.watch {
		return watchJobs(ctx, ios, conn, opts)
	}
	if opts.format == formatJSON && query.IsPlain() {
		return printJobsJSON(ctx, ios, conn, query.Filter)
	}
	found, err := conn.backend.Table(ctx, *query)
	if err != nil {
		return err
	}
	return printJobs(ios, jobTable{Table: found, opts: opts, hints: ios.hints})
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

func printJobs(ios *streams, found jobTable) (err error) {
	switch as := found.opts.format; {
	case as == formatJSON && found.grouped():
		err = ios.printJSON(found.Rows)
	case as == formatJSON:
		err = ios.jsonEncoder().Encode(append([]store.Job{}, found.jobs()...))
	case as.isSheet():
		err = ios.printSheet(as, found.table(true))
	case len(found.Rows) == 0:
		ios.remark("no jobs match")
	default:
		printRows(ios, found, true)
	}
	if err != nil {
		return err
	}
	if err := ios.out.Flush(); err != nil { // so that the remarks come last
		return err
	}
	for _, remark := range found.remarks() {
		ios.remark("%s", logs.Printable(remark))
	}
	return nil
}

func printRows(ios *streams, found jobTable, header bool) {
	if found.opts.format != formatName {
		ios.printFitted(found.table(header))
		return
	}
	for _, row := range found.Rows {
		ids := []spec.ID{row.Job.ID}
		if row.Group != nil {
			ids = row.Group.Jobs
		}
		for _, id := range ids {
			ios.printf("%s%s\n", when(found.opts.allNamespaces, id.Namespace+"/"), id.Name)
		}
	}
}

// remarks says what the table lacks.
func (j jobTable) remarks() []string {
	query, remarks := j.opts.query, j.Remarks
	asked := append([]string{query.SortBy}, query.Columns...)
	for _, name := range j.opts.parameters {
		asked = append(asked, "param:"+strings.TrimPrefix(name, "param:"))
	}
	for _, name := range slices.DeleteFunc(asked, func(name string) bool { return name == "" }) {
		if remark := results.Lacking(name, j.Rows); remark != "" && !slices.Contains(remarks, remark) {
			remarks = append(remarks, remark)
		}
	}
	if hidden := len(j.Parameters) - len(j.parameterNames()); hidden > 0 && len(j.opts.parameters) == 0 && j.opts.isTable() {
		remarks = append(remarks, fmt.Sprintf("%s too; -p NAME chooses the columns, and -o csv has them all", english.Plural(hidden, "more parameter differs", "more parameters differ")))
	}
	if len(j.Rows) < j.Total {
		remarks = append(remarks, fmt.Sprintf("these are the %s %d; --all shows the rest", cmp.Or(when(query.SortBy != "", "first"), "newest"), len(j.Rows)))
	}
	return remarks
}

// watchJobs redraws the table on a terminal. Elsewhere it prints each job whenever its status changes.
func watchJobs(ctx context.Context, ios *streams, conn *connection, opts *listOptions) error {
	const fastest = 100 * time.Millisecond
	redraw := isTerminal(ios.stdout) && opts.format == ""
	if opts.format.isSheet() || !redraw && len(opts.query.GroupOver) > 0 {
		return spec.Invalid("--watch goes with -o table, json or name, and with --group only on a terminal")
	}
	shown, first := map[int64]string{}, true
	return conn.backend.Watch(ctx, func() (bool, error) {
		defer time.Sleep(fastest)
		found, err := conn.backend.Table(ctx, opts.query)
		if err != nil {
			return false, err
		}
		if redraw {
			ios.printf("\x1b[H\x1b[J")
			found.Rows = found.Rows[:min(len(found.Rows), max(1, int(ios.windowSize().Rows)-2))]
			printRows(ios, jobTable{Table: found, opts: opts, hints: ios.hints}, true)
			return false, ios.out.Flush()
		}
		changed := jobTable{opts: opts, hints: ios.hints, fixed: true}
		changed.Rows = slices.DeleteFunc(found.Rows, func(row results.Row) bool {
			state, before := string(row.Job.Status)+row.Job.Message, shown[row.Job.Serial]
			shown[row.Job.Serial] = state
			return state == before
		})
		if opts.format == formatJSON {
			for _, job := range changed.jobs() {
				if err := ios.jsonEncoder().Encode(job); err != nil {
					return false, err
				}
			}
		} else {
			printRows(ios, changed, first)
		}
		first = false
		return false, ios.out.Flush()
	})
}
