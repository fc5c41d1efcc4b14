// Package files keeps each distinct file once, named by its SHA-256.
//
// An entry appears only by rename, whole, read-only and sealed: its modification time is set to a
// value derived from its hash. Any write moves that time, so one stat tells whether an entry that a
// job could reach through a hard link is still what its name says.
package files

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// ErrMissing reports an entry that is absent, or that was discarded because it had changed.
var ErrMissing = errors.New("not in the file store")

// Content identifies a file's bytes.
type Content struct {
	SHA256 string `json:"sha256,omitempty"`
	Size   int64  `json:"size"`
}

// Store is a folder of entries. Any number of processes may use it at once.
type Store struct{ dir string }

// At returns the store in dir. Folders are created when first needed.
func At(dir string) *Store { return &Store{dir} }

// Path is where the entry with this hash lies.
func (s *Store) Path(sum string) string { return filepath.Join(s.dir, "sha256", sum[:2], sum) }

// Has reports whether the entry is present and unchanged. It discards one that has changed.
func (s *Store) Has(c Content) bool {
	_, err := s.stat(c)
	return err == nil
}

func (s *Store) stat(c Content) (fs.FileInfo, error) {
	path := s.Path(c.SHA256)
	info, err := os.Lstat(path)
	if err == nil && holds(path, info, c) {
		return info, nil
	}
	// A caller that is wrong about the size must not cost others a good entry.
	if err == nil && !hashes(path, c.SHA256) {
		_ = os.Remove(path) // another process may have discarded it first
	}
	return nil, fmt.Errorf("%s: %w", c.SHA256, ErrMissing)
}

// holds reports whether the file has the content. Only a broken seal costs a read: a mere touch is
// forgiven, and the seal restored.
func holds(path string, info fs.FileInfo, c Content) bool {
	if info.Size() != c.Size {
		return false
	}
	if info.ModTime().Equal(sealTime(c.SHA256)) {
		return true
	}
	return hashes(path, c.SHA256) && seal(path, c.SHA256) == nil
}

func hashes(path, sum string) bool {
	found, err := Hash(path)
	return err == nil && found.SHA256 == sum
}

// sealTime differs between contents, because tools such as `datasets` key their caches on a file's
// path and time. It is an even second, which every file system can hold.
func sealTime(sum string) time.Time {
	const year2001 = 978307200
	offset, _ := strconv.ParseInt(sum[:7], 16, 64)
	return time.Unix(year2001+2*offset, 0)
}

func seal(path, sum string) error {
	if err := os.Chmod(path, 0o444); err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, sealTime(sum))
}

// Hash reads a file and returns its identity.
func Hash(path string) (Content, error) {
	file, err := os.Open(path)
	if err != nil {
		return Content{}, err
	}
	defer file.Close()
	return copyHashing(io.Discard, file)
}

func copyHashing(to io.Writer, from io.Reader) (Content, error) {
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(hash, to), from)
	return Content{hex.EncodeToString(hash.Sum(nil)), size}, err
}

// TempDir is for files on their way in: it lies on the store's file system, so Adopt can rename them.
func (s *Store) TempDir() (string, error) {
	dir := filepath.Join(s.dir, "tmp")
	return dir, os.MkdirAll(dir, 0o700)
}

func (s *Store) createTemp() (*os.File, error) {
	dir, err := s.TempDir()
	if err != nil {
		return nil, err
	}
	return os.CreateTemp(dir, "add-")
}

// Adopt moves a file, whose content the caller has verified, into the store.
func (s *Store) Adopt(path string, c Content) error {
	if s.Has(c) {
		return os.Remove(path)
	}
	if err := seal(path, c.SHA256); err != nil {
		return err
	}
	entry := s.Path(c.SHA256)
	if err := os.MkdirAll(filepath.Dir(entry), 0o700); err != nil {
		return err
	}
	return os.Rename(path, entry)
}

// Add stores what r yields.
func (s *Store) Add(r io.Reader) (Content, error) {
	temp, err := s.createTemp()
	if err != nil {
		return Content{}, err
	}
	content, err := copyHashing(temp, r)
	return content, s.adoptTemp(temp.Name(), content, errors.Join(err, temp.Close()))
}

// AddFile stores a clone or copy of a file, never a link to it. The hash is the copy's, so it is
// right even if the original changes meanwhile.
func (s *Store) AddFile(path string) (Content, error) {
	temp, err := s.createTemp()
	if err != nil {
		return Content{}, err
	}
	name := temp.Name() + "-copy"
	defer os.Remove(temp.Name()) // it only reserves the name, since a clone needs a free one
	var content Content
	if err = errors.Join(temp.Close(), CopyFile(path, name, 0o600)); err == nil {
		content, err = Hash(name)
	}
	return content, s.adoptTemp(name, content, err)
}

func (s *Store) adoptTemp(path string, c Content, err error) error {
	if err == nil {
		err = s.Adopt(path, c)
	}
	if err != nil {
		_ = os.Remove(path) // the first error is the one to report
	}
	return err
}
