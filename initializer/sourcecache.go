package initializer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"handcar/initializer/source"
	"handcar/store/files"
)

// sourceCache is the folder of what is known of one remote source:
//
//	listing-*  what each branch or revision held when last fetched
//	hashes     the content of each file fetched so far, a line each, appended as they arrive
//	partial/   unfinished downloads, which belong to the holder of
//	lock       a file that is never removed, so that all who lock it lock the same one
type sourceCache string

func (c *Cache) sourceCacheOf(origin source.Origin) sourceCache {
	return sourceCache(filepath.Join(c.sourcesDir(), shortHash(origin.Key)))
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// identify names one version of one file.
func identify(file source.File) string {
	return shortHash(file.Key + "\x00" + file.Version + "\x00" + file.SHA256 + "\x00" + strconv.FormatInt(file.Size, 10))
}

func (s sourceCache) path(name string) string { return filepath.Join(string(s), name) }

// listing is empty if missing or damaged.
func (s sourceCache) listing(ref string) (listing source.Listing) {
	if files.Load(s.path("listing-"+shortHash(ref)), &listing) != nil {
		return source.Listing{}
	}
	return listing
}

func (s sourceCache) saveListing(ref string, listing source.Listing) error {
	return files.Save(s.path("listing-"+shortHash(ref)), listing)
}

// hashes maps what identify gives to a SHA-256. It passes over lines that a crash cut short.
func (s sourceCache) hashes() map[string]string {
	data, _ := os.ReadFile(s.path("hashes")) // without it, files are fetched again
	known := map[string]string{}
	for line := range strings.SplitSeq(string(data), "\n") {
		if id, sum, _ := strings.Cut(line, " "); source.IsHex(sum, 64) {
			known[id] = sum
		}
	}
	return known
}

func (s sourceCache) openHashes() (*os.File, error) {
	return os.OpenFile(s.path("hashes"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

func noteHash(hashes *os.File, file source.File, content files.Content) error {
	_, err := fmt.Fprintf(hashes, "\n%s %s", identify(file), content.SHA256)
	return err
}

// lock calls waiting if another process holds the lock, and then waits for it.
func (s sourceCache) lock(ctx context.Context, waiting func()) (*flock.Flock, error) {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(s.path("lock"))
	held, err := lock.TryLock()
	if err == nil && !held {
		waiting()
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	return lock, err
}

// Partial is what an interrupted fetch left for the next one to resume.
type Partial struct {
	Path     string    `json:"path"`
	Bytes    int64     `json:"bytes"`
	Modified time.Time `json:"modified"`
}

// Partials lists the unfinished downloads that no fetch is working on.
func (c *Cache) Partials() ([]Partial, error) {
	return c.idlePartials(func(string) error { return nil })
}

// ClearPartials removes what Partials lists, and returns it. It is safe beside running fetches.
func (c *Cache) ClearPartials() ([]Partial, error) { return c.idlePartials(os.RemoveAll) }

func (c *Cache) idlePartials(visit func(dir string) error) (partials []Partial, err error) {
	entries, err := os.ReadDir(c.sourcesDir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		s := sourceCache(filepath.Join(c.sourcesDir(), entry.Name()))
		if _, statErr := os.Stat(s.path("partial")); statErr != nil {
			continue
		}
		lock := flock.New(s.path("lock"))
		held, lockErr := lock.TryLock()
		if err = errors.Join(err, lockErr); held {
			partials = append(partials, measure(s.path("partial")))
			err = errors.Join(err, visit(s.path("partial")), lock.Unlock())
		}
	}
	return partials, err
}

func measure(dir string) Partial {
	partial := Partial{Path: dir}
	entries, _ := os.ReadDir(dir) // what cannot be listed counts as empty
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			partial.Bytes += info.Size()
			if info.ModTime().After(partial.Modified) {
				partial.Modified = info.ModTime()
			}
		}
	}
	return partial
}
