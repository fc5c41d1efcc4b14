package initializer

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"

	"handcar/initializer/local"
	"handcar/initializer/source"
	"handcar/spec"
	"handcar/store/files"
)

// FreezeLimit is the size of the largest local source that is frozen. A larger one is used in place.
const FreezeLimit = 10 << 30

func (f *run) fillLocal(root, dest string) error {
	f.result.Record.URI = root
	listing, total, err := f.walk(root)
	if err != nil {
		return err
	}
	if total > f.freezeLimit {
		return f.useInPlace(root, listing, total, dest)
	}
	tree, err := f.freeze(root, listing)
	if err != nil {
		return err
	}
	return f.share(tree, dest)
}

// walk lists the wanted files of a local source, and adds up their sizes.
func (f *run) walk(root string) (listing local.Listing, total int64, err error) {
	patterns, err := compileIgnore(f.Ignore)
	if err != nil {
		return listing, 0, err
	}
	ignored := func(path string) bool {
		_, matched := patterns.match(path)
		return matched
	}
	if listing, err = local.Walk(root, f.home, ignored); err != nil {
		return listing, 0, err
	}
	for _, skipped := range listing.Skipped {
		f.log.Print("skipped ", skipped)
	}
	all := make([]source.File, len(listing.Files))
	for i, file := range listing.Files {
		all[i] = source.File{Path: file.Path, Key: file.Path}
	}
	_, left, err := f.filter(root, all)
	f.logSkipped("ignored", left)
	listing.Files = slices.DeleteFunc(listing.Files, func(file files.Found) bool { return ignored(file.Path) })
	for _, file := range listing.Files {
		total += file.Info.Size()
	}
	f.meter.set(Progress{TotalFiles: len(listing.Files), TotalBytes: total})
	return listing, total, err
}

func (f *run) logSkipped(why string, paths []string) {
	if len(paths) > 0 {
		f.log.Printf("skipped (%s): %s", why, spec.SomeQuoted(paths))
	}
}

func (f *run) freeze(root string, listing local.Listing) (files.Tree, error) {
	f.log.Printf("freezing %s; unchanged files are not read again", root)
	// The store remembers stamps by the folder's spelling. This one is the source's own, so neither a
	// project in the same folder nor a neighbouring single file displaces them.
	dir := listing.Dir + "/./"
	if listing.Dir != root {
		dir += filepath.Base(root) + "/.."
	}
	tree, err := f.store.Freeze(dir, listing.Files)
	for i := range tree {
		tree[i].Executable = false // some mounts mark every file so, and the store would copy those for each job
	}
	return tree, err
}

func (f *run) useInPlace(root string, listing local.Listing, total int64, dest string) error {
	description := listing.Describe()
	fingerprint, err := f.store.Add(bytes.NewReader(description))
	if err != nil {
		return err
	}
	if f.Pinned != nil && f.Pinned.Fingerprint != fingerprint.SHA256 {
		return fmt.Errorf("%s was used in place and has changed since%s; pass --%s to use it as it is now",
			root, f.changesSincePin(description), f.Kind)
	}
	f.notice("%s is over %s, so it is used in place: a write to one of its files changes the original, and fails the job",
		root, humanize.IBytes(uint64(f.freezeLimit)))
	f.result.Record = Record{URI: root, Files: len(listing.Files), Bytes: total, Path: root, Fingerprint: fingerprint.SHA256}
	if err := os.RemoveAll(dest); err != nil {
		return err
	}
	return listing.Link(dest)
}

// changesSincePin names the files that differ, for as long as the store keeps the pinned description.
func (f *run) changesSincePin(description []byte) string {
	before, err := os.ReadFile(f.store.Path(f.Pinned.Fingerprint))
	if err != nil {
		return ""
	}
	return " (" + spec.SomeQuoted(local.Differences(before, description)) + ")"
}

// ChangedInPlace names the files of a source used in place that have been changed or removed since.
func (c *Cache) ChangedInPlace(record Record) ([]string, error) {
	if record.Path == "" {
		return nil, nil
	}
	description, err := os.ReadFile(c.store.Path(record.Fingerprint))
	return local.Changed(record.Path, description), err
}
