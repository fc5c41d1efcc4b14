package outputs

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"handcar/runner/project"
	"handcar/store"
	"handcar/store/files"
)

// CopyTo copies the output to dest. A file that was there is replaced only by a whole copy.
func (f File) CopyTo(dest string) error {
	info, err := os.Stat(f.Location)
	if err != nil {
		return err
	}
	// A pipe or a device is written to, not replaced. /dev/stdout may lead to an ordinary file.
	if there, err := os.Stat(dest); err == nil && (!there.Mode().IsRegular() || slices.Contains([]string{"/dev", "/dev/fd"}, filepath.Dir(dest))) {
		return f.writeThrough(dest)
	}
	if err := os.MkdirAll(filepath.Dir(dest), 0o777); err != nil {
		return err
	}
	temp := filepath.Join(filepath.Dir(dest), ".handcar-"+rand.Text())
	if err := files.CopyFile(f.Location, temp, info.Mode().Perm()|0o200); err != nil {
		return err
	}
	if err = os.Chtimes(temp, info.ModTime(), info.ModTime()); err == nil {
		err = os.Rename(temp, dest)
	}
	if err != nil {
		_ = os.Remove(temp) // the first error is the one to report
	}
	return err
}

func (f File) writeThrough(dest string) error {
	from, err := os.Open(f.Location)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(dest, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

// CopyInto copies outputs into a folder, each under its path.
func CopyInto(found []File, dir string) error {
	return files.InParallel(len(found), func(i int) error { return found[i].CopyTo(filepath.Join(dir, found[i].Path)) })
}

func attemptDir(dir store.JobDir, attempt int) string {
	return filepath.Join(dir.Attempts(), fmt.Sprintf("attempt-%d", attempt))
}

// Keep copies the outputs as the given attempt left them, since the next may start over and write
// on top of them.
func Keep(dir store.JobDir, code project.Snapshot, attempt int) error {
	current, err := Current(dir, code)
	if err != nil {
		return err
	}
	return CopyInto(current, attemptDir(dir, attempt))
}

// Prune drops the copies made by Keep whose originals the next attempt did not touch after all.
func Prune(dir store.JobDir, code project.Snapshot, attempt int) error {
	current, err := Current(dir, code)
	for _, file := range current {
		kept := filepath.Join(attemptDir(dir, attempt), file.Path)
		if info, statErr := os.Stat(kept); statErr == nil && describe(file.Path, file.Kind, file.Location, info) == file {
			err = errors.Join(err, os.Remove(kept))
		}
	}
	return err
}
