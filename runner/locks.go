package runner

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"handcar/store"
)

// These locks are handed to another process as descriptors, which a locking library would keep to
// itself. Each lasts until its last descriptor closes, however its holder ends.

func attemptLock(home store.Home, attemptID string) string { return home.Lock("attempt-" + attemptID) }
func watcherLock(home store.Home) string                   { return home.Lock("watcher") }

// confinedLock is held by the watcher that has this confinement. watcherLock is held by any one watcher.
func confinedLock(home store.Home, confinement string) string {
	return home.Lock("watcher-" + confinement)
}

// takeLock fails with EWOULDBLOCK if the lock is held.
func takeLock(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// isHeld probes with a shared lock, so that two probes never take each other for the holder.
func isHeld(path string) (bool, error) {
	err := shareLock(path, syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return true, nil
	}
	return false, err
}

// awaitRelease returns once the lock's holder has gone.
func awaitRelease(path string) error { return shareLock(path, 0) }

func shareLock(path string, flags int) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	return syscall.Flock(int(file.Fd()), syscall.LOCK_SH|flags)
}
