package outputs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"handcar/runner/project"
	"handcar/store"
	"handcar/store/files"
)

// closedList names what a job wrote in place, once it has ended.
func closedList(dir store.JobDir) string { return dir.Private("written") }

// Close fixes the list of what a job wrote in the project itself, so that the user's later edits
// are not taken for its outputs.
func Close(dir store.JobDir, root string) error {
	changed, err := project.Changed(dir.Private(""), root)
	if err != nil {
		return err
	}
	var list strings.Builder
	for _, file := range changed {
		list.WriteString(file.Path + "\x00")
	}
	return files.WriteAtomic(closedList(dir), []byte(list.String()))
}

// Reopen undoes Close, for another attempt.
func Reopen(dir store.JobDir) error { return os.RemoveAll(closedList(dir)) }

// written returns the files that the job created or changed under root.
func written(dir store.JobDir, root string) ([]files.Found, error) {
	list, err := os.ReadFile(closedList(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return project.Changed(dir.Private(""), root)
	}
	var found []files.Found
	for name := range strings.SplitSeq(string(list), "\x00") {
		if info, err := os.Stat(filepath.Join(root, name)); err == nil && info.Mode().IsRegular() {
			found = append(found, files.Found{Path: name, Info: info})
		}
	}
	return found, err
}
