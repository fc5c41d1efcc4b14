// Package initializer turns a URI into a folder of verified files.
//
// A local source is frozen at submit (freeze.go). A remote one (schemes.go lists their kinds) lists its
// files. Those that the file store lacks are brought into it, and only then is the job's folder filled
// from the store. Whenever a process dies:
//
//   - A file enters the store only whole and verified. Until then it lies under sources/, where the
//     next fetch resumes it.
//   - Everything else under sources/ is a hint, and holds no credential. What it points to is looked
//     up in the store before use, so either may be removed without the other.
//   - The only locks are the kernel's, which end with their holder.
package initializer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"syscall"

	"github.com/dustin/go-humanize"

	"handcar/initializer/source"
	"handcar/spec"
	"handcar/store/files"
)

// Kind says what the files are for.
type Kind string

// The kinds of initializer.
const (
	Dataset Kind = "dataset"
	Model   Kind = "model"
)

// Request asks for a source's files. It may hold credentials.
type Request struct {
	Kind Kind   `json:"kind"`
	URI  string `json:"uri"`
	// Ignore holds fnmatch patterns for files to leave out.
	Ignore []string `json:"ignore,omitempty"`
	// Env holds the initializer's own settings, which win over the process's environment.
	Env map[string]string `json:"env,omitempty"`
	// Dir is what a relative path is relative to.
	Dir string `json:"dir,omitempty"`
	// Offline forbids any connection.
	Offline bool `json:"offline,omitempty"`
	// Refresh insists on the source's answer, where the cache would otherwise stand in for it.
	Refresh bool `json:"refresh,omitempty"`
	// Pinned asks for exactly the files of an earlier fetch, or else a failure.
	Pinned *Record `json:"pinned,omitempty"`
	// Skipped says what the freeze of a local source left out, for the step's log.
	Skipped []string `json:"skipped,omitempty"`
}

// Record pins what a fetch gave. It holds no credentials.
type Record struct {
	URI      string `json:"uri"`
	Revision string `json:"revision,omitempty"`
	// Tree lists the stored files by hash. It is zero if none is.
	Tree       files.Content `json:"tree,omitzero"`
	Files      int           `json:"files"`
	Bytes      int64         `json:"bytes"`
	Downloaded int64         `json:"downloaded"`
	// Path and Fingerprint are set only for a local source with files that are over the budget, or shared.
	// Fingerprint is the hash of their stored list of references.
	Path        string `json:"path,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
}

// Result is what a fetch that succeeded leaves for the runner.
type Result struct {
	Record Record `json:"record"`
	// Shared lists the hard links to check when the job ends.
	Shared []files.Shared `json:"shared,omitempty"`
	// Notices are for the user.
	Notices []string `json:"notices,omitempty"`
}

// Cache remembers what sources hold. Any number of processes may use it at once.
type Cache struct {
	home  string
	store *files.Store
	// retry is how long to keep trying a source, and quickRetry how long when the cache could stand in.
	retry, quickRetry source.RetryPolicy
}

// At returns the cache of the Handcar home dir.
func At(dir string, store *files.Store) *Cache {
	return &Cache{dir, store, source.DefaultPolicy(), source.QuickPolicy()}
}

// Check refuses a request that cannot work, with a spec.InputError. It makes no connection.
func Check(req Request) error {
	if req.Pinned != nil {
		return nil // the store may hold everything, whatever became of the source
	}
	where, err := locate(req)
	if err != nil {
		return err
	}
	if _, err := compileIgnore(req.Ignore); err != nil || where.remote != nil {
		return err
	}
	info, err := os.Stat(where.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return spec.Invalid("%s %q: %s does not exist; give %s", req.Kind, req.URI, where.path, uriForms())
	case err != nil:
		return spec.Invalid("%s %q: %w", req.Kind, req.URI, err)
	case !info.IsDir() && !info.Mode().IsRegular():
		return spec.Invalid("%s %q is neither a file nor a folder; save it to a file first", req.Kind, req.URI)
	}
	return nil
}

// run is the state of one call of Fetch or Missing.
type run struct {
	*Cache
	Request
	log    *log.Logger
	meter  meter
	result Result
}

// Fetch fills the folder dest with a remote source's files. It calls progress, which may be nil, at
// most ten times a second. Its error is one line, with the cause and the fix.
func (c *Cache) Fetch(ctx context.Context, req Request, dest string, logTo io.Writer, progress func(Progress)) (Result, error) {
	f := &run{Cache: c, Request: req, log: log.New(logTo, "", 0)}
	stop := f.meter.report(progress)
	defer stop()
	err := f.fill(ctx, dest)
	if errors.Is(err, syscall.ENOSPC) {
		err = fmt.Errorf("%w; free some space (see `handcar gc`) and run again to resume", err)
	}
	if err != nil {
		return Result{}, err
	}
	record := &f.result.Record
	record.Downloaded = f.meter.downloaded.Load()
	f.meter.set(Progress{record.Files, record.Files, record.Bytes, record.Bytes})
	f.log.Printf("ready: %s, %s downloaded", amount(record.Files, record.Bytes), size(record.Downloaded))
	return f.result, nil
}

func (f *run) fill(ctx context.Context, dest string) error {
	if f.Pinned != nil {
		return f.fillPinned(ctx, dest)
	}
	where, err := locate(f.Request)
	if err != nil {
		return err
	}
	if where.remote == nil {
		return fmt.Errorf("%s is a local source, which is frozen and not fetched", where.path)
	}
	tree, err := f.remoteFor(where.remote, nil).fetch(ctx)
	if err != nil {
		return err
	}
	return f.share(tree, dest)
}

// share records the tree and puts it in the job's folder.
func (f *run) share(tree files.Tree, dest string) (err error) {
	record := &f.result.Record
	record.Files, record.Bytes = len(tree), tree.Size()
	if record.Tree, err = f.store.AddTree(tree); err != nil {
		return err
	}
	if err := f.makeWay(tree, dest); err != nil {
		return err
	}
	f.result.Shared, err = f.store.Share(tree, dest)
	return err
}

// makeWay removes what an earlier attempt put in dest. Once the files are pinned a job may have run, and
// what it wrote beside them stays.
func (f *run) makeWay(tree files.Tree, dest string) error {
	if info, err := os.Lstat(dest); f.Pinned == nil || err != nil || !info.IsDir() {
		return os.RemoveAll(dest)
	}
	root, err := os.OpenRoot(dest)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, file := range tree {
		if err := root.RemoveAll(file.Path); err != nil {
			return err
		}
	}
	return nil
}

// Missing names what a fetch would need the network for. It makes no connection.
func (c *Cache) Missing(req Request) []string {
	f := c.quietRun(req)
	f.Offline = true
	if req.Pinned != nil {
		return f.missingPinned()
	}
	where, err := locate(req)
	if err != nil || where.remote == nil {
		return nil // Check has the word on these
	}
	return f.remoteFor(where.remote, nil).missing()
}

func (f *run) notice(format string, args ...any) {
	notice := fmt.Sprintf(format, args...)
	f.result.Notices = append(f.result.Notices, notice)
	f.log.Print(notice)
}

func (c *Cache) sourcesDir() string { return filepath.Join(c.home, "sources") }

func size(bytes int64) string { return humanize.Bytes(uint64(max(bytes, 0))) }

func amount(count int, bytes int64) string {
	if count == 1 {
		return fmt.Sprintf("1 file (%s)", size(bytes))
	}
	return fmt.Sprintf("%d files (%s)", count, size(bytes))
}
