package files

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const copyClones = false

func clone(source, dest string, mode fs.FileMode) error {
	if err := unix.Clonefile(source, dest, 0); err != nil {
		return err
	}
	return os.Chmod(dest, mode)
}

func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctimespec.Nano() }
