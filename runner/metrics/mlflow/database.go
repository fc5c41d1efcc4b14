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
	// lastMetric and lastParameter are the IDs of the last rows that were read.
	lastMetric, lastParameter int64
	// resumed holds the older runs that the job has added points to.
	resumed map[string]bool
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
		FROM metrics CROSS JOIN runs USING (run_uuid) WHERE metrics.rowid > ? ORDER BY metrics.rowid LIMIT ?`
	parametersQuery = `SELECT params.rowid, ` + runColumns + `, 0, 0, 0, substr(value, 1, 8000), FALSE
		FROM params CROSS JOIN runs USING (run_uuid) WHERE params.rowid > ? ORDER BY params.rowid LIMIT ?`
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
	metrics, parameters, err := d.fetch(final)
	// The job may see the file through a mount of its own, where locks do not reach. So what was read
	// during a commit, or before MLflow had made its tables, is read again the next time.
	if !final && (err != nil || version != d.currentVersion()) {
		return false, nil
	}
	for _, m := range metrics {
		d.lastMetric = m.id
		began, logged := milliseconds(m.runStart), milliseconds(m.time)
		if max(began, logged) < d.since {
			continue
		}
		if began < d.since && !d.resumed[m.runID] {
			d.resumed[m.runID], d.lastParameter, parameters, more = true, 0, nil, true
		}
		to.Scalar(runOf(m.runID, m.runName), []byte(m.name), store.Point{Step: m.step, Value: m.value(), Time: logged})
	}
	for _, p := range parameters {
		if d.lastParameter = p.id; milliseconds(p.runStart) >= d.since || d.resumed[p.runID] {
			to.Hyperparameter(runOf(p.runID, p.runName), p.name, p.text)
		}
	}
	if err != nil {
		return false, fmt.Errorf("could not be read to its end: %w", err)
	}
	if more = more || len(metrics) == batchRows || len(parameters) == batchRows; !more {
		d.version = version
	}
	return more, nil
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

// fetch returns the next rows, which are whole even if there is an error.
func (d *database) fetch(final bool) (metrics, parameters []row, err error) {
	// A writer that was killed leaves a journal, which only a connection that may write can roll back.
	mode := "ro"
	if _, err := os.Stat(d.path + "-journal"); err == nil && final {
		mode = "rw"
	}
	address := url.URL{Scheme: "file", Path: d.path, RawQuery: "_busy_timeout=100&mode=" + mode}
	db, err := sql.Open("sqlite3", address.String())
	if err != nil {
		return nil, nil, err
	}
	defer db.Close()
	if metrics, err = query(db, metricsQuery, d.lastMetric); err != nil {
		return metrics, nil, err
	}
	parameters, err = query(db, parametersQuery, d.lastParameter)
	return metrics, parameters, err
}

func query(db *sql.DB, text string, after int64) (found []row, err error) {
	rows, err := db.Query(text, after, batchRows)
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
