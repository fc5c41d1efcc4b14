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

	"handcar/runner/layout"
	"handcar/store/files"
)

// ManifestFile is where the manifest lies in a job's private folder.
func ManifestFile(private string) string { return filepath.Join(private, "project") }

// manifestVersion is 0 in the manifests of early releases.
const manifestVersion = 1

// A manifest is the part of a snapshot that stays on this machine. It never changes once it is written.
type manifest struct {
	Version int
	// Times has the code's modification times, by which scripts find their latest checkpoint.
	Times       map[string]int64
	Credentials []layout.PrivateFile
	References  []files.Reference
	// Objects is the object folder of the project's repository. Tags has a line of packed-refs for each tag.
	Objects, Tags  string
	Index, Shallow []byte
}

func (m manifest) save(private string) error {
	return files.Save(ManifestFile(private), m)
}

func loadManifest(private string) (m manifest, err error) {
	err = files.Load(ManifestFile(private), &m)
	return m, err
}

// parentFolder stands for "../" in a stored list, whose paths may not leave their folder.
const parentFolder = ".handcar-parent/"

// EncodeParents makes paths that begin with "../" fit to be stored. It changes the tree, and returns it.
func EncodeParents(tree files.Tree) files.Tree { return replaceLeading(tree, "../", parentFolder) }

// DecodeParents is its reverse.
func DecodeParents(tree files.Tree) files.Tree { return replaceLeading(tree, parentFolder, "../") }

func replaceLeading(tree files.Tree, old, new string) files.Tree {
	for i := range tree {
		levels, rest := 0, tree[i].Path
		for ; strings.HasPrefix(rest, old); levels++ {
			rest = rest[len(old):]
		}
		tree[i].Path = strings.Repeat(new, levels) + rest
	}
	return tree
}

// Contents is all that a project held at submit, by paths relative to it.
type Contents struct {
	// Stored has the files, with their times, and the links and empty folders.
	Stored files.Tree
	// Code is how many of them, from the first, are the code.
	Code        int
	References  []files.Reference
	Credentials []layout.PrivateFile
	// Unknown are the files that an import did not bring, or that an early release did not freeze.
	Unknown Paths
}

// ContentsOf reads what the snapshot refers to. Of an imported job, that is what its archive held.
func ContentsOf(store *files.Store, s Snapshot, private string) (Contents, error) {
	m, err := loadManifest(private)
	if files.UnlessMissing(err) != nil {
		return Contents{}, err
	}
	c, err := m.contents(store, s)
	if m.Version == 0 {
		c.Unknown = s.forgetUntravelled()
	}
	return c, err
}

func (m manifest) contents(store *files.Store, s Snapshot) (c Contents, err error) {
	c = Contents{References: m.References, Credentials: m.Credentials}
	if c.Stored, err = store.Tree(s.Tree); err != nil {
		return c, err
	}
	c.Code = len(c.Stored)
	for i := range DecodeParents(c.Stored) {
		c.Stored[i].Modified = m.Times[c.Stored[i].Path]
	}
	if s.Data == (files.Content{}) {
		return c, nil
	}
	data, err := store.Tree(s.Data)
	c.Stored = append(c.Stored, DecodeParents(data)...)
	return c, err
}

// Checkout says what the job's working copy is to hold. amend may change the contents first, and a path that
// it adds may begin with "../".
func Checkout(store *files.Store, s Snapshot, private string, amend func(*Contents) error) (part layout.Part, err error) {
	if !filepath.IsLocal(s.Rel) {
		return part, fmt.Errorf("the job's folder %q is outside its project", s.Rel)
	}
	m, err := loadManifest(private)
	if err != nil {
		return part, err
	}
	released := m.Version == 0
	if released && exists(filepath.Join(private, markName)) {
		return layout.Part{Dir: layout.Code}, nil // that release has made the working copy
	}
	if released {
		if m, err = startReleased(store, &s, private); err != nil {
			return part, err
		}
	}
	c, err := m.contents(store, s)
	if err != nil {
		return part, err
	}
	if err := amend(&c); err != nil {
		return part, err
	}
	part = layout.Part{Dir: layout.Code, Origin: s.Root, Tree: c.Stored, References: c.References, Private: c.Credentials}
	// Handcar itself looks for scripts and programs, from outside the job's mounts, and Python for modules beside the
	// file that a link leads to.
	part.Essential = func(file files.File) bool { return released || file.Executable || IsCode(file.Path) }
	if s.Rel != "." && !slices.ContainsFunc(part.Tree, func(file files.File) bool { return file.Path == s.Rel+"/" }) {
		part.Tree = append(part.Tree, files.Folder(s.Rel))
	}
	m.addRepository(store, s, private, &part)
	if dir, moved := strings.CutPrefix(s.CopyDir(), layout.Root+"/"); moved {
		part.Dir = layout.Root
		moveUnder(dir, &part)
	}
	return part, nil
}

// moveUnder lets a path that climbs too high stop at the job's root folder.
func moveUnder(dir string, part *layout.Part) {
	move := func(file string) string {
		if !strings.HasPrefix(file, "../") {
			return dir + "/" + file
		}
		moved := path.Join("/", dir, file)[1:]
		if file[len(file)-1] == '/' {
			moved += "/"
		}
		return moved
	}
	for i := range part.Tree {
		part.Tree[i].Path = move(part.Tree[i].Path)
	}
	for i := range part.References {
		part.References[i].Path = move(part.References[i].Path)
	}
	for i := range part.Private {
		part.Private[i].Path = move(part.Private[i].Path)
	}
	part.Tree = append(part.Tree, files.Folder(dir))
}

// Reuse gives another job the same snapshot, and says what cannot be the same. The project of an in-place
// job, if it was recorded, comes back as an ordinary snapshot. fromPrivate need not exist. budget counts
// only for a job of an early release, whose large files are frozen now.
func Reuse(store *files.Store, s Snapshot, fromPrivate, toPrivate string, budget int64) (_ Snapshot, notices []string, err error) {
	if s.InPlace && s.Tree == (files.Content{}) {
		return s, []string{fmt.Sprintf("the code was not recorded, so this runs what is in %s now", s.Root)}, nil
	}
	if s.InPlace {
		notices = []string{"the job ran in place; this one runs its recorded code in a private copy"}
	}
	s.InPlace, s.Dir = false, DirFor(s.Root)
	m, err := loadManifest(fromPrivate)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		notices = append(notices, s.forgetUntravelled().notice("ignored, large, shared or credential files did not travel with the job, and are missing: %s")...)
		return s, notices, manifest{Version: manifestVersion}.save(toPrivate)
	case err != nil:
		return s, nil, err
	case m.Version == 0:
		changes, err := rerunReleased(store, &s, fromPrivate, toPrivate, budget)
		return s, append(notices, changes...), err
	}
	if os.Link(ManifestFile(fromPrivate), ManifestFile(toPrivate)) == nil {
		return s, notices, nil
	}
	return s, notices, m.save(toPrivate)
}

// forgetUntravelled drops what an imported job's archive did not hold, and returns it.
func (s *Snapshot) forgetUntravelled() Paths {
	kept := Snapshot{
		Root: s.Root, Rel: s.Rel, Dir: s.Dir, Tree: s.Tree, Files: s.Files, Bytes: s.Bytes, Data: s.Data,
		Commit: s.Commit, Branch: s.Branch, Dirty: s.Dirty, Unrecorded: s.Unrecorded,
	}
	if s.Data != (files.Content{}) {
		kept.Ignored, kept.IgnoredBytes, s.Ignored = s.Ignored, s.IgnoredBytes, Paths{}
	}
	missing := s.NotCode()
	*s = kept
	return missing
}

// ReferencesOf returns what a job is to get without a stored copy.
func ReferencesOf(s Snapshot, private string) ([]files.Reference, error) {
	if s.Fingerprinted.Count+s.Shared.Count == 0 {
		return nil, nil
	}
	m, err := loadManifest(private)
	return m.References, err
}
