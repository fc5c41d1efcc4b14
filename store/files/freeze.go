package files

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

// Found is a regular file under some folder, as a walk of that folder saw it.
type Found struct {
	Path string
	Info fs.FileInfo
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

// settled reports whether a later write is sure to move the stamp: file times tick coarsely, so a
// file written just now could be written again within the same tick.
func (s Stamp) settled(now time.Time) bool {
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

// Freeze stores the found files of the folder root. It remembers their stamps, and does not read a
// file again while its stamp stays the same.
func (s *Store) Freeze(root string, found []Found) (Tree, error) {
	indexPath := filepath.Join(s.dir, "index", fmt.Sprintf("%x", sha256.Sum256([]byte(root))))
	known := readIndex(indexPath)
	began := time.Now()
	tree := make(Tree, len(found))
	var learned atomic.Bool
	err := InParallel(len(found), func(i int) (err error) {
		file := found[i]
		seen := known[file.Path]
		content := Content{seen.SHA256, seen.Stamp.Size}
		if seen.Stamp != StampOf(file.Info) || !s.Has(content) {
			learned.Store(true)
			content, err = s.AddFile(filepath.Join(root, file.Path))
		}
		tree[i] = File{Path: file.Path, Content: content, Executable: file.Info.Mode()&0o100 != 0}
		return err
	})
	if err != nil || !learned.Load() {
		return tree, err
	}
	index := make(map[string]indexed, len(found))
	for i, file := range found {
		if stamp := StampOf(file.Info); stamp.settled(began) && stamp.Size == tree[i].Size {
			index[file.Path] = indexed{stamp, tree[i].SHA256}
		}
	}
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(index); err != nil {
		return nil, err
	}
	return tree, WriteAtomic(indexPath, data.Bytes())
}

// readIndex returns nothing for a missing or damaged index, which only costs a read of every file.
func readIndex(path string) (index map[string]indexed) {
	data, err := os.ReadFile(path)
	if err != nil || gob.NewDecoder(bytes.NewReader(data)).Decode(&index) != nil {
		return nil
	}
	return index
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
