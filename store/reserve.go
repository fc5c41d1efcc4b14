package store

import (
	"crypto/rand"
	"errors"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"handcar/store/files"
)

// On a full disk the database must still record how jobs ended, and let the user delete them. Room
// that is freed for it goes to whoever writes first, which may be the job that filled the disk. So it
// has room in two places:
//
//   - Blocks are allocated past the end of the write-ahead log, where nobody else can take them. They
//     last while any process has the database open, as a running job's supervisor does.
//   - The reserve is a file that is given up a slice at a time, when those blocks are missing or used up.
const (
	logHeadroom  = 1 << 20
	reserveSize  = 2 << 20
	reserveSlice = 256 << 10
	logIndexSize = 32 << 10
	// A disk with less than this to spare is full.
	fullBelow = 512 << 10
)

// ErrDiskFull refuses an Unsynced change that would use the room kept for Synced ones.
var ErrDiskFull = errors.New("the disk is full")

// LeastFree is the space that Handcar leaves to running jobs when it writes what none of them waits for.
const LeastFree = 1 << 30

// Free is the number of bytes that may still be written to the home's disk.
func (h Home) Free() int64 {
	var volume unix.Statfs_t
	if unix.Statfs(string(h), &volume) != nil || volume.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(volume.Bavail * uint64(volume.Bsize))
}

// DiskFull reports whether the home's disk has no room to speak of. Room that the database should
// have set aside, and has not, does not count as free.
func (h Home) DiskFull() bool {
	free := h.Free() - fullBelow
	return free < reserveSize+logHeadroom && free < reserveSize-h.reserveLeft()+max(0, logHeadroom-h.headroomLeft())
}

// RefusesWrites reports whether the disk is full or the user's quota is used up. Only a write shows the latter.
func (h Home) RefusesWrites() bool {
	if h.DiskFull() {
		return true
	}
	probe, err := os.CreateTemp(h.Temp(), "probe-")
	if err == nil {
		_ = os.Remove(probe.Name()) // else gc removes it
		_, err = probe.Write(incompressible(fullBelow))
		err = errors.Join(err, probe.Close())
	}
	return IsOutOfRoom(err)
}

// IsOutOfRoom reports whether a write failed for a full disk or quota.
func IsOutOfRoom(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// KeepReserve sets the reserve aside, or fills it up again, if there is room to spare.
func (h Home) KeepReserve() error {
	if h.reserveLeft() == reserveSize || h.Free() < 2*reserveSize {
		return nil
	}
	return files.WriteAtomic(h.reserve(), incompressible(reserveSize))
}

// incompressible bytes take room even on a file system that compresses.
func incompressible(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data) // never fails
	return data
}

func (h Home) reserve() string       { return h.path("reserve") }
func (h Home) writeAheadLog() string { return h.Database() + "-wal" }

func (h Home) reserveLeft() int64 {
	info, err := os.Stat(h.reserve())
	if err != nil {
		return 0
	}
	return info.Size()
}

func (h Home) headroomLeft() int64 {
	var stat unix.Stat_t
	if unix.Stat(h.writeAheadLog(), &stat) != nil {
		return 0
	}
	return max(0, stat.Blocks*512-stat.Size)
}

// allocateHeadroom fails on a full disk, and on a file system that cannot allocate ahead.
func (h Home) allocateHeadroom() error {
	// Closing a file drops the process's record locks on it. SQLite keeps none on this one.
	log, err := os.OpenFile(h.writeAheadLog(), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer log.Close()
	return allocatePastEnd(log, logHeadroom)
}

// spendReserve frees one slice, if the disk is short of that much.
func (h Home) spendReserve() {
	if h.Free() < reserveSlice {
		_ = os.Truncate(h.reserve(), max(0, h.reserveLeft()-reserveSlice)) // it may be missing
	}
}

// makeRoomToOpen is for the log's index, which the first process to open the database creates. SQLite
// maps it into memory, where a write to a hole that the disk cannot fill would kill the process.
func (h Home) makeRoomToOpen() {
	var index unix.Stat_t
	if unix.Stat(h.Database()+"-shm", &index) != nil || index.Blocks*512 < max(index.Size, logIndexSize) {
		h.spendReserve()
	}
}

// makeRoomToCommit tops up the log's headroom, or failing that spends some of the reserve.
func (h Home) makeRoomToCommit(durability Durability) error {
	left := h.headroomLeft()
	if left >= logHeadroom*3/4 {
		return nil
	}
	if h.Free() >= logHeadroom+reserveSlice {
		_ = h.allocateHeadroom() // the reserve makes up for a failure
		return nil
	}
	if durability == Unsynced && left < logHeadroom/2 {
		return ErrDiskFull
	}
	if left < reserveSlice {
		h.spendReserve()
	}
	return nil
}
