package files

import (
	"cmp"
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
	"time"

	"golang.org/x/sync/errgroup"
)

// Copy writes the tree into dir as private, writable files.
func (s *Store) Copy(tree Tree, dir string) error {
	return checkout(tree, dir, func(i int, dest string) error { return s.copyOut(tree[i], dest) })
}

// CopyStamped is Copy for files that a job may change. They get their recorded times, and it returns
// each one's stamp, by its position in the tree.
func (s *Store) CopyStamped(tree Tree, dir string) ([]Stamp, error) {
	stamps, err := s.takeSpare(tree, dir)
	if err != nil {
		return nil, err
	}
	return s.copyStamped(tree, dir, stamps)
}

// copyStamped copies the files that have no stamp yet.
func (s *Store) copyStamped(tree Tree, dir string, stamps []Stamp) ([]Stamp, error) {
	err := checkoutAt(tree, dir, func(i, folder int, dest string) (err error) {
		if stamps[i] != (Stamp{}) {
			return nil
		}
		if stamps[i], err = s.copySmall(tree[i], folder, dest); !errors.Is(err, errNotSmall) {
			return err
		}
		if err = s.copyDated(tree[i], dest); err == nil {
			stamps[i], err = stampAt(dest)
		}
		return err
	})
	for i, file := range tree {
		if err == nil && file.Symlink != "" {
			stamps[i], err = stampAt(dir + "/" + file.Path)
		}
	}
	return stamps, err
}

func (s *Store) copyDated(file File, dest string) error {
	if err := s.copyOut(file, dest); err != nil {
		return err
	}
	return Backdate(dest, file.time())
}

func (f File) time() int64 { return cmp.Or(f.Modified, sealTime(f.SHA256).UnixNano()) }

// Backdate sets a file's time, always to one in the past, so that even a write within the same tick of
// the clock moves its stamp.
func Backdate(path string, modified int64) error {
	return os.Chtimes(path, time.Time{}, time.Unix(0, inThePast(modified)))
}

func inThePast(modified int64) int64 {
	const tick = 20 * time.Millisecond
	return min(modified, time.Now().Add(-tick).UnixNano())
}

func (s *Store) copyOut(file File, dest string) error {
	buffer := copyBuffers.Get().(*[64 << 10]byte)
	defer copyBuffers.Put(buffer)
	if file.Size <= int64(len(buffer)) {
		if data := buffer[:file.Size]; s.readSealed(file.Content, data) {
			return WriteNew(dest, data, file.mode())
		}
	}
	if _, err := s.stat(file.Content); err != nil {
		return err
	}
	return CopyFile(s.Path(file.SHA256), dest, file.mode())
}

// Shared is a hard link to an entry, which a job could write through.
type Shared struct {
	Path string `json:"path"`
	Content
	Inode uint64 `json:"inode"`
}

// Share puts the tree into dir without copying bytes: as clones where the file system has them,
// otherwise as read-only hard links, which it returns for Modified to check. A job can force a write
// through such a link, so an entry that also holds a user's file is copied.
func (s *Store) Share(tree Tree, dir string) ([]Shared, error) {
	var (
		mutex    sync.Mutex
		links    []Shared
		noClones atomic.Bool
	)
	err := checkout(tree, dir, func(i int, dest string) error {
		file, source := tree[i], s.Path(tree[i].SHA256)
		if !noClones.Load() {
			if _, err := s.stat(file.Content); err != nil {
				return err
			}
			if Clone(source, dest, file.mode()) == nil {
				return nil
			}
			noClones.Store(true)
		}
		// A link shares the entry's mode, and one entry takes only so many links.
		if file.Executable || os.Link(source, dest) != nil {
			return s.copyOut(file, dest)
		}
		// The link is what gets checked, since a concurrent add may replace the entry.
		info, err := os.Lstat(dest)
		if err != nil || info.Mode()&onlyCopy != 0 || !holds(dest, info, file.Content) {
			_ = os.Remove(dest) // if it stays, the copy fails
			return s.copyOut(file, dest)
		}
		mutex.Lock()
		defer mutex.Unlock()
		links = append(links, Shared{dest, file.Content, inode(info)})
		return nil
	})
	return links, err
}

// Modified returns the paths of the links that were written through, and discards their entries.
// Removing or replacing a link changes nothing that others see, and does not count.
func (s *Store) Modified(links []Shared) []string {
	var paths []string
	for _, link := range links {
		// The entry still shows a write through a link that was moved afterwards.
		for _, path := range [...]string{link.Path, s.Path(link.SHA256)} {
			info, err := os.Lstat(path)
			if err != nil || inode(info) != link.Inode {
				continue
			}
			if !holds(path, info, link.Content) {
				paths = append(paths, link.Path)
				s.Has(link.Content)
			}
			break
		}
	}
	return paths
}

func inode(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func (f File) mode() fs.FileMode {
	mode := fs.FileMode(0o644)
	if f.Executable {
		mode = 0o755
	}
	if f.OwnerOnly {
		mode &= 0o700
	}
	return mode
}

// checkout makes every folder first and every symbolic link last, so that nothing is written through a link.
func checkout(tree Tree, dir string, place func(i int, dest string) error) error {
	return checkoutAt(tree, dir, func(i, _ int, dest string) error { return place(i, dest) })
}

// checkoutAt also gives place a descriptor of the file's folder.
func checkoutAt(tree Tree, dir string, place func(i, folder int, dest string) error) error {
	folders, err := tree.folders()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, folder := range folders {
		path := filepath.Join(dir, folder)
		if err := os.Mkdir(path, 0o755); err != nil {
			if info, statErr := os.Lstat(path); statErr != nil || !info.IsDir() {
				return err
			}
		}
	}
	starts := tree.neighbours()
	err = InParallel(len(starts)-1, func(run int) error {
		folder, err := os.Open(dir + "/" + tree[starts[run]].folder())
		if err != nil {
			return err
		}
		defer folder.Close()
		for i := starts[run]; i < starts[run+1]; i++ {
			if file := tree[i]; file.Symlink == "" && !file.IsFolder() {
				if err := place(i, int(folder.Fd()), dir+"/"+file.Path); err != nil {
					return fmt.Errorf("%s: %w", file.Path, err)
				}
			}
		}
		return nil
	})
	for _, file := range tree {
		if err == nil && file.Symlink != "" {
			err = os.Symlink(file.Symlink, filepath.Join(dir, file.Path))
		}
	}
	return err
}

// neighbours cuts the tree into runs of members of one folder, enough of them for every core. It returns
// where each starts, and then the tree's end.
func (t Tree) neighbours() (starts []int) {
	longest := 1 + len(t)/64
	for i := range t {
		if i == 0 || i-starts[len(starts)-1] == longest || t[i].folder() != t[i-1].folder() {
			starts = append(starts, i)
		}
	}
	return append(starts, len(t))
}

// InParallel calls do for 0 to count-1 on every core. Each core takes one run of neighbours, which
// keeps the cores out of each other's folders. The first error stops them all.
func InParallel(count int, do func(i int) error) error {
	var group errgroup.Group
	var failed atomic.Bool
	workers := min(runtime.GOMAXPROCS(0), 8, count)
	for worker := range workers {
		group.Go(func() error {
			for i := count * worker / workers; i < count*(worker+1)/workers && !failed.Load(); i++ {
				if err := do(i); err != nil {
					failed.Store(true)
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
	if !copyClones && Clone(source, dest, mode) == nil {
		return nil
	}
	return createFrom(source, dest, mode, func(to, from *os.File) error {
		_, err := io.Copy(to, from)
		return err
	})
}

func createFrom(source, dest string, mode fs.FileMode, fill func(to, from *os.File) error) error {
	from, _, err := openRegular(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := createNew(dest, mode)
	if err != nil {
		return err
	}
	if err = errors.Join(fill(to, from), to.Close()); err != nil {
		_ = os.Remove(dest) // the first error is the one to report
	}
	return err
}

// openRegular refuses a pipe or a device, on which a read might never end.
func openRegular(path string) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", path)
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

// createNew passes O_NONBLOCK, which means nothing to a regular file and spares Go four system calls.
func createNew(path string, mode fs.FileMode) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, mode)
}
