// Package files keeps each distinct file once, named by its SHA-256.
//
// An entry appears only by rename, whole, read-only and sealed: its modification time is set to a
// value derived from its hash. Any write moves that time, so one stat tells whether an entry that a
// job could reach through a hard link is still what its name says.
package files

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// ErrMissing reports an entry that is absent, or that was discarded because it had changed.
var ErrMissing = errors.New("not in the file store")

// An entry's mode tells whether it has reached the disk, so that each is flushed once.
const (
	unflushedMode = 0o440
	flushedMode   = 0o444
	// onlyCopy is added for the user's own bytes, which could not be fetched again. No job gets a link to those.
	onlyCopy = 0o100
)

// smallFile is the size up to which a file is hashed in memory, and not written if already stored.
const smallFile = 1 << 20

// Content identifies a file's bytes.
type Content struct {
	SHA256 string `json:"sha256,omitempty"`
	Size   int64  `json:"size"`
}

// Store is a folder of entries. Any number of processes may use it at once.
type Store struct{ dir string }

// At returns the store in dir. Folders are created when first needed.
func At(dir string) *Store { return &Store{filepath.Clean(dir)} }

// Dir is the folder that holds all of the store.
func (s *Store) Dir() string { return s.dir }

// Path is where the entry with this hash lies. For anything but a hash, it is a place where nothing does.
func (s *Store) Path(sum string) string {
	if !isHash(sum) {
		return s.dir + "/sha256/no/such-entry"
	}
	return s.dir + "/sha256/" + sum[:2] + "/" + sum
}

func isHash(sum string) bool {
	return len(sum) == 2*sha256.Size && strings.Trim(sum, "0123456789abcdef") == ""
}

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
	if err == nil && errors.Is(s.Verify(c.SHA256), ErrCorrupt) {
		// Another process may have discarded it first, and even stored it again.
		if now, err := os.Lstat(path); err == nil && os.SameFile(info, now) {
			_ = os.Remove(path)
		}
	}
	return nil, fmt.Errorf("%s: %w", c.SHA256, ErrMissing)
}

// holds reports whether the file has the content. Only a broken seal costs a read: a mere touch or
// chmod is forgiven, and the seal restored.
func holds(path string, info fs.FileInfo, c Content) bool {
	if info.Size() != c.Size || !isHash(c.SHA256) {
		return false
	}
	if info.ModTime().Equal(sealTime(c.SHA256)) && info.Mode()&0o622 == 0o400 {
		return true
	}
	if os.Chmod(path, unflushedMode|info.Mode()&onlyCopy) != nil {
		return false
	}
	if found, err := Hash(path); err != nil || found != c {
		return false
	}
	// Sealing over a write that came during the read would hide it.
	now, err := os.Lstat(path)
	if err != nil || !now.ModTime().Equal(info.ModTime()) && !now.ModTime().Equal(sealTime(c.SHA256)) {
		return false
	}
	return seal(path, c.SHA256, info.Mode()&onlyCopy) == nil
}

// sealTime differs between contents, because tools such as `datasets` key their caches on a file's
// path and time. It is an even second, which every file system can hold.
func sealTime(sum string) time.Time {
	const year2001 = 978307200
	offset, _ := strconv.ParseInt(sum[:7], 16, 64)
	return time.Unix(year2001+2*offset, 0)
}

func seal(path, sum string, marks fs.FileMode) error {
	if err := os.Chmod(path, unflushedMode|marks); err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, sealTime(sum))
}

// Hash reads a file and returns its identity.
func Hash(path string) (Content, error) {
	file, _, err := openRegular(path)
	if err != nil {
		return Content{}, err
	}
	defer file.Close()
	return HashOf(file)
}

var copyBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// Feed is io.Copy with a buffer that is used again, which matters for many small files.
func Feed(to io.Writer, from io.Reader) (int64, error) {
	buffer := copyBuffers.Get().(*[64 << 10]byte)
	defer copyBuffers.Put(buffer)
	// The wrapper hides a file's WriteTo, which would make a buffer of its own.
	return io.CopyBuffer(to, struct{ io.Reader }{from}, buffer[:])
}

// HashOf reads to the end, and returns the identity of what it read.
func HashOf(from io.Reader) (Content, error) { return copyHashing(io.Discard, from) }

func copyHashing(to io.Writer, from io.Reader) (Content, error) {
	hash := sha256.New()
	size, err := Feed(io.MultiWriter(hash, to), from)
	return Content{hex.EncodeToString(hash.Sum(nil)), size}, err
}

// TempDir is for files on their way in: it lies on the store's file system, so Adopt can rename them.
func (s *Store) TempDir() (string, error) {
	dir := filepath.Join(s.dir, "tmp")
	return dir, os.MkdirAll(dir, 0o700)
}

// inFolder runs create, which makes path, and makes the folder only if that turns out to be missing.
func inFolder(path string, create func() error) error {
	err := create()
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		return create()
	}
	return err
}

func (s *Store) tempPath() string { return s.dir + "/tmp/add-" + rand.Text() }

// Adopt moves a file, whose content the caller has verified, into the store.
func (s *Store) Adopt(path string, c Content) error {
	if !isHash(c.SHA256) {
		return fmt.Errorf("store %s: %q is not a SHA-256 hash", path, c.SHA256)
	}
	if s.Has(c) {
		return os.Remove(path)
	}
	if err := seal(path, c.SHA256, 0); err != nil {
		return err
	}
	entry := s.Path(c.SHA256)
	return inFolder(entry, func() error { return os.Rename(path, entry) })
}

// Add stores what r yields.
func (s *Store) Add(r io.Reader) (Content, error) {
	var content Content
	temp := s.tempPath()
	var file *os.File
	err := inFolder(temp, func() (err error) {
		file, err = createNew(temp, 0o600)
		return err
	})
	if err == nil {
		content, err = copyHashing(file, r)
		err = errors.Join(err, file.Close())
	}
	return content, s.adoptTemp(temp, content, err)
}

func (s *Store) addBytes(data []byte) (Content, error) {
	if content := ContentOf(data); s.Has(content) {
		return content, nil
	}
	return s.Add(bytes.NewReader(data))
}

// ContentOf returns the identity of these bytes.
func ContentOf(data []byte) Content {
	sum := sha256.Sum256(data)
	return Content{hex.EncodeToString(sum[:]), int64(len(data))}
}

// AddFile stores a clone or copy of a file, never a link to it. The hash is the copy's, so it is
// right even if the original changes meanwhile.
func (s *Store) AddFile(path string) (Content, error) {
	file, info, err := openRegular(path)
	if err != nil {
		return Content{}, err
	}
	defer file.Close()
	if info.Size() <= smallFile {
		data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
		if _, err := data.ReadFrom(file); err != nil {
			return Content{}, err
		}
		return s.addBytes(data.Bytes())
	}
	var content Content
	temp := s.tempPath()
	if err = inFolder(temp, func() error { return CopyFile(path, temp, 0o600) }); err == nil {
		content, err = Hash(temp)
	}
	return content, s.adoptTemp(temp, content, err)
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
