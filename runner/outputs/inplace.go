package outputs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"handcar/runner/project"
	"handcar/store"
	"handcar/store/files"
)

// closedList names what a job wrote in place, once it has ended. releasedList is that of early releases.
func closedList(dir store.JobDir) string   { return dir.Private("written-in-place") }
func releasedList(dir store.JobDir) string { return dir.Private("written") }

// A closedFile is a file of the user's project as the job left it.
type closedFile struct {
	Path  string
	Stamp files.Stamp
	Doubt string
}

// Neighbour is another job that ran in the same folder. Until is zero while it runs.
type Neighbour struct {
	Name        string
	From, Until time.Time
}

// Close fixes the list of what a job wrote in the project itself, so that nobody's later writes are taken
// for its outputs. A file written while a neighbour ran too could be either's.
func Close(dir store.JobDir, root string, neighbours []Neighbour) error {
	changed, err := project.Changed(root, dir.Private(""))
	if err != nil {
		return err
	}
	list := make([]closedFile, len(changed))
	for i, file := range changed {
		list[i] = closedFile{Path: file.Path, Stamp: files.StampOf(file.Info)}
		written := time.Unix(0, list[i].Stamp.Changed)
		for _, other := range neighbours {
			if written.After(other.From) && (other.Until.IsZero() || written.Before(other.Until)) {
				list[i].Doubt = "job " + other.Name + " was running in the same folder when it was written"
			}
		}
	}
	return files.Save(closedList(dir), list)
}

// Reopen undoes Close, for another attempt.
func Reopen(dir store.JobDir) error {
	return errors.Join(os.RemoveAll(closedList(dir)), os.RemoveAll(releasedList(dir)))
}

// inProject returns the files that the job created or changed in the user's project.
func inProject(dir store.JobDir, root string) (found []File, err error) {
	add := func(name string, doubt func(fs.FileInfo) string) {
		if info, err := os.Stat(filepath.Join(root, name)); err == nil && info.Mode().IsRegular() {
			file := describe(name, InWorkDir, filepath.Join(root, name), info)
			file.InProject, file.Doubt = name, doubt(info)
			found = append(found, file)
		}
	}
	const replaced = "it has changed after the job ended"
	var list []closedFile
	if err = files.Load(closedList(dir), &list); !errors.Is(err, fs.ErrNotExist) {
		for _, file := range list {
			add(file.Path, func(info fs.FileInfo) string {
				if now := files.StampOf(info); now.Size != file.Stamp.Size || now.Modified != file.Stamp.Modified {
					return replaced
				}
				return file.Doubt
			})
		}
		return found, err
	}
	if closed, err := os.Stat(releasedList(dir)); err == nil {
		names, err := os.ReadFile(releasedList(dir))
		for name := range strings.SplitSeq(string(names), "\x00") {
			add(name, func(info fs.FileInfo) string {
				if info.ModTime().After(closed.ModTime()) {
					return replaced
				}
				return ""
			})
		}
		return found, err
	}
	changed, err := project.Changed(root, dir.Private(""))
	for _, file := range changed {
		add(file.Path, func(fs.FileInfo) string { return "" })
	}
	return found, err
}
