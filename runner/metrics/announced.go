package metrics

import (
	"path/filepath"
	"slices"

	"handcar/runner/metrics/source"
	"handcar/store/files"
)

// announcements is the list in which amended loggers name their files. These are certainly the job's own,
// so they are read even where it would not do to search, as in a folder that other jobs log to.
type announcements struct {
	list source.Tail
	// awaited are files that have been named, and are yet to be written.
	awaited []string
}

// announcedFiles returns those that have been written since the last call, in the order of the list.
func (c *Collector) announcedFiles() (found []*loggerFile) {
	a := &c.loggers.announced
	for more := a.list.Path != ""; more; {
		// Without the list, the files that a search finds are still read.
		more, _ = a.list.Lines(false, func(line []byte) {
			if len(a.awaited) < maxLoggerFiles {
				a.awaited = append(a.awaited, c.asSearched(string(line)))
			}
		})
	}
	outside := &Folder{}
	a.awaited = slices.DeleteFunc(a.awaited, func(path string) bool {
		if c.loggers.known[path] {
			return true
		}
		file := c.loggerFileAt(outside, path)
		if file != nil {
			found = append(found, file)
		}
		return file != nil
	})
	return found
}

// asSearched spells a path that has no links as a search would, so that the file is read only once.
func (c *Collector) asSearched(path string) string {
	for _, folder := range c.config.Folders {
		resolved, err := filepath.EvalSymlinks(folder.Path)
		if rel, inside := files.Within(resolved, path); err == nil && inside {
			return folder.Path + "/" + rel
		}
	}
	return path
}
