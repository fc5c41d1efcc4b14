package metrics

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"handcar/runner/metrics/mlflow"
	"handcar/runner/metrics/source"
	"handcar/store/files"
)

// announcements is the list in which amended loggers name their files. These are certainly the job's own,
// so they are read even where it would not do to search, as in a folder that other jobs log to.
type announcements struct {
	list source.Tail
	// awaited have been named, and are yet to be written.
	awaited []announcement
	// taken are those that have been written.
	taken map[announcement]bool
	// inReach is set once a file that other jobs could write too has been opened.
	inReach bool
}

// announcement is a line of the list: a path, and for MLflow a NUL and the ID of the run that the job logs to there.
type announcement struct{ path, run string }

func (c *Collector) eachAnnouncement(list *source.Tail, visit func(announcement)) {
	for more := list.Path != ""; more; {
		// Most jobs have no list. Without it, the files that a search finds are still read.
		more, _ = list.Lines(false, func(line []byte) {
			path, run, _ := strings.Cut(string(line), "\x00")
			visit(announcement{c.asSearched(path), run})
		})
	}
}

// openAnnounced opens those that have been written since the last call, in the order of the list.
func (c *Collector) openAnnounced() {
	a := &c.loggers.announced
	c.eachAnnouncement(&a.list, func(next announcement) {
		if len(a.awaited)+len(a.taken) < maxLoggerFiles {
			a.awaited = append(a.awaited, next)
		}
	})
	if a.taken == nil {
		a.taken = map[announcement]bool{}
	}
	a.awaited = slices.DeleteFunc(a.awaited, func(next announcement) bool {
		if !a.taken[next] && !c.takeAnnounced(next) {
			return false
		}
		_, private := files.Within(string(c.reader.Home.Job(c.config.Job.ID)), next.path)
		a.taken[next], a.inReach = true, a.inReach || !private
		return true
	})
}

// takeAnnounced reports whether the file has been written.
func (c *Collector) takeAnnounced(named announcement) bool {
	l, isNamed := &c.loggers, func(f *loggerFile) bool { return f.path == named.path }
	if !l.known[named.path] {
		format := formatOf(named.path)
		if format == nil && named.run != "" {
			format = &mlflow.Database // by whatever name
		}
		file := c.loggerFileAt(&Folder{}, named.path, format)
		if file == nil {
			return false
		}
		if c.openAll([]*loggerFile{file}); !format.Pooled {
			return true
		}
	}
	if i := slices.IndexFunc(l.leftOut, isNamed); i >= 0 {
		l.leftOut[i].withdrawComplaint()
		l.open, l.leftOut = append(l.open, l.leftOut[i]), slices.Delete(l.leftOut, i, i+1)
	}
	if i := slices.IndexFunc(l.open, isNamed); i >= 0 {
		l.open[i].folder = &Folder{} // no rival's doubt holds for it now
		if pool, isPool := l.open[i].reader.(source.Pool); isPool {
			pool.Claim(named.run)
		}
	}
	return true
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
		c.eachAnnouncement(&source.Tail{Path: c.config.Announcements(c.reader.Home.Job(other))}, func(theirs announcement) {
			if c.loggers.announced.taken[theirs] {
				c.doubtFile(theirs, other.Name)
			}
		})
	}
	return err
}

func (c *Collector) doubtFile(shared announcement, otherJob string) {
	place, kind := filepath.Dir(shared.path), "folder"
	if shared.run != "" {
		place, kind = "the MLflow run "+shared.run, "run"
	}
	c.remark(fmt.Sprintf("job %s also logged to %s, so the values from there are not ranked; give each job a %s of its own", otherJob, place, kind))
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, m := range c.metrics {
		for run := range m.byRun {
			if strings.HasPrefix(run.id, shared.path+"#") || shared.run != "" && run.id == shared.run { // as in source.Tail's ID
				m.mixedWith = otherJob
			}
		}
	}
}
