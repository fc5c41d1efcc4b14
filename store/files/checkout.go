package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// Copy writes the tree into dir as private, writable files.
func (s *Store) Copy(tree Tree, dir string) error {
	return s.checkout(tree, dir, func(file File, _ fs.FileInfo, dest string) error {
		return CopyFile(s.Path(file.SHA256), dest, file.mode())
	})
}

// Shared is a hard link to an entry, which a job could write through.
type Shared struct {
	Path string `json:"path"`
	Content
	Inode uint64 `json:"inode"`
}

// Share puts the tree into dir without copying bytes: as clones where the file system has them,
// otherwise as read-only hard links, which it returns for Modified to check.
func (s *Store) Share(tree Tree, dir string) ([]Shared, error) {
	var (
		mutex    sync.Mutex
		links    []Shared
		noClones atomic.Bool
	)
	err := s.checkout(tree, dir, func(file File, entry fs.FileInfo, dest string) error {
		source := s.Path(file.SHA256)
		if !noClones.Load() && clone(source, dest, file.mode()) == nil {
			return nil
		}
		noClones.Store(true)
		// A link shares the entry's mode, and one entry takes only so many links.
		if file.Executable || os.Link(source, dest) != nil {
			return CopyFile(source, dest, file.mode())
		}
		mutex.Lock()
		defer mutex.Unlock()
		links = append(links, Shared{dest, file.Content, inode(entry)})
		return nil
	})
	return links, err
}

// Modified returns the paths of the links that were written through, and discards their entries.
// A link that the job removed or replaced changed nothing that others see.
func (s *Store) Modified(links []Shared) []string {
	var paths []string
	for _, link := range links {
		info, err := os.Lstat(link.Path)
		if err == nil && inode(info) == link.Inode && !holds(link.Path, info, link.Content) {
			paths = append(paths, link.Path)
			s.Has(link.Content)
		}
	}
	return paths
}

func inode(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func (f File) mode() fs.FileMode {
	if f.Executable {
		return 0o755
	}
	return 0o644
}

// checkout makes every folder first and every symbolic link last, so that nothing is written through a link.
func (s *Store) checkout(tree Tree, dir string, place func(file File, entry fs.FileInfo, dest string) error) error {
	folders := map[string]bool{".": true}
	for _, file := range tree {
		folders[filepath.Dir(file.Path)] = true
	}
	for folder := range folders {
		if err := os.MkdirAll(filepath.Join(dir, folder), 0o755); err != nil {
			return err
		}
	}
	err := InParallel(len(tree), func(i int) error {
		file := tree[i]
		if file.Symlink != "" {
			return nil
		}
		entry, err := s.stat(file.Content)
		if err != nil {
			return fmt.Errorf("%s: %w", file.Path, err)
		}
		return place(file, entry, filepath.Join(dir, file.Path))
	})
	for _, file := range tree {
		if err == nil && file.Symlink != "" {
			err = os.Symlink(file.Symlink, filepath.Join(dir, file.Path))
		}
	}
	return err
}

// InParallel calls do for 0 to count-1 on every core. Each core takes one run of neighbours, which
// keeps the cores out of each other's folders.
func InParallel(count int, do func(i int) error) error {
	var group errgroup.Group
	workers := min(runtime.GOMAXPROCS(0), 8)
	for worker := range workers {
		group.Go(func() error {
			for i := count * worker / workers; i < count*(worker+1)/workers; i++ {
				if err := do(i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// CopyFile makes dest, which must not exist, an independent copy of source. The kernel clones the
// blocks where the file system can.
func CopyFile(source, dest string, mode fs.FileMode) error {
	if !copyClones && clone(source, dest, mode) == nil {
		return nil
	}
	return createFrom(source, dest, mode, func(to, from *os.File) error {
		_, err := io.Copy(to, from)
		return err
	})
}

func createFrom(source, dest string, mode fs.FileMode, fill func(to, from *os.File) error) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(dest, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if err = errors.Join(fill(to, from), to.Close()); err != nil {
		_ = os.Remove(dest) // the first error is the one to report
	}
	return err
}
