package results

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"handcar/spec"
	"handcar/store"
)

// Prefixes of a column's name. A name without one is a metric's last value if some job has such a metric, and else a parameter.
const (
	lowestPrefix    = "min:"
	highestPrefix   = "max:"
	metricPrefix    = "metric:"
	parameterPrefix = "param:"
	// SizeColumn is the room that a job's folder takes.
	SizeColumn = "disk:size"
)

// MetricOf returns the metric that a column shows.
func MetricOf(column string) string {
	for _, prefix := range []string{lowestPrefix, highestPrefix, metricPrefix} {
		if name, found := strings.CutPrefix(column, prefix); found {
			return name
		}
	}
	return column
}

func isBound(column string) bool {
	return strings.HasPrefix(column, lowestPrefix) || strings.HasPrefix(column, highestPrefix)
}

// Value returns the row's number in a metric's column. For a group it is the mean.
func (r Row) Value(column string) (value store.Value, known bool) {
	if !isBound(column) {
		column = MetricOf(column)
	}
	value, known = r.Values[column]
	return value, known
}

// column is a name whose kind is known.
type column struct {
	name        string
	isParameter bool
}

// cell returns what the row has in the column, if that may be compared. A metric that is in doubt or not finite may not.
func (c column) cell(r Row) (text string, comparable bool) {
	switch {
	case c.name == SizeColumn:
		return strconv.FormatInt(*r.Bytes, 10), true
	case c.isParameter:
		text, comparable = r.Parameters[c.name]
		return text, comparable
	}
	value, known := r.Value(c.name)
	return value.String(), known && value.Finite() && r.Job.Doubts[MetricOf(c.name)] == ""
}

// resolve finds out what a name stands for among these rows.
func resolve(name string, rows []Row) (c column, ambiguous bool) {
	if key, found := strings.CutPrefix(name, parameterPrefix); found {
		return column{spec.ArgumentKey(key), true}, false
	}
	key := spec.ArgumentKey(name)
	isMetric := slices.ContainsFunc(rows, func(r Row) bool { _, found := r.Values[name]; return found })
	isParameter := slices.ContainsFunc(rows, func(r Row) bool { _, found := r.Parameters[key]; return found })
	if isParameter && !isMetric {
		return column{key, true}, false
	}
	return column{name: name}, isParameter
}

// ParameterOf returns the parameter that a column's name stands for in this table, if it stands for one.
func (t Table) ParameterOf(name string) (parameter string, found bool) {
	c, _ := resolve(name, t.Rows)
	return c.name, c.isParameter
}

// Lacking says that none of the rows has the column, and what may have been meant. It is empty if one has.
func Lacking(name string, rows []Row) string {
	c, _ := resolve(name, rows)
	has := func(r Row) bool {
		if c.isParameter {
			_, found := r.Parameters[c.name]
			return found
		}
		_, reported := r.Job.Metrics[MetricOf(name)]
		_, averaged := r.Value(name)
		return reported || averaged
	}
	if name == SizeColumn || len(rows) == 0 || slices.ContainsFunc(rows, has) {
		return ""
	}
	names := namesOf(rows)
	wanted, remark, choices := MetricOf(name), "none of these jobs has reported %q", slices.Concat(names.Metrics, names.Parameters)
	if c.isParameter {
		wanted, remark, choices = c.name, "none of these jobs has a parameter %q", names.Parameters
	}
	if remark = fmt.Sprintf(remark, wanted); len(choices) == 0 {
		return remark
	}
	if nearest := spec.Nearest(wanted, choices); nearest != "" {
		return fmt.Sprintf("%s; did you mean %q?", remark, nearest)
	}
	return remark + "; they have " + spec.Some(choices)
}

// condition is one such as lr<0.01 or optimizer=adam.
type condition struct{ column, operator, value string }

func parseCondition(text string) (condition, error) {
	at := strings.IndexAny(text, "=!<>")
	for _, operator := range []string{"<=", ">=", "!=", "==", "<", ">", "="} {
		if at > 0 && strings.HasPrefix(text[at:], operator) {
			c := condition{strings.TrimSpace(text[:at]), operator, strings.TrimSpace(text[at+len(operator):])}
			if _, isNumber := parseNumber(c.value); !isNumber && strings.ContainsAny(operator, "<>") {
				return c, spec.Invalid("the condition %q needs a number after %s", text, operator)
			}
			return c, nil
		}
	}
	return condition{}, spec.Invalid("%q is no condition; write NAME=VALUE, or use !=, <, <=, > or >=, in quotes for the shell", text)
}

// keep returns the rows that meet the condition. A row that lacks the column meets only !=.
func (c condition) keep(rows []Row) ([]Row, error) {
	column, ambiguous := resolve(c.column, rows)
	if ambiguous {
		return nil, spec.Invalid("%q is both a parameter and a metric; write %s%[1]s or %[3]s%[1]s", c.column, parameterPrefix, metricPrefix)
	}
	return slices.DeleteFunc(rows, func(r Row) bool {
		cell, comparable := column.cell(r)
		if !strings.ContainsAny(c.operator, "<>") {
			return (comparable && canonical(cell) == canonical(c.value)) == (c.operator == "!=")
		}
		if _, isNumber := parseNumber(cell); !comparable || !isNumber {
			return true
		}
		return !strings.Contains(c.operator, [...]string{"<", "=", ">"}[1+compareValues(cell, c.value)])
	}), nil
}

// sortRows puts last, either way, the rows that have nothing to compare. Ties keep their order.
func sortRows(rows []Row, name string, descending bool) {
	column, _ := resolve(name, rows)
	type keyed struct {
		row  Row
		cell string
	}
	var ranked []*keyed
	var rest []Row
	for _, row := range rows {
		if cell, comparable := column.cell(row); comparable {
			ranked = append(ranked, &keyed{row, cell})
		} else {
			rest = append(rest, row)
		}
	}
	slices.SortStableFunc(ranked, func(a, b *keyed) int {
		if descending {
			a, b = b, a
		}
		return compareValues(a.cell, b.cell)
	})
	for i, k := range ranked {
		rows[i] = k.row
	}
	copy(rows[len(ranked):], rest)
}
