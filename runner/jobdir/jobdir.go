// Package jobdir moves jobs' folders into and out of the home.
package jobdir

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"handcar/runner/launch"
	"handcar/spec"
	"handcar/store"
)

// vacate frees a name that no record has. It returns where results found there have gone, if any.
func vacate(home store.Home, id spec.ID) (kept string, err error) {
	dir := home.Job(id)
	if !dir.HoldsAJob() {
		_, err = Discard(home, id)
		return "", err
	}
	kept = string(dir) + "_unrecorded_" + strings.ToLower(rand.Text()[:6])
	return kept, os.Rename(string(dir), kept)
}

// NewTrash returns an unused path for files on their way out. gc removes what a kill leaves there.
func NewTrash(home store.Home) string { return filepath.Join(home.Temp(), "deleted-"+rand.Text()) }

// Discard moves a job's folder, if it has one, to where nothing refers to it.
func Discard(home store.Home, id spec.ID) (moved string, err error) {
	dir := home.Job(id)
	moved = NewTrash(home)
	if err := os.Rename(string(dir), moved); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	launch.Cleanup(dir.Workspace(""))
	return moved, nil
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
	// If this process is killed before it commits, the folder must not pass for one whose record is lost.
	if prepared.HoldsAJob() {
		prepared.MarkDisposable()
	}
	if err := os.Rename(string(*prepared), string(dir)); err != nil {
		return "", err
	}
	*prepared = dir
	return kept, nil
}
