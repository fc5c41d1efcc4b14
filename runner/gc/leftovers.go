package gc

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"handcar/runner/jobdir"
	"handcar/runner/locks"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// indexLife is how long the file store remembers which of a folder's files it has read.
const indexLife = 90 * 24 * time.Hour

// classifyLeftovers finds what killed submits, imports and deletes have left.
func (u *diskUsage) classifyLeftovers() error {
	for _, job := range u.jobs {
		delete(u.folders, job.ID)
	}
	for id, parts := range u.folders {
		if u.Home.Job(id).HoldsAJob() {
			continue
		}
		var size int64
		for _, part := range parts {
			size, part.size = size+part.size, 0
		}
		u.add(useLeftovers, size, unneeded, func() error { return u.removeOrphan(id) })
	}
	temps, err := os.ReadDir(u.Home.Temp())
	if err != nil {
		return err
	}
	for _, temp := range temps {
		path := filepath.Join(u.Home.Temp(), temp.Name())
		leftover := u.add(useLeftovers, sizeOf(path), untouchable, func() error { return u.discard(path) })
		// Whoever is making one of these would have kept gc from its lock. Anything else gets a day.
		isOurs := func(prefix string) bool { return strings.HasPrefix(temp.Name(), prefix) }
		if info, err := temp.Info(); err == nil && (slices.ContainsFunc([]string{"job-", "deleted-", "import-", "stand-in-", "checkout-"}, isOurs) || time.Since(info.ModTime()) > 24*time.Hour) {
			leftover.retention = unneeded
		}
	}
	now := time.Now()
	size, err := u.Files.ClearStale(now, now.Add(-indexLife), true)
	u.add(useLeftovers, size, unneeded, func() error {
		_, err := u.Files.ClearStale(now, now.Add(-indexLife), false)
		return err
	})
	return err
}

// discard renames first, so that a killed gc leaves no half of a folder that others would take for whole.
func (u *diskUsage) discard(path string) error {
	trash := jobdir.NewTrash(u.Home)
	if err := os.Rename(path, trash); err != nil {
		return files.UnlessMissing(err)
	}
	return files.RemoveTree(trash)
}

// removeOrphan moves the folder away inside a transaction, so that no job can take the name meanwhile.
func (u *diskUsage) removeOrphan(id spec.ID) error {
	var moved string
	err := u.Update(store.Unsynced, func(tx *store.Tx) error {
		_, err := tx.Job(id)
		if errors.Is(err, store.ErrNotFound) {
			moved, err = jobdir.Discard(tx.Home, id)
		}
		return err
	})
	if err != nil || moved == "" {
		return err
	}
	return files.RemoveTree(moved)
}

// clearLocks works inside a transaction, since an admitter takes an attempt's lock before it commits.
func (u *diskUsage) clearLocks() error {
	return u.Update(store.Unsynced, func(tx *store.Tx) error {
		entries, err := os.ReadDir(filepath.Dir(locks.Attempt(tx.Home, "")))
		for _, lock := range entries {
			if isAttempt, _ := filepath.Match(filepath.Base(locks.Attempt(tx.Home, "*")), lock.Name()); isAttempt {
				if held, probeErr := locks.Held(tx.Home.Lock(lock.Name())); probeErr == nil && !held {
					err = errors.Join(err, os.RemoveAll(tx.Home.Lock(lock.Name())))
				}
			}
		}
		return err
	})
}
