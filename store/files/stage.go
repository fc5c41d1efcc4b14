package files

import "os"

// Stage returns an empty store inside this one's temporary folder, for files that are to enter this
// one all together or not at all. The caller discards it in either case.
func (s *Store) Stage() (*Store, error) {
	temp, err := s.TempDir()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(temp, "stage-")
	return At(dir), err
}

// Commit moves a stage's entries into the store, and flushes them to disk. An entry that is
// there already stays only if its bytes are right, so an import mends what has rotted behind its seal.
func (s *Store) Commit(stage *Store) error {
	var moved Tree
	err := stage.Walk(func(entry Entry) error {
		moved = append(moved, File{Content: entry.Content})
		if s.Has(entry.Content) && s.Verify(entry.SHA256) == nil {
			return nil
		}
		path := s.Path(entry.SHA256)
		return inFolder(path, func() error { return os.Rename(stage.Path(entry.SHA256), path) })
	})
	if err != nil {
		return err
	}
	return s.Flush(moved)
}

// Discard removes a stage. What it cannot remove, ClearStale takes later.
func (s *Store) Discard() { _ = os.RemoveAll(s.dir) }
