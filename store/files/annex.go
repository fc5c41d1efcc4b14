package files

import "os"

// Annex returns an empty store inside this one's temporary folder, for files that are to enter this
// one all together or not at all. The caller discards it in either case.
func (s *Store) Annex() (*Store, error) {
	temp, err := s.TempDir()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(temp, "annex-")
	return At(dir), err
}

// Absorb moves an annex's entries into the store, and flushes them to disk. An entry that is
// there already stays only if its bytes are right, so an import mends what has rotted behind its seal.
func (s *Store) Absorb(annex *Store) error {
	var moved Tree
	err := annex.Walk(func(entry Entry) error {
		moved = append(moved, File{Content: entry.Content})
		if s.Has(entry.Content) && s.Verify(entry.SHA256) == nil {
			return nil
		}
		path := s.Path(entry.SHA256)
		return inFolder(path, func() error { return os.Rename(annex.Path(entry.SHA256), path) })
	})
	if err != nil {
		return err
	}
	return s.Flush(moved)
}

// Discard removes an annex. What it cannot remove, ClearStale takes later.
func (s *Store) Discard() { _ = os.RemoveAll(s.dir) }
