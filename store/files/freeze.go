package files

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// Found is a regular file under some folder, as a walk of that folder saw it.
type Found struct {
	Path string
	Info fs.FileInfo
	// Source, if set, is the absolute path that gives the bytes, as for a file behind a link.
	Source string
	// OverBudget is set by Fit.
	OverBudget bool
}

// Stamp is what stat says of a file. No write leaves it the same, since nobody can set a change time.
type Stamp struct {
	Size, Modified, Changed int64
	Inode                   uint64
}

// StampOf returns the file's stamp.
func StampOf(info fs.FileInfo) Stamp {
	return Stamp{info.Size(), info.ModTime().UnixNano(), changeTime(info), inode(info)}
}

// Settled reports whether a later write is sure to move the stamp: file times tick coarsely, so a
// file written just now could be written again within the same tick.
func (s Stamp) Settled(now time.Time) bool {
	tick := 20 * time.Millisecond
	if s.Changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return now.UnixNano()-s.Changed > int64(tick)
}

type indexed struct {
	Stamp  Stamp
	SHA256 string
}

// Progress hears which files have to be read, and returns what is then told of each as it is stored.
type Progress func(unread []Found) (stored func(Found))

// Freeze stores the found files of the folder root, and returns them in the same order. It remembers their
// stamps, and does not read a file again while its stamp stays the same.
func (s *Store) Freeze(root string, found []Found) (Tree, error) {
	return s.FreezeAs(root, root, found, nil)
}

// FreezeAs is Freeze with the stamps remembered under a topic, so that two selections from one folder do
// not displace each other's. progress may be nil.
func (s *Store) FreezeAs(topic, root string, found []Found, progress Progress) (Tree, error) {
	var known map[string]indexed
	if !s.Recall(topic, &known) {
		known = nil
	}
	began := time.Now()
	tree := make(Tree, len(found))
	_ = InParallel(len(found), func(i int) error { // nothing here fails
		file, seen := found[i], known[found[i].Path]
		tree[i] = File{Path: file.Path, Executable: file.Info.Mode()&0o100 != 0}
		if content := (Content{seen.SHA256, seen.Stamp.Size}); seen.Stamp == StampOf(file.Info) && s.protect(content) == nil {
			tree[i].Content = content
		}
		return nil
	})
	var unread []Found
	var positions []int
	for i, file := range tree {
		if file.SHA256 == "" {
			unread, positions = append(unread, found[i]), append(positions, i)
		}
	}
	if len(unread) == 0 {
		return tree, nil
	}
	if err := s.checkRoom(root, unread); err != nil {
		return nil, err
	}
	stored := func(Found) {}
	if progress != nil {
		stored = progress(unread)
	}
	err := InParallel(len(unread), func(i int) (err error) {
		defer stored(unread[i])
		file := &tree[positions[i]]
		if file.Content, err = s.AddFile(cmp.Or(unread[i].Source, filepath.Join(root, file.Path))); err != nil {
			return err
		}
		return s.protect(file.Content)
	})
	if err != nil {
		return nil, err
	}
	index := make(map[string]indexed, len(found))
	for i, file := range found {
		if stamp := StampOf(file.Info); stamp.Settled(began) && stamp.Size == tree[i].Size {
			index[file.Path] = indexed{stamp, tree[i].SHA256}
		}
	}
	return tree, s.Remember(topic, index)
}

// checkRoom refuses to begin what would fill the disk under the jobs that are running.
func (s *Store) checkRoom(root string, unread []Found) error {
	var needed uint64
	for _, file := range unread {
		needed += uint64(file.Info.Size())
	}
	if needed <= smallFile {
		return nil
	}
	temp, err := s.TempDir()
	var disk unix.Statfs_t
	if err != nil || unix.Statfs(temp, &disk) != nil || disk.Bavail*uint64(disk.Bsize) > needed {
		return err
	}
	if clone := s.tempPath(); Clone(cmp.Or(unread[0].Source, filepath.Join(root, unread[0].Path)), clone, 0o600) == nil {
		return os.Remove(clone)
	}
	return fmt.Errorf("%w: storing the new and changed files takes %s, and %s has %s free; see `handcar gc`, or leave some out with --exclude PATH",
		syscall.ENOSPC, humanize.IBytes(needed), s.dir, humanize.IBytes(disk.Bavail*uint64(disk.Bsize)))
}

// protect marks an entry as perhaps the only copy of a user's file. If jobs already have links to it, as to
// a download with the same bytes, it gets an inode of its own.
func (s *Store) protect(c Content) error {
	info, err := s.stat(c)
	if err != nil || info.Mode()&onlyCopy != 0 {
		return err
	}
	entry := s.Path(c.SHA256)
	if info.Sys().(*syscall.Stat_t).Nlink == 1 {
		return os.Chmod(entry, info.Mode()|onlyCopy)
	}
	temp := s.tempPath()
	defer os.Remove(temp)
	if err := inFolder(temp, func() error { return CopyFile(entry, temp, 0o600) }); err != nil {
		return err
	}
	if copied, err := Hash(temp); err != nil || copied != c {
		return errors.Join(err, fmt.Errorf("%s: %w", c.SHA256, ErrMissing))
	}
	if err := errors.Join(seal(temp, c.SHA256, onlyCopy), Sync(temp)); err != nil {
		return err
	}
	return os.Rename(temp, entry)
}

func (s *Store) indexPath(topic string) string {
	return s.dir + "/index/" + ContentOf([]byte(topic)).SHA256
}

// Remember keeps a value that is costly to work out, in place of the topic's last one.
func (s *Store) Remember(topic string, value any) error { return Save(s.indexPath(topic), value) }

// Recall reads what Remember kept. It is false for a value that was cleared away or is damaged.
func (s *Store) Recall(topic string, value any) bool { return Load(s.indexPath(topic), value) == nil }

// Save writes a value atomically, in a form that keeps file names that are not UTF-8.
func Save(path string, value any) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(value); err != nil {
		return err
	}
	return WriteAtomic(path, data.Bytes())
}

// Load reads what Save wrote.
func Load(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(value); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	return nil
}

// WriteAtomic replaces a file, readable by its owner alone, so that no reader sees a part of it.
func WriteAtomic(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, ".new-")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name()) // the first error is the one to report
	}
	return err
}
