package files

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// copyClones is true here because io.Copy uses copy_file_range, which clones where it can.
const copyClones = true

func clone(source, dest string, mode fs.FileMode) error {
	return createFrom(source, dest, mode, func(to, from *os.File) error {
		return unix.IoctlFileClone(int(to.Fd()), int(from.Fd()))
	})
}

func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }
