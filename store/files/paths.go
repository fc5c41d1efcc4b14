package files

import (
	"errors"
	"io/fs"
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
