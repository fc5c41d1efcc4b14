package initializer

import (
	"math"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"handcar/spec"
	"handcar/store/files"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func fromPath(path string) Request { return Request{Kind: Dataset, URI: path} }

// freezes freezes a local source under a budget, and returns the request, pinned.
func (h home) freezes(req Request, budget int64, overrides files.Overrides) Request {
	source, err := h.ListLocal(req, overrides)
	require.NoError(h.t, err)
	files.Fit(budget, source.Files)
	record, err := source.Freeze(nil)
	require.NoError(h.t, err)
	req.Pinned, req.Skipped = &record, source.Skipped
	return req
}

// holds requires that these are the pinned request's stored files.
func (h home) holds(req Request, want map[string]string) {
	h.t.Helper()
	tree, err := h.Stored(h.t.Context(), req)
	require.NoError(h.t, err)
	dir := h.t.TempDir()
	require.NoError(h.t, h.store.Copy(tree, dir))
	require.Equal(h.t, want, read(h.t, dir))
}

func (h home) freezesAll(req Request, want map[string]string) Request {
	h.t.Helper()
	req = h.freezes(req, math.MaxInt64, files.Overrides{})
	h.holds(req, want)
	return req
}

func (h home) refuses(req Request) string {
	_, err := h.ListLocal(req, files.Overrides{})
	require.ErrorAs(h.t, err, new(*spec.InputError))
	return err.Error()
}

func TestALocalSourceIsFrozenAndRecheckedEachRun(t *testing.T) {
	h, want := newHome(t), named("a b.txt", "sub/c.txt")
	dir := write(t, filepath.Join(t.TempDir(), "my data"), want)
	first := h.freezesAll(Request{Kind: Dataset, URI: "my data", Dir: filepath.Dir(dir)}, want)
	assert.Equal(t, Record{URI: dir, Tree: first.Pinned.Tree, Files: 2, Bytes: 16}, *first.Pinned)
	assert.Equal(t, first.Pinned, h.freezesAll(fromPath("file://"+filepath.Dir(dir)+"/my%20data/"), want).Pinned)
	h.freezesAll(fromPath(dir+"/sub/c.txt"), map[string]string{"c.txt": "sub/c.txt"})

	write(t, dir, map[string]string{"a b.txt": "edited!"})
	h.freezesAll(fromPath(dir), map[string]string{"a b.txt": "edited!", "sub/c.txt": "sub/c.txt"})

	pinned := Request{Kind: Dataset, URI: dir, Pinned: first.Pinned}
	h.forget("sub/c.txt")
	h.holds(pinned, want)
	h.forget("a b.txt")
	_, err := h.Stored(t.Context(), pinned)
	assert.Regexp(t, `has changed.*"a b.txt"`, err)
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
	h.freezesAll(fromPath(dir), want)
	assert.Contains(t, h.freezesAll(fromPath(dir), want).Skipped, `".handcar": Handcar's home`)
	h.freezesAll(fromPath(write(t, filepath.Join(h.home, "output"), named("weights"))), named("weights"))

	require.NoError(t, os.Symlink("nothing", filepath.Join(dir, "broken")))
	assert.Contains(t, h.refuses(fromPath(dir)), `"broken" is a broken link`)
	h.freezesAll(Request{Kind: Dataset, URI: dir, Ignore: []string{"broken"}}, want)
	assert.Contains(t, h.refuses(fromPath(t.TempDir())), "holds no files")
}

func TestWhatIsOverTheBudgetIsFingerprintedAndOverridesApply(t *testing.T) {
	h := newHome(t)
	dir, err := filepath.EvalSymlinks(write(t, t.TempDir(), named("a", "sub/long name", "live/x", "unwanted/y")))
	require.NoError(t, err)
	frozen := h.freezes(fromPath(dir), 5, files.NewOverrides(dir, []string{"unwanted"}, []string{"live"}))
	h.holds(frozen, named("a"))
	references, err := h.References(*frozen.Pinned)
	require.NoError(t, err)
	require.Len(t, references, 2)
	assert.Equal(t, files.Reference{Path: "live", Source: dir + "/live", Shared: true}, references[1])
	assert.Empty(t, files.Outdated(references))
	write(t, dir, map[string]string{"sub/long name": "edited", "live/x": "edited"})
	assert.Equal(t, []string{dir + "/sub/long name"}, files.Outdated(references))
}

func TestAJobSeesTheCredentialFilesOfItsDataset(t *testing.T) {
	all := named("rows.csv", ".env", "sub/.env.local")
	newHome(t).freezesAll(fromPath(write(t, t.TempDir(), all)), all)
}
