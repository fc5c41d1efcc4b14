package results

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"handcar/spec"
	"handcar/store"
)

// Group is the jobs that differ only in the parameters that a query groups over.
type Group struct {
	Jobs []spec.ID `json:"jobs"`
	// Spread is the sample standard deviation, and Counts the number of jobs behind each mean.
	Spread map[string]store.Value `json:"spread"`
	Counts map[string]int         `json:"counts"`
}

// MeanAndSpread returns the mean of one or more values, and their sample standard deviation, or 0 for one.
func MeanAndSpread(values []store.Value) (mean, spread store.Value) {
	// Summing the distances from one of the values keeps the mean of equal values exact.
	var origin store.Value
	if values[0].Finite() {
		origin = values[0]
	}
	for _, value := range values {
		mean += (value - origin) / store.Value(len(values))
	}
	mean += origin
	var squares float64
	for _, value := range values {
		squares += float64((value - mean) * (value - mean))
	}
	return mean, store.Value(math.Sqrt(squares / float64(max(1, len(values)-1))))
}

// grouper gives a row for each setting, in the order in which each first came. Of a group's jobs it keeps one record.
type grouper struct {
	keys      []string
	names     nameSet
	groups    []*members
	bySetting map[string]*members
}

// members is a group's row so far, with the values that will be averaged.
type members struct {
	Row
	values map[string][]store.Value
}

func newGrouper(over []string) *grouper {
	g := &grouper{names: newNameSet(), bySetting: map[string]*members{}}
	for _, name := range over {
		g.keys = append(g.keys, spec.ArgumentKey(strings.TrimPrefix(name, parameterPrefix)))
	}
	return g
}

func (g *grouper) add(row Row) {
	g.names.add(row)
	maps.DeleteFunc(row.Parameters, func(name, _ string) bool { return slices.Contains(g.keys, name) })
	setting := settingOf(row)
	if g.bySetting[setting] == nil {
		first := &members{Row: row, values: map[string][]store.Value{}}
		first.Job, first.Bytes, first.Group = new(*row.Job), nil, &Group{Spread: map[string]store.Value{}, Counts: map[string]int{}}
		first.Job.Doubts, first.Job.Units = map[string]string{}, map[string]string{}
		g.groups, g.bySetting[setting] = append(g.groups, first), first
	}
	g.bySetting[setting].add(row)
}

// check refuses a parameter that no job has.
func (g *grouper) check() error {
	for _, key := range g.keys {
		if len(g.groups) > 0 && !g.names.parameters[key] {
			return spec.Invalid("none of these jobs has a parameter %q to group over; %s", key, spec.Suggest(key, g.names.sorted().Parameters))
		}
	}
	return nil
}

// settingOf is equal for jobs that ran the same program of a project on the same data with the same settings.
func settingOf(row Row) string {
	job := row.Job
	settings := map[string]string{}
	for name, value := range row.Parameters {
		settings[name] = canonical(value)
	}
	for name, value := range job.Env {
		if _, isParameter := spec.ParameterOfVariable(name); !isParameter {
			settings["$"+name] = value
		}
	}
	var dataset, model struct{ URI string }
	_, _ = json.Unmarshal(job.Dataset, &dataset), json.Unmarshal(job.Model, &model) // a job may have neither
	return fmt.Sprintf("%q", []any{row.Project, spec.ProgramOf(job.Command), spec.Positionals(job.Command), dataset.URI, model.URI, settings})
}

// add counts only Complete jobs, since any other's value is of an unfinished training. One that
// diverged makes the mean NaN, which is the truth about that setting.
func (m *members) add(row Row) {
	m.Group.Jobs = append(m.Group.Jobs, row.Job.ID)
	for name, value := range row.Values {
		metric := MetricOf(name)
		if row.Job.Status != store.Complete || row.Job.Doubts[metric] != "" {
			continue
		}
		m.values[name] = append(m.values[name], value)
		if unit, known := row.Job.Units[metric], m.Job.Units[metric]; unit != "" && known != "" && unit != known {
			m.Job.Doubts[metric] = fmt.Sprintf("these jobs printed %q in different units (%s, %s)", metric, known, unit)
		} else if unit != "" {
			m.Job.Units[metric] = unit
		}
	}
	if row.Bytes != nil {
		m.Bytes = cmp.Or(m.Bytes, new(int64))
		*m.Bytes += *row.Bytes
	}
}

func (g *grouper) rows() []Row {
	rows := make([]Row, len(g.groups))
	for i, group := range g.groups {
		group.Values = map[string]store.Value{}
		for name, all := range group.values {
			if group.Job.Doubts[MetricOf(name)] == "" {
				group.Values[name], group.Group.Spread[name] = MeanAndSpread(all)
				group.Group.Counts[name] = len(all)
			}
		}
		rows[i] = group.Row
	}
	return rows
}
