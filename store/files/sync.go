package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// manyToSync is the count from which flushing a whole file system pays, though that also waits for other programs' writes.
const manyToSync = 1000

// Sync puts files and folders of one file system on disk. It does so side by side, which lets the file
// system share journal commits between them. What has gone, or may not be read, is passed over.
func Sync(paths ...string) error {
	if len(paths) > manyToSync && flushFileSystem(filepath.Dir(paths[0])) {
		return nil
	}
	var group errgroup.Group
	group.SetLimit(32)
	for _, path := range paths {
		group.Go(func() error {
			file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
			if errors.Is(err, fs.ErrPermission) {
				flushFileSystem(filepath.Dir(path))
				return nil
			}
			if err != nil {
				return UnlessMissing(err)
			}
			defer file.Close()
			// Some network file systems have no way to flush a folder.
			if err := syscall.Fsync(int(file.Fd())); err != nil && !errors.Is(err, syscall.EINVAL) {
				return fmt.Errorf("write %s to disk: %w", path, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// SyncTree puts a folder on disk, with all that it holds and its own name.
func SyncTree(root string) error {
	paths := []string{filepath.Dir(root)}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			paths = append(paths, path)
		}
		return UnlessMissing(err)
	})
	if err != nil {
		return err
	}
	return Sync(paths...)
}
