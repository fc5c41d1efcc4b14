package metrics

import (
	"cmp"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"handcar/runner/metrics/lightning"
	"handcar/runner/metrics/mlflow"
	"handcar/runner/metrics/source"
	"handcar/runner/metrics/tensorboard"
	"handcar/runner/metrics/wandb"
	"handcar/store"
	"handcar/store/files"
)

// formats are the loggers' files that are read. Where loggers hold the same values, the earliest
// here counts: MLflow keeps every digit, the script's steps and the time, and the others lack one each.
var formats = []source.Format{
	mlflow.Database,
	mlflow.Folder,
	tensorboard.Format,
	lightning.Metrics,
	lightning.Hyperparameters,
	wandb.Format,
}

// maxSearched bounds the entries that are looked at in a folder of the user's.
const maxSearched = 500_000

const maxLoggerFiles = 50_000

// Folder is a place where the job may write.
type Folder struct {
	Path string
	// Skip lists paths inside it that are not searched.
	Skip []string
	// Rival is set for a folder of the user's. It names another job that has run in the folder since the given time, or returns "".
	Rival func(since time.Time) string
}

// loggerFiles is the files that have been found.
type loggerFiles struct {
	// leftOut are those that another job may have written.
	open, leftOut []*loggerFile
	// known holds the paths of those, and of any that are passed over for good.
	known map[string]bool
	// lastMissing holds, for a file that has yet to be checked for rivals, when the last search began that did not see it.
	lastMissing map[string]time.Time
	searchedAt  time.Time
	announced   announcements
	originals   originals
	// ended is set for the last search.
	ended bool
}

// loggerFile is one file, and the sink for what its reader finds.
type loggerFile struct {
	*Collector
	format   *source.Format
	folder   *Folder
	path     string
	modified time.Time
	size     int64
	reader   source.Reader
	troubled bool
	// complaint is its notice, if it has one.
	complaint string
}

// findLoggerFiles opens the files that the job has begun since the last search, oldest first.
func (c *Collector) findLoggerFiles() {
	l, began := &c.loggers, time.Now()
	if l.known == nil {
		l.known, l.lastMissing, l.searchedAt = map[string]bool{}, map[string]time.Time{}, c.config.Start.Time.Time()
	}
	c.openAnnounced()
	l.originals.onDisk = map[int64][]string{}
	searched := make([][]*loggerFile, len(c.config.Folders))
	for i := range searched {
		searched[i] = c.search(&c.config.Folders[i])
	}
	for i, found := range searched {
		for _, file := range found {
			if _, seen := l.lastMissing[file.path]; !seen {
				l.lastMissing[file.path] = l.searchedAt
			}
		}
		found = c.withoutCopies(found)
		// Files that are written one after another within a tick of the clock have rising numbers.
		slices.SortFunc(found, func(a, b *loggerFile) int {
			return cmp.Or(a.modified.Compare(b.modified), len(a.path)-len(b.path), strings.Compare(a.path, b.path))
		})
		c.openAll(found)
		l.leaveOutContested(&c.config.Folders[i])
	}
	l.searchedAt = began
}

// leaveOutContested closes the folder's files that another job may have written: those that have just been opened,
// if one has run since they were last missing, and pooled ones, if one has run since the last search.
func (l *loggerFiles) leaveOutContested(folder *Folder) {
	if folder.Rival == nil {
		return
	}
	rivals := map[time.Time]string{}
	l.open = slices.DeleteFunc(l.open, func(f *loggerFile) bool {
		since, isNew := l.lastMissing[f.path]
		if f.folder != folder || !isNew && !f.format.Pooled {
			return false
		}
		delete(l.lastMissing, f.path)
		since = cmp.Or(since, l.searchedAt)
		rival, asked := rivals[since]
		if !asked {
			rival = folder.Rival(since)
			rivals[since] = rival
		}
		if rival != "" {
			l.leftOut = append(l.leftOut, f)
			f.complain(fmt.Errorf("was left out, since job %s ran in the same folder and may have written it", rival))
		}
		return rival != ""
	})
}

func (c *Collector) openAll(found []*loggerFile) {
	l := &c.loggers
	for _, file := range found {
		if len(l.known) >= maxLoggerFiles {
			c.remark(fmt.Sprintf("only the first %d of the loggers' files were read", maxLoggerFiles))
			return
		}
		if !l.known[file.path] {
			l.known[file.path], file.reader = true, file.format.Open(file.path, c.config.Start.Time)
			l.open = append(l.open, file)
		}
	}
}

// search looks at the shallowest entries first, and follows no link.
func (c *Collector) search(folder *Folder) (found []*loggerFile) {
	searched := 0
	for queue := []string{folder.Path}; len(queue) > 0 && (folder.Rival == nil || searched < maxSearched); queue = queue[1:] {
		var inner []string
		var written []*loggerFile
		for entry := range entriesOf(queue[0]) {
			searched++
			name := entry.Name()
			if (name == "pyvenv.cfg" || name == "conda-meta") && queue[0] != folder.Path {
				inner, written = nil, nil // an environment holds no logs, and many files
				break
			}
			switch path := queue[0] + "/" + name; {
			case entry.IsDir() && name != ".git" && name != "__pycache__" && !slices.Contains(folder.Skip, path):
				inner = append(inner, path)
			case entry.Type().IsRegular() && !c.loggers.known[path]:
				if file := c.loggerFileAt(folder, path, formatOf(path)); file != nil {
					written = append(written, file)
				}
			}
		}
		queue, found = append(queue, inner...), append(found, written...)
	}
	return found
}

// entriesOf passes over what cannot be read: a running job removes folders as it goes.
func entriesOf(path string) iter.Seq[fs.DirEntry] {
	return func(yield func(fs.DirEntry) bool) {
		folder, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
		if err != nil {
			return
		}
		defer folder.Close()
		for entries, _ := folder.ReadDir(1000); len(entries) > 0; entries, _ = folder.ReadDir(1000) {
			for _, entry := range entries {
				if !yield(entry) {
					return
				}
			}
		}
	}
}

// formatOf returns nil for a file that is no logger's.
func formatOf(path string) *source.Format {
	if i := slices.IndexFunc(formats, func(format source.Format) bool { return format.Matches(path) }); i >= 0 {
		return &formats[i]
	}
	return nil
}

// loggerFileAt returns nil for a file that has no format, or that was there before the job.
func (c *Collector) loggerFileAt(folder *Folder, path string, format *source.Format) *loggerFile {
	if format == nil {
		return nil
	}
	info, err := os.Lstat(path)
	if err != nil {
		return nil
	}
	// A copy keeps the first of these two times, and a file from a clock that is ahead has a false one.
	if since := c.config.Start.FileTime; info.ModTime().Before(since) || files.StampOf(info).Changed < since.UnixNano() {
		if older := c.loggers.originals.onDisk; format.Undated && older != nil {
			older[info.Size()] = append(older[info.Size()], path)
		}
		return nil
	}
	if end := c.config.End; end != nil && !info.ModTime().Before(end.FileTime) {
		return nil
	}
	return &loggerFile{Collector: c, format: format, folder: folder, path: path, modified: info.ModTime(), size: info.Size()}
}

// read takes a bounded part of what is new.
func (f *loggerFile) read(to source.Sink, final bool) (more bool) {
	// A reader's bug must not end the supervisor, and with it the job.
	defer func() {
		if fault := recover(); fault != nil {
			f.complain(fmt.Errorf("could not be read: %v", fault))
		}
	}()
	more, err := f.reader.Read(to, final)
	if err != nil {
		f.complain(err)
	}
	return more
}

func (f *loggerFile) complain(err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.troubled {
		return
	}
	f.troubled = true
	if f.troubledFiles++; f.troubledFiles <= maxFilesNamed {
		name := f.path
		for _, folder := range []string{f.folder.Path, f.config.Job.OutputDir, f.config.Job.WorkDir} {
			if inside, found := files.Within(folder, f.path); found {
				name = inside
			}
		}
		f.complaint = fmt.Sprintf("the %s file %s %v", f.format.Logger, name, err)
		f.remarks = append(f.remarks, f.complaint)
	}
}

func (f *loggerFile) withdrawComplaint() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.remarks = slices.DeleteFunc(f.remarks, func(remark string) bool { return remark == f.complaint })
	f.troubled, f.troubledFiles = false, f.troubledFiles-1
}

// Scalar implements source.Sink.
func (f *loggerFile) Scalar(run source.Run, name []byte, point store.Point) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.add(f.format.Logger, run, name, point)
}

// Hyperparameter implements source.Sink.
func (f *loggerFile) Hyperparameter(run source.Run, name, value string) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.hyperparameters.set(f.config.Credentials, runKey{f.format.Logger, run.ID}, name, value)
	f.fresh = true
}
