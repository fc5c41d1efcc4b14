package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// allocatePastEnd gives the file blocks to grow into, and leaves its size as it is.
func allocatePastEnd(file *os.File, size int64) error {
	// F_ALLOCATEPERSIST of <sys/fcntl.h>. Without it, closing the file frees the blocks.
	const persist = 0x8
	return unix.FcntlFstore(file.Fd(), unix.F_PREALLOCATE, &unix.Fstore_t{Flags: unix.F_ALLOCATEALL | persist, Posmode: unix.F_PEOFPOSMODE, Length: size})
}
