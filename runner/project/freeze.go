package project

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"handcar/runner/layout"
	"handcar/spec"
	"handcar/store/files"
)

// largestCode is the size of the largest file that counts as code, and so travels with a job unasked.
const largestCode = 32 << 20

// Options says what to freeze.
type Options struct {
	// Root and Rel are as Locate returns them.
	Root, Rel string
	// Home is Handcar's own folder, which is left out.
	Home      string
	Overrides files.Overrides
	// Include lists absolute files of the project that count as code even if ignored, such as the script.
	Include []string
	// Beside lists absolute files and folders outside the project that hold code of the job's, as an editable install
	// does. The job has each at the same place relative to its working copy.
	Beside []string
	// CodeOnly is for a backend that takes nothing else.
	CodeOnly bool
	// Private is a folder of this job alone. It may be renamed afterwards.
	Private string
	// InPlace freezes the project only for the record, and goes on without one if that cannot be done.
	InPlace bool
	// Optional is for code that stands alone. It gets an empty folder in place of one that is no project.
	Optional bool
	// Credentials are values that the submitting program may spell out. Python that does is treated like a .env file.
	Credentials []string
}

// Listing is a project as a walk found it.
type Listing struct {
	// Files are those that may be stored. The caller marks the ones that are over its budget.
	Files []files.Found

	walker   *walker
	private  string
	codeOnly bool
	snapshot Snapshot
	// isCode says, for each of Files, which of the snapshot's lists it belongs in.
	isCode []bool
}

// List walks the project.
func List(store *files.Store, o Options) (_ *Listing, err error) {
	o.Rel = cmp.Or(o.Rel, ".")
	if o.Root, err = resolve(o.Root); err != nil {
		return nil, fmt.Errorf("read the project: %w", err)
	}
	l := &Listing{walker: newWalker(store, o), private: o.Private, codeOnly: o.CodeOnly, snapshot: Snapshot{Root: o.Root, Rel: o.Rel, InPlace: o.InPlace}}
	if !o.InPlace {
		l.snapshot.Dir = DirFor(o.Root)
	}
	err = l.walk(o)
	reason, refused := errors.AsType[notAProject](err)
	switch {
	case refused && o.InPlace:
		l.walker, l.snapshot.Unrecorded = nil, fmt.Sprintf("the code in %s is not recorded: %s", o.Root, reason)
	case refused && o.Optional:
		l.walker, l.snapshot.Rel = &walker{store: store}, "."
		l.snapshot.Unrecorded = fmt.Sprintf("the job starts in an empty folder, with no copy of %s: %s; "+
			"to use files beside the code, move it to a folder of its own", o.Root, reason)
	case refused:
		return nil, spec.Invalid("cannot copy %s as the job's project: %s; name the folder that holds the code with --project, "+
			"leave parts out with --exclude or --share, or run without a copy with --in-place", o.Root, reason)
	case err != nil:
		return nil, err
	default:
		l.gather()
	}
	return l, nil
}

func (l *Listing) walk(o Options) error {
	w := l.walker
	switch {
	case w.own[w.root]:
		return notAProject("it is Handcar's own folder")
	case w.root == "/":
		return notAProject("it is the whole file system")
	case w.root == w.userHome && o.Optional && !o.InPlace:
		return notAProject("it is your home folder")
	}
	if err := w.checkOverrides(); err != nil {
		return err
	}
	if err := w.folder(w.root, "", w.outerScope()); err != nil {
		return fmt.Errorf("read the project: %w", err)
	}
	if err := w.addBeside(o.Beside); err != nil {
		return err
	}
	w.shareUnmet()
	return w.markCredentials(o.Credentials)
}

func (l *Listing) gather() {
	w := l.walker
	l.Files, l.isCode = make([]files.Found, 0, len(w.entries)), make([]bool, 0, len(w.entries))
	for _, e := range w.entries {
		if !e.isFile() || e.isPrivate() {
			continue
		}
		code := w.include[e.source] || !e.ignored && e.info.Size() <= largestCode
		if !code && l.codeOnly {
			l.snapshot.Ignored.add(e.path)
			continue
		}
		l.Files, l.isCode = append(l.Files, files.Found{Path: e.path, Source: e.source, Info: e.info}), append(l.isCode, code)
		w.foreign = w.foreign || code && !e.tracked && !strings.HasPrefix(e.path, "../")
	}
}

func (e entry) isPrivate() bool { return e.secret && e.info.Size() <= largestCode }

// References returns what the job is to get without a stored copy.
func (l *Listing) References() []files.Reference {
	if l.walker == nil {
		return nil
	}
	return append(files.OverBudget(l.Files), l.walker.shared...)
}

// Preview is what Freeze would say of the project, with nothing stored.
func (l *Listing) Preview() Snapshot {
	s := l.snapshot
	if l.walker != nil {
		l.nameUnstored(&s)
	}
	return s
}

// Freeze fixes the project as it was listed. The repository's history is stored too, if it fits in spare.
func (l *Listing) Freeze(spare int64, progress files.Progress) (Snapshot, error) {
	if l.walker == nil {
		return l.snapshot, nil
	}
	s, m := l.snapshot, manifest{Version: manifestVersion, Times: map[string]int64{}}
	if l.codeOnly {
		spare = 0
	}
	var group errgroup.Group
	group.Go(func() error { return l.walker.recordRepository(&s, &m, spare, progress) })
	if err := errors.Join(l.store(&s, &m, progress), group.Wait()); err != nil {
		return Snapshot{}, fmt.Errorf("freeze the project %s: %w", s.Root, err)
	}
	return s, m.save(l.private)
}

// store adds the listing to what the snapshot and the manifest already have.
func (l *Listing) store(s *Snapshot, m *manifest, progress files.Progress) error {
	w := l.walker
	var within []files.Found
	var isCode []bool
	for i, file := range l.Files {
		if !file.OverBudget {
			within, isCode = append(within, file), append(isCode, l.isCode[i])
		}
	}
	stored, err := w.store.FreezeAs(s.Root, s.Root, within, progress)
	if err != nil {
		return err
	}
	code, data, err := w.linksAndFolders()
	if err != nil {
		return err
	}
	for i, file := range stored {
		// The code's list has no times, so that equal code has an equal hash.
		if modified := within[i].Info.ModTime().UnixNano(); isCode[i] {
			code, m.Times[file.Path] = append(code, file), modified
			s.Files, s.Bytes = s.Files+1, s.Bytes+file.Size
		} else {
			file.Modified, file.OwnerOnly = modified, within[i].Info.Mode()&0o077 == 0
			data = append(data, file)
			s.Ignored.add(file.Path)
			s.IgnoredBytes += file.Size
		}
	}
	if err := l.keepUnstored(s, m); err != nil {
		return err
	}
	if len(data) > 0 {
		if s.Data, err = w.store.AddTree(EncodeParents(data)); err != nil {
			return err
		}
	}
	if s.Tree == (files.Content{}) {
		s.Tree, err = w.store.AddTree(EncodeParents(code))
	}
	return err
}

// linksAndFolders returns the links, and the folders that their list would otherwise lack.
func (w *walker) linksAndFolders() (code, data files.Tree, err error) {
	filled, filledWithCode := map[string]bool{}, map[string]bool{}
	for _, e := range w.entries {
		folder := path.Dir(e.path)
		filled[folder] = true
		if !e.ignored && !e.secret && (!e.isFile() || e.info.Size() <= largestCode) {
			filledWithCode[folder] = true
		}
	}
	for _, e := range w.entries {
		member := files.File{Path: e.path, Symlink: e.link}
		if e.isFile() || e.link == "" && (filledWithCode[e.path] || e.ignored && filled[e.path]) {
			continue
		}
		if e.link == "" {
			if member, err = w.store.AddFolder(e.path); err != nil {
				return nil, nil, err
			}
		}
		if e.ignored {
			data = append(data, member)
		} else {
			code = append(code, member)
		}
	}
	return code, data, nil
}

func (l *Listing) nameUnstored(s *Snapshot) {
	s.Unreadable, s.Followed = l.walker.unreadable, l.walker.followed
	for _, r := range l.References() {
		if r.Shared {
			s.Shared.add(r.Path)
		} else {
			s.Fingerprinted.add(r.Path)
		}
	}
}

func (l *Listing) keepUnstored(s *Snapshot, m *manifest) error {
	l.nameUnstored(s)
	m.References = l.References()
	for _, e := range l.walker.entries {
		if !e.isFile() || !e.isPrivate() {
			continue
		}
		data, err := os.ReadFile(e.source)
		if err != nil {
			return err
		}
		s.Copied.add(e.path)
		m.Credentials = append(m.Credentials, layout.PrivateFile{
			Path: e.path, Data: data, Mode: e.info.Mode().Perm()&0o700 | 0o600, Modified: e.info.ModTime().UnixNano(),
		})
	}
	return nil
}
