package outputs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"handcar/runner/project"
	"handcar/store"
	"handcar/store/files"
)

func attemptDir(dir store.JobDir, attempt int) string {
	return filepath.Join(dir.Attempts(), fmt.Sprintf("attempt-%d", attempt))
}

// Keep copies the outputs as the given attempt left them, since the next may start over and write
// on top of them.
func Keep(dir store.JobDir, code project.Snapshot, attempt int) error {
	current, err := Current(dir, code)
	if err != nil || len(current) == 0 {
		return err
	}
	// Each copy is made aside, so that a kill leaves none half written.
	staging := dir.Private("keeping")
	if err := errors.Join(os.RemoveAll(staging), os.Mkdir(staging, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	err = files.InParallel(len(current), func(i int) error {
		file, temp := current[i], filepath.Join(staging, fmt.Sprint(i))
		if file.Doubt != "" {
			return nil
		}
		kept := filepath.Join(attemptDir(dir, attempt), file.Path)
		if err := errors.Join(files.CopyFile(file.Location, temp, file.Mode|0o200), os.MkdirAll(filepath.Dir(kept), 0o777)); err != nil {
			return err
		}
		if err := os.Chtimes(temp, file.Modified.Time(), file.Modified.Time()); err != nil {
			return err
		}
		return os.Rename(temp, kept)
	})
	if err != nil {
		return err
	}
	return files.SyncTree(dir.Attempts())
}

// Prune drops the copies made by Keep whose originals the next attempt did not touch after all.
func Prune(dir store.JobDir, code project.Snapshot, attempt int) error {
	current, err := Current(dir, code)
	for _, file := range current {
		kept := filepath.Join(attemptDir(dir, attempt), file.Path)
		if info, statErr := os.Stat(kept); statErr == nil && info.Size() == file.Size && info.ModTime().UnixMicro() == int64(file.Modified) {
			err = errors.Join(err, os.Remove(kept))
		}
	}
	return err
}
