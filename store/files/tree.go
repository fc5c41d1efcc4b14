package files

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// File is one member of a Tree: a stored file, or a symbolic link.
type File struct {
	// Path is relative and slash-separated.
	Path string `json:"path"`
	Content
	Executable bool   `json:"executable,omitempty"`
	Symlink    string `json:"symlink,omitempty"`
}

// Tree lists a folder's files. It is itself stored as an entry, so one Content stands for the folder.
type Tree []File

// Size is the sum of the files' sizes.
func (t Tree) Size() (size int64) {
	for _, file := range t {
		size += file.Size
	}
	return size
}

// AddTree sorts and stores the list. A new list's files are flushed to disk before it, so that
// whatever refers to a tree survives a power cut along with it.
func (s *Store) AddTree(tree Tree) (Content, error) {
	slices.SortFunc(tree, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	data, err := json.Marshal(tree)
	if err != nil {
		return Content{}, err
	}
	sum := sha256.Sum256(data)
	content := Content{hex.EncodeToString(sum[:]), int64(len(data))}
	if s.Has(content) {
		return content, nil
	}
	if err := s.flush(tree); err != nil {
		return content, err
	}
	if _, err := s.Add(bytes.NewReader(data)); err != nil {
		return content, err
	}
	return content, s.flush(Tree{{Content: content}})
}

// flush syncs many files at once, which lets the file system share journal commits between them.
func (s *Store) flush(tree Tree) error {
	var group errgroup.Group
	group.SetLimit(32)
	for _, file := range tree {
		if file.Symlink != "" {
			continue
		}
		group.Go(func() error {
			entry, err := os.Open(s.Path(file.SHA256))
			if err != nil {
				return err
			}
			defer entry.Close()
			return entry.Sync()
		})
	}
	return group.Wait()
}

// Tree reads back a list stored by AddTree.
func (s *Store) Tree(c Content) (Tree, error) {
	if _, err := s.stat(c); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(s.Path(c.SHA256))
	if err != nil {
		return nil, err
	}
	var tree Tree
	if err := json.Unmarshal(data, &tree); err != nil {
		return nil, fmt.Errorf("file list %s: %w", c.SHA256, err)
	}
	for _, file := range tree {
		if !filepath.IsLocal(file.Path) {
			return nil, fmt.Errorf("file list %s: %q leaves its folder", c.SHA256, file.Path)
		}
	}
	return tree, nil
}
