package store

import (
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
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
	// NotPicked names the metrics that were to be picked from the output, but came by file or post.
	NotPicked []string `json:"notPicked,omitempty"`
	// Read says how much of each file of metrics is in the database, for whoever reads on.
	Read map[string]Cursor `json:"metricsRead,omitempty"`
}

// Cursor is a place in a file, after a whole line.
type Cursor struct {
	Offset int64 `json:"offset"`
	Line   int   `json:"line"`
	// Checksum is that of the bytes just before. It changes if the file is written anew.
	Checksum uint32 `json:"checksum"`
}

// Point is one value of a metric.
type Point struct {
	Step  int64 `json:"step"`
	Value Value `json:"value"`
	Time  Time  `json:"time"`
}

// History is points of one metric, in the order that they were reported.
type History struct {
	Name   string
	Points []Point
	// Replaces makes AddPoints drop the metric's earlier points.
	Replaces bool
}

// Handcar's own samples of what a job uses. Their step is the number of seconds since it started.
const (
	SystemPrefix    = "system/"
	SystemCPUs      = SystemPrefix + "cpus"
	SystemMemory    = SystemPrefix + "memory_bytes"
	SystemGPU       = SystemPrefix + "gpu_percent"
	SystemGPUMemory = SystemPrefix + "gpu_memory_bytes"
)

const (
	pointSize = 24
	// A run is topped up while it is short, which keeps a slow job's rows few, and cut where it is
	// long, which keeps a reader's memory flat.
	shortRun, longRun = 128, 4096
)

// AddPoints appends to the job's metrics. By itself it wakes no watcher: saving the record does.
func (tx *Tx) AddPoints(job Job, histories []History) error {
	defer func(wrote bool) { tx.wrote = wrote }(tx.wrote)
	for _, history := range histories {
		if history.Replaces {
			for _, table := range []string{"points", "metrics"} {
				if _, err := tx.exec(`DELETE FROM `+table+` WHERE job_id = ? AND name = ?`, job.Serial, history.Name); err != nil {
					return err
				}
			}
		}
		for run := range slices.Chunk(history.Points, longRun) {
			if err := tx.addRun(job, history.Name, run); err != nil {
				return err
			}
		}
	}
	return nil
}

func (tx *Tx) addRun(job Job, name string, run []Point) error {
	packed, bounds := make([]byte, 0, pointSize*len(run)), noBounds()
	for _, point := range run {
		for _, word := range [...]uint64{uint64(point.Step), math.Float64bits(float64(point.Value)), uint64(point.Time)} {
			packed = binary.LittleEndian.AppendUint64(packed, word)
		}
		bounds.include(point.Value)
	}
	toppedUp, err := tx.exec(`
		UPDATE points SET packed = CAST(packed || ? AS BLOB)
		WHERE id = (SELECT max(id) FROM points WHERE job_id = ? AND name = ?) AND length(packed) < ?`,
		packed, job.Serial, name, shortRun*pointSize)
	if err == nil && toppedUp == 0 {
		_, err = tx.exec(`INSERT INTO points (job_id, name, packed) VALUES (?, ?, ?)`, job.Serial, name, packed)
	}
	if err != nil {
		return err
	}
	_, err = tx.exec(`
		INSERT INTO metrics VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET last = ?3,
			lowest = coalesce(min(lowest, ?4), lowest, ?4), highest = coalesce(max(highest, ?5), highest, ?5)`,
		job.Serial, name, run[len(run)-1].Value, bounds.Lowest, bounds.Highest)
	return err
}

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

// MetricNames lists, sorted, the metrics that the job has points of, with those under SystemPrefix.
func (r Reader) MetricNames(job Job) ([]string, error) {
	return collect(r, whole[string], `SELECT name FROM metrics WHERE job_id = ? ORDER BY name`, job.Serial)
}

// EachRun visits the job's points a run at a time, by name and then in order, in memory that does not
// grow with them. With no names it visits every metric. visit must not keep the points.
func (r Reader) EachRun(job Job, visit func(History) error, names ...string) error {
	wanted, err := json.Marshal(names)
	if err != nil {
		return err
	}
	var run History
	return r.each(func(rows *sql.Rows) error {
		var packed sql.RawBytes
		if err := rows.Scan(&run.Name, &packed); err != nil {
			return err
		}
		for run.Points = run.Points[:0]; len(packed) >= pointSize; packed = packed[pointSize:] {
			word := func(i int) uint64 { return binary.LittleEndian.Uint64(packed[8*i:]) }
			run.Points = append(run.Points, Point{int64(word(0)), Value(math.Float64frombits(word(1))), Time(word(2))})
		}
		return visit(run)
	}, `SELECT name, packed FROM points WHERE job_id = ? AND (? OR name IN (SELECT value FROM json_each(?))) ORDER BY name, id`,
		job.Serial, len(names) == 0, string(wanted))
}
