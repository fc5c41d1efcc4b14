package outputs_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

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

var fromDisk = outputs.Opener(func(f outputs.File) (io.ReadCloser, error) { return os.Open(f.Location) })

func startJob(t *testing.T) job {
	j := job{t, store.JobDir(t.TempDir()), project.Snapshot{Root: t.TempDir(), Rel: "sub", InPlace: true}}
	require.NoError(t, os.Mkdir(j.dir.Private(""), 0o700))
	j.write(j.code.Root, "sub/train.py", "")
	require.NoError(t, project.Mark(j.code.Root, j.dir.Private(""), ""))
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
	require.NoError(t, outputs.Close(j.dir, j.code.Root, nil))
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
	require.NoError(t, fromDisk.CopyTo(j.list()[0], pipe))
	data, err := io.ReadAll(reader)
	require.NoError(t, err)
	assert.Equal(t, "content", string(data))
}

func TestAGlobSelectsFilesOrFoldersAndListsThemWhereOneIsNeeded(t *testing.T) {
	j := startJob(t)
	for _, name := range []string{"out/ckpt-1/w.pt", "out/ckpt-2/w.pt", "out/log", "a[1].txt", "a1.txt"} {
		j.write(j.dir.Output(), name, name)
	}
	for pattern, want := range map[string]map[string]string{
		"out/ckpt-*": {"ckpt-1/w.pt": "out/ckpt-1/w.pt", "ckpt-2/w.pt": "out/ckpt-2/w.pt"},
		"**/*.pt":    {"out/ckpt-1/w.pt": "out/ckpt-1/w.pt", "out/ckpt-2/w.pt": "out/ckpt-2/w.pt"},
		"out/*-2":    {"w.pt": "out/ckpt-2/w.pt"},
		"*/l?g":      {"log": "out/log"},
		"a[1].txt":   {"a[1].txt": "a[1].txt"},
	} {
		found, err := outputs.Find(j.list(), pattern)
		require.NoError(t, err)
		assert.Equal(t, want, j.contents(found.Files), pattern)
		assert.Equal(t, len(want) == 1, found.NeedOne("") == nil, pattern)
	}
	found, err := outputs.Find(j.list(), "out/ckpt-*")
	require.NoError(t, err)
	assert.ErrorContains(t, found.NeedOne("name one"), "out/ckpt-1\n  out/ckpt-2")
	_, err = outputs.Find(j.list(), "*.pt")
	assert.ErrorIs(t, err, store.ErrNotFound)
}

func TestCopyingSparesWriteProtectedFilesAndBringsTheRest(t *testing.T) {
	j, dest := startJob(t), t.TempDir()
	for _, name := range []string{"a", "b"} {
		j.write(j.dir.Output(), name, "the job's")
		j.write(dest, name, "the user's")
	}
	require.NoError(t, os.Chmod(dest+"/a", 0o444))
	assert.ErrorContains(t, fromDisk.CopyInto(j.list(), dest), "write-protected, so not replaced: "+dest+"/a")
	assert.Equal(t, map[string]string{"a": "the user's", "b": "the job's"}, j.contents([]outputs.File{{Path: "a", Location: dest + "/a"}, {Path: "b", Location: dest + "/b"}}))
}

func TestACopyThatBreaksOffLeavesNothing(t *testing.T) {
	j, dest := startJob(t), t.TempDir()
	j.write(j.dir.Output(), "a", "whole")
	breaking := outputs.Opener(func(outputs.File) (io.ReadCloser, error) {
		return io.NopCloser(iotest.TimeoutReader(strings.NewReader("part"))), nil
	})
	require.ErrorIs(t, breaking.CopyInto(j.list(), dest), iotest.ErrTimeout)
	left, err := os.ReadDir(dest)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestAFileWrittenInPlaceIsNotHandedOutIfItMayBeAnothers(t *testing.T) {
	j := startJob(t)
	j.write(j.code.Root, "sub/model.pt", "the job's")
	earlier := outputs.Neighbour{Name: "before", From: time.Now().Add(-2 * time.Hour), Until: time.Now().Add(-time.Hour)}
	require.NoError(t, outputs.Close(j.dir, j.code.Root, []outputs.Neighbour{earlier, {Name: "beside", From: earlier.Until}}))
	assert.ErrorContains(t, fromDisk.CopyInto(j.list(), t.TempDir()), "job beside was running")

	require.NoError(t, outputs.Close(j.dir, j.code.Root, []outputs.Neighbour{earlier}))
	require.NoError(t, fromDisk.CopyInto(j.list(), t.TempDir()))
	j.write(j.code.Root, "sub/model.pt", "a later job's")
	assert.ErrorContains(t, fromDisk.CopyInto(j.list(), t.TempDir()), "changed after the job ended")
}
