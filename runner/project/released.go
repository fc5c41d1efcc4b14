package project

import (
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"handcar/spec/secret"
	"handcar/store/files"
)

// releasedManifest is the manifest of a job that commit 0826563 submitted. That release froze only the code.
type releasedManifest struct {
	Times map[string]int64
	// Copied files lie in the private folder, under their position in this list. Live ones were left in the project.
	Copied, Live []releasedItem
	// Others are ignored links, and with no Link ignored folders.
	Others  []struct{ Path, Link string }
	Objects string
}

type releasedItem struct {
	Path, Source string
	Stamp        files.Stamp
	Mode         fs.FileMode
	Way          int
}

// copyInfo describes a private copy with its original's mode and time.
type copyInfo struct {
	fs.FileInfo
	original releasedItem
}

func (c copyInfo) Mode() fs.FileMode  { return c.original.Mode }
func (c copyInfo) ModTime() time.Time { return time.Unix(0, c.original.Stamp.Modified) }

// What that release did with a live item, besides copying it at the job's start.
const (
	releasedLinked   = 0
	releasedWithheld = 2
)

// startReleased gives a job that has waited since then what its submit announced.
func startReleased(store *files.Store, s *Snapshot, private string) (manifest, error) {
	// What was linked stays so, except for a rerun or a trial, which was promised that it could not write through.
	m, _, err := upgrade(store, s, private, math.MaxInt64, func(item releasedItem) bool {
		return item.Way == releasedLinked && (!s.Isolated || !item.Mode.IsDir())
	})
	return m, err
}

// rerunReleased freezes the live files as they are now, and names those that may differ.
func rerunReleased(store *files.Store, s *Snapshot, fromPrivate, toPrivate string, budget int64) ([]string, error) {
	m, changed, err := upgrade(store, s, fromPrivate, budget, func(releasedItem) bool { return false })
	if err != nil {
		return nil, err
	}
	return changed.notice("not frozen for the recorded job, and perhaps changed or gone since: %s"), m.save(toPrivate)
}

// upgrade turns such a job's project into today's form. share picks the live items that stay links.
func upgrade(store *files.Store, s *Snapshot, private string, budget int64, share func(releasedItem) bool) (m manifest, changed Paths, err error) {
	var old releasedManifest
	if err := files.Load(ManifestFile(private), &old); err != nil {
		return m, changed, err
	}
	copies := filepath.Join(private, "project-files")
	m = manifest{Version: manifestVersion, Times: old.Times, Objects: old.Objects}
	m.Index, _ = os.ReadFile(copies + "/git-index") // a project with no repository has none
	w := newWalker(store, Options{Root: s.Root, Rel: s.Rel, Home: filepath.Dir(store.Dir())})
	for i, item := range old.Copied {
		source := copies + "/" + strconv.Itoa(i)
		info, err := os.Stat(source)
		if err != nil {
			return m, changed, err
		}
		// That release marked a credential file by its mode.
		w.entries = append(w.entries, entry{path: item.Path, source: source, info: copyInfo{info, item}, ignored: true, secret: item.Mode&0o077 == 0})
	}
	for _, other := range old.Others {
		w.entries = append(w.entries, entry{path: other.Path, link: other.Link, ignored: true})
	}
	for _, item := range old.Live {
		info, err := os.Stat(item.Source)
		if item.Way == releasedWithheld {
			continue
		}
		if err != nil || info.IsDir() || info.Size() != item.Stamp.Size || info.ModTime().UnixNano() != item.Stamp.Modified {
			changed.add(item.Path)
		}
		e := entry{path: item.Path, source: item.Source, info: info, ignored: true}
		switch {
		case err != nil:
		case share(item):
			w.shared = append(w.shared, files.Reference{Path: item.Path, Source: item.Source, Shared: true})
		case info.IsDir():
			if err := w.subfolder(e, scope{rules: rulesOf(nil, s.Root), ignored: true}); err != nil {
				return m, changed, err
			}
		default:
			w.file(e)
		}
	}
	for i := range w.entries {
		e := &w.entries[i]
		e.secret = e.secret || e.isFile() && secret.IsFile(e.path)
	}
	s.Copied, s.Deferred, s.Linked, s.Withheld, s.Isolated = Paths{}, Paths{}, Paths{}, Paths{}, false
	l := &Listing{walker: w}
	l.gather()
	files.Fit(budget, l.Files)
	return m, changed, l.store(s, &m, nil)
}
