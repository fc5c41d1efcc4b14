package gpu

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// ClaimFile is the file whose locks say which home holds a device. It ignores TMPDIR, since all
// users must agree on it.
func ClaimFile(uuid string) string { return "/tmp/handcar-" + filepath.Base(uuid) + ".lock" }

// Claim takes a device for a home, and reports false when another home has it. Jobs of one home may
// hold a device together. The claim lasts until the last copy of the file closes, in any process.
// A device without a UUID needs no claim, and gives a nil file.
//
// Each home read-locks a byte of its own, and then looks for locks on other bytes. Two that arrive
// together may both back off, and try again later, but they never both succeed.
func Claim(d Device, home string) (*os.File, bool, error) {
	if d.UUID == "" {
		return nil, true, nil
	}
	file, err := openShared(ClaimFile(d.UUID))
	if err != nil {
		return nil, false, fmt.Errorf("claim GPU %d: %w", d.Index, err)
	}
	alone, err := lockAlone(file, byteOf(home))
	if err != nil {
		file.Close()
		return nil, false, fmt.Errorf("claim GPU %d: lock %s: %w", d.Index, file.Name(), err)
	}
	if !alone {
		file.Close()
		return nil, false, nil
	}
	protectFromCleaning(file)
	return file, true, nil
}

// lockAlone uses open file description locks, which follow the descriptor into a child process.
func lockAlone(file *os.File, own int64) (bool, error) {
	if err := syscall.FcntlFlock(file.Fd(), setLock, &syscall.Flock_t{Type: syscall.F_RDLCK, Start: own, Len: 1}); err != nil {
		return false, err
	}
	// A length of 0 reaches to the end of any file.
	for _, others := range []syscall.Flock_t{{Start: 0, Len: own}, {Start: own + 1, Len: 0}} {
		others.Type = syscall.F_WRLCK
		if err := syscall.FcntlFlock(file.Fd(), getLock, &others); err != nil || others.Type != syscall.F_UNLCK {
			return false, err
		}
	}
	return true, nil
}

func byteOf(home string) int64 {
	if resolved, err := filepath.EvalSymlinks(home); err == nil {
		home = resolved
	}
	hash := sha256.Sum256([]byte(home))
	return 1 + int64(binary.BigEndian.Uint64(hash[:])>>2)
}

// openShared opens a file that any user may have made. It never passes O_CREAT for one that exists,
// which fs.protected_regular forbids, and a new one appears with its mode already set.
func openShared(path string) (*os.File, error) {
	const flags = os.O_RDONLY | syscall.O_NOFOLLOW | syscall.O_NONBLOCK
	file, err := os.OpenFile(path, flags, 0)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return nil, err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if err := draft.Chmod(0o444); err != nil {
		return nil, err
	}
	if err := os.Link(draft.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.OpenFile(path, flags, 0)
}
