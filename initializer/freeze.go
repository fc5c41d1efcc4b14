package initializer

import (
	"context"
	"fmt"
	"io"
	"log"
	"slices"

	"handcar/initializer/local"
	"handcar/initializer/source"
	"handcar/spec"
	"handcar/store/files"
)

// Local is a source on this machine, listed and ready to be frozen. The caller marks the Files that are over its budget.
type Local struct {
	local.Listing
	store *files.Store
	uri   string
}

func (c *Cache) quietRun(req Request) *run {
	return &run{Cache: c, Request: req, log: log.New(io.Discard, "", 0)}
}

// ListLocal lists the wanted files of a request whose URI is a path.
func (c *Cache) ListLocal(req Request, overrides files.Overrides) (*Local, error) {
	where, err := locate(req)
	if err != nil {
		return nil, err
	}
	return c.quietRun(req).list(where.path, overrides)
}

func (f *run) list(root string, overrides files.Overrides) (*Local, error) {
	patterns, err := compileIgnore(f.Ignore)
	if err != nil {
		return nil, err
	}
	listing, err := local.Walk(root, f.home, overrides, func(path string) bool {
		_, matched := patterns.match(path)
		return matched
	})
	if err != nil {
		return nil, spec.Invalid("the %s %s: %w", f.Kind, root, err)
	}
	return f.wanted(root, listing)
}

// ListFound is ListLocal for files that the caller has found, such as another job's outputs.
func (c *Cache) ListFound(req Request, found []files.Found) (*Local, error) {
	return c.quietRun(req).wanted(req.URI, local.Listing{Files: found})
}

// wanted applies the request's patterns.
func (f *run) wanted(uri string, listing local.Listing) (*Local, error) {
	l := &Local{listing, f.store, uri}
	if len(l.Files) == 0 && len(l.Shared) > 0 {
		return l, nil
	}
	all := make([]source.File, len(l.Files))
	for i, file := range l.Files {
		all[i] = source.File{Path: file.Path, Key: file.Path}
	}
	_, ignored, err := f.filter(uri, all)
	if err != nil {
		return nil, spec.Invalid("the %s: %w", f.Kind, err)
	}
	if len(ignored) > 0 {
		l.Skipped = append(l.Skipped, "(ignored): "+spec.SomeQuoted(ignored))
		slices.Sort(ignored)
		l.Files = slices.DeleteFunc(l.Files, func(file files.Found) bool {
			_, found := slices.BinarySearch(ignored, file.Path)
			return found
		})
	}
	return l, nil
}

func (f *run) logSkipped(why string, paths []string) {
	if len(paths) > 0 {
		f.log.Printf("skipped (%s): %s", why, spec.SomeQuoted(paths))
	}
}

// References returns what the job is to get without a stored copy.
func (l *Local) References() []files.Reference { return append(files.OverBudget(l.Files), l.Shared...) }

// Freeze stores the files that are within the budget, and fingerprints the others. progress may be nil.
func (l *Local) Freeze(progress files.Progress) (record Record, err error) {
	record = Record{URI: l.uri, Files: len(l.Files)}
	for _, file := range l.Files {
		record.Bytes += file.Info.Size()
	}
	if references := l.References(); len(references) > 0 {
		record.Path = l.uri
		if record.Fingerprint, err = l.store.AddReferences(references); err != nil {
			return record, err
		}
	}
	tree, err := l.storeFiles(progress)
	if err == nil && len(tree) > 0 {
		record.Tree, err = l.store.AddTree(tree)
	}
	return record, err
}

func (l *Local) storeFiles(progress files.Progress) (files.Tree, error) {
	within := slices.DeleteFunc(slices.Clone(l.Files), func(file files.Found) bool { return file.OverBudget })
	tree, err := l.store.FreezeAs("source "+l.uri, "", within, progress)
	if err != nil {
		return nil, fmt.Errorf("freeze %s: %w", l.uri, err)
	}
	for i := range tree {
		tree[i].Executable = false // some mounts mark every file so
	}
	return tree, nil
}

// refreeze stores what the source now has under these paths or, given none, all that was stored of it.
func (f *run) refreeze(root string, paths []string) (files.Tree, error) {
	l, err := f.list(root, files.Overrides{})
	if err != nil {
		return nil, err
	}
	references, err := f.References(*f.Pinned)
	if err != nil {
		return nil, err
	}
	unstored, wanted := map[string]bool{}, map[string]bool{}
	for _, r := range references {
		unstored[r.Path] = true
	}
	for _, path := range paths {
		wanted[path] = true
	}
	l.Files = slices.DeleteFunc(l.Files, func(file files.Found) bool {
		return files.Covers(unstored, file.Path) || len(paths) > 0 && !wanted[file.Path]
	})
	return l.storeFiles(nil)
}

// References returns the files of a frozen source that were not stored.
func (c *Cache) References(record Record) ([]files.Reference, error) {
	if record.Path == "" {
		return nil, nil
	}
	return c.store.References(record.Fingerprint, record.Path)
}

// Stored returns the stored files of the frozen source that the request pins. Any that gc was told to drop
// are taken from the source again, if it still has the same bytes.
func (c *Cache) Stored(ctx context.Context, req Request) (files.Tree, error) {
	if req.Pinned.Tree == (files.Content{}) {
		return nil, nil
	}
	return c.quietRun(req).recoverPinned(ctx)
}
