package files_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"handcar/store/files"
)

// TestMain lets a test run a process that adds its standard input to a store.
func TestMain(m *testing.M) {
	if dir := os.Getenv("ADD_STDIN_TO_STORE"); dir != "" {
		_, err := files.At(dir).Add(os.Stdin)
		fmt.Println(err)
		return
	}
	os.Exit(m.Run())
}

func add(t testing.TB, store *files.Store, text string) files.Content {
	content, err := store.Add(strings.NewReader(text))
	require.NoError(t, err)
	return content
}

func read(t require.TestingT, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func overwrite(t *testing.T, path, text string) {
	require.NoError(t, os.Chmod(path, 0o644))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

func entries(t *testing.T, store *files.Store) (all []files.Content) {
	require.NoError(t, store.Walk(func(entry files.Entry) error {
		assert.WithinDuration(t, time.Now(), entry.LastUsed, time.Hour)
		all = append(all, entry.Content)
		return nil
	}))
	return all
}

func TestAKilledAddLeavesNoEntryAndItsTempFileIsCleared(t *testing.T) {
	dir := t.TempDir()
	store := files.At(dir)
	adder := exec.Command(os.Args[0])
	adder.Env = append(os.Environ(), "ADD_STDIN_TO_STORE="+dir)
	input, err := adder.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, adder.Start())
	_, err = input.Write(make([]byte, 2<<20)) // more than a pipe holds, so some is written by now
	require.NoError(t, err)
	require.NoError(t, adder.Process.Kill())
	require.Error(t, adder.Wait())
	assert.Empty(t, entries(t, store))

	kept := add(t, store, "kept")
	clearOlder := func(age time.Duration, dryRun bool) int64 {
		freed, err := store.ClearStale(time.Now().Add(-age), time.Now().Add(-age), dryRun)
		require.NoError(t, err)
		return freed
	}
	assert.Zero(t, clearOlder(time.Hour, false))
	size := clearOlder(-time.Hour, true)
	assert.Positive(t, size)
	assert.Equal(t, size, clearOlder(-time.Hour, false))
	assert.Zero(t, clearOlder(-time.Hour, true))
	assert.True(t, store.Has(kept))
}

func TestAFailedAddLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	store := files.At(dir)
	_, err := store.Add(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.NoError(t, syscall.Mkfifo(dir+"/pipe", 0o600))
	_, err = store.AddFile(dir + "/pipe")
	assert.ErrorContains(t, err, "not a regular file")
	left, err := filepath.Glob(dir + "/*/*")
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestConcurrentAddsStoreEachContentOnce(t *testing.T) {
	store := files.At(t.TempDir())
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			for i := range 30 {
				content, err := store.Add(strings.NewReader(fmt.Sprint(i)))
				if err == nil {
					_, err = store.AddTree(files.Tree{{Path: "a", Content: content}})
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	all := entries(t, store)
	assert.Len(t, all, 60)
	for _, content := range all {
		assert.NoError(t, store.Verify(content.SHA256))
	}
}

func TestAnAddedFileIsIndependentOfItsOriginal(t *testing.T) {
	store, path := files.At(t.TempDir()), t.TempDir()+"/file"
	for _, size := range []int{0, 10, 2 << 20} {
		data := bytes.Repeat([]byte("x"), size)
		require.NoError(t, os.WriteFile(path, data, 0o644))
		content, err := store.AddFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, []byte("edited"), 0o644))
		assert.Equal(t, add(t, files.At(t.TempDir()), string(data)), content)
		assert.NoError(t, store.Verify(content.SHA256))
	}
}

func TestAChangedEntryIsDiscardedAndATouchedOneKept(t *testing.T) {
	store := files.At(t.TempDir())
	content := add(t, store, "good")
	path := store.Path(content.SHA256)
	assert.False(t, store.Has(files.Content{SHA256: content.SHA256, Size: 99}))
	overwrite(t, path, "good")
	require.True(t, store.Has(content))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Zero(t, info.Mode()&0o222)

	for _, text := range []string{"evil", ""} {
		overwrite(t, path, text)
		assert.ErrorIs(t, store.Verify(content.SHA256), files.ErrCorrupt)
		assert.False(t, store.Has(content))
		assert.ErrorIs(t, store.Verify(content.SHA256), files.ErrMissing)
		add(t, store, "good")
	}
	require.NoError(t, store.Remove(content.SHA256))
	require.NoError(t, store.Remove(content.SHA256))
	assert.Empty(t, entries(t, store))
}

func TestAWriteThroughASharedFileIsPrivateOrDetected(t *testing.T) {
	store, first, second := files.At(t.TempDir()), t.TempDir(), t.TempDir()
	var tree files.Tree
	for _, name := range []string{"moved", "removed", "replaced", "touched", "written"} {
		tree = append(tree, files.File{Path: name, Content: add(t, store, name)})
	}
	links, err := store.Share(tree, first)
	require.NoError(t, err)
	others, err := store.Share(tree, second)
	require.NoError(t, err)
	assert.Empty(t, store.Modified(links))

	overwrite(t, first+"/written", "WRITTEN")
	overwrite(t, first+"/moved", "MOVED")
	require.NoError(t, os.Rename(first+"/moved", first+"/elsewhere"))
	require.NoError(t, os.Remove(first+"/removed"))
	require.NoError(t, os.Rename(first+"/elsewhere", first+"/replaced"))
	require.NoError(t, os.Chtimes(first+"/touched", time.Now(), time.Now()))
	if len(links) == 0 { // the file system has clones
		assert.Equal(t, "written", read(t, second+"/written"))
		return
	}
	assert.ElementsMatch(t, []string{first + "/moved", first + "/written"}, store.Modified(links))
	assert.ElementsMatch(t, []string{second + "/moved", second + "/written"}, store.Modified(others))
	assert.Len(t, entries(t, store), 3)
	_, err = store.Share(tree, t.TempDir())
	assert.ErrorIs(t, err, files.ErrMissing)
}

func TestWhatIsNotAHashNamesNoFile(t *testing.T) {
	dir := t.TempDir()
	store := files.At(dir + "/store")
	add(t, store, "x")
	require.NoError(t, os.WriteFile(dir+"/victim", []byte("x"), 0o644))
	for _, sum := range []string{"", "a", "abcde", "../victim", "../../../victim", strings.Repeat("/", 55) + "../victim", strings.Repeat("G", 64)} {
		content := files.Content{SHA256: sum, Size: 1}
		assert.False(t, store.Has(content))
		assert.NoError(t, store.Remove(sum))
		assert.ErrorIs(t, store.Verify(sum), files.ErrMissing)
		assert.Error(t, store.Adopt(dir+"/victim", content))
		_, err := store.Tree(content)
		assert.ErrorIs(t, err, files.ErrMissing)
	}
	assert.Equal(t, "x", read(t, dir+"/victim"))
}
