package venv

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"handcar/store/files"
)

// ErrBusy reports an entry that a build is using.
var ErrBusy = errors.New("in use by a build")

// State says what an entry is good for.
type State string

// The states of an entry. Jobs may be running in a ready or a retired one.
const (
	// Ready is the environment that the next job with its key gets.
	Ready State = "ready"
	// Retired was changed by a job or replaced by a refresh. No new job gets it.
	Retired State = "retired"
	// Unfinished is being built, or was left by a killed build.
	Unfinished State = "unfinished"
	// Downloads is uv's or conda's cache, or the bytecode of base environments. They fill again as needed.
	Downloads State = "downloads"
)

// Entry is a folder of the cache that can be removed.
type Entry struct {
	// Dir equals the Env.Dir of the jobs that use it.
	Dir   string
	State State
	// Size counts a file that entries share in each of them.
	Size     int64
	LastUsed time.Time
	// Record is set for a finished environment, which is usable only while the store has what that Needs.
	Record Record
}

// Entries lists what the cache holds.
func (c *Cache) Entries() (entries []Entry, err error) {
	for _, dir := range append(matching(c.envs, []string{"*-*"}), matching(c.tools, []string{downloadsDir, condaDownloadsDir, bytecodeDir})...) {
		info, err := os.Stat(dir)
		if err != nil || !info.IsDir() {
			continue
		}
		entry := Entry{Dir: dir, State: c.stateOf(dir), LastUsed: info.ModTime()}
		var env Env
		if files.LoadJSON(filepath.Join(dir, envFile), &env) == nil {
			entry.Record = env.Record
		}
		err = filepath.WalkDir(dir, func(_ string, file fs.DirEntry, err error) error {
			if err == nil && !file.IsDir() {
				if info, err := file.Info(); err == nil {
					entry.Size += info.Size()
				}
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil // a build is at work there
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func keyOf(dir string) string {
	key, _, _ := strings.Cut(filepath.Base(dir), "-")
	return key
}

func (c *Cache) stateOf(dir string) State {
	if filepath.Dir(dir) == c.tools {
		return Downloads
	}
	if env, ok := c.ready(keyOf(dir)); ok && env.Dir == dir {
		return Ready
	}
	if finished(dir) {
		return Retired
	}
	return Unfinished
}

// Remove deletes an entry that no job is running in. It returns ErrBusy if a build is using the
// entry, or has finished it since it was listed. The key keeps its lock for the next build.
func (c *Cache) Remove(entry Entry) error {
	path := c.keyLock(keyOf(entry.Dir))
	if entry.State == Downloads {
		path = c.downloadsLock()
	}
	guard := flock.New(path)
	held, err := guard.TryLock()
	if err != nil {
		return err
	}
	defer guard.Close()
	if !held || entry.State == Unfinished && finished(entry.Dir) {
		return fmt.Errorf("%s: %w", entry.Dir, ErrBusy)
	}
	// Once renamed it counts as unfinished, so a killed removal leaves nothing that looks whole.
	doomed := filepath.Join(c.envs, fmt.Sprint("removed-", time.Now().UnixNano()))
	if err := errors.Join(os.MkdirAll(doomed, 0o700), os.Rename(entry.Dir, filepath.Join(doomed, "entry"))); err != nil && exists(entry.Dir) {
		return err
	}
	return os.RemoveAll(doomed)
}
