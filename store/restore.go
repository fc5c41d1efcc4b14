package store

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
)

// restorer puts backups into a database.
type restorer struct {
	*Tx
	// sweeps has, for each sweep that it has added, when the backup of that row was written.
	sweeps map[int64]Time
}

func newRestorer(tx *Tx) restorer { return restorer{tx, map[int64]Time{}} }

func readBackupHeader(path string) (header backupHeader, err error) {
	file, err := os.Open(path)
	if err != nil {
		return header, err
	}
	defer file.Close()
	err = json.NewDecoder(file).Decode(&header)
	return header, err
}

// restoreFile adds all of a backup or none of it.
func (r restorer) restoreFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := r.sql.Exec("SAVEPOINT backup"); err != nil {
		return err
	}
	end := "RELEASE backup"
	if err = r.restore(file); err != nil {
		end = "ROLLBACK TO backup; " + end
	}
	_, endErr := r.sql.Exec(end)
	return errors.Join(err, endErr)
}

func (r restorer) restore(backup io.Reader) error {
	lines := json.NewDecoder(backup)
	var header backupHeader
	if err := lines.Decode(&header); err != nil {
		return err
	}
	if header.Format == newestFormat() {
		return r.addRows(header, lines)
	}
	upgraded, err := upgradeBackup(header, lines)
	if err != nil {
		return err
	}
	return r.restore(upgraded)
}

// upgradeBackup takes the rows through the migrations that they have missed, in a database in memory.
func upgradeBackup(header backupHeader, lines *json.Decoder) (io.Reader, error) {
	if header.Format < 1 || header.Format > newestFormat() {
		return nil, unknownFormat(header.Format)
	}
	db, err := sql.Open("sqlite3", ":memory:")
	if err != nil {
		return nil, err
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection would have a database of its own
	tx := &Tx{Reader: Reader{sql: db}}
	if err := tx.migrate(0, header.Format); err != nil {
		return nil, err
	}
	if err := newRestorer(tx).addRows(header, lines); err != nil {
		return nil, err
	}
	if err := tx.migrate(header.Format, newestFormat()); err != nil {
		return nil, err
	}
	d, err := newDumper(tx.Reader)
	if err != nil {
		return nil, err
	}
	upgraded := &bytes.Buffer{}
	if header.Serial == 0 {
		return upgraded, d.settings(upgraded)
	}
	return upgraded, d.job(upgraded, header.Job, header.revision)
}

// addRows replaces any record of the job. It gives a row a new id where its own is taken, and makes the later rows refer to that.
func (r restorer) addRows(header backupHeader, lines *json.Decoder) error {
	if _, err := r.exec(`DELETE FROM jobs WHERE namespace = ? AND name = ?`, header.Job.Namespace, header.Job.Name); err != nil {
		return err
	}
	references := map[string]any{}
	for {
		table, row, err := decodeRow(lines)
		if err != nil || table == "" {
			return err
		}
		for column, id := range references {
			if _, refers := row[column]; refers {
				row[column] = id
			}
		}
		switch table {
		case "resolved_runtimes":
			references["runtime_id"], err = r.addRuntime(row)
		case "sweeps":
			references["sweep_id"], err = r.addSweep(row, header.Written)
		case "jobs":
			references["job_id"], err = r.addKeepingID(table, row)
		default:
			if row["sweep_id"] != noSweep {
				delete(row, "id")
				err = r.insert("INSERT OR REPLACE", table, row) // a trigger may have added it
			}
		}
		if err != nil {
			return err
		}
	}
}

func (r restorer) addRuntime(row map[string]any) (id int64, err error) {
	delete(row, "id")
	if err := r.insert("INSERT OR IGNORE", "resolved_runtimes", row); err != nil {
		return 0, err
	}
	err = r.sql.QueryRow(`SELECT id FROM resolved_runtimes WHERE digest = ?`, row["digest"]).Scan(&id)
	return id, err
}

// noSweep stands for a sweep whose name another has taken. Its trials come back as plain jobs.
const noSweep = int64(-1)

// addSweep keeps the newest of the copies that the sweep's trials hold.
func (r restorer) addSweep(row map[string]any, written Time) (id int64, err error) {
	var created int64
	err = r.sql.QueryRow(`SELECT id, created_at FROM sweeps WHERE namespace = ? AND name = ?`, row["namespace"], row["name"]).Scan(&id, &created)
	switch earlier, restored := r.sweeps[id]; {
	case errors.Is(err, sql.ErrNoRows):
		id, err = r.addKeepingID("sweeps", row)
	case err != nil:
	case row["created_at"] != created:
		return noSweep, nil
	case restored && written > earlier:
		row["id"] = id
		names, marks, values := splitRow(row)
		_, err = r.exec(`UPDATE sweeps SET (`+names+`) = (`+marks+`) WHERE id = ?`, append(values, id)...)
	default:
		return id, nil
	}
	r.sweeps[id] = written
	return id, err
}

// addKeepingID is for the tables whose ids give the order of submission.
func (r restorer) addKeepingID(table string, row map[string]any) (id int64, err error) {
	err = r.sql.QueryRow(`SELECT iif(EXISTS (SELECT * FROM `+table+` WHERE id = ?1), (SELECT max(id) + 1 FROM `+table+`), ?1)`, row["id"]).Scan(&id)
	if err != nil {
		return 0, err
	}
	row["id"] = id
	return id, r.insert("INSERT", table, row)
}

func (r restorer) insert(verb, table string, row map[string]any) error {
	names, marks, values := splitRow(row)
	_, err := r.exec(verb+` INTO `+quoteName(table)+` (`+names+`) VALUES (`+marks+`)`, values...)
	return err
}

// splitRow returns the parts of a statement that names a row's columns and takes its values.
func splitRow(row map[string]any) (names, marks string, values []any) {
	var quoted []string
	for _, name := range slices.Sorted(maps.Keys(row)) {
		quoted, values = append(quoted, quoteName(name)), append(values, row[name])
	}
	return strings.Join(quoted, ", "), strings.TrimSuffix(strings.Repeat("?, ", len(row)), ", "), values
}

func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// decodeRow returns no table at the line that ends a backup.
func decodeRow(lines *json.Decoder) (table string, row map[string]any, err error) {
	var line struct {
		Table   string
		Columns map[string]json.RawMessage
	}
	if err := lines.Decode(&line); err != nil {
		return "", nil, fmt.Errorf("it is cut short or garbled: %w", err)
	}
	row = map[string]any{}
	for name, text := range line.Columns {
		if row[name], err = decodeValue(text); err != nil {
			return "", nil, err
		}
	}
	return line.Table, row, nil
}

func decodeValue(text json.RawMessage) (any, error) {
	switch text[0] {
	case 'n':
		return nil, nil
	case '"':
		var value string
		err := json.Unmarshal(text, &value)
		return value, err
	case '{':
		value := boxed{Blob: []byte{}}
		if err := json.Unmarshal(text, &value); err != nil || value.Real == "" {
			return value.Blob, err
		}
		return strconv.ParseFloat(value.Real, 64)
	}
	return strconv.ParseInt(string(text), 10, 64)
}
