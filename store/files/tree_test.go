package files_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/store/files"
)

func walk(t require.TestingT, root string) (found []files.Found) {
	require.NoError(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			found = append(found, files.Found{Path: path[len(root)+1:], Info: info})
		}
		return err
	}))
	return found
}

func contents(t require.TestingT, root string) map[string]string {
	all := map[string]string{}
	for _, file := range walk(t, root) {
		all[file.Path] = fmt.Sprint(file.Info.Mode()&0o100, read(t, root+"/"+file.Path))
	}
	return all
}

func TestFreezeThenCopyOrShareGivesTheFolderBackAfterAnyEdits(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	require.NoError(t, flag.Set("rapid.checks", "25"))
	store := files.At(t.TempDir())
	rapid.Check(t, func(r *rapid.T) {
		root := t.TempDir()
		for range 3 {
			for range rapid.IntRange(0, 5).Draw(r, "edits") {
				path := root + rapid.SampledFrom([]string{"/", "/d/", "/d/é e/", "/d.x/"}).Draw(r, "folder") +
					rapid.SampledFrom([]string{"a", "-b", `"<\>`, "line\nbreak", "..."}).Draw(r, "name")
				require.NoError(r, os.MkdirAll(filepath.Dir(path), 0o755))
				require.NoError(r, os.WriteFile(path, rapid.SliceOfN(rapid.Byte(), 0, 2).Draw(r, "bytes"), 0o644))
				require.NoError(r, os.Chmod(path, rapid.SampledFrom([]fs.FileMode{0o644, 0o755}).Draw(r, "mode")))
			}
			tree, err := store.Freeze(root, walk(r, root))
			require.NoError(r, err)
			id, err := store.AddTree(tree)
			require.NoError(r, err)
			tree, err = store.Tree(id)
			require.NoError(r, err)
			copied, shared := t.TempDir(), t.TempDir()
			require.NoError(r, store.Copy(tree, copied))
			_, err = store.Share(tree, shared)
			require.NoError(r, err)
			require.Equal(r, contents(r, root), contents(r, copied))
			require.Equal(r, contents(r, root), contents(r, shared))
		}
	})
}

func TestFreezeReadsAFileAgainUnlessItsStampIsSettledAndTheSame(t *testing.T) {
	dir, root := t.TempDir(), t.TempDir()
	store, path := files.At(dir), root+"/a"
	frozen := func(found []files.Found) string {
		tree, err := store.Freeze(root, found)
		require.NoError(t, err)
		return read(t, store.Path(tree[0].SHA256))
	}
	// Freezing with an earlier stat shows what happens when a write leaves the stamp as it was.
	require.Eventually(t, func() bool {
		require.NoError(t, os.WriteFile(path, []byte("1"), 0o644))
		found := walk(t, root)
		frozen(found)
		racy := !files.StampOf(found[0].Info).Settled(time.Now())
		require.NoError(t, os.WriteFile(path, []byte("2"), 0o644))
		return racy && assert.Equal(t, "2", frozen(found))
	}, time.Minute, time.Millisecond)

	found := walk(t, root)
	require.Eventually(t, func() bool { return files.StampOf(found[0].Info).Settled(time.Now()) }, time.Minute, time.Millisecond)
	frozen(found)
	require.NoError(t, os.WriteFile(path, []byte("3"), 0o644))
	require.NoError(t, os.Chtimes(path, time.Time{}, found[0].Info.ModTime()))
	assert.Equal(t, "2", frozen(found), "an unchanged file is not read")
	assert.Equal(t, "3", frozen(walk(t, root)), "a restored time hides no write")

	for _, index := range walk(t, dir+"/index") {
		require.NoError(t, os.WriteFile(dir+"/index/"+index.Path, []byte("damaged"), 0o600))
	}
	assert.Equal(t, "3", frozen(walk(t, root)))
}

func TestTreesHoldLinksFoldersAndNamesThatAreNotUTF8(t *testing.T) {
	store, dir := files.At(t.TempDir()), t.TempDir()
	folder, err := store.AddFolder("empty/too")
	require.NoError(t, err)
	content := add(t, store, "x")
	tree := files.Tree{folder, {Path: "a/link", Symlink: "../b"}, {Path: "b", Content: content}}
	require.NoError(t, store.Copy(tree, dir))
	assert.DirExists(t, dir+"/empty/too")
	assert.Equal(t, "x", read(t, dir+"/a/link"))

	tree = append(tree, files.File{Path: "\xe9", Content: content}, files.File{Path: "\xe8", Symlink: "\xe9"})
	id, err := store.AddTree(tree)
	require.NoError(t, err)
	back, err := store.Tree(id)
	require.NoError(t, err)
	assert.Equal(t, tree, back)
}

func TestAListIsReadWhateverItsNamesAndSpacing(t *testing.T) {
	store := files.At(t.TempDir())
	rapid.Check(t, func(r *rapid.T) {
		tree := files.Tree{}
		for i, text := range rapid.SliceOf(rapid.StringMatching(`[][{}",:\\ é]+`)).Draw(r, "names") {
			tree = append(tree, files.File{Path: fmt.Sprint(i, text), Symlink: text})
		}
		data, err := json.MarshalIndent(tree, "", " ")
		require.NoError(r, err)
		read, err := store.Tree(add(t, store, string(data)+"\n"))
		require.NoError(r, err)
		require.Equal(r, tree, read)
	})
}

func TestATreeThatNoFolderCouldGiveIsRefused(t *testing.T) {
	store, outside := files.At(t.TempDir()), t.TempDir()
	x := add(t, store, "x")
	for name, tree := range map[string]files.Tree{
		"parent":        {{Path: "../a", Content: x}},
		"absolute":      {{Path: outside + "/a", Content: x}},
		"unclean":       {{Path: "a/../b", Content: x}},
		"empty":         {{Content: x}},
		"dot":           {{Path: ".", Symlink: outside}},
		"nul":           {{Path: "a\x00", Content: x}},
		"twice":         {{Path: "a", Symlink: outside + "/a"}, {Path: "a", Content: x}},
		"link as dir":   {{Path: "a", Symlink: outside}, {Path: "a/b/c", Content: x}},
		"link in link":  {{Path: "a", Symlink: outside}, {Path: "a/b", Symlink: "c"}},
		"file as dir":   {{Path: "a", Content: x}, {Path: "a/", Content: x}},
		"short hash":    {{Path: "a", Content: files.Content{SHA256: "a"}}},
		"negative size": {{Path: "a", Content: files.Content{SHA256: x.SHA256, Size: -1}}},
	} {
		data, err := json.Marshal(tree)
		require.NoError(t, err)
		_, err = store.Tree(add(t, store, string(data)))
		assert.Error(t, err, name)
		_, err = store.AddTree(tree)
		assert.Error(t, err, name)
		dir := t.TempDir() + "/dest"
		assert.Error(t, store.Copy(tree, dir), name)
		assert.NoDirExists(t, dir, name)
	}
	dir := t.TempDir()
	require.NoError(t, os.Symlink(outside, dir+"/a"))
	assert.Error(t, store.Copy(files.Tree{{Path: "a/b", Content: x}}, dir))
	assert.Empty(t, walk(t, outside))
}

func BenchmarkHundredThousandFiles(b *testing.B) {
	store, root := files.At(b.TempDir()), b.TempDir()
	for i := range 100_000 {
		if i%1000 == 0 {
			require.NoError(b, os.Mkdir(fmt.Sprint(root, "/", i/1000), 0o755))
		}
		require.NoError(b, os.WriteFile(fmt.Sprint(root, "/", i/1000, "/", i), fmt.Append(nil, i), 0o644))
	}
	found := walk(b, root)
	var tree files.Tree
	freeze := func() (err error) {
		if tree, err = store.Freeze(root, found); err == nil {
			_, err = store.AddTree(tree)
		}
		return err
	}
	timed := func(name string, step func() error) {
		began := time.Now()
		require.NoError(b, step())
		b.ReportMetric(time.Since(began).Seconds(), name+"-s")
	}
	for b.Loop() {
		timed("first-freeze", freeze)
		timed("freeze-again", freeze)
		timed("copy", func() error { return store.Copy(tree, b.TempDir()) })
		timed("share", func() error {
			_, err := store.Share(tree, b.TempDir())
			return err
		})
	}
}
