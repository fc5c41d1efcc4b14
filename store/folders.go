package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"handcar/spec"
)

// A job's folder can be there without a record. Either a submit, import or delete was killed, and the folder
// may be removed, or the record is lost, and the folder may hold the only copy of a result.

// JobFolders lists the folders that are there, whatever the records say.
func (h Home) JobFolders() (ids []spec.ID, err error) {
	namespaces, err := os.ReadDir(h.Jobs())
	for _, namespace := range namespaces {
		if !namespace.IsDir() && namespace.Type() != fs.ModeSymlink {
			continue
		}
		names, err := os.ReadDir(filepath.Join(h.Jobs(), namespace.Name()))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, name := range names {
			if !name.Type().IsRegular() {
				ids = append(ids, spec.ID{Namespace: namespace.Name(), Name: name.Name()})
			}
		}
	}
	return ids, err
}

// MarkDisposable says that the folder may be removed if it has no record: it is being deleted, or has
// yet to be recorded. The record's next backup takes the mark away. Marking may fail, as on a full
// disk, where a delete must still work.
func (d JobDir) MarkDisposable() { _ = os.WriteFile(d.disposableMark(), nil, 0o600) }

func (d JobDir) disposableMark() string { return d.Private("deleted") }

// HoldsAJob reports whether the folder's job was accepted or has run, and nobody asked to delete it.
func (d JobDir) HoldsAJob() bool {
	if _, err := os.Stat(d.disposableMark()); err == nil {
		return false
	}
	// What cannot be read may hold anything.
	if !missing(d.backup()) {
		return true
	}
	entries, _ := os.ReadDir(string(d)) // it need not exist
	for _, entry := range entries {
		if path := d.path(entry.Name()); path != d.Logs() && path != d.Private("") {
			return true
		}
	}
	logs, _ := os.ReadDir(d.Logs()) // nor need this
	return len(logs) > 0
}

// Unrecorded lists the folders that hold a job whose record is lost.
func (r Reader) Unrecorded() (lost []spec.ID, err error) {
	folders, err := r.Home.JobFolders()
	if err != nil {
		return nil, err
	}
	serials, err := r.serials()
	if err != nil {
		return nil, err
	}
	for _, id := range folders {
		if serials[id] != 0 || !r.Home.Job(id).HoldsAJob() {
			continue
		}
		// It may have been recorded since the serials were read.
		if _, err := r.Job(id); errors.Is(err, ErrNotFound) {
			lost = append(lost, id)
		}
	}
	return lost, nil
}

// serials gives the serial of every recorded job.
func (r Reader) serials() (map[spec.ID]int64, error) {
	type key struct {
		spec.ID
		Serial int64
	}
	jobs, err := collect(r, func(job *key) []any { return []any{&job.Namespace, &job.Name, &job.Serial} }, `SELECT namespace, name, id FROM jobs`)
	serials := make(map[spec.ID]int64, len(jobs))
	for _, job := range jobs {
		serials[job.ID] = job.Serial
	}
	return serials, err
}
