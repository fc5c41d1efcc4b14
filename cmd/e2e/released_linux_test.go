package e2e

import (
	"bytes"
	"crypto/rand"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
	"handcar/venv/indextest"
)

// releasedRoot is where testdata/released/make-fixture made its home, project and archive.
const releasedRoot = "/tmp/handcar-released"

// unpackReleased is a sandbox with the home and the project that commit 0826563 left. The second
// result is the folder that stands for releasedRoot.
func unpackReleased(t *testing.T) (*sandbox, string) {
	// With a path of the same length, the database's bytes can be edited in place.
	root := "/tmp/hc-" + strings.ToLower(rand.Text())[:len(releasedRoot)-len("/tmp/hc-")]
	require.NoError(t, os.Mkdir(root, 0o700))
	t.Cleanup(func() { assert.NoError(t, exec.Command("sh", "-c", `chmod -R u+w "$0" && rm -r "$0"`, root).Run()) })
	s := newSandbox(t)
	require.Equal(t, result{}, s.finish(s.program("tar", "-xpzf", filepath.Join(repository, "testdata/released/0826563.tar.gz"), "-C", root)))
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && filepath.Ext(path) != ".tar" {
			relocate(t, path, root)
		}
		return err
	}))
	python := s.finish(s.program("sh", "-c", "command -v python3.11"))
	require.Zero(t, python.code, "the fixture's jobs need python3.11, beside python3 or in /usr/bin")
	require.NoError(t, os.Symlink(strings.TrimSpace(python.stdout), filepath.Join(root, "bin/python3")))
	require.NoError(t, os.Symlink(filepath.Join(indextest.UVDir(t), "uv"), filepath.Join(root, "bin/real-uv")))
	s.home, s.dir = filepath.Join(root, "home"), filepath.Join(root, "project")
	s.setenv("HANDCAR_HOME", s.home)
	s.setenv("UV_NO_INDEX", "1")
	s.prependPath(filepath.Join(root, "bin"))
	return s, root
}

// relocate replaces releasedRoot in a file or a link. A file keeps its size and its modification time.
func relocate(t *testing.T, path, root string) {
	if target, err := os.Readlink(path); err == nil {
		require.NoError(t, os.Remove(path))
		require.NoError(t, os.Symlink(strings.ReplaceAll(target, releasedRoot, root), path))
		return
	}
	info, err := os.Stat(path)
	require.NoError(t, err)
	if !info.Mode().IsRegular() {
		return
	}
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	if bytes.Contains(content, []byte(releasedRoot)) {
		require.NoError(t, os.Chmod(path, 0o600))
		require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(content, []byte(releasedRoot), []byte(root)), 0))
		require.NoError(t, os.Chmod(path, info.Mode()))
		require.NoError(t, os.Chtimes(path, time.Time{}, info.ModTime()))
	}
}

// What the fixture's trainer says that it found.
const (
	sawInputs     = "alpha=1.0 rows=three rows local=ignored large=0 checkpoint=none colour=red\n"
	sawEverything = "alpha=1.0 rows=three rows local=ignored large=34603008 checkpoint=none colour=red\n"
	sawLargeFile  = "alpha=none rows=none local=ignored large=34603008 checkpoint=none colour=None\n"
	sawCheckpoint = "alpha=none rows=none local=ignored large=0 checkpoint=attempt 1 colour=None\n"
	// An archive of that release held no ignored files.
	sawArchive = "alpha=1.0 rows=three rows local=none large=0 checkpoint=none colour=red\n"
)

func (s *sandbox) assertReleasedResults(name string) {
	s.t.Helper()
	job := s.get(name)
	assert.Equal(s.t, store.Complete, job.Status)
	assert.Equal(s.t, map[string]string{"team": "vision"}, job.Labels)
	assert.Equal(s.t, store.Value(0.25), job.Metrics["loss"])
	assert.Equal(s.t, sawInputs, s.ok("logs", name))
	assert.Equal(s.t, "lr 1", s.ok("cp", name+":model.txt", "/dev/stdout"))
	assert.Equal(s.t, "attempt 1", s.ok("cp", name+":checkpoint.txt", "/dev/stdout"))
	var steps []int64
	var losses []store.Value
	for _, point := range decode[map[string][]store.Point](s, "metrics", name, "loss")["loss"] {
		steps, losses = append(steps, point.Step), append(losses, point.Value)
	}
	assert.Equal(s.t, []int64{1, 2, 4}, steps)
	assert.Equal(s.t, []store.Value{1, 0.5, 0.25}, losses)
	assert.Contains(s.t, s.ok("events", name), "TrainingStarted")
}

func TestReleasedDataIsWholeAndRunnable(t *testing.T) {
	t.Parallel()
	t.Run("finished jobs", func(t *testing.T) {
		t.Parallel()
		s, root := unpackReleased(t)
		statuses := map[string]store.Status{}
		for _, job := range s.list() {
			statuses[job.Name] = job.Status
		}
		assert.Equal(t, map[string]store.Status{
			"finished": store.Complete, "follower": store.Complete, "large": store.Complete, "failed": store.Failed,
			"search-1": store.Complete, "search-2": store.Complete, "search-3": store.Complete,
			"suspended": store.Suspended, "held": store.Suspended,
			"queued": store.Queued, "waiting-1": store.Queued, "waiting-2": store.Queued,
		}, statuses)
		assert.Contains(t, s.ok("config", "get", "cpus"), "2")
		s.assertReleasedResults("finished")
		s.assertReleasedResults("imported/finished")
		assert.Equal(t, "search-2", s.winnerOf("search"))
		assert.Contains(t, s.ok("diff", "search-1", "search-2"), "--lr=0.5")

		// From here on the home holds the only copy of the dataset and the package.
		require.NoError(t, os.RemoveAll(filepath.Join(root, "rows")))
		require.NoError(t, os.Remove(filepath.Join(root, "wheels/alpha-1.0-py3-none-any.whl")))
		s.ok("gc")
		assert.NotRegexp(t, `(?m)^(database|folders|store) +(warning|fault)`, s.doctorSays())
		assert.Equal(t, sawInputs, s.ok("rerun", "finished"))
		assert.Equal(t, sawArchive, s.ok("rerun", "imported/finished"))
		assert.Equal(t, sawCheckpoint, s.ok("rerun", "follower"))
		assert.Equal(t, sawLargeFile, s.ok("rerun", "large"))
		assert.Equal(t, "lr 0.5", s.ok("run", "--model", "job://search-2/model.txt", "--", "sh", "-c", `cat "$HANDCAR_MODEL/model.txt"`))
		s.ok("import", s.exported("finished", "--outputs"), "--name", "again")
		s.assertReleasedResults("again")
	})
	t.Run("unfinished jobs", func(t *testing.T) {
		t.Parallel()
		s, _ := unpackReleased(t)
		s.ok("gc")
		s.ok("resume", "suspended", "failed", "held")
		s.ok("wait", "suspended", "failed", "held", "queued", "waiting-1", "waiting-2")
		assert.Equal(t, sawEverything+strings.Replace(sawEverything, "checkpoint=none", "checkpoint=attempt 1", 1), s.ok("logs", "suspended"))
		assert.Equal(t, "attempt 1", s.ok("cp", "suspended:attempt-1/checkpoint.txt", "/dev/stdout"))
		assert.True(t, strings.HasSuffix(s.ok("logs", "failed"), sawCheckpoint))
		assert.Equal(t, sawEverything, s.ok("logs", "held"))
		assert.Equal(t, sawEverything, s.ok("logs", "queued"))
		assert.Equal(t, sawLargeFile, s.ok("logs", "waiting-1"))
		assert.Equal(t, "waiting-2", s.winnerOf("waiting"))
	})
	t.Run("a database that is lost after the upgrade", func(t *testing.T) {
		t.Parallel()
		s, _ := unpackReleased(t)
		s.close()
		before := s.ok("list", "-A", "-o", "json")
		require.NoError(t, os.Remove(store.Home(s.home).Database()))
		assert.Contains(t, s.doctorSays(), "restored the records of 13 jobs")
		assert.Equal(t, before, s.ok("list", "-A", "-o", "json"))
		s.assertReleasedResults("finished")
	})
	t.Run("an archive", func(t *testing.T) {
		t.Parallel()
		_, root := unpackReleased(t)
		s := newSandbox(t)
		s.prependPath(filepath.Join(root, "bin"))
		s.ok("import", filepath.Join(root, "finished.tar"))
		s.assertReleasedResults("finished")
		assert.Equal(t, sawArchive, s.ok("rerun", "finished", "--offline"))
	})
}
