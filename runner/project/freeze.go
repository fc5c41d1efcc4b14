package project

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"handcar/spec"
	"handcar/store/files"
)

const (
	// Files up to smallFile are always stored, and a project with more than maxStoredBytes of them is refused.
	smallFile      = 1 << 20
	maxStoredBytes = 2 << 30
	// Files up to largeFile are frozen too, smallest first, within these totals.
	largeFile    = 32 << 20
	storedBudget = 256 << 20
	copiedBudget = 64 << 20
)

// Options says what to freeze.
type Options struct {
	// Root and Rel are as Locate returns them.
	Root, Rel string
	// Exclude lists absolute folders to leave out, such as Handcar's home.
	Exclude []string
	// Include lists absolute files of the project to store even if ignored or large, such as the script.
	Include []string
	// Private is a folder of this job alone. It may be renamed afterwards.
	Private string
	// InPlace only records the code: nothing else is copied, and no project is too large.
	InPlace bool
	// Isolated is for a snapshot that a sweep's trial uses directly. Reuse sets it by itself.
	Isolated bool
	// Optional is for code that stands alone. It gets an empty folder in place of a home folder or a
	// project that is too large.
	Optional bool
	// Credentials are values that the submitting program may spell out. Python that does is treated like a .env file.
	Credentials []string
}

// Freeze fixes the project as it is now, for Place to lay out later.
func Freeze(store *files.Store, o Options) (s Snapshot, err error) {
	o.Rel = cmp.Or(o.Rel, ".")
	if o.Root, err = resolve(o.Root); err != nil {
		return s, fmt.Errorf("freeze the project: %w", err)
	}
	// An editor or a running script may delete a file between the walk and the read.
	for range 5 {
		if s, err = freeze(store, o); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	reason, refused := errors.AsType[tooLarge](err)
	switch {
	case refused && o.InPlace:
		return Snapshot{Root: o.Root, Rel: o.Rel, InPlace: true,
			Unrecorded: fmt.Sprintf("the code in %s is not recorded: %s", o.Root, reason)}, nil
	case refused && o.Optional:
		return freezeNothing(store, o, reason)
	case refused:
		return Snapshot{}, spec.Invalid("cannot copy %s as the job's project: %s; "+
			"name the folder that holds the code with --project, or run without a copy with --in-place", o.Root, reason)
	case err != nil:
		return Snapshot{}, fmt.Errorf("freeze the project %s: %w", o.Root, err)
	}
	return s, nil
}

func freezeNothing(store *files.Store, o Options, reason tooLarge) (s Snapshot, err error) {
	s = Snapshot{Root: o.Root, Rel: ".", Unrecorded: fmt.Sprintf("the job starts in an empty folder, with no copy of %s: %s; "+
		"to use files beside the code, move it to a folder of its own", o.Root, reason)}
	if s.Tree, err = store.AddTree(nil); err != nil {
		return s, err
	}
	return s, files.Save(filepath.Join(o.Private, manifestName), manifest{Frozen: time.Now().UnixNano()})
}

func freeze(store *files.Store, o Options) (Snapshot, error) {
	s := Snapshot{Root: o.Root, Rel: o.Rel, InPlace: o.InPlace, Isolated: o.Isolated}
	m := manifest{Frozen: time.Now().UnixNano(), Times: map[string]int64{}}
	w, err := walkProject(store, o)
	if err != nil {
		return s, err
	}
	stored, copied, live, err := w.divide(o.Credentials)
	if err != nil {
		return s, err
	}
	if o.InPlace {
		// A rerun gets a working copy, and takes these from the project then.
		copied, live = nil, append(live, copied...)
	} else {
		s.Unreadable = w.unreadable
	}
	if err := m.keep(o.Private, copied, live, !o.InPlace); err != nil {
		return s, err
	}
	for _, e := range w.entries {
		if e.ignored && !e.whole && (e.link != "" || e.info == nil) {
			m.Others = append(m.Others, other{e.path, e.link})
		}
	}
	var group errgroup.Group
	group.Go(func() error { return s.recordCommit(store, &m, w, stored, o.Private) })
	if err := errors.Join(s.store(store, &m, stored), group.Wait()); err != nil {
		return s, err
	}
	if !o.InPlace {
		s.describe(&m)
	}
	return s, files.Save(filepath.Join(o.Private, manifestName), m)
}

// divide sorts the project's entries into those to store, those to copy now, and those to read later.
func (w *walker) divide(credentials []string) (stored, copied, live []entry, err error) {
	secret, err := w.settingsWithCredentials()
	if err == nil {
		err = w.markPythonWith(credentials, secret)
	}
	if err != nil {
		return nil, nil, nil, err
	}
	// What a .env link leads to holds credentials, whatever its own name.
	for _, e := range w.entries {
		if e.link != "" && IsCredentials(e.path) {
			secret[path.Join(path.Dir(e.path), e.link)] = true
		}
	}
	var optional []entry
	var storedBytes, copiedBytes int64
	for _, e := range w.entries {
		switch {
		case e.whole:
			live = append(live, e)
		case e.link != "" || e.info == nil:
			if !e.ignored {
				stored = append(stored, e)
			}
		case secret[e.path] || IsCredentials(e.path):
			e.secret = true
			copied = append(copied, e)
		case !e.ignored && (e.info.Size() <= smallFile || w.include[e.source]):
			stored = append(stored, e)
			storedBytes += e.info.Size()
		default:
			optional = append(optional, e)
		}
	}
	if storedBytes > maxStoredBytes {
		return nil, nil, nil, tooLarge(fmt.Sprintf("its small files add up to more than %d GiB", maxStoredBytes>>30))
	}
	slices.SortStableFunc(optional, func(a, b entry) int { return cmp.Compare(a.info.Size(), b.info.Size()) })
	for _, e := range optional {
		switch size := e.info.Size(); {
		case size <= largeFile && !e.ignored && storedBytes+size <= storedBudget:
			stored, storedBytes = append(stored, e), storedBytes+size
		case size <= largeFile && e.ignored && copiedBytes+size <= copiedBudget:
			copied, copiedBytes = append(copied, e), copiedBytes+size
		default:
			live = append(live, e)
		}
	}
	return stored, copied, live, nil
}

// store puts files, links and otherwise empty folders into the file store.
func (s *Snapshot) store(store *files.Store, m *manifest, stored []entry) error {
	var found []files.Found
	var rest files.Tree
	filled := map[string]bool{}
	for _, e := range stored {
		filled[path.Dir(e.path)] = true
	}
	for _, e := range stored {
		switch {
		case e.link != "":
			rest = append(rest, files.File{Path: e.path, Symlink: e.link})
		case e.info != nil:
			found = append(found, files.Found{Path: e.path, Info: e.info})
			m.Times[e.path] = e.info.ModTime().UnixNano()
		case !filled[e.path]:
			folder, err := store.AddFolder(e.path)
			if err != nil {
				return err
			}
			rest = append(rest, folder)
		}
	}
	tree, err := store.Freeze(s.Root, found)
	if err != nil {
		return err
	}
	s.Files, s.Bytes = len(tree), tree.Size()
	s.Tree, err = store.AddTree(append(tree, rest...))
	return err
}

func (s *Snapshot) recordCommit(store *files.Store, m *manifest, w *walker, stored []entry, private string) error {
	r := w.repository
	if r == nil {
		return nil
	}
	commit, dirty, err := r.status(store, s.Root, w.submodules)
	if err != nil {
		s.Unrecorded = fmt.Sprintf("the git commit is not recorded: %v", err)
		return nil
	}
	s.Commit = commit
	s.Dirty = dirty || w.foreign || slices.ContainsFunc(stored, func(e entry) bool { return e.info != nil && !e.tracked })
	m.Objects = r.common + "/objects"
	if commit == "" || r.top != s.Root || !exists(r.dir+"/index") {
		return nil
	}
	return files.CopyFile(r.dir+"/index", filepath.Join(private, copiesName, indexName), 0o600)
}

// keep copies files into the private folder. Of the live ones, it clones those that it can, if asked.
func (m *manifest) keep(private string, copied, live []entry, clones bool) error {
	dir := filepath.Join(private, copiesName)
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	for _, e := range copied {
		next := itemOf(e.path, e.source, e.info)
		if e.secret {
			next.Mode &^= 0o077
		}
		m.Copied = append(m.Copied, next)
	}
	err := files.InParallel(len(copied), func(i int) error {
		dest := copyPath(private, i)
		if err := files.CopyFile(copied[i].source, dest, 0o600); err != nil {
			return err
		}
		info, err := os.Lstat(dest)
		if err == nil {
			m.Copied[i].Stamp.Size = info.Size() // a log may have grown since the walk
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, e := range live {
		if e.info == nil {
			if e.info, err = os.Stat(e.source); err != nil {
				return err
			}
		}
		next := itemOf(e.path, e.source, e.info)
		next.Crowded = e.crowded
		if clones && !e.whole {
			if clones = files.Clone(e.source, copyPath(private, len(m.Copied)), 0o600) == nil; clones {
				m.Copied = append(m.Copied, next)
				continue
			}
		}
		m.Live = append(m.Live, next)
	}
	return nil
}
