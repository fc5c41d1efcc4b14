// Package jobdir moves jobs' folders into and out of the home.
//
// A folder without a record was left by a submit or delete that was killed, or else its record is lost.
// Only the first kind may be removed.
package jobdir

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handcar/runner/launch"
	"handcar/spec"
	"handcar/store"
)

func deletedMark(dir store.JobDir) string { return dir.Private("deleted") }

// MarkDeleted comes before the record goes. It may fail, as on a full disk, where a delete must work.
func MarkDeleted(dir store.JobDir) { _ = os.WriteFile(deletedMark(dir), nil, 0o600) }

// HoldsResults reports whether anything ran in the folder, and nobody asked to delete it.
func HoldsResults(dir store.JobDir) bool {
	if _, err := os.Stat(deletedMark(dir)); err == nil {
		return false
	}
	entries, err := os.ReadDir(string(dir))
	logs, _ := os.ReadDir(dir.Logs()) // it need not exist
	return errors.Is(err, fs.ErrPermission) || len(logs) > 0 || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		path := filepath.Join(string(dir), entry.Name())
		return path != dir.Logs() && path != dir.Private("")
	})
}

// vacate frees a name that no record has. It returns where results found there have gone, if any.
func vacate(home store.Home, id spec.ID) (kept string, err error) {
	dir := home.Job(id)
	if !HoldsResults(dir) {
		_, err = Discard(home, id)
		return "", err
	}
	kept = string(dir) + "_unrecorded_" + strings.ToLower(rand.Text()[:6])
	return kept, os.Rename(string(dir), kept)
}

// List returns the folders that are there, whatever the records say.
func List(home store.Home) (ids []spec.ID, err error) {
	namespaces, err := os.ReadDir(home.Jobs())
	for _, namespace := range namespaces {
		names, _ := os.ReadDir(filepath.Join(home.Jobs(), namespace.Name())) // a stray file holds no jobs
		for _, name := range names {
			ids = append(ids, spec.ID{Namespace: namespace.Name(), Name: name.Name()})
		}
	}
	return ids, err
}

// Unrecorded returns the folders that hold the results of jobs whose records are lost.
func Unrecorded(r store.Reader) (paths []string, err error) {
	ids, err := List(r.Home)
	for _, id := range ids {
		if _, err := r.Job(id); errors.Is(err, store.ErrNotFound) && HoldsResults(r.Home.Job(id)) {
			paths = append(paths, string(r.Home.Job(id)))
		}
	}
	return paths, err
}

// Discard moves a job's folder, if it has one, to where nothing refers to it.
func Discard(home store.Home, id spec.ID) (moved string, err error) {
	dir := home.Job(id)
	moved = filepath.Join(home.Temp(), "deleted-"+rand.Text())
	if err := os.Rename(string(dir), moved); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	launch.Cleanup(dir.Workspace(""))
	return moved, nil
}

// RemoveTree also removes folders that a job made read-only.
func RemoveTree(root string) error {
	if os.RemoveAll(root) == nil {
		return nil
	}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // the removal below reports what is still in the way
		}
		return nil
	})
	return os.RemoveAll(root)
}

// Adopt makes a prepared folder the job's. It returns where it moved any results that were in the way.
func Adopt(home store.Home, prepared *store.JobDir, id spec.ID) (kept string, err error) {
	dir := home.Job(id)
	if kept, err = vacate(home, id); err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(string(dir)), 0o700); err != nil {
		return "", err
	}
	if err := os.Rename(string(*prepared), string(dir)); err != nil {
		return "", err
	}
	*prepared = dir
	return kept, nil
}
