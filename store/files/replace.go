package files

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const partialPrefix = ".handcar-partial-"

// Replacement is a file that takes a path's place once it is whole. Until then it has no name, so a
// kill leaves nothing behind. Where the file system has no such files it has a hidden name, and the
// next Replacement in that folder clears up after a kill.
type Replacement struct {
	*os.File
	path, partial string
	unnamed       bool
}

// Replace begins a Replacement for path. The caller defers Discard, writes, and calls Commit.
func Replace(path string, mode fs.FileMode) (*Replacement, error) {
	file, err := openUnnamed(filepath.Dir(path), mode)
	if err != nil {
		return replaceByName(path, mode)
	}
	return &Replacement{File: file, path: path, partial: partialName(path), unnamed: true}, nil
}

func partialName(path string) string {
	return filepath.Join(filepath.Dir(path), partialPrefix+rand.Text())
}

func replaceByName(path string, mode fs.FileMode) (*Replacement, error) {
	removeAbandoned(filepath.Dir(path))
	partial := partialName(path)
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return nil, err
	}
	_ = unix.Flock(int(file.Fd()), unix.LOCK_EX) // where there are no locks, nobody takes the file for abandoned either
	return &Replacement{File: file, path: path, partial: partial}, nil
}

// removeAbandoned removes the partial files whose lock is free. It spares new ones, which may not be locked yet.
func removeAbandoned(dir string) {
	entries, _ := os.ReadDir(dir) // a folder may allow writing alone
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), partialPrefix) || !entry.Type().IsRegular() {
			continue
		}
		file, err := os.OpenFile(filepath.Join(dir, entry.Name()), os.O_WRONLY, 0)
		if err != nil {
			continue
		}
		if info, err := file.Stat(); err == nil && time.Since(info.ModTime()) > time.Minute && unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			_ = os.Remove(file.Name()) // it may be another user's
		}
		file.Close()
	}
}

// Commit flushes the file to disk and gives it the path.
func (r *Replacement) Commit() error {
	if err := r.Sync(); err != nil {
		return err
	}
	if r.unnamed {
		// A link replaces nothing, so an existing file takes a second step.
		if linkUnnamed(r.File, r.path) == nil {
			return nil
		}
		if err := linkUnnamed(r.File, r.partial); err != nil {
			return err
		}
	}
	return os.Rename(r.partial, r.path)
}

// Discard closes the file, and drops it unless it was committed.
func (r *Replacement) Discard() {
	_ = os.Remove(r.partial) // mostly there is no such name
	r.Close()
}
