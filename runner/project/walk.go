package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"handcar/store/files"
)

// maxEntries bounds the files and folders of a project. It is above ImageNet's 1.4 million.
const maxEntries = 2_000_000

// notAProject says why a folder cannot be taken for a project.
type notAProject string

func (n notAProject) Error() string { return string(n) }

// An entry is a file, folder or link of the project.
type entry struct {
	// path is relative to the project. source is the absolute path that gives the bytes.
	path, source string
	// info is nil for a folder.
	info fs.FileInfo
	// link is the target of a link that stays a link.
	link string
	// A folder counts as ignored only inside an ignored one.
	ignored, tracked bool
	// outside marks what a link out of the project leads to.
	outside bool
	// secret marks a file that holds credentials.
	secret bool
}

func (e entry) isFile() bool { return e.info != nil && e.link == "" }

// A walker lists a project.
type walker struct {
	store     *files.Store
	root      string
	overrides files.Overrides
	// own, include and needed hold absolute paths. needed are the folders above what the job must have.
	own, include, needed, beside map[string]bool
	userHome                     string
	user                         uint32

	entries              []entry
	shared               []files.Reference
	unreadable, followed Paths
	// copies maps the project's root, and each outside folder that a link leads to, to its path in the project.
	copies     map[string]string
	repository *repository
	submodules []*repository
	// foreign is set by a nested repository that the project's commit says nothing of.
	foreign bool
}

// A scope is what a folder inherits from those above it.
type scope struct {
	repository *repository
	rules      rules
	// tracked is set behind a link that git tracks.
	ignored, tracked, outside bool
}

func newWalker(store *files.Store, o Options) *walker {
	w := &walker{store: store, root: o.Root, overrides: o.Overrides, user: uint32(os.Geteuid()), copies: map[string]string{o.Root: ""},
		own: resolveAll(o.Home, o.Private), include: map[string]bool{}, needed: map[string]bool{}, beside: map[string]bool{}}
	for home := range resolveAll(os.Getenv("HOME")) {
		w.userHome = home
	}
	w.need(filepath.Join(w.root, o.Rel))
	for _, file := range o.Include {
		// The file may be a link, and then both it and its target are wanted.
		for file := range resolveAll(file) {
			w.include[file] = true
			w.need(filepath.Dir(file))
		}
		w.include[files.ResolveParent(file)] = true
		w.need(filepath.Dir(files.ResolveParent(file)))
	}
	return w
}

func resolveAll(paths ...string) map[string]bool {
	resolved := map[string]bool{}
	for _, path := range paths {
		if real, err := filepath.EvalSymlinks(path); err == nil && path != "" {
			resolved[real] = true
		}
	}
	return resolved
}

func (w *walker) need(folder string) {
	for ; !w.needed[folder]; folder = filepath.Dir(folder) {
		w.needed[folder] = true
	}
}

// outerScope finds the repository that holds the project, and the rules of the folders above it.
func (w *walker) outerScope() scope {
	alone := scope{rules: rulesOf(nil, w.root)}
	top := gitRoot(w.root)
	if top == "" {
		return alone
	}
	r := openRepository(w.store, top)
	if r == nil {
		return alone
	}
	rules, folder := rulesOf(r, top), top
	for name := range strings.FieldsFuncSeq(r.relative(w.root), func(r rune) bool { return r == '/' }) {
		rules.add(folder+"/.gitignore", folder)
		folder = filepath.Join(folder, name)
		if rules.ignores(folder, true) && len(r.trackedUnder(w.root)) == 0 {
			return alone // the project merely lies there
		}
	}
	w.repository = r
	return scope{repository: r, rules: rules}
}

// folder adds what the folder dir holds, under the path place, which is empty or ends in a slash.
func (w *walker) folder(dir, place string, in scope) error {
	names, err := os.ReadDir(dir)
	if err != nil && place == "" {
		return err
	}
	if err != nil {
		w.skip(strings.TrimSuffix(place, "/"), err)
		return err
	}
	if len(w.entries)+len(names) > maxEntries {
		return notAProject(fmt.Sprintf("it holds more than %d files (reached in %s)", maxEntries, dir))
	}
	in = w.enter(dir, place, names, in)
	for _, name := range names {
		if err := w.add(entry{path: place + name.Name(), source: dir + "/" + name.Name()}, name.IsDir(), in); err != nil {
			return err
		}
	}
	return nil
}

// enter takes up a folder's own repository and ignore file.
func (w *walker) enter(dir, place string, names []fs.DirEntry, in scope) scope {
	has := func(name string) bool {
		_, found := slices.BinarySearchFunc(names, name, func(entry fs.DirEntry, name string) int { return strings.Compare(entry.Name(), name) })
		return found
	}
	inProject := filepath.Join(w.root, place)
	if place != "" && !in.ignored && has(".git") {
		if nested := openRepository(w.store, dir); nested != nil {
			w.foreign = w.foreign || !in.outside && !in.repository.tracks(dir)
			w.submodules = append(w.submodules, nested)
			in.repository, in.rules = nested, rulesOf(nested, inProject)
		}
	}
	if !in.ignored && has(".gitignore") {
		in.rules.add(dir+"/.gitignore", inProject)
	}
	return in
}

// add takes one entry of a folder. Sockets, pipes and devices have no bytes to copy.
func (w *walker) add(e entry, isFolder bool, in scope) (err error) {
	if w.overridden(e) || w.unneeded(e.source) {
		return nil
	}
	e.tracked, e.outside = in.tracked || in.repository.tracks(e.source), in.outside
	ignored := func(folder bool) bool {
		return !w.include[e.source] && !in.repository.tracks(e.source) && (in.ignored || in.rules.ignores(filepath.Join(w.root, e.path), folder))
	}
	if isFolder {
		inner := in
		inner.ignored, e.ignored = ignored(true), in.ignored
		return w.subfolder(e, inner)
	}
	if e.info, err = os.Lstat(e.source); err != nil {
		w.skip(e.path, err)
		return nil
	}
	if e.info.Mode()&fs.ModeSymlink != 0 {
		return w.link(e, in, ignored)
	}
	e.ignored = ignored(false)
	w.file(e)
	return nil
}

// overridden applies --exclude and --share.
func (w *walker) overridden(e entry) bool {
	if w.overrides.Exclude[e.source] {
		return true
	}
	if w.overrides.Share[e.source] {
		w.shared = append(w.shared, files.Reference{Path: e.path, Source: e.source, Shared: true})
	}
	return w.overrides.Share[e.source]
}

// unneeded reports whether a path is one that no job reads.
func (w *walker) unneeded(source string) bool {
	folder, name := path.Split(source)
	// A home's hidden files are settings, caches and keys.
	settings := name[0] == '.' && folder == w.userHome+"/"
	// A folder beside the project may be one that holds it.
	return name == ".git" || w.own[source] || source == w.root || (settings || isToolState(name)) && !w.needed[source] && !w.include[source]
}

func (w *walker) subfolder(e entry, in scope) error {
	if !w.needed[e.source] && isEnvironment(e.source) {
		return nil
	}
	err := w.folder(e.source, e.path+"/", in)
	if err == nil {
		e.info = nil
		w.entries = append(w.entries, e)
	}
	if _, refused := errors.AsType[notAProject](err); refused {
		return err
	}
	return nil // folder has named what it could not read
}

func (w *walker) file(e entry) {
	if !e.info.Mode().IsRegular() {
		return
	}
	if owned := e.info.Sys().(*syscall.Stat_t).Uid == w.user; !owned || e.info.Mode()&0o400 == 0 {
		if unix.Access(e.source, unix.R_OK) != nil {
			w.unreadable.add(e.path)
			return
		}
	}
	w.entries = append(w.entries, e)
}

// skip notes what cannot be read, unless it has just been deleted.
func (w *walker) skip(file string, err error) {
	if !errors.Is(err, fs.ErrNotExist) {
		w.unreadable.add(file)
	}
}
