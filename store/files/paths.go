package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Within returns path relative to root, and whether it lies at or under root. It follows no link.
func Within(root, path string) (rel string, inside bool) {
	rel, err := filepath.Rel(root, path)
	return rel, err == nil && filepath.IsLocal(rel)
}

// UnlessMissing drops the error of a file that does not exist.
func UnlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// RemoveTree also removes folders that were made read-only.
func RemoveTree(root string) error {
	if os.RemoveAll(root) == nil {
		return nil
	}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // the removal below reports what is still in the way
		}
		return nil
	})
	return os.RemoveAll(root)
}
