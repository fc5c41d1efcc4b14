package project

import (
	"errors"
	"fmt"
	"io"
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

const (
	// maxEntries bounds the files and folders that are handled one by one.
	maxEntries = 100_000
	// maxListed bounds the names read in all, those of folders that end up linked whole included.
	maxListed = 500_000

	// A folder is crowded, and not taken file by file, when what git does not track in it weighs more than this.
	crowdedWeight = 10_000
	// A crowded folder counts this much towards its parent, which thus stays private around a few of them.
	crowdedChildWeight = crowdedWeight / 8
	// A folder with more tracked files than this is part of the code.
	fewTracked = 100
)

// tooLarge says which limit a project is past.
type tooLarge string

func (t tooLarge) Error() string { return string(t) }

// An entry is a file, folder or link of the project.
type entry struct {
	// path is relative to the project. source is the absolute path that gives the bytes.
	path, source string
	info         fs.FileInfo
	// link is the target of a link that stays a link.
	link string
	// ignored entries are not stored. A folder counts as ignored only inside an ignored one.
	ignored, tracked bool
	// whole marks a folder that was not entered: a crowded one, or one outside that a link leads to.
	whole, crowded bool
	// secret marks a file that holds credentials.
	secret bool
}

// A walker lists a project.
type walker struct {
	store *files.Store
	root  string
	// exclude, include and needed hold absolute paths. needed are the folders above what the job must have.
	exclude, include, needed map[string]bool
	isHome                   bool
	user                     uint32

	entries    []entry
	listed     int
	unreadable Paths
	repository *repository
	submodules []*repository
	// foreign is set by a nested repository that the project's commit says nothing of.
	foreign bool
}

// A scope is what a folder inherits from those above it.
type scope struct {
	repository *repository
	rules      rules
	ignored    bool
}

func walkProject(store *files.Store, o Options) (*walker, error) {
	w := &walker{store: store, root: o.Root, user: uint32(os.Geteuid()),
		exclude: resolveAll(append([]string{o.Private}, o.Exclude...)), include: map[string]bool{}, needed: map[string]bool{}}
	if w.exclude[w.root] {
		return w, tooLarge("it is Handcar's own folder")
	}
	if w.root == "/" {
		return w, tooLarge("it is the whole file system")
	}
	w.isHome = resolveAll([]string{os.Getenv("HOME")})[w.root]
	if w.isHome && o.Optional && !o.InPlace {
		return w, tooLarge("it is your home folder")
	}
	w.need(filepath.Join(w.root, o.Rel))
	for _, file := range o.Include {
		// The file may be a link, and then both it and its target are wanted.
		folder, _ := resolve(filepath.Dir(file)) // what does not exist is not met
		for file := range resolveAll([]string{file}) {
			w.include[file] = true
			w.need(filepath.Dir(file))
		}
		w.include[filepath.Join(folder, filepath.Base(file))] = true
		w.need(folder)
	}
	_, _, err := w.folder(w.root, w.outerScope())
	return w, err
}

func resolveAll(paths []string) map[string]bool {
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
	top := gitRoot(w.root)
	if top == "" {
		return scope{}
	}
	r := openRepository(w.store, top)
	if r == nil {
		return scope{}
	}
	rules, folder := r.rules, top
	for name := range strings.FieldsFuncSeq(r.relative(w.root), func(r rune) bool { return r == '/' }) {
		rules = rules.with(folder+"/.gitignore", folder)
		folder = filepath.Join(folder, name)
		if rules.ignores(folder, true) && len(r.trackedUnder(w.root)) == 0 {
			return scope{} // the project merely lies there
		}
	}
	w.repository = r
	return scope{repository: r, rules: rules}
}

// list returns up to limit entries of a folder, sorted by name.
func list(dir string, limit int) ([]fs.DirEntry, error) {
	folder, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	entries, err := folder.ReadDir(limit)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

// folder adds a folder and its contents. It returns their weight, and whether they include code.
func (w *walker) folder(dir string, in scope) (weight int, code bool, err error) {
	if !w.needed[dir] && isEnvironment(dir) {
		return 0, false, nil
	}
	tracked := in.repository.trackedUnder(dir)
	code = w.needed[dir] || len(tracked) > fewTracked || slices.ContainsFunc(tracked, isCode)
	limit := maxEntries + 1
	if in.ignored && !code {
		limit = 2 * crowdedWeight / w.ignoredWeight(dir)
	}
	names, err := list(dir, limit)
	if err != nil && dir == w.root {
		return 0, false, err
	}
	if err != nil {
		w.skip(dir, err)
		return 0, false, nil
	}
	if w.listed += min(len(names), crowdedWeight); w.listed > maxListed {
		return 0, false, tooLarge(fmt.Sprintf("it holds more than %d files", maxListed))
	}
	in = w.enter(dir, names, in)
	start, unreadable := len(w.entries), w.unreadable

	// Names alone can show that a folder is crowded, which spares a stat of each.
	children, weight, ownCode := w.classify(dir, names, in)
	code = code || ownCode
	for _, child := range children {
		// Code may yet turn up in a folder that is not ignored, so that gets a longer look.
		if !code && (in.ignored && weight > crowdedWeight || weight > 4*crowdedWeight) {
			break
		}
		if !child.folder {
			continue
		}
		added := len(w.entries)
		childWeight, childCode, err := w.folder(child.source, scope{in.repository, in.rules, child.ignored})
		if err != nil {
			return 0, false, err
		}
		if last := len(w.entries) - 1; last >= added {
			w.entries[last].ignored = in.ignored
		}
		weight, code = weight+childWeight, code || childCode
	}
	self := entry{path: w.relative(dir), source: dir}
	if !code && weight > crowdedWeight {
		self.whole, self.crowded = true, true
		w.entries, w.unreadable = append(w.entries[:start], self), unreadable
		return crowdedChildWeight, false, nil
	}
	if len(w.entries)+len(names) > maxEntries && code {
		return 0, false, tooLarge(fmt.Sprintf("it holds more than %d files (reached in %s)", maxEntries, dir))
	}
	for _, child := range children {
		if !child.folder {
			w.file(child.entry)
		}
	}
	if dir != w.root {
		w.entries = append(w.entries, self)
	}
	return weight, code, nil
}

func (w *walker) relative(file string) string { return strings.TrimPrefix(file[len(w.root):], "/") }

// enter takes up a folder's own repository and ignore file.
func (w *walker) enter(dir string, names []fs.DirEntry, in scope) scope {
	has := func(name string) bool {
		return slices.ContainsFunc(names, func(entry fs.DirEntry) bool { return entry.Name() == name })
	}
	if dir != w.root && !in.ignored && has(".git") {
		if nested := openRepository(w.store, dir); nested != nil {
			w.foreign = w.foreign || !in.repository.tracks(dir)
			w.submodules = append(w.submodules, nested)
			in = scope{repository: nested, rules: nested.rules}
		}
	}
	if !in.ignored && has(".gitignore") {
		in.rules = in.rules.with(dir+"/.gitignore", dir)
	}
	return in
}

// ignoredWeight is what each ignored entry of a folder weighs, where an untracked one weighs 1.
// Results weigh little, since a crowded folder of them cannot be linked.
func (w *walker) ignoredWeight(dir string) int {
	if roleOf(w.relative(dir)+"/") == result {
		return 1
	}
	return 5
}

type child struct {
	entry
	folder bool
}

// classify drops what no job needs, and tells which of the rest is ignored.
func (w *walker) classify(dir string, names []fs.DirEntry, in scope) (children []child, weight int, code bool) {
	perIgnored := w.ignoredWeight(dir)
	for _, name := range names {
		source := dir + "/" + name.Name()
		wanted := w.needed[source] || w.include[source]
		// A home's hidden files are settings, caches and keys.
		settings := w.isHome && dir == w.root && name.Name()[0] == '.'
		if name.Name() == ".git" || w.exclude[source] || !wanted && (settings || isToolState(name.Name())) {
			continue
		}
		next := child{entry{path: w.relative(source), source: source, tracked: in.repository.tracks(source)}, name.IsDir()}
		next.ignored = !next.tracked && !w.include[source] && (in.ignored || in.rules.ignores(source, next.folder))
		if next.folder && !wanted && holdsCredentials(name.Name()) || !next.folder && IsCredentials(name.Name()) {
			next.ignored = true
		}
		if next.tracked && inCredentialsFolder(next.path) {
			next.ignored = true
		}
		switch {
		case next.ignored:
			weight += perIgnored
		case !next.tracked:
			weight++
		}
		code = code || !next.ignored && isCode(name.Name())
		children = append(children, next)
	}
	return children, weight, code
}

func inCredentialsFolder(file string) bool {
	for name := range strings.SplitSeq(path.Dir(file), "/") {
		if holdsCredentials(name) {
			return true
		}
	}
	return false
}

// file adds a regular file or a link. Sockets, pipes and devices have no bytes to copy.
func (w *walker) file(e entry) {
	var err error
	if e.info, err = os.Lstat(e.source); err != nil {
		w.skip(e.source, err)
		return
	}
	if e.info.Mode()&fs.ModeSymlink != 0 && !w.followLink(&e) {
		return
	}
	if e.link == "" && !e.whole {
		if !e.info.Mode().IsRegular() {
			return
		}
		if owned := e.info.Sys().(*syscall.Stat_t).Uid == w.user; !owned || e.info.Mode()&0o400 == 0 {
			if unix.Access(e.source, unix.R_OK) != nil {
				w.unreadable.add(e.path)
				return
			}
		}
	}
	w.entries = append(w.entries, e)
}

// followLink points a link into the project at the job's copy instead. A link that leads out of the
// project stands for what it leads to. It reports whether the entry is wanted.
func (w *walker) followLink(e *entry) bool {
	text, err := os.Readlink(e.source)
	if err != nil {
		w.skip(e.source, err)
		return false
	}
	folder := filepath.Dir(e.source)
	target, err := filepath.EvalSymlinks(e.source)
	if err != nil {
		target = from(folder, text)
		if parent, err := filepath.EvalSymlinks(filepath.Dir(target)); err == nil {
			target = filepath.Join(parent, filepath.Base(target))
		}
	}
	if _, inside := files.Within(w.root, target); inside && !w.excluded(target) {
		e.link, err = filepath.Rel(folder, target)
		return err == nil
	}
	e.ignored = e.ignored || !isCode(e.path) && !w.include[e.source] || IsCredentials(target)
	e.source = target
	if e.info, err = os.Stat(target); err != nil || !e.info.IsDir() && !e.info.Mode().IsRegular() {
		e.link, e.ignored = target, true
		return true
	}
	e.whole = e.info.IsDir()
	return !e.whole || !isEnvironment(target)
}

// excluded reports whether a path lies in a folder of the project that is left out by request.
func (w *walker) excluded(file string) bool {
	for ; len(file) > len(w.root); file = filepath.Dir(file) {
		if w.exclude[file] {
			return true
		}
	}
	return false
}

// skip notes what cannot be read, unless it has just been deleted.
func (w *walker) skip(source string, err error) {
	if !errors.Is(err, fs.ErrNotExist) {
		w.unreadable.add(w.relative(source))
	}
}
