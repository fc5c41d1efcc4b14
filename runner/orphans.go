package runner

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handcar/spec"
	"handcar/store"
)

// A job folder without a record was left by a submit or delete that was killed, or else its record is
// lost. Only the first kind may be removed.

func deletedMark(dir store.JobDir) string { return dir.Private("deleted") }

// markDeleted comes before the record goes. It may fail, as on a full disk, where a delete must work.
func markDeleted(dir store.JobDir) { _ = os.WriteFile(deletedMark(dir), nil, 0o600) }

// holdsResults reports whether anything ran in the folder, and nobody asked to delete it.
func holdsResults(dir store.JobDir) bool {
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

// vacateFolder frees a name that no record has. It returns where results found there have gone, if any.
func vacateFolder(home store.Home, id spec.ID) (kept string, err error) {
	dir := home.Job(id)
	if !holdsResults(dir) {
		_, err = discardFolder(home, id)
		return "", err
	}
	kept = string(dir) + "_unrecorded_" + strings.ToLower(rand.Text()[:6])
	return kept, os.Rename(string(dir), kept)
}

// jobFolders lists the folders that are there, whatever the records say.
func jobFolders(home store.Home) (ids []spec.ID, err error) {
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
func (r *Runner) Unrecorded() (paths []string, err error) {
	ids, err := jobFolders(r.Home)
	for _, id := range ids {
		if _, err := r.Job(id); errors.Is(err, store.ErrNotFound) && holdsResults(r.Home.Job(id)) {
			paths = append(paths, string(r.Home.Job(id)))
		}
	}
	return paths, err
}
