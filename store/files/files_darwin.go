package files

import (
	"io/fs"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const copyClones = false

// Clone makes dest a copy of source that takes no room, or fails where the file system cannot.
func Clone(source, dest string, mode fs.FileMode) error {
	if err := unix.Clonefile(source, dest, 0); err != nil {
		return err
	}
	return os.Chmod(dest, mode)
}

func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctimespec.Nano() }

func accessTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Atimespec.Nano() }

// flushFileSystem is false here: macOS has no call that flushes one file system and waits for it.
func flushFileSystem(string) bool { return false }

// BootID tells this start of the machine from every other.
var BootID = sync.OnceValue(func() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid") // without it, all are taken for one
	return id
})
