package store

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"handcar/spec"
)

// Value is a metric's value. In JSON, one that is not finite is the string "NaN", "Infinity" or "-Infinity".
type Value float64

func (v Value) String() string {
	switch f := float64(v); {
	case math.IsInf(f, 0):
		return strings.TrimPrefix(strconv.FormatFloat(f, 'g', -1, 64), "+") + "inity"
	case f == math.Trunc(f) && math.Abs(f) < 1e15:
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
	return strconv.FormatFloat(float64(v), 'g', -1, 64)
}

// Finite reports whether the value is a number that can be drawn and ranked.
func (v Value) Finite() bool { return !math.IsNaN(float64(v)) && !math.IsInf(float64(v), 0) }

// MarshalJSON implements json.Marshaler.
func (v Value) MarshalJSON() ([]byte, error) {
	if v.Finite() {
		return []byte(v.String()), nil
	}
	return json.Marshal(v.String())
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *Value) UnmarshalJSON(data []byte) error {
	parsed, err := strconv.ParseFloat(strings.Trim(string(data), `"`), 64)
	*v = Value(parsed)
	return err
}

// Scan implements sql.Scanner. SQLite holds NaN as NULL.
func (v *Value) Scan(column any) error {
	number, isNumber := column.(float64)
	if *v = Value(number); !isNumber {
		*v = Value(math.NaN())
	}
	return nil
}

// Reported is the latest that a job has said of itself.
type Reported struct {
	// Progress is a percentage, and null until the job reports one.
	Progress *int `json:"progress"`
	// ExpectedEnd is when the job expects to finish.
	ExpectedEnd Time             `json:"expectedEnd,omitempty"`
	Metrics     map[string]Value `json:"metrics"`
	// Hyperparameters are those that the job gave to a logger such as TensorBoard, as text. Nested keys
	// are joined with dots. Where several runs in one job differ, their values are joined with commas.
	Hyperparameters map[string]string `json:"hyperparameters,omitempty"`
	// Doubts says, by name, why a metric must not be ranked, as when the name fits two series.
	Doubts map[string]string `json:"metricDoubts,omitempty"`
	// Units holds, by name, the word such as MB that followed a printed metric's last value.
	Units map[string]string `json:"metricUnits,omitempty"`
	// LogStarts holds, by attempt, where each but the first begins in the first node's log.
	LogStarts map[int]int64 `json:"logStarts,omitempty"`
	// Read says how much of each file of metrics is in the database, for whoever reads on.
	Read map[string]Cursor `json:"metricsRead,omitempty"`
}

// Cursor is a place in a file, after a whole line.
type Cursor struct {
	Offset int64 `json:"offset"`
	Line   int   `json:"line"`
	// Checksum is that of the bytes just before. It changes if the file is written anew.
	Checksum uint32 `json:"checksum"`
	// Run names the run that the next lines belong to, in a job that has several.
	Run string `json:"run,omitempty"`
}

// Handcar's own samples of what a job uses. Their step is the number of seconds since it started.
const (
	SystemPrefix    = "system/"
	SystemCPUs      = SystemPrefix + "cpus"
	SystemMemory    = SystemPrefix + "memory_bytes"
	SystemGPU       = SystemPrefix + "gpu_percent"
	SystemGPUMemory = SystemPrefix + "gpu_memory_bytes"
)

// PendingPrefix marks a series that a second logger wrote under a name in use. It is not listed until
// the attempt ends and shows whether it is a copy.
const PendingPrefix = SystemPrefix + "pending/"

// Bounds are the lowest and highest finite values of a metric, or NaN where it has none.
type Bounds struct {
	Lowest  Value `json:"lowest"`
	Highest Value `json:"highest"`
}

func noBounds() Bounds { return Bounds{Value(math.NaN()), Value(math.NaN())} }

// include widens the bounds to hold the value, and reports which of them moved.
func (b *Bounds) include(value Value) (lower, higher bool) {
	if !value.Finite() {
		return false, false
	}
	// Against NaN every comparison is false.
	if lower = !(b.Lowest <= value); lower {
		b.Lowest = value
	}
	if higher = !(b.Highest >= value); higher {
		b.Highest = value
	}
	return lower, higher
}

// Metric sums up one of a job's metrics. Its bounds leave out abandoned points: see EachStanding.
type Metric struct {
	Name string `json:"name"`
	Last Value  `json:"last"`
	Bounds
	// Source says where its latest points were read, such as output or tensorboard. An imported job has none.
	Source string `json:"source,omitempty"`
}

// Metrics lists, by name, the metrics that the job has points of, with those under SystemPrefix.
func (r Reader) Metrics(job Job) ([]Metric, error) {
	all, err := r.AllMetrics(job)
	return slices.DeleteFunc(all, func(m Metric) bool { return strings.HasPrefix(m.Name, PendingPrefix) }), err
}

// AllMetrics is Metrics with those under PendingPrefix.
func (r Reader) AllMetrics(job Job) ([]Metric, error) {
	return collect(r, func(m *Metric) []any { return []any{&m.Name, &m.Last, &m.Lowest, &m.Highest, &m.Source} },
		`SELECT name, last, lowest, highest, source FROM metrics WHERE job_id = ? ORDER BY name`, job.Serial)
}

// MetricNames lists the names of the job's Metrics.
func (r Reader) MetricNames(job Job) ([]string, error) {
	metrics, err := r.Metrics(job)
	names := make([]string, len(metrics))
	for i, metric := range metrics {
		names[i] = metric.Name
	}
	return names, err
}

// RivalInPlace names another job that has run in place, in the folder or below it, since the given time. It returns "" if none has.
func (r Reader) RivalInPlace(job Job, folder string, since Time) (name string, err error) {
	err = r.sql.QueryRow(`
		SELECT coalesce(min(name), '') FROM jobs
		WHERE id != ? AND (status = ? OR started_at > 0 AND finished_at >= ?) AND instr(work_dir || '/', ?) = 1`,
		job.Serial, Running, since, folder+"/").Scan(&name)
	return name, err
}

// JobsSince lists the other jobs that have run at any time since the given one.
func (r Reader) JobsSince(job Job, since Time) ([]spec.ID, error) {
	return collect(r, func(id *spec.ID) []any { return []any{&id.Namespace, &id.Name} },
		`SELECT namespace, name FROM jobs WHERE id != ? AND (status = ? OR started_at > 0 AND finished_at >= ?)`, job.Serial, Running, since)
}
