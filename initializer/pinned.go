package initializer

import (
	"context"
	"fmt"
	"os"

	"handcar/spec"
	"handcar/store/files"
)

// fillPinned gives exactly the files of an earlier fetch. The source is asked only for what the store
// lacks, and whatever it gives counts only if its hash is the pinned one.
func (f *run) fillPinned(ctx context.Context, dest string) error {
	pin := *f.Pinned
	tree, err := f.recoverPinned(ctx)
	if err != nil {
		return err
	}
	f.log.Printf("using the recorded files of %s", pin.URI)
	f.result.Record = pin
	return f.share(tree, dest)
}

// recoverPinned returns the pinned list, once the store has all of its files.
func (f *run) recoverPinned(ctx context.Context) (files.Tree, error) {
	pin := f.Pinned
	tree, lacking := f.pinnedTree()
	if tree == nil || len(lacking) > 0 {
		if err := f.restore(ctx, lacking); err != nil {
			return nil, fmt.Errorf("the recorded files of %s are no longer all stored: %w", pin.URI, err)
		}
		if tree, lacking = f.pinnedTree(); tree == nil || len(lacking) > 0 {
			what := "files"
			if tree != nil {
				what = spec.SomeQuoted(lacking)
			}
			return nil, fmt.Errorf("%s has changed, and the recorded %s can no longer be had; pass --%s to use it as it is now", pin.URI, what, f.Kind)
		}
	}
	return tree, nil
}

// pinnedTree returns the pinned list, or nil if the store has lost it, and the paths that the store lacks.
func (f *run) pinnedTree() (tree files.Tree, lacking []string) {
	tree, err := f.store.Tree(f.Pinned.Tree)
	if err != nil {
		return nil, nil
	}
	return tree, f.store.Lacking(tree)
}

// restore stores what the source now has under these paths or, given none, all of it with its list.
func (f *run) restore(ctx context.Context, paths []string) error {
	where, err := locate(f.Request)
	if err != nil {
		return err
	}
	var tree files.Tree
	if where.remote != nil {
		tree, err = f.remoteFor(where.remote, paths).fetch(ctx)
	} else {
		tree, err = f.refreeze(where.path, paths)
	}
	if err == nil {
		_, err = f.store.AddTree(tree)
	}
	return err
}

func (f *run) missingPinned() []string {
	path := f.Pinned.Path
	if path == "" {
		tree, lacking := f.pinnedTree()
		if tree != nil && len(lacking) == 0 {
			return nil
		}
		where, err := locate(f.Request)
		if err == nil && where.remote != nil {
			return f.remoteFor(where.remote, lacking).missing()
		}
		path = where.path
	}
	if _, err := os.Stat(path); err != nil {
		return []string{fmt.Sprintf("%s %s", f.Kind, f.Pinned.URI)}
	}
	return nil
}
