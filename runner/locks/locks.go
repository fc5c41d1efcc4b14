// Package locks holds the file locks that say which supervisors and watchers are alive. They are handed to
// other processes as descriptors, which a locking library would keep to itself. Each lasts until its last
// descriptor closes, however its holder ends.
package locks

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"handcar/spec"
	"handcar/store"
)

// Attempt is held by the attempt's supervisor.
func Attempt(home store.Home, attemptID string) string { return home.Lock("attempt-" + attemptID) }

// Watcher is held by any one of the queue's watchers.
func Watcher(home store.Home) string { return home.Lock("watcher") }

// ConfinedWatcher is held by the watcher that has this confinement.
func ConfinedWatcher(home store.Home, confinement string) string {
	return home.Lock("watcher-" + confinement)
}

// Controller is held by a sweep's controller.
func Controller(home store.Home, sweep spec.ID) string {
	return home.Lock("sweep-" + sweep.Namespace + "." + sweep.Name)
}

// Take fails with EWOULDBLOCK if the lock is held.
func Take(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Held probes with a shared lock, so that two probes never take each other for the holder.
func Held(path string) (bool, error) {
	err := shareLock(path, syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return true, nil
	}
	return false, err
}

// AwaitRelease returns once the lock's holder has gone.
func AwaitRelease(path string) error { return shareLock(path, 0) }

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
