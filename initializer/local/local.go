// Package local lists a file or folder of this machine as a job should see it: links are followed,
// so the result does not depend on where it lies. It only ever reads the user's files.
package local

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"handcar/store/files"
)

// Listing is what a walk found.
type Listing struct {
	// Dir is what the paths are relative to.
	Dir string
	// Files is in the order of the walk, which is by name.
	Files []files.Found
	// Skipped says what was left out, and why.
	Skipped []string
}

// Walk lists root, less the folder home. What cannot be read is an error, unless it is ignored.
func Walk(root, home string, ignored func(path string) bool) (Listing, error) {
	info, err := os.Stat(root)
	if err != nil {
		return Listing{}, err
	}
	if !info.IsDir() {
		return Listing{Dir: filepath.Dir(root), Files: []files.Found{{Path: filepath.Base(root), Info: info}}}, nil
	}
	w := walker{Listing: Listing{Dir: root}, ignored: ignored}
	w.home, _ = os.Stat(home) // a home that does not exist lies in no folder
	real, err := filepath.EvalSymlinks(root)
	if err != nil {
		return Listing{}, err
	}
	// A link to a folder above the root leads back to the root, by way of all its neighbours.
	above := []fs.FileInfo{info}
	for ; real != "/"; real = filepath.Dir(real) {
		if parent, err := os.Stat(filepath.Dir(real)); err == nil {
			above = append(above, parent)
		}
	}
	err = w.folder(".", above)
	return w.Listing, err
}

type walker struct {
	Listing
	home    fs.FileInfo
	ignored func(path string) bool
}

func (w *walker) folder(dir string, above []fs.FileInfo) error {
	entries, err := os.ReadDir(filepath.Join(w.Dir, dir))
	if err != nil {
		return w.unreadable(dir+"/", err)
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		info, err := os.Stat(filepath.Join(w.Dir, name))
		switch {
		case err != nil:
			err = w.unreadable(name, err)
		case info.Mode().IsRegular() && (entry.Name() == ".env" || strings.HasPrefix(entry.Name(), ".env.")):
			w.skip(name, "credentials are never stored")
		case info.Mode().IsRegular():
			w.Files = append(w.Files, files.Found{Path: name, Info: info})
		case !info.IsDir():
			w.skip(name, "not a regular file")
		case entry.Name() == ".git":
			w.skip(name, "git's own folder")
		case os.SameFile(info, w.home):
			w.skip(name, "Handcar's home")
		case slices.ContainsFunc(above, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }):
			w.skip(name, "a link to a folder that holds it")
		default:
			err = w.folder(name, append(above, info))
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
