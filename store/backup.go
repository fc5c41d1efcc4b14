package store

import (
	"bufio"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"io"
	"os"
	"strconv"

	"github.com/gofrs/flock"
	"github.com/segmentio/encoding/json"

	"handcar/spec"
)

// Each job's folder has a backup of the job's rows, and the home has one of the settings and applied
// objects. They are written after every Synced change, and only Repair reads them.
//
// A backup is JSON lines: a backupHeader, a backupRow for each row, and an empty backupRow. It takes
// in every table that has a job_id column, so a migration that adds one needs no change here.

func (d JobDir) backup() string       { return d.Private("record.jsonl") }
func (h Home) settingsBackup() string { return h.path("settings.jsonl") }

type backupHeader struct {
	// Format is the number of migrations that the database had had.
	Format  int     `json:"format"`
	Written Time    `json:"written"`
	Job     spec.ID `json:"job"`
	revision
}

// revision tells a later state of a name's record from an earlier one. It is zero where there is no record.
type revision struct {
	Serial int64 `json:"serial"`
	// Events is how many the job has had. Each change of status adds one.
	Events int64 `json:"events"`
}

func (a revision) compare(b revision) int {
	return cmp.Or(cmp.Compare(a.Serial, b.Serial), cmp.Compare(a.Events, b.Events))
}

func (r Reader) revisionOf(id spec.ID) (found revision, err error) {
	err = r.sql.QueryRow(`SELECT id, (SELECT count(*) FROM events WHERE job_id = id) FROM jobs WHERE namespace = ? AND name = ?`,
		id.Namespace, id.Name).Scan(&found.Serial, &found.Events)
	if errors.Is(err, sql.ErrNoRows) {
		return revision{}, nil
	}
	return found, err
}

type backupRow struct {
	Table   string         `json:"table,omitempty"`
	Columns map[string]any `json:"columns,omitempty"`
}

// boxed is a value that JSON cannot carry bare. A real is text, since it may be infinite.
type boxed struct {
	Real string `json:"real,omitempty"`
	Blob []byte `json:"blob,omitempty"`
}

// changes is what a transaction has touched.
type changes struct {
	jobs     map[spec.ID]bool
	settings bool
}

func (c *changes) addJob(id spec.ID) {
	if c.jobs == nil {
		c.jobs = map[spec.ID]bool{}
	}
	c.jobs[id] = true
}

// backUp goes on past a failure, which leaves the earlier backup in place.
func (s *Store) backUp(changed changes) error {
	if len(changed.jobs) == 0 && !changed.settings {
		return nil
	}
	// Whoever reads last also writes last, so no backup is replaced by an older one.
	lock := flock.New(s.Home.Lock("backup"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	return s.snapshot(func(r Reader) error {
		d, err := newDumper(r)
		if err != nil {
			return err
		}
		for id := range changed.jobs {
			err = errors.Join(err, d.backUpJob(id))
		}
		if changed.settings {
			err = errors.Join(err, replaceFile(s.Home.settingsBackup(), d.settings))
		}
		return err
	})
}

// backUpMissing writes the backups that are not there, as in a home from before there were any.
func (s *Store) backUpMissing() error {
	serials, err := s.serials()
	if err != nil {
		return err
	}
	changed := changes{settings: missing(s.Home.settingsBackup())}
	for id := range serials {
		if missing(s.Home.Job(id).backup()) {
			changed.addJob(id)
		}
	}
	return s.backUp(changed)
}

// snapshot gives read the database as it is at one instant, and keeps no writer waiting.
func (s *Store) snapshot(read func(Reader) error) error {
	conn, err := s.db.Conn(context.Background())
	if err != nil {
		return err
	}
	defer conn.Close()
	r := Reader{s.Home, pinned{conn}}
	if _, err := r.sql.Exec("BEGIN DEFERRED"); err != nil {
		return err
	}
	err = read(r)
	_, endErr := r.sql.Exec("ROLLBACK")
	return errors.Join(err, endErr)
}

// pinned sends every query to one connection. A sql.Tx would too, but the driver begins those for writing.
type pinned struct{ conn *sql.Conn }

func (p pinned) Query(query string, args ...any) (*sql.Rows, error) {
	return p.conn.QueryContext(context.Background(), query, args...)
}

func (p pinned) QueryRow(query string, args ...any) *sql.Row {
	return p.conn.QueryRowContext(context.Background(), query, args...)
}

func (p pinned) Exec(query string, args ...any) (sql.Result, error) {
	return p.conn.ExecContext(context.Background(), query, args...)
}

// replaceFile makes no folder, so that it cannot bring back one that is being deleted.
func replaceFile(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	if err = write(buffered); err == nil {
		err = buffered.Flush()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}

// dumper writes backups from a database of any format.
type dumper struct {
	Reader
	format int
	// jobTables have a job_id column.
	jobTables []string
}

func newDumper(r Reader) (d dumper, err error) {
	d.Reader = r
	if d.format, err = r.format(); err != nil {
		return d, err
	}
	d.jobTables, err = collect(r, whole[string], `SELECT name FROM sqlite_schema WHERE type = 'table' AND sql GLOB '*[ (]job_id *'`)
	return d, err
}

// backUpJob does nothing for a job that has been deleted.
func (d dumper) backUpJob(id spec.ID) error {
	recorded, err := d.revisionOf(id)
	if err != nil || recorded.Serial == 0 {
		return err
	}
	_ = os.Remove(d.Home.Job(id).disposableMark()) // there is seldom one
	err = replaceFile(d.Home.Job(id).backup(), func(to io.Writer) error { return d.job(to, id, recorded) })
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// selection is the rows of a table that meet a condition.
type selection struct{ table, where string }

// job writes each row after those that it refers to.
func (d dumper) job(to io.Writer, id spec.ID, recorded revision) error {
	selections := []selection{{"resolved_runtimes", `id = (SELECT runtime_id FROM jobs WHERE id = ?)`}, {"jobs", `id = ?`}}
	for _, table := range d.jobTables {
		if table == "trials" {
			selections = append(selections, selection{"sweeps", `id = (SELECT sweep_id FROM trials WHERE job_id = ?)`})
		}
		selections = append(selections, selection{table, `job_id = ?`})
	}
	return d.write(to, backupHeader{Job: id, revision: recorded}, selections, recorded.Serial)
}

func (d dumper) settings(to io.Writer) error {
	return d.write(to, backupHeader{}, []selection{{"settings", "TRUE"}, {"objects", "TRUE"}})
}

func (d dumper) write(to io.Writer, header backupHeader, selections []selection, args ...any) error {
	lines := json.NewEncoder(to)
	header.Format, header.Written = d.format, Now()
	if err := lines.Encode(header); err != nil {
		return err
	}
	for _, selected := range selections {
		// Where the first column is an id, it gives the order in which the rows were added.
		err := d.each(func(rows *sql.Rows) error {
			columns, err := scanColumns(rows)
			if err != nil {
				return err
			}
			return lines.Encode(backupRow{selected.table, columns})
		}, `SELECT * FROM `+selected.table+` WHERE `+selected.where+` ORDER BY 1`, args...)
		if err != nil {
			return err
		}
	}
	return lines.Encode(backupRow{})
}

func scanColumns(rows *sql.Rows) (map[string]any, error) {
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values := make([]any, len(names))
	for i := range values {
		values[i] = new(any)
	}
	if err := rows.Scan(values...); err != nil {
		return nil, err
	}
	columns := make(map[string]any, len(names))
	for i, name := range names {
		switch value := (*values[i].(*any)).(type) {
		case float64:
			columns[name] = boxed{Real: strconv.FormatFloat(value, 'g', -1, 64)}
		case []byte:
			columns[name] = boxed{Blob: value}
		default:
			columns[name] = value
		}
	}
	return columns, nil
}
