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
	if pin.Path != "" {
		listing, total, err := f.walk(pin.Path)
		if err != nil {
			return fmt.Errorf("%s was used in place: %w", pin.Path, err)
		}
		return f.useInPlace(pin.Path, listing, total, dest)
	}
	tree, lacking := f.pinnedTree()
	if tree == nil || len(lacking) > 0 {
		if err := f.restore(ctx, lacking); err != nil {
			return fmt.Errorf("the recorded files of %s are no longer all stored: %w", pin.URI, err)
		}
		if tree, lacking = f.pinnedTree(); tree == nil || len(lacking) > 0 {
			what := "files"
			if tree != nil {
				what = spec.SomeQuoted(lacking)
			}
			return fmt.Errorf("%s has changed, and the recorded %s can no longer be had; pass --%s to use it as it is now", pin.URI, what, f.Kind)
		}
	}
	f.log.Printf("using the recorded files of %s", pin.URI)
	f.result.Record = pin
	return f.share(tree, dest)
}

// pinnedTree returns the pinned list, or nil if the store has lost it, and the paths that the store lacks.
func (f *run) pinnedTree() (tree files.Tree, lacking []string) {
	tree, err := f.store.Tree(f.Pinned.Tree)
	if err != nil {
		return nil, nil
	}
	for _, file := range tree {
		if file.Symlink == "" && !f.store.Has(file.Content) {
			lacking = append(lacking, file.Path)
		}
	}
	return tree, lacking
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
		listing, _, walkErr := f.walk(where.path)
		if walkErr != nil {
			return walkErr
		}
		tree, err = f.freeze(where.path, listing)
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
