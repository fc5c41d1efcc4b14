package outputs_test

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/outputs"
	"handcar/runner/project"
	"handcar/store"
)

// job is one that has started in place, in the project's folder sub.
type job struct {
	t    *testing.T
	dir  store.JobDir
	code project.Snapshot
}

func startJob(t *testing.T) job {
	j := job{t, store.JobDir(t.TempDir()), project.Snapshot{Root: t.TempDir(), Rel: "sub", InPlace: true}}
	require.NoError(t, os.Mkdir(j.dir.Private(""), 0o700))
	j.write(j.code.Root, "sub/train.py", "")
	require.NoError(t, project.Mark(j.code.Root, j.dir.Private(""), nil))
	return j
}

func (j job) write(root, name, content string) {
	path := filepath.Join(root, name)
	require.NoError(j.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(j.t, os.WriteFile(path, []byte(content), 0o644))
}

func (j job) list() []outputs.File {
	found, err := outputs.List(j.dir, j.code)
	require.NoError(j.t, err)
	return found
}

func (j job) contents(found []outputs.File) map[string]string {
	contents := map[string]string{}
	for _, file := range found {
		data, err := os.ReadFile(file.Location)
		require.NoError(j.t, err)
		contents[file.Path] = string(data)
	}
	require.Len(j.t, contents, len(found), "each output has a name of its own")
	return contents
}

func TestEachOutputHasANameOfItsOwnAndCanBeSelected(t *testing.T) {
	j := startJob(t)
	for _, name := range []string{"same", "folder/a", "folder-2/b", "file"} {
		j.write(j.dir.Output(), name, "output")
	}
	for _, name := range []string{"sub/same", "sub/folder/c", "sub/folder-2", "sub/file/d", "above"} {
		j.write(j.code.Root, name, "work")
	}
	all := j.list()
	assert.Equal(t, map[string]string{
		"same": "output", "folder/a": "output", "folder-2/b": "output", "file": "output",
		"workdir/same": "work", "folder/c": "work", "workdir/folder-2": "work", "workdir/file/d": "work", "project/above": "work",
	}, j.contents(all))

	for name, want := range map[string]map[string]string{
		"./folder/": {"a": "output", "c": "work"}, "output/folder": {"a": "output"},
		"/workspace/output/same": {"same": "output"}, "workdir/same": {"same": "work"},
	} {
		selected, _, err := outputs.Select(all, name)
		require.NoError(t, err)
		assert.Equal(t, want, j.contents(selected), name)
	}
	for _, name := range []string{"fold", "train.py", "../private/order.json"} {
		_, _, err := outputs.Select(all, name)
		assert.ErrorIs(t, err, store.ErrNotFound, name)
	}
}

func TestAnOutputFolderReplacedByALinkIsFollowed(t *testing.T) {
	j, elsewhere := startJob(t), t.TempDir()
	j.write(elsewhere, "model.pt", "weights")
	require.NoError(t, os.MkdirAll(j.dir.Workspace(""), 0o755))
	require.NoError(t, os.Symlink(elsewhere, j.dir.Output()))
	assert.Equal(t, map[string]string{"model.pt": "weights"}, j.contents(j.list()))
}

func TestWhatALaterAttemptOverwritesIsKept(t *testing.T) {
	j := startJob(t)
	j.write(j.dir.Output(), "checkpoint", "first")
	j.write(j.dir.Output(), "config", "same")
	require.NoError(t, outputs.Keep(j.dir, j.code, 1))
	j.write(j.dir.Output(), "checkpoint", "second")
	require.NoError(t, outputs.Prune(j.dir, j.code, 1))
	assert.Equal(t, map[string]string{"checkpoint": "second", "config": "same", "attempt-1/checkpoint": "first"}, j.contents(j.list()))
}

func TestEditsAfterAJobInPlaceAreNotItsOutputs(t *testing.T) {
	j := startJob(t)
	j.write(j.code.Root, "sub/result", "the job's")
	require.NoError(t, outputs.Close(j.dir, j.code.Root))
	j.write(j.code.Root, "sub/train.py", "the user's")
	assert.Equal(t, map[string]string{"result": "the job's"}, j.contents(j.list()))
}

func TestCopyingToAPipeWritesIntoIt(t *testing.T) {
	j, pipe := startJob(t), filepath.Join(t.TempDir(), "pipe")
	j.write(j.dir.Output(), "result", "content")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	reader, err := os.OpenFile(pipe, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	require.NoError(t, err)
	defer reader.Close()
	require.NoError(t, j.list()[0].CopyTo(pipe))
	data, err := io.ReadAll(reader)
	require.NoError(t, err)
	assert.Equal(t, "content", string(data))
}
