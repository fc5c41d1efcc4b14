// Package results makes the table that `handcar list` and the web page show: jobs with their parameters
// and metrics, filtered, sorted and grouped by those.
//
// A query that the store can answer by itself reads only the rows that it returns. Any other reads every
// matching job once, and keeps little more than the rows that it returns.
package results

import (
	"context"
	"maps"
	"slices"

	"handcar/store"
)

// Query chooses the rows of a table.
type Query struct {
	// Filter's SortBy is any column, and its Offset and Limit count rows.
	store.Filter
	// Project is a project's path, or its folder's name.
	Project string
	// Where holds conditions such as lr<0.01, all of which must hold.
	Where []string
	// GroupOver names parameters, such as the seed. Jobs that differ only in those become one row.
	GroupOver []string
	// Columns names the metrics to be shown. Last values come anyway; min:NAME and max:NAME only if named.
	Columns []string
	// Sizes asks for each row's Bytes, and Names for the table's Names.
	Sizes, Names bool
}

// Table is one page of rows.
type Table struct {
	Rows []Row `json:"rows"`
	// Total counts the rows of all pages.
	Total int `json:"total"`
	// Parameters names those that differ between these rows.
	Parameters []string `json:"parameters"`
	Names      Names    `json:"names"`
	// Remarks tell of conditions on a column that no job has.
	Remarks []string `json:"remarks,omitempty"`
}

// Names are what a user could filter and sort by. They come from the newest namesFrom matching jobs at least.
type Names struct {
	Metrics    []string `json:"metrics"`
	Parameters []string `json:"parameters"`
	Projects   []string `json:"projects"`
}

const namesFrom = 2000

// probed is how many of the newest jobs are asked whether a column is a parameter.
const probed = 50

// Row is a job, or a group of jobs. A group has the record of its first.
type Row struct {
	Job        *store.Job        `json:"job"`
	Project    string            `json:"project"`
	Parameters map[string]string `json:"parameters"`
	// Values has the metrics by column.
	Values map[string]store.Value `json:"values"`
	Bytes  *int64                 `json:"bytes,omitempty"`
	Group  *Group                 `json:"group,omitempty"`
}

// Source is what a table is read from.
type Source interface {
	EachJob(ctx context.Context, filter store.Filter, visit func(store.Job) error) error
	Count(ctx context.Context, filter store.Filter) (int, error)
	Metrics(ctx context.Context, job store.Job) ([]store.Metric, error)
	DiskUsage(ctx context.Context, job store.Job) (int64, error)
}

// IsPlain reports whether the query asks only for what a store.Filter gives, newest first.
func (q Query) IsPlain() bool { return q.SortBy == "" && !q.narrows() }

func (q Query) narrows() bool { return q.Project != "" || len(q.Where)+len(q.GroupOver) > 0 }

// builder answers one query.
type builder struct {
	Query
	source     Source
	conditions []condition
}

// Build answers a query.
func Build(ctx context.Context, source Source, query Query) (table Table, err error) {
	b := builder{Query: query, source: source}
	for _, text := range query.Where {
		c, err := parseCondition(text)
		if err != nil {
			return table, err
		}
		b.conditions = append(b.conditions, c)
	}
	answered := false
	if !query.narrows() && !hasPrefix(query.SortBy) {
		table, answered, err = b.fromStore(ctx)
	}
	if err == nil && !answered {
		table, err = b.fromAllJobs(ctx)
	}
	table.Parameters = Differing(table.Rows)
	return table, err
}

// Of makes a table of these jobs' last values. It passes over a parameter in groupOver that none of them has.
func Of(jobs []store.Job, groupOver []string) Table {
	rows := make([]Row, len(jobs))
	for i, job := range jobs {
		rows[i] = RowOf(job)
	}
	names := namesOf(rows).sorted()
	if keys := slices.DeleteFunc(slices.Clone(groupOver), func(key string) bool { return !slices.Contains(names.Parameters, key) }); len(keys) > 0 {
		groups := newGrouper(keys)
		for _, row := range rows {
			groups.add(row)
		}
		rows = groups.rows()
	}
	return Table{Rows: rows, Total: len(rows), Parameters: Differing(rows), Names: names}
}

// fromStore leaves sorting and paging to the store, which sorts by a metric's last value alone.
func (b builder) fromStore(ctx context.Context) (table Table, answered bool, err error) {
	if b.SortBy != "" {
		// The scan is right either way. This only spares the store a sort of all jobs by a metric that none has.
		newest, err := b.read(ctx, b.unpaged(probed))
		if _, isParameter := (Table{Rows: newest}).ParameterOf(b.SortBy); isParameter || err != nil {
			return table, false, err
		}
	}
	filter := b.Filter
	// A doubtful value on an earlier page shifts this one too.
	if b.SortBy != "" && b.Offset > 0 {
		if filter.Offset = 0; b.Limit > 0 {
			filter.Limit += b.Offset
		}
	}
	if table.Rows, err = b.read(ctx, filter); err != nil {
		return table, false, err
	}
	if b.SortBy != "" {
		reported := func(r Row) bool { _, found := r.Values[b.SortBy]; return found }
		needsCheck := func(r Row) bool { return r.Job.Doubts[b.SortBy] != "" || r.Job.Units[b.SortBy] != "" }
		if !slices.ContainsFunc(table.Rows, reported) || slices.ContainsFunc(table.Rows, needsCheck) {
			return table, false, nil
		}
		table.Rows = table.Rows[min(b.Offset, len(table.Rows)):]
	}
	if table.Total = len(table.Rows); b.Offset > 0 || table.Total == b.Limit {
		if table.Total, err = b.source.Count(ctx, b.Filter); err != nil {
			return table, false, err
		}
	}
	if b.Names {
		newest, err := b.read(ctx, b.unpaged(namesFrom))
		if err != nil {
			return table, false, err
		}
		table.Names = namesOf(append(newest, table.Rows...)).sorted()
	}
	return table, true, b.complete(ctx, table.Rows, b.Columns, b.Sizes)
}

func (b builder) unpaged(limit int) store.Filter {
	filter := b.Filter
	filter.SortBy, filter.Descending, filter.Offset, filter.Limit = "", false, 0, limit
	return filter
}

func (b builder) read(ctx context.Context, filter store.Filter) ([]Row, error) {
	rows := []Row{}
	err := b.source.EachJob(ctx, filter, func(job store.Job) error {
		rows = append(rows, RowOf(job))
		return nil
	})
	return rows, err
}

// RowOf returns what a job's record alone says.
func RowOf(job store.Job) Row {
	return Row{Job: &job, Project: ProjectOf(job), Parameters: ParametersOf(job), Values: job.Metrics}
}

// complete adds to the rows what these columns need beyond a record.
func (b builder) complete(ctx context.Context, rows []Row, columns []string, sizes bool) error {
	bounds := slices.DeleteFunc(slices.Clone(columns), func(name string) bool { return !isBound(name) })
	sizes = sizes || slices.Contains(columns, SizeColumn)
	for i := range rows {
		row := &rows[i]
		if sizes && row.Bytes == nil {
			bytes, err := b.source.DiskUsage(ctx, *row.Job)
			if err != nil {
				return err
			}
			row.Bytes = &bytes
		}
		if len(bounds) == 0 || len(row.Values) == 0 {
			continue
		}
		metrics, err := b.source.Metrics(ctx, *row.Job)
		if err != nil {
			return err
		}
		row.Values = maps.Clone(row.Values)
		for _, metric := range metrics {
			for name, value := range map[string]store.Value{lowestPrefix + metric.Name: metric.Lowest, highestPrefix + metric.Name: metric.Highest} {
				if slices.Contains(bounds, name) {
					row.Values[name] = value
				}
			}
		}
	}
	return nil
}

// nameSet gathers the Names of rows.
type nameSet struct {
	metrics, parameters, projects map[string]bool
}

func newNameSet() nameSet { return nameSet{map[string]bool{}, map[string]bool{}, map[string]bool{}} }

func namesOf(rows []Row) nameSet {
	names := newNameSet()
	for _, row := range rows {
		names.add(row)
	}
	return names
}

func (n nameSet) add(row Row) {
	for name := range row.Job.Metrics {
		n.metrics[name] = true
	}
	if row.Group != nil {
		for name := range row.Values {
			n.metrics[MetricOf(name)] = true
		}
	}
	for name := range row.Parameters {
		n.parameters[name] = true
	}
	n.projects[row.Project] = true
}

func (n nameSet) sorted() Names {
	sorted := func(set map[string]bool) []string {
		return append([]string{}, slices.DeleteFunc(slices.Sorted(maps.Keys(set)), func(name string) bool { return name == "" })...)
	}
	return Names{sorted(n.metrics), sorted(n.parameters), sorted(n.projects)}
}
