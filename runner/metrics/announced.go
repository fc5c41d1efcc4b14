package metrics

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"handcar/runner/metrics/source"
	"handcar/store/files"
)

// announcements is the list in which amended loggers name their files. These are certainly the job's own,
// so they are read even where it would not do to search, as in a folder that other jobs log to.
type announcements struct {
	list source.Tail
	// awaited are files that have been named, and are yet to be written.
	awaited []string
	// inReach is set once a file that other jobs could write too has been opened.
	inReach bool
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
			_, private := files.Within(string(c.reader.Home.Job(c.config.Job.ID)), path)
			found, a.inReach = append(found, file), a.inReach || !private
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

// doubtSharedFiles looks for files that a job which ran meanwhile has named too. tensorboardX names its
// files by the second, and two Lightning jobs may take the same version.
func (c *Collector) doubtSharedFiles() error {
	if !c.loggers.announced.inReach {
		return nil
	}
	others, err := c.reader.JobsSince(c.config.Job, c.config.Start.Time)
	for _, other := range others {
		list := source.Tail{Path: c.config.Announcements(c.reader.Home.Job(other))}
		for more := true; more; {
			more, _ = list.Lines(false, func(line []byte) { // most jobs have no list
				if path := c.asSearched(string(line)); c.loggers.known[path] {
					c.doubtFile(path, other.Name)
				}
			})
		}
	}
	return err
}

func (c *Collector) doubtFile(path, otherJob string) {
	c.remark(fmt.Sprintf("job %s also logged to %s, so the values from there are not ranked; give each job a folder of its own", otherJob, filepath.Dir(path)))
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, m := range c.metrics {
		for run := range m.byRun {
			if strings.HasPrefix(run.id, path+"#") { // as in source.Tail's ID
				m.mixedWith = otherJob
			}
		}
	}
}
