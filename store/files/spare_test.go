package files_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store/files"
)

func TestACopyIsTheSameWithASpareAsWithout(t *testing.T) {
	store := files.At(t.TempDir())
	old, edited := add(t, store, "old"), add(t, store, "edited")
	before := files.Tree{{Path: "p/gone/deep/a", Content: old}, {Path: "p/edited", Content: old}, {Path: "p/to-folder", Content: old}, {Path: "p/run", Content: old}}
	after := files.Tree{
		{Path: "p/edited", Content: edited}, {Path: "p/to-folder/a", Content: old}, {Path: "p/run", Content: old, Executable: true},
		{Path: "p/gone", Symlink: "edited"}, files.Folder("p/empty"),
	}
	var common files.Tree
	for i := range files.LeastSpareFiles {
		common = append(common, files.File{Path: fmt.Sprint("p/lib/", i), Content: old, Modified: int64(i+1) * 1e9})
	}
	before, after = slices.Concat(before, common), slices.Concat(after, common)

	copyAndDescribe := func(t *testing.T) (all map[string]string, inode uint64) {
		dir := t.TempDir() + "/copy"
		stamps, err := store.CopyStamped(after, dir)
		require.NoError(t, err)
		for i, file := range after {
			if info, _ := os.Lstat(dir + "/" + file.Path); !file.IsFolder() {
				require.Equal(t, files.StampOf(info), stamps[i], file.Path)
			}
		}
		all = map[string]string{}
		require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if all[path[len(dir):]] = info.Mode().String(); info.Mode().IsRegular() {
				all[path[len(dir):]] += fmt.Sprint(info.ModTime(), read(t, path))
			}
			return err
		}))
		return all, stamps[len(after)-1].Inode
	}
	for name, test := range map[string]struct {
		meanwhile func(spare string) error
		umask     int
		taken     bool
	}{
		"untouched":     {func(string) error { return nil }, 0o022, true},
		"written to":    {func(spare string) error { return os.WriteFile(spare+"/p/lib/7", []byte("new"), 0) }, 0o022, false},
		"added to":      {func(spare string) error { return os.WriteFile(spare+"/p/lib/extra", nil, 0o600) }, 0o022, false},
		"another umask": {func(string) error { return nil }, 0o077, false},
	} {
		t.Run(name, func(t *testing.T) {
			defer syscall.Umask(syscall.Umask(test.umask))
			require.NoError(t, os.RemoveAll(store.Dir()+"/layers"))
			plain, _ := copyAndDescribe(t)

			syscall.Umask(0o022)
			require.NoError(t, store.MakeSpare(before))
			syscall.Umask(test.umask)
			spares, _ := filepath.Glob(store.Dir() + "/layers/*/*/root")
			require.Len(t, spares, 1)
			ahead, err := os.Lstat(spares[0] + "/" + after[len(after)-1].Path)
			require.NoError(t, err)
			require.NoError(t, test.meanwhile(spares[0]))

			got, inode := copyAndDescribe(t)
			assert.Equal(t, plain, got)
			assert.Equal(t, test.taken, inode == files.StampOf(ahead).Inode)
			_, next := copyAndDescribe(t)
			assert.NotEqual(t, inode, next, "no two copies share a file")
		})
	}
}

func TestACopyOfMoreFilesThanASpareHoldsIsWhole(t *testing.T) {
	const spareHolds = 10_000
	store := files.At(t.TempDir())
	content := add(t, store, "text")
	tree := make(files.Tree, spareHolds+3)
	for i := range tree {
		tree[i] = files.File{Path: fmt.Sprint("p/", i), Content: content}
	}
	require.NoError(t, store.MakeSpare(tree))
	spareFiles := func() []string {
		found, _ := filepath.Glob(store.Dir() + "/layers/*/*/root/p/*")
		return found
	}
	require.Equal(t, spareHolds, len(spareFiles()))

	dir := t.TempDir() + "/copy"
	_, err := store.CopyStamped(tree, dir)
	require.NoError(t, err)
	assert.Zero(t, len(spareFiles()), "the copy took the spare")
	for _, file := range tree {
		require.Equal(t, "text", read(t, dir+"/"+file.Path))
	}
}
