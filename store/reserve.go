package store

import (
	"crypto/rand"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"handcar/store/files"
)

// The reserve is a file that is given up when the disk fills, so that the database still has room
// to record what happened, and for the user to delete jobs.
const (
	reserveSize = 2 << 20
	// Below this many free bytes, the reserve is given up.
	fullBelow = 512 << 10
)

// Free is the number of bytes that may still be written to the home's disk.
func (h Home) Free() int64 {
	var volume unix.Statfs_t
	if unix.Statfs(string(h), &volume) != nil || volume.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(volume.Bavail * uint64(volume.Bsize))
}

// DiskFull reports whether the home's disk has no room to speak of. What the reserve gave up is for
// the database alone, and does not count.
func (h Home) DiskFull() bool {
	free := h.Free()
	return free < fullBelow || free < fullBelow+reserveSize && !h.hasReserve()
}

func (h Home) hasReserve() bool {
	_, err := os.Stat(h.path("reserve"))
	return err == nil
}

func (h Home) makeRoom() {
	if h.Free() < fullBelow {
		_ = os.Remove(h.path("reserve")) // it may be spent already
	}
}

// KeepReserve sets the reserve aside if it is missing and there is room to spare.
func (h Home) KeepReserve() error {
	if h.hasReserve() || h.Free() < 2*reserveSize {
		return nil
	}
	// Zeros would take no room on a file system that compresses.
	filler := make([]byte, reserveSize)
	_, _ = rand.Read(filler) // never fails
	return files.WriteAtomic(h.path("reserve"), filler)
}
