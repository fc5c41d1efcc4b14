package files

import (
	"bytes"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// copyClones is true here because io.Copy uses copy_file_range, which clones where it can.
const copyClones = true

// Clone makes dest a copy of source that takes no room, or fails where the file system cannot.
func Clone(source, dest string, mode fs.FileMode) error {
	return createFrom(source, dest, mode, func(to, from *os.File) error {
		return unix.IoctlFileClone(int(to.Fd()), int(from.Fd()))
	})
}

func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }

func accessTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Atim.Nano() }

// flushFileSystem reports whether it got all of the file system that holds dir onto the disk.
func flushFileSystem(dir string) bool {
	folder, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer folder.Close()
	return unix.Syncfs(int(folder.Fd())) == nil
}

// BootID tells this start of the machine from every other.
var BootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, all are taken for one
	return string(bytes.TrimSpace(id))
})
