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

// hasPrefix reports whether a column's name says what kind it is.
func hasPrefix(name string) bool {
	return MetricOf(name) != name || strings.HasPrefix(name, parameterPrefix) || name == SizeColumn
}

// column reads one column of rows, and finds out meanwhile what its name stands for.
type column struct {
	name string
	// parameter is the parameter that the name may stand for, if any.
	parameter             string
	isMetric, isParameter bool
	// units are those that the metric was printed with.
	units []string
}

func newColumn(name string) *column {
	c := &column{name: name}
	if key, found := strings.CutPrefix(name, parameterPrefix); found || !hasPrefix(name) {
		c.parameter, c.isParameter = spec.ArgumentKey(key), found
	}
	return c
}

// cell returns what the row has in the column, if that may be compared. A metric that is in doubt or not finite may not.
func (c *column) cell(r Row) (text string, comparable bool) {
	if c.name == SizeColumn {
		return strconv.FormatInt(*r.Bytes, 10), true
	}
	text, comparable = r.Parameters[c.parameter]
	c.isParameter = c.isParameter || comparable
	value, known := r.Value(c.name)
	if !known {
		return text, comparable
	}
	c.isMetric = true
	if unit := r.Job.Units[MetricOf(c.name)]; unit != "" && !slices.Contains(c.units, unit) {
		c.units = append(c.units, unit)
	}
	return value.String(), value.Finite() && r.Job.Doubts[MetricOf(c.name)] == ""
}

func (c *column) isAmbiguous() bool { return c.isMetric && c.isParameter && !hasPrefix(c.name) }

func (c *column) checkUnits() error {
	if len(c.units) > 1 {
		return spec.Invalid("these jobs printed %q in different units (%s), so they cannot be compared by it", MetricOf(c.name), spec.Some(c.units))
	}
	return nil
}

func (c *column) checkAsCondition() error {
	if c.isAmbiguous() {
		return spec.Invalid("%q is both a parameter and a metric; write %s%[1]s or %[3]s%[1]s", c.name, parameterPrefix, metricPrefix)
	}
	return c.checkUnits()
}

// ParameterOf returns the parameter that a column's name stands for in this table, if it stands for one.
func (t Table) ParameterOf(name string) (parameter string, found bool) {
	c := newColumn(name)
	if c.parameter == "" {
		return name, false
	}
	for _, row := range t.Rows {
		c.cell(row)
	}
	if c.isMetric || !c.isParameter {
		return name, false
	}
	return c.parameter, true
}

// Lacking says that none of the rows has the column, and what may have been meant. It is empty if one has.
func Lacking(name string, rows []Row) string { return namesOf(rows).lacking(name) }

func (n nameSet) lacking(name string) string {
	c := newColumn(name)
	if hasNoRows := len(n.projects) == 0; hasNoRows || name == SizeColumn || n.parameters[c.parameter] || n.metrics[MetricOf(name)] {
		return ""
	}
	names := n.sorted()
	wanted, remark, choices := MetricOf(name), "none of these jobs has reported %q", slices.Concat(names.Metrics, names.Parameters)
	if c.isParameter {
		wanted, remark, choices = c.parameter, "none of these jobs has a parameter %q", names.Parameters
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
type condition struct{ name, operator, value string }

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

// holds reports whether a row's cell meets the condition. A row that lacks the column meets only !=.
func (c condition) holds(cell string, comparable bool) bool {
	if !strings.ContainsAny(c.operator, "<>") {
		return (comparable && canonical(cell) == canonical(c.value)) != (c.operator == "!=")
	}
	_, isNumber := parseNumber(cell)
	return comparable && isNumber && strings.Contains(c.operator, [...]string{"<", "=", ">"}[1+compareValues(cell, c.value)])
}
