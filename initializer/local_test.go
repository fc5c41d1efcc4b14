package initializer

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func fromPath(path string) Request { return Request{Kind: Dataset, URI: path} }

func TestALocalSourceIsFrozenAndRecheckedEachRun(t *testing.T) {
	h, want := newHome(t), named("a b.txt", "sub/c.txt")
	dir := write(t, filepath.Join(t.TempDir(), "my data"), want)
	first := h.gives(Request{Kind: Dataset, URI: "my data", Dir: filepath.Dir(dir)}, want)
	assert.Equal(t, Record{URI: dir, Tree: first.Record.Tree, Files: 2, Bytes: 16}, first.Record)
	assert.Equal(t, first.Record, h.gives(fromPath("file://"+filepath.Dir(dir)+"/my%20data/"), want).Record)
	h.gives(fromPath(dir+"/sub/c.txt"), map[string]string{"c.txt": "sub/c.txt"})

	write(t, dir, map[string]string{"a b.txt": "edited!"})
	h.gives(fromPath(dir), map[string]string{"a b.txt": "edited!", "sub/c.txt": "sub/c.txt"})
	assert.Equal(t, want, read(t, first.dir))

	pinned := Request{Kind: Dataset, URI: dir, Pinned: &first.Record}
	h.forget("sub/c.txt")
	h.gives(pinned, want)
	h.forget("a b.txt")
	assert.Regexp(t, `has changed.*"a b.txt"`, h.fails(pinned))
	require.NoError(t, os.RemoveAll(dir))
	assert.Equal(t, []string{"dataset " + dir}, h.Missing(pinned))
}

func TestLinksAreFollowedButNotRoundLoopsOrIntoTheHome(t *testing.T) {
	outer := write(t, t.TempDir(), named("blobs/1", "unrelated", "data/real", "data/.git/config"))
	dir := filepath.Join(outer, "data")
	for name, target := range map[string]string{"file": "../blobs/1", "folder": "../blobs", "self": ".", "up": "..", "../blobs/back": "../data"} {
		require.NoError(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	h, want := home{cacheAt(filepath.Join(dir, ".handcar")), t}, map[string]string{"real": "data/real", "file": "blobs/1", "folder/1": "blobs/1"}
	h.gives(fromPath(dir), want)
	assert.Contains(t, h.gives(fromPath(dir), want).log, `skipped ".handcar": Handcar's home`)
	h.gives(fromPath(write(t, filepath.Join(h.home, "output"), named("weights"))), named("weights"))

	require.NoError(t, os.Symlink("nothing", filepath.Join(dir, "broken")))
	assert.Contains(t, h.fails(fromPath(dir)), `"broken" is a broken link`)
	h.gives(Request{Kind: Dataset, URI: dir, Ignore: []string{"broken"}}, want)
	assert.Contains(t, h.fails(fromPath(t.TempDir())), "holds no files")
}

func TestASourceOverTheLimitIsUsedInPlace(t *testing.T) {
	h, want := newHome(t), named("a.txt", "sub/b.txt")
	h.freezeLimit = 10
	dir := write(t, t.TempDir(), want)
	got := h.gives(fromPath(dir), want)
	assert.Equal(t, Record{URI: dir, Files: 2, Bytes: 14, Path: dir, Fingerprint: got.Record.Fingerprint}, got.Record)
	assert.Contains(t, got.Notices[0], "used in place")
	write(t, got.dir, named("sub/cache.tmp"))
	assert.Equal(t, want, read(t, dir), "new files stay with the job")

	pinned := Request{Kind: Dataset, URI: dir, Pinned: &got.Record}
	assert.Equal(t, got.Record, h.gives(pinned, want).Record)
	write(t, dir, map[string]string{"a.txt": "longer now", "new.txt": ""})
	assert.Contains(t, h.fails(pinned), `has changed since ("a.txt", "new.txt")`)
}

func TestAFolderLeftByAKilledFetchIsReplaced(t *testing.T) {
	want := named("a.txt", "b.txt")
	dest := write(t, t.TempDir(), map[string]string{"a.txt": "half", "stray": ""})
	var last Progress
	_, err := newHome(t).Fetch(t.Context(), fromPath(write(t, t.TempDir(), want)), dest, io.Discard, func(p Progress) { last = p })
	require.NoError(t, err)
	assert.Equal(t, want, read(t, dest))
	assert.Equal(t, Progress{2, 2, 10, 10}, last)
}

func TestAFoldersDotEnvStaysOutOfTheStore(t *testing.T) {
	dir := write(t, t.TempDir(), named("rows.csv", "signal.env", ".env", "sub/.env.local"))
	assert.Contains(t, newHome(t).gives(fromPath(dir), named("rows.csv", "signal.env")).log, `skipped ".env"`)
}
