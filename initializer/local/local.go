// Package local lists a file or folder of this machine as a job should see it: links are followed,
// so the result does not depend on where it lies. It only ever reads the user's files.
package local

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"handcar/store/files"
)

// Listing is what a walk found.
type Listing struct {
	// Files is in the order of the walk, which is by name.
	Files []files.Found
	// Shared are the files and folders that the user asked to have live. The whole source has the path ".".
	Shared []files.Reference
	// Skipped says what was left out, and why.
	Skipped []string
}

// Walk lists root, less the folder home. What cannot be read is an error, unless it is ignored.
func Walk(root, home string, overrides files.Overrides, ignored func(path string) bool) (Listing, error) {
	real, err := filepath.EvalSymlinks(root)
	if err != nil {
		return Listing{}, err
	}
	info, err := os.Stat(real)
	if err != nil {
		return Listing{}, err
	}
	name := "."
	if !info.IsDir() {
		name = filepath.Base(root)
	}
	switch {
	case overrides.Share[files.ResolveParent(root)] || files.Covers(overrides.Share, real):
		return Listing{Shared: []files.Reference{{Path: name, Source: real, Shared: true}}}, nil
	case !info.IsDir():
		return Listing{Files: []files.Found{{Path: name, Info: info, Source: real}}}, nil
	}
	w := walker{overrides: overrides, ignored: ignored}
	w.home, _ = os.Stat(home) // a home that does not exist lies in no folder
	// A link to a folder above the root leads back to the root, by way of all its neighbours.
	above := []fs.FileInfo{info}
	for dir := real; dir != "/"; dir = filepath.Dir(dir) {
		if parent, err := os.Stat(filepath.Dir(dir)); err == nil {
			above = append(above, parent)
		}
	}
	err = w.folder(real, "", above)
	return w.Listing, err
}

type walker struct {
	Listing
	home      fs.FileInfo
	overrides files.Overrides
	ignored   func(path string) bool
}

// folder adds what dir holds, under the path place, which is empty or ends in a slash.
func (w *walker) folder(dir, place string, above []fs.FileInfo) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return w.unreadable(cmp.Or(place, "./"), err)
	}
	for _, entry := range entries {
		name, met := place+entry.Name(), filepath.Join(dir, entry.Name())
		source := met
		info, err := os.Stat(met)
		if err == nil && entry.Type()&fs.ModeSymlink != 0 {
			source, err = filepath.EvalSymlinks(met)
		}
		switch {
		case w.overrides.Exclude[met] || w.overrides.Exclude[source]:
			err = nil
		case err != nil:
			err = w.unreadable(name, err)
		case w.overrides.Share[met] || w.overrides.Share[source]:
			w.Shared = append(w.Shared, files.Reference{Path: name, Source: source, Shared: true})
		case info.Mode().IsRegular():
			w.Files = append(w.Files, files.Found{Path: name, Info: info, Source: source})
		case !info.IsDir():
			w.skip(name, "not a regular file")
		case entry.Name() == ".git":
			w.skip(name, "git's own folder")
		case os.SameFile(info, w.home):
			w.skip(name, "Handcar's home")
		case slices.ContainsFunc(above, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }):
			w.skip(name, "a link to a folder that holds it")
		default:
			err = w.folder(source, name+"/", append(above, info))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) skip(name, why string) {
	w.Skipped = append(w.Skipped, fmt.Sprintf("%q: %s", name, why))
}

func (w *walker) unreadable(name string, err error) error {
	if w.ignored(name) {
		return nil
	}
	return fmt.Errorf("%q is a broken link or cannot be read (%w); mend it, or leave it out with --ignore", name, err)
}
