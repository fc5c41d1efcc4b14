package files

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Diff returns the paths of t that next lacks or has otherwise, and the members of next that t lacks or has otherwise.
func (t Tree) Diff(next Tree) (removed []string, added Tree) {
	// Most of two versions of a project is the same, and in the same order.
	for len(t) > 0 && len(next) > 0 && t[0] == next[0] {
		t, next = t[1:], next[1:]
	}
	for len(t) > 0 && len(next) > 0 && t[len(t)-1] == next[len(next)-1] {
		t, next = t[:len(t)-1], next[:len(next)-1]
	}
	kept := make(map[File]bool, len(t))
	for _, file := range t {
		kept[file] = false
	}
	for _, file := range next {
		if _, had := kept[file]; had {
			kept[file] = true
		} else {
			added = append(added, file)
		}
	}
	for _, file := range t {
		if !kept[file] {
			removed = append(removed, file.Path)
		}
	}
	return removed, added
}

// Mirror makes dir hold the tree, as links to the store that must only be read. It keeps the tree in the file
// list, and the next call changes only what differs.
func (s *Store) Mirror(tree Tree, dir, list string) error {
	if _, err := tree.folders(); err != nil {
		return err
	}
	var before Tree
	// Without its list, as after a kill, the folder could hold anything.
	if Load(list, &before) != nil || os.Remove(list) != nil {
		if before = nil; RemoveTree(dir) != nil {
			return fmt.Errorf("%s cannot be cleared", dir)
		}
	}
	removed, added := before.Diff(tree)
	for _, file := range removed {
		// Emptied folders go too, since a file may be about to take the place of one.
		removeEmpty(dir, strings.TrimSuffix(file, "/"))
	}
	for _, file := range slices.Concat(added, slices.DeleteFunc(slices.Clone(tree), func(file File) bool { return !file.IsFolder() })) {
		dest := filepath.Join(dir, file.Path)
		if err := inFolder(dest, func() error {
			switch {
			case file.IsFolder():
				return os.MkdirAll(dest, 0o700)
			case file.Symlink != "":
				return os.Symlink(file.Symlink, dest)
			case os.Link(s.Path(file.SHA256), dest) == nil:
				return nil
			}
			return CopyFile(s.Path(file.SHA256), dest, 0o400) // a file can have only so many links
		}); err != nil {
			return errors.Join(err, RemoveTree(dir))
		}
	}
	return inFolder(list, func() error { return Save(list, tree) })
}
