package files

import "path/filepath"

// Overrides are the paths that the user has named, to leave them out of a job's inputs or to share them live.
// Each is absolute, and has no link but perhaps its last name.
type Overrides struct{ Exclude, Share map[string]bool }

// NewOverrides takes paths as they were typed in dir.
func NewOverrides(dir string, exclude, share []string) Overrides {
	set := func(paths []string) map[string]bool {
		set := map[string]bool{}
		for _, path := range paths {
			if !filepath.IsAbs(path) {
				path = filepath.Join(dir, path)
			}
			set[ResolveParent(filepath.Clean(path))] = true
		}
		return set
	}
	return Overrides{set(exclude), set(share)}
}

// ResolveParent resolves the links in all of an absolute path but its last name.
func ResolveParent(path string) string {
	if parent, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		return filepath.Join(parent, filepath.Base(path))
	}
	return path
}

// Covers reports whether the path, or a folder above it, is in the set.
func Covers(set map[string]bool, path string) bool {
	for ; len(set) > 0 && !set[path]; path = filepath.Dir(path) {
		if path == filepath.Dir(path) {
			return false
		}
	}
	return set[path]
}
