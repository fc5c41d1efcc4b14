package results

import (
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

// groupRows gives a row for each setting, in the order in which each first came.
func groupRows(rows []Row, over []string) ([]Row, error) {
	var keys []string
	for _, name := range over {
		key := spec.ArgumentKey(strings.TrimPrefix(name, parameterPrefix))
		if len(rows) > 0 && !slices.ContainsFunc(rows, func(r Row) bool { _, found := r.Parameters[key]; return found }) {
			return nil, spec.Invalid("none of these jobs has a parameter %q to group over; %s", name, spec.Suggest(key, namesOf(rows).Parameters))
		}
		keys = append(keys, key)
	}
	return groupByKeys(rows, keys), nil
}

func groupByKeys(rows []Row, keys []string) []Row {
	var order []string
	members := map[string][]Row{}
	for _, row := range rows {
		maps.DeleteFunc(row.Parameters, func(name, _ string) bool { return slices.Contains(keys, name) })
		setting := settingOf(row)
		if members[setting] == nil {
			order = append(order, setting)
		}
		members[setting] = append(members[setting], row)
	}
	groups := make([]Row, len(order))
	for i, setting := range order {
		groups[i] = summarise(members[setting])
	}
	return groups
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

// summarise counts only Complete jobs, since any other's value is of an unfinished training. One that
// diverged makes the mean NaN, which is the truth about that setting.
func summarise(members []Row) Row {
	group := members[0]
	group.Job, group.Values = new(*group.Job), map[string]store.Value{}
	group.Job.Doubts = nil
	group.Group = &Group{Spread: map[string]store.Value{}, Counts: map[string]int{}}
	values, bytes := map[string][]store.Value{}, int64(0)
	for _, member := range members {
		group.Group.Jobs = append(group.Group.Jobs, member.Job.ID)
		for name, value := range member.Values {
			if member.Job.Status == store.Complete && member.Job.Doubts[MetricOf(name)] == "" {
				values[name] = append(values[name], value)
			}
		}
		if member.Bytes != nil {
			bytes += *member.Bytes
			group.Bytes = &bytes
		}
	}
	for name, all := range values {
		group.Values[name], group.Group.Spread[name] = MeanAndSpread(all)
		group.Group.Counts[name] = len(all)
	}
	return group
}
