package project

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handcar/spec"
	"handcar/store/files"
)

// link adds a symbolic link. One that leads to something of which the job gets a copy points at that copy.
// Any other stands for what it leads to, so that none leads back to the user's files.
func (w *walker) link(e entry, in scope, ignored func(folder bool) bool) error {
	text, err := os.Readlink(e.source)
	if err != nil {
		w.skip(e.path, err)
		return nil
	}
	target, err := filepath.EvalSymlinks(e.source)
	if err != nil {
		target = files.ResolveParent(from(filepath.Dir(e.source), text))
	}
	if place, copied := w.placeOf(target); copied {
		e.ignored = ignored(false)
		if e.link, err = filepath.Rel(filepath.Dir(filepath.Join(w.root, e.path)), filepath.Join(w.root, place)); err == nil {
			w.entries = append(w.entries, e)
		}
		return err
	}
	info, err := os.Stat(target)
	e.ignored = ignored(err == nil && info.IsDir())
	e.source, e.outside = target, true
	switch {
	case err != nil:
		w.unreadable.add(e.path)
	case files.Covers(w.overrides.Exclude, target) || w.own[target]:
	case files.Covers(w.overrides.Share, target):
		w.shared = append(w.shared, files.Reference{Path: e.path, Source: target, Shared: true})
	case target == "/" || files.Covers(map[string]bool{"/proc": true, "/sys": true}, target):
		w.unreadable.add(e.path)
	case info.IsDir():
		return w.followFolder(e, in)
	case info.Mode()&fs.ModeDevice != 0:
		e.link, e.ignored = target, true
		w.entries = append(w.entries, e)
	default:
		e.info = info
		w.file(e)
	}
	return nil
}

func (w *walker) followFolder(e entry, in scope) error {
	if isEnvironment(e.source) {
		return nil
	}
	w.copies[e.source] = e.path
	w.followed.add(e.path)
	inner := scope{rules: in.rules, ignored: e.ignored, tracked: e.tracked, outside: true}
	e.ignored = in.ignored
	return w.subfolder(e, inner)
}

// addBeside adds files and folders that lie outside the project, under paths that begin with "../".
func (w *walker) addBeside(folders []string) error {
	for _, folder := range slices.Sorted(slices.Values(folders)) {
		place, _ := filepath.Rel(w.root, folder) // both are absolute
		real, err := filepath.EvalSymlinks(folder)
		if err != nil || filepath.IsLocal(place) || files.Covers(w.beside, folder) || files.Covers(w.overrides.Exclude, real) || files.Covers(w.overrides.Share, real) {
			continue
		}
		if info, err := os.Stat(real); err == nil && !info.IsDir() {
			w.beside[folder] = true
			w.file(entry{path: place, source: real, info: info, outside: true})
			continue
		}
		w.beside[folder], w.copies[real] = true, place
		if err := w.folder(real, place+"/", scope{rules: rulesOf(nil, real), outside: true}); err != nil {
			return fmt.Errorf("read %s: %w", folder, err)
		}
	}
	return nil
}

// placeOf returns where the job's copy has what lies at this path on the host.
func (w *walker) placeOf(target string) (place string, copied bool) {
	for folder := target; !w.own[folder]; folder = filepath.Dir(folder) {
		if place, copied := w.copies[folder]; copied {
			return filepath.Join(place, target[len(folder):]), true
		}
		if folder == "/" {
			break
		}
	}
	return "", false
}

// checkOverrides refuses to leave out or share what the job needs its own copy of.
func (w *walker) checkOverrides() error {
	for flag, paths := range map[string]map[string]bool{"--exclude": w.overrides.Exclude, "--share": w.overrides.Share} {
		for path := range paths {
			if w.needed[path] || w.include[path] {
				return spec.Invalid("%s %s covers the job's script or the folder that it starts in; name a part of the project, or use --in-place", flag, path)
			}
		}
	}
	return nil
}

// shareUnmet shares the named paths that the walk did not come by, such as ../data, at the same place
// relative to the working copy as to the project.
func (w *walker) shareUnmet() {
	for _, source := range slices.Sorted(maps.Keys(w.overrides.Share)) {
		place, _ := filepath.Rel(w.root, source) // both are absolute
		within := func(r files.Reference) bool { return strings.HasPrefix(place+"/", r.Path+"/") || r.Source == source }
		if _, copied := w.placeOf(source); !copied && !slices.ContainsFunc(w.shared, within) {
			w.shared = append(w.shared, files.Reference{Path: place, Source: source, Shared: true})
		}
	}
}
