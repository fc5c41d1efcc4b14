package store

import (
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
)

// Point is one value of a metric.
type Point struct {
	Step  int64 `json:"step"`
	Value Value `json:"value"`
	// Time is the logger's own wall time, or else when Handcar read the value.
	Time Time `json:"time"`
	// Attempt counts from 1. It is 0 for usage samples, and for points stored before attempts were told apart.
	Attempt int32 `json:"attempt,omitempty"`
	// StartsOver marks an attempt's first point if the job gave it no step, since nothing then shows
	// that the attempt builds on earlier points.
	StartsOver bool `json:"startsOver,omitempty"`
}

// History is points of one metric, in the order that they were reported.
type History struct {
	Name   string
	Points []Point
	// Source is for AddPoints, which keeps it as the Metric's.
	Source string
}

const (
	pointSize = 24
	// A row is topped up while it is short, which keeps a slow job's rows few, and cut where it is
	// long, which keeps a reader's memory flat.
	shortRow, longRow = 128, 4096
)

// AddPoints appends to the job's metrics. By itself it wakes no watcher: saving the record does.
func (tx *Tx) AddPoints(job Job, histories []History) error {
	defer func(wrote bool) { tx.wrote = wrote }(tx.wrote)
	for _, history := range histories {
		for rest := history.Points; len(rest) > 0; {
			length := 1
			for length < min(len(rest), longRow) && rest[length].Attempt == rest[0].Attempt && !rest[length].StartsOver {
				length++
			}
			if err := tx.addRow(job, history.Name, history.Source, rest[:length]); err != nil {
				return err
			}
			rest = rest[length:]
		}
	}
	return nil
}

func (tx *Tx) addRow(job Job, name, source string, points []Point) error {
	packed, bounds := make([]byte, 0, pointSize*len(points)), noBounds()
	for _, point := range points {
		for _, word := range [...]uint64{uint64(point.Step), math.Float64bits(float64(point.Value)), uint64(point.Time)} {
			packed = binary.LittleEndian.AppendUint64(packed, word)
		}
		bounds.include(point.Value)
	}
	var lastRow, lastSize int64
	var lastAttempt int32
	err := tx.sql.QueryRow(`SELECT id, length(packed), attempt FROM points WHERE job_id = ? AND name = ? ORDER BY id DESC LIMIT 1`,
		job.Serial, name).Scan(&lastRow, &lastSize, &lastAttempt)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	first := points[0]
	continues := lastRow != 0 && first.Attempt == lastAttempt && !first.StartsOver
	if continues && lastSize < shortRow*pointSize {
		_, err = tx.exec(`UPDATE points SET packed = CAST(packed || ? AS BLOB) WHERE id = ?`, packed, lastRow)
	} else {
		_, err = tx.exec(`INSERT INTO points (job_id, name, packed, attempt, starts_over) VALUES (?, ?, ?, ?, ?)`,
			job.Serial, name, packed, first.Attempt, first.StartsOver)
	}
	if err != nil {
		return err
	}
	_, err = tx.exec(`
		INSERT INTO metrics (job_id, name, last, lowest, highest, source) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
		ON CONFLICT DO UPDATE SET last = ?3, source = ?6,
			lowest = coalesce(min(lowest, ?4), lowest, ?4), highest = coalesce(max(highest, ?5), highest, ?5)`,
		job.Serial, name, points[len(points)-1].Value, bounds.Lowest, bounds.Highest, source)
	if err != nil || continues || lastRow == 0 {
		return err
	}
	return tx.summarize(job, name)
}

// DropPoints removes a metric's points of this attempt and of later ones.
func (tx *Tx) DropPoints(job Job, name string, attempt int) error {
	if _, err := tx.exec(`DELETE FROM points WHERE job_id = ? AND name = ? AND attempt >= ?`, job.Serial, name, attempt); err != nil {
		return err
	}
	return tx.summarize(job, name)
}

// RenameMetric moves a metric's points to another name, where they follow any of earlier attempts.
func (tx *Tx) RenameMetric(job Job, from, to string) error {
	for _, statement := range []string{"UPDATE points", "UPDATE OR REPLACE metrics"} {
		if _, err := tx.exec(statement+` SET name = ? WHERE job_id = ? AND name = ?`, to, job.Serial, from); err != nil {
			return err
		}
	}
	return tx.summarize(job, to)
}

// summarize works out a metric's last value and bounds anew from its points.
func (tx *Tx) summarize(job Job, name string) error {
	var last *Value
	bounds := noBounds()
	err := tx.EachStanding(job, name, func(point Point) {
		bounds.include(point.Value)
		last = &point.Value
	})
	switch {
	case err != nil:
	case last == nil:
		_, err = tx.exec(`DELETE FROM metrics WHERE job_id = ? AND name = ?`, job.Serial, name)
	default:
		_, err = tx.exec(`UPDATE metrics SET last = ?, lowest = ?, highest = ? WHERE job_id = ? AND name = ?`,
			*last, bounds.Lowest, bounds.Highest, job.Serial, name)
	}
	return err
}

// EachRun visits the job's points a few thousand at a time, by name and then in order, in memory that
// does not grow with them. With no names it visits every metric. visit must not keep the points.
func (r Reader) EachRun(job Job, visit func(History) error, names ...string) error {
	wanted, err := json.Marshal(names)
	if err != nil {
		return err
	}
	var run History
	return r.each(func(rows *sql.Rows) error {
		var packed sql.RawBytes
		var point Point
		if err := rows.Scan(&run.Name, &packed, &point.Attempt, &point.StartsOver); err != nil {
			return err
		}
		for run.Points = run.Points[:0]; len(packed) >= pointSize; packed = packed[pointSize:] {
			word := func(i int) uint64 { return binary.LittleEndian.Uint64(packed[8*i:]) }
			point.Step, point.Value, point.Time = int64(word(0)), Value(math.Float64frombits(word(1))), Time(word(2))
			run.Points, point.StartsOver = append(run.Points, point), false
		}
		return visit(run)
	}, `
		SELECT name, packed, attempt, starts_over FROM points
		WHERE job_id = ? AND (? AND name NOT GLOB ? OR name IN (SELECT value FROM json_each(?))) ORDER BY name, id`,
		job.Serial, len(names) == 0, PendingPrefix+"*", string(wanted))
}

// EachStanding visits, in order, the points of a metric that the job's latest attempt stands on. An
// attempt that begins at some step abandons what earlier ones reported from that step on.
func (r Reader) EachStanding(job Job, name string, visit func(Point)) error {
	// The points of an attempt are abandoned from its step in this map.
	abandonedFrom := map[int32]int64{}
	var attempts []int32
	err := r.each(func(rows *sql.Rows) error {
		var attempt int32
		var startsOver bool
		var firstStep []byte
		if err := rows.Scan(&attempt, &startsOver, &firstStep); err != nil || len(firstStep) < 8 {
			return err
		}
		step := int64(binary.LittleEndian.Uint64(firstStep))
		if startsOver {
			step = math.MinInt64
		}
		for _, earlier := range attempts {
			abandonedFrom[earlier] = min(abandonedFrom[earlier], step)
		}
		abandonedFrom[attempt], attempts = math.MaxInt64, append(attempts, attempt)
		return nil
	}, `
		SELECT attempt, starts_over, substr(packed, 1, 8) FROM points
		WHERE id IN (SELECT min(id) FROM points WHERE job_id = ? AND name = ? GROUP BY attempt) ORDER BY id`, job.Serial, name)
	if err != nil {
		return err
	}
	return r.EachRun(job, func(run History) error {
		for _, point := range run.Points {
			if from, known := abandonedFrom[point.Attempt]; !known || point.Step < from || from == math.MaxInt64 {
				visit(point)
			}
		}
		return nil
	}, name)
}
