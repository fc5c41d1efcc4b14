package mlflow

import (
	"database/sql"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "github.com/mattn/go-sqlite3" // the driver

	"handcar/runner/metrics/source"
	"handcar/store"
)

// Database is mlflow.db, or a file named much like it. Other databases of the job's are left alone.
var Database = source.Format{
	Logger: logger,
	Matches: func(path string) bool {
		return slices.Contains([]string{".db", ".sqlite", ".sqlite3"}, filepath.Ext(path)) &&
			(strings.Contains(filepath.Base(path), "mlflow") || strings.Contains(filepath.Base(path), "mlruns"))
	},
	Open: func(path string, since store.Time) source.Reader {
		return &database{path: path, since: since, resumed: map[string]bool{}}
	},
	Pooled: true,
}

// batchRows keeps each query short, since the job cannot commit while one runs.
const batchRows = 4000

type database struct {
	path  string
	since store.Time
	// version is the file's when it was last read to its end.
	version string
	// all is how far the rows of every run have been read, which stops at the first claim.
	all     cursor
	claimed []*cursor
	// resumed holds the older runs that the job has added points to.
	resumed map[string]bool
}

// cursor holds the IDs of the last rows that were read of one run, or of all.
type cursor struct {
	run               string
	metric, parameter int64
}

// Claim implements source.Pool.
func (d *database) Claim(runID string) {
	d.claimed, d.version = append(d.claimed, &cursor{run: runID, metric: d.all.metric}), ""
}

// row is a metric's or a parameter's, with its run.
type row struct {
	id                   int64
	runID, runName, name string
	runStart, time, step int64
	number               float64
	text                 string
	isNaN                bool
}

const (
	runColumns   = `run_uuid, coalesce(runs.name, ''), coalesce(start_time, 0), key`
	metricsQuery = `SELECT metrics.rowid, ` + runColumns + `, timestamp, step, value, '', is_nan
		FROM metrics CROSS JOIN runs USING (run_uuid) WHERE metrics.rowid > ?1 AND %s ORDER BY metrics.rowid LIMIT ?2`
	parametersQuery = `SELECT params.rowid, ` + runColumns + `, 0, 0, 0, substr(value, 1, 8000), FALSE
		FROM params CROSS JOIN runs USING (run_uuid) WHERE params.rowid > ?1 AND %s ORDER BY params.rowid LIMIT ?2`
)

// currentVersion changes with every commit. It is empty if the file has gone.
func (d *database) currentVersion() (version string) {
	const changeCounter = 24 // its place in the file's header
	counter, err := source.ReadPart(d.path, changeCounter, 4)
	if err != nil || len(counter) == 0 {
		return ""
	}
	if log, err := os.Stat(d.path + "-wal"); err == nil {
		return fmt.Sprintf("%x %d %d", counter, log.Size(), log.ModTime().UnixNano())
	}
	return string(counter)
}

func (d *database) Read(to source.Sink, final bool) (more bool, err error) {
	version := d.currentVersion()
	if version == "" || version == d.version {
		return false, nil
	}
	db, err := d.open(final)
	if err != nil {
		return false, err
	}
	defer db.Close()
	cursors, room := d.claimed, batchRows
	if len(cursors) == 0 {
		cursors = []*cursor{&d.all}
	}
	for _, at := range cursors {
		metrics, parameters, err := at.fetch(db)
		// The job may see the file through a mount of its own, where locks do not reach. So what was read
		// during a commit, or before MLflow had made its tables, is read again the next time.
		if !final && (err != nil || version != d.currentVersion()) {
			return false, nil
		}
		again := d.take(to, at, metrics, parameters)
		if err != nil {
			return false, fmt.Errorf("could not be read to its end: %w", err)
		}
		if room -= len(metrics) + len(parameters); again || room <= 0 {
			return true, nil
		}
	}
	d.version = version
	return false, nil
}

// take reports whether the parameters must be read again.
func (d *database) take(to source.Sink, at *cursor, metrics, parameters []row) (again bool) {
	for _, m := range metrics {
		at.metric = m.id
		began, logged := milliseconds(m.runStart), milliseconds(m.time)
		if max(began, logged) < d.since {
			continue
		}
		if began < d.since && !d.resumed[m.runID] {
			d.resumed[m.runID], at.parameter, parameters, again = true, 0, nil, true
		}
		to.Scalar(runOf(m.runID, m.runName), []byte(m.name), store.Point{Step: m.step, Value: m.value(), Time: logged})
	}
	for _, p := range parameters {
		if at.parameter = p.id; milliseconds(p.runStart) >= d.since || d.resumed[p.runID] {
			to.Hyperparameter(runOf(p.runID, p.runName), p.name, p.text)
		}
	}
	return again
}

// value undoes how MLflow stores what SQL has no number for.
func (r row) value() store.Value {
	switch {
	case r.isNaN:
		return store.Value(math.NaN())
	case math.Abs(r.number) == math.MaxFloat64:
		return store.Value(math.Copysign(math.Inf(1), r.number))
	}
	return store.Value(r.number)
}

func (d *database) open(final bool) (*sql.DB, error) {
	mode, patience := "ro", "100"
	if final {
		patience = "10000" // other jobs may still be writing
		// A writer that was killed leaves a journal, which only a connection that may write can roll back.
		if _, err := os.Stat(d.path + "-journal"); err == nil {
			mode = "rw"
		}
	}
	address := url.URL{Scheme: "file", Path: d.path, RawQuery: "_busy_timeout=" + patience + "&mode=" + mode}
	return sql.Open("sqlite3", address.String())
}

// fetch returns the next rows, which are whole even if there is an error.
func (c *cursor) fetch(db *sql.DB) (metrics, parameters []row, err error) {
	if metrics, err = c.query(db, metricsQuery, c.metric); err != nil {
		return metrics, nil, err
	}
	parameters, err = c.query(db, parametersQuery, c.parameter)
	return metrics, parameters, err
}

func (c *cursor) query(db *sql.DB, text string, after int64) (found []row, err error) {
	ofRun := "run_uuid = ?3" // MLflow has an index on it
	if c.run == "" {
		ofRun = "?3 = ''"
	}
	rows, err := db.Query(fmt.Sprintf(text, ofRun), after, batchRows, c.run)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var r row
		if err := rows.Scan(&r.id, &r.runID, &r.runName, &r.runStart, &r.name, &r.time, &r.step, &r.number, &r.text, &r.isNaN); err != nil {
			return found, err
		}
		found = append(found, r)
	}
	return found, rows.Err()
}
