package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// ErrCorrupt reports an entry whose bytes do not have the hash that names it.
var ErrCorrupt = errors.New("does not match its hash")

// Entry is a stored file, as Walk finds it.
type Entry struct {
	Content
	// LastUsed is when it was last added, linked or read. Most systems note a read only once a day.
	LastUsed time.Time
}

// Walk visits every entry, in the order of their hashes. The visit may remove the entry.
func (s *Store) Walk(visit func(Entry) error) error {
	return walkFiles(filepath.Join(s.dir, "sha256"), func(path string, info fs.FileInfo) error {
		if path != s.Path(info.Name()) || info.IsDir() {
			return nil
		}
		return visit(Entry{Content{info.Name(), info.Size()}, time.Unix(0, max(accessTime(info), changeTime(info)))})
	})
}

// walkFiles passes over whatever another process removes meanwhile.
func walkFiles(dir string, visit func(path string, info fs.FileInfo) error) error {
	return filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return UnlessMissing(err)
		}
		return visit(path, info)
	})
}

// Remove discards an entry, if it is there. Clones of it and links to it keep their bytes.
func (s *Store) Remove(sum string) error { return UnlessMissing(os.Remove(s.Path(sum))) }

// Verify reads an entry, whatever its seal says, and changes nothing. It fails with ErrMissing,
// ErrCorrupt or the error of the read.
func (s *Store) Verify(sum string) error {
	found, err := Hash(s.Path(sum))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", sum, ErrMissing)
	}
	if err == nil && found.SHA256 != sum {
		return fmt.Errorf("%s: %w", s.Path(sum), ErrCorrupt)
	}
	return err
}

// ClearStale removes the temporary files and the indexes that nothing has written since the given times,
// and the layers that no job holds, and returns their size. Losing an index or a layer only costs time.
func (s *Store) ClearStale(tempBefore, indexBefore time.Time, dryRun bool) (freed int64, err error) {
	if freed, err = s.clearLayers(dryRun); err != nil {
		return freed, err
	}
	for folder, before := range map[string]time.Time{"tmp": tempBefore, "index": indexBefore} {
		entries, err := os.ReadDir(filepath.Join(s.dir, folder))
		if UnlessMissing(err) != nil {
			return freed, err
		}
		for _, entry := range entries {
			path := filepath.Join(s.dir, folder, entry.Name())
			var size, written int64
			err := walkFiles(path, func(_ string, info fs.FileInfo) error {
				// Not the modification time: a file about to be adopted is sealed with an old one.
				written = max(written, changeTime(info))
				if !info.IsDir() {
					size += info.Size()
				}
				return nil
			})
			if err == nil && written < before.UnixNano() {
				freed += size
				if !dryRun {
					err = os.RemoveAll(path)
				}
			}
			if err != nil {
				return freed, err
			}
		}
	}
	return freed, nil
}
