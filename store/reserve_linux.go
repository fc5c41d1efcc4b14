package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// allocatePastEnd gives the file blocks to grow into, and leaves its size as it is.
func allocatePastEnd(file *os.File, size int64) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, info.Size(), size)
}
