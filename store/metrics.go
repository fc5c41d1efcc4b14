package store

import (
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"math"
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

// Reported is the latest that a job has said of itself.
type Reported struct {
	// Progress is a percentage, and null until the job reports one.
	Progress *int `json:"progress"`
	// ExpectedEnd is when the job expects to finish.
	ExpectedEnd Time             `json:"expectedEnd,omitempty"`
	Metrics     map[string]Value `json:"metrics"`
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
}

const pointSize = 24

// AddPoints appends to the job's metrics.
func (tx *Tx) AddPoints(job Job, histories []History) error {
	for _, history := range histories {
		if len(history.Points) == 0 {
			continue
		}
		packed := make([]byte, 0, pointSize*len(history.Points))
		lowest, highest := math.NaN(), math.NaN()
		for _, point := range history.Points {
			value := float64(point.Value)
			for _, word := range []uint64{uint64(point.Step), math.Float64bits(value), uint64(point.Time)} {
				packed = binary.LittleEndian.AppendUint64(packed, word)
			}
			if point.Value.Finite() && !(lowest <= value) {
				lowest = value
			}
			if point.Value.Finite() && !(highest >= value) {
				highest = value
			}
		}
		if _, err := tx.exec(`INSERT INTO points (job_id, name, packed) VALUES (?, ?, ?)`, job.Serial, history.Name, packed); err != nil {
			return err
		}
		if _, err := tx.exec(`
			INSERT INTO metrics VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET last = ?3,
				lowest = coalesce(min(lowest, ?4), lowest, ?4), highest = coalesce(max(highest, ?5), highest, ?5)`,
			job.Serial, history.Name, float64(history.Points[len(history.Points)-1].Value), lowest, highest); err != nil {
			return err
		}
	}
	return nil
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

// Histories returns the named metrics of a job, or all of them, whole and sorted by name.
func (r Reader) Histories(job Job, names ...string) (histories []History, err error) {
	err = r.EachRun(job, func(run History) error {
		if len(histories) == 0 || histories[len(histories)-1].Name != run.Name {
			histories = append(histories, History{Name: run.Name})
		}
		whole := &histories[len(histories)-1]
		whole.Points = append(whole.Points, run.Points...)
		return nil
	}, names...)
	return histories, err
}

// Extremes returns the lowest and highest finite values of a job's metric, or NaN where it has none.
func (r Reader) Extremes(job Job, name string) (lowest, highest Value, err error) {
	lowest, highest = Value(math.NaN()), Value(math.NaN())
	err = r.each(func(rows *sql.Rows) error { return rows.Scan(&lowest, &highest) },
		`SELECT lowest, highest FROM metrics WHERE job_id = ? AND name = ? AND lowest IS NOT NULL`, job.Serial, name)
	return lowest, highest, err
}
