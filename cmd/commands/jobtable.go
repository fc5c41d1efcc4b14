package commands

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mattn/go-runewidth"

	"handcar/runner/results"
	"handcar/spec"
	"handcar/store"
)

// tableColumn is a heading, and what a row has under it.
type tableColumn struct {
	heading string
	cell    func(results.Row) string
}

// jobTable lays out a results table. A sheet has every column and exact values; a terminal has what fits.
type jobTable struct {
	results.Table
	opts  *listOptions
	hints hints
	// fixed leaves out the columns that depend on the rows, so that later rows fit the first header.
	fixed bool
}

// Unless asked for more, a terminal's table has so many metrics and parameters, and cuts a parameter's value at so many characters.
const (
	metricsShown, parametersShown = 2, 4
	widestParameter               = 24
)

// ownHeadings are a sheet's own. A parameter or metric of such a name gets its prefix, so that no two columns are called alike.
var ownHeadings = []string{"namespace", "name", "status", "project", "created", "seconds", "bytes", "jobs", "labels", "note"}

func (j jobTable) table(header bool) *table {
	sheet, t := j.opts.format.isSheet(), newTable()
	columns := slices.Concat(j.leadingColumns(), j.parameterColumns(), j.metricColumns(), j.trailingColumns())
	add := func(cell func(tableColumn) string) {
		var cells []string
		for _, column := range columns {
			cells = append(cells, cmp.Or(cell(column), when(!sheet, "-")))
		}
		t.add(cells...)
	}
	if header {
		add(func(column tableColumn) string { return column.heading })
	}
	for _, row := range j.Rows {
		add(func(column tableColumn) string { return column.cell(row) })
	}
	return t
}

// own makes a column that is Handcar's, as opposed to one that the job named.
func (j jobTable) own(heading string, cell func(store.Job) string) tableColumn {
	if j.opts.format.isSheet() {
		heading = strings.ToLower(heading)
	}
	return tableColumn{heading, func(row results.Row) string { return cell(*row.Job) }}
}

// ifAny returns the column only if some row has something under it.
func (j jobTable) ifAny(column tableColumn) []tableColumn {
	if j.fixed || !slices.ContainsFunc(j.Rows, func(row results.Row) bool { return column.cell(row) != "" }) {
		return nil
	}
	return []tableColumn{column}
}

func (j jobTable) grouped() bool { return len(j.opts.query.GroupOver) > 0 }

func (j jobTable) leadingColumns() (columns []tableColumn) {
	if j.grouped() {
		return nil
	}
	if j.opts.allNamespaces {
		columns = append(columns, j.own("NAMESPACE", func(job store.Job) string { return job.Namespace }))
	}
	columns = append(columns, j.own("NAME", func(job store.Job) string { return job.Name }), j.own("STATUS", func(job store.Job) string { return string(job.Status) }))
	if j.opts.format.isSheet() {
		return append(columns, j.own("PROJECT", func(job store.Job) string { return filepath.Base(results.ProjectOf(job)) }),
			j.own("CREATED", func(job store.Job) string { return clock(job.CreatedAt) }), j.own("SECONDS", secondsOf))
	}
	return slices.Concat(columns, []tableColumn{
		j.own("RUNTIME", func(job store.Job) string { return job.Runtime.Name }),
		j.own("AGE", func(job store.Job) string { return span(job.CreatedAt, 0) }), j.own("TOOK", ranFor),
	}, j.ifAny(j.own("PROGRESS", progressOf)), j.ifAny(j.own("LEFT", timeLeft)))
}

// secondsOf is how long a finished job ran.
func secondsOf(job store.Job) string {
	return when(job.StartedAt != 0 && job.FinishedAt != 0, fmt.Sprintf("%.3f", job.FinishedAt.Time().Sub(job.StartedAt.Time()).Seconds()))
}

func (j jobTable) parameterNames() []string {
	var asked []string
	for _, name := range j.opts.parameters {
		asked = append(asked, strings.TrimPrefix(name, "param:"))
	}
	for _, column := range j.opts.query.Columns {
		if name, isParameter := j.ParameterOf(column); isParameter {
			asked = append(asked, name)
		}
	}
	if len(asked) > 0 {
		return asked
	}
	names := j.Parameters
	if sortBy, _ := j.ParameterOf(j.opts.query.SortBy); slices.Contains(names, sortBy) {
		names = append([]string{sortBy}, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == sortBy })...)
	}
	if j.opts.format.isSheet() || j.grouped() {
		return names
	}
	return names[:min(len(names), parametersShown)]
}

func (j jobTable) parameterColumns() (columns []tableColumn) {
	metrics := j.metricNames()
	for _, name := range j.parameterNames() {
		taken := slices.Contains(metrics, name) || j.opts.format.isSheet() && slices.Contains(ownHeadings, name)
		columns = append(columns, tableColumn{when(taken, "param:") + name, func(row results.Row) string {
			value := row.Parameters[spec.ArgumentKey(name)]
			if j.opts.format.isSheet() {
				return value
			}
			// Paths and names that are alike differ at their ends.
			return runewidth.TruncateLeft(value, max(0, runewidth.StringWidth(value)-widestParameter), when(runewidth.StringWidth(value) > widestParameter, "…"))
		}})
	}
	return columns
}

func (j jobTable) jobs() (jobs []store.Job) {
	for _, row := range j.Rows {
		jobs = append(jobs, *row.Job)
	}
	return jobs
}

func (j jobTable) metricNames() []string {
	names := slices.DeleteFunc(slices.Clone(j.opts.query.Columns), func(column string) bool {
		_, isParameter := j.ParameterOf(column)
		return isParameter || column == results.SizeColumn
	})
	if len(names) == 0 && !j.fixed {
		values := make([]map[string]store.Value, len(j.Rows))
		for i, row := range j.Rows {
			values[i] = row.Values
		}
		// A lowest or highest value is among them only for a condition or the order.
		if names = slices.DeleteFunc(metricsOf(values...), func(name string) bool { return results.MetricOf(name) != name }); !j.opts.format.isSheet() {
			names = names[:min(len(names), metricsShown)]
		}
	}
	if sortBy := strings.TrimPrefix(j.opts.query.SortBy, "metric:"); (j.hasMetric(sortBy) || j.fixed && sortBy != "") && !slices.Contains(names, sortBy) {
		names = append([]string{sortBy}, names...)
	}
	return names
}

func (j jobTable) hasMetric(column string) bool {
	return slices.ContainsFunc(j.Rows, func(row results.Row) bool { _, known := row.Value(column); return known })
}

func (j jobTable) metricColumns() (columns []tableColumn) {
	sheet := j.opts.format.isSheet()
	for _, name := range j.metricNames() {
		key := strings.TrimPrefix(name, "metric:")
		columns = append(columns, tableColumn{when(sheet && slices.Contains(ownHeadings, name), "metric:") + name, func(row results.Row) string {
			value, known := row.Value(name)
			switch doubtful := row.Job.Doubts[results.MetricOf(name)] != ""; {
			case !known || sheet && doubtful:
				return ""
			case sheet:
				return value.String()
			case row.Group != nil && row.Group.Counts[key] == 1:
				return figure(value) + " (1)"
			case row.Group != nil:
				return fmt.Sprintf("%s ± %s (%d)", figure(value), figureWith(row.Group.Spread[key], 2), row.Group.Counts[key])
			default:
				return figure(value) + when(doubtful, "?")
			}
		}})
		if sheet && j.grouped() {
			columns = append(columns,
				tableColumn{name + " std", func(row results.Row) string { return when(row.Group.Counts[key] > 1, row.Group.Spread[key].String()) }},
				tableColumn{name + " n", func(row results.Row) string { return strconv.Itoa(row.Group.Counts[key]) }})
		}
	}
	return columns
}

func (j jobTable) trailingColumns() (columns []tableColumn) {
	sheet := j.opts.format.isSheet()
	columns = j.ifAny(tableColumn{cmp.Or(when(sheet, "bytes"), "SIZE"), func(row results.Row) string {
		if row.Bytes == nil {
			return ""
		}
		return cmp.Or(when(sheet, strconv.FormatInt(*row.Bytes, 10)), size(*row.Bytes))
	}})
	if j.grouped() {
		return append(columns, tableColumn{cmp.Or(when(sheet, "jobs"), "JOBS"), func(row results.Row) string {
			var names []string
			for _, id := range row.Group.Jobs {
				names = append(names, reference(id))
			}
			return strings.Join(names, " ")
		}})
	}
	if sheet {
		return slices.Concat(columns, j.ifAny(j.own("LABELS", func(job store.Job) string { return pairs(job.Labels) })),
			j.ifAny(j.own("NOTE", func(job store.Job) string { return job.Note })))
	}
	return append(columns, j.own("DETAIL", j.detailOf))
}

// detailOf is what matters most about a job in its present status.
func (j jobTable) detailOf(job store.Job) string {
	if job.Reason == store.ReasonBreakpoint {
		return j.hints.point(job.Message)
	}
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
		return cmp.Or(strings.Join(names, ", "), job.Message)
	}
	return cmp.Or(job.Note, strings.Join(job.Command, " "))
}
