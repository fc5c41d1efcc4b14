package files

import (
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A project is mostly small files, and copying one through package os takes twice the system calls.

// readSealed fills data with an entry whose seal is intact, and otherwise reports false.
func (s *Store) readSealed(c Content, data []byte) bool {
	fd, err := unix.Open(s.Path(c.SHA256), unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	count, err := unix.Read(fd, data)
	return err == nil && count == len(data) && unix.Fstat(fd, &stat) == nil &&
		stat.Size == c.Size && stat.Mtim.Nano() == sealTime(c.SHA256).UnixNano()
}

var errNotSmall = errors.New("not a small file with its seal intact")

// copySmall is copyDated, and returns the copy's stamp. It goes by the open folder, since walking a
// working copy's deep path three times would take a quarter of the time.
func (s *Store) copySmall(file File, folder int, dest string) (Stamp, error) {
	buffer := copyBuffers.Get().(*[64 << 10]byte)
	defer copyBuffers.Put(buffer)
	if file.Size > int64(len(buffer)) || !s.readSealed(file.Content, buffer[:file.Size]) {
		return Stamp{}, errNotSmall
	}
	name, modified := filepath.Base(dest), unix.NsecToTimespec(inThePast(file.time()))
	var stat unix.Stat_t
	err := writeNewAt(folder, name, buffer[:file.Size], file.mode())
	if err == nil {
		err = unix.UtimesNanoAt(folder, name, []unix.Timespec{unix.NsecToTimespec(time.Now().UnixNano()), modified}, 0)
	}
	if err == nil {
		err = unix.Fstatat(folder, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	}
	return Stamp{stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), stat.Ino}, err
}

// WriteNew writes a file that must not exist, so it follows no link.
func WriteNew(path string, data []byte, mode fs.FileMode) error {
	return writeNewAt(unix.AT_FDCWD, path, data, mode)
}

func writeNewAt(folder int, path string, data []byte, mode fs.FileMode) error {
	fd, err := unix.Openat(folder, path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, uint32(mode))
	if err != nil {
		return &fs.PathError{Op: "create", Path: path, Err: err}
	}
	for count := 0; len(data) > 0 && err == nil; data = data[max(0, count):] {
		count, err = unix.Write(fd, data)
	}
	if err = errors.Join(err, unix.Close(fd)); err != nil {
		_ = unix.Unlinkat(folder, path, 0) // the first error is the one to report
		return &fs.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}
