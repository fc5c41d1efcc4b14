package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestExportNamesIgnoredDataAndIncludesItOnRequest(t *testing.T) {
	t.Parallel()
	s, there, key := newSandbox(t), newSandbox(t), madeUpHash()
	require.Zero(t, s.finish(s.program("git", "init", "-q")).code)
	s.write(".gitignore", "data/\nlocal.yaml\n")
	s.write("data/rows.csv", "rows\n")
	s.write("local.yaml", "api_key: "+key)
	require.NoError(t, os.Symlink("rows.csv", filepath.Join(s.dir, "data/latest.csv")))
	s.ok("run", "--name", "job", "--", "sh", "-c", "cut -d' ' -f2 local.yaml; cat data/latest.csv")

	path := s.outside("job.tar")
	said := s.exits(0, "export", "job", "--to", path).stderr
	assert.Contains(t, said, "data/rows.csv")
	assert.Contains(t, said, "--data")
	assert.NotContains(t, s.contentsOf(path), "data/data/rows.csv")
	assertHoldsNone(t, s.read(path), key)
	there.ok("import", path, "--name", "without")
	assert.Contains(t, there.exits(1, "rerun", "without").stderr, "did not travel")

	assert.Contains(t, s.exits(2, "export", "job", "--to", path, "--data").stderr, "data/local.yaml")
	there.ok("import", s.exported("job", "--data", "--mask", "data/local.yaml"))
	assert.Equal(t, "**withheld**\nrows\n", there.ok("rerun", "job"))
	there.ok("import", there.exported("job", "--data"), "--name", "passed-on")
}

func TestExportIncludesSharedInputsAsTheyAreNow(t *testing.T) {
	t.Parallel()
	s, there := newSandbox(t), newSandbox(t)
	s.write("live/a.txt", "before ")
	s.write("live/.env", "A=b")
	data := filepath.Dir(s.write(s.outside("data/rows.csv"), "rows"))
	s.ok("run", "--name", "job", "--share", "live", "--dataset", data, "--share", data, "--", "sh", "-c", `cat live/a.txt "$HANDCAR_DATASET/rows.csv"`)
	said := s.exits(0, "export", "job", "--to", s.outside("job.tar")).stderr
	assert.Contains(t, said, "shared paths stay behind: live")
	assert.Contains(t, said, data)

	s.write("live/a.txt", "after ")
	path := s.exported("job", "--data")
	assert.NotContains(t, s.contentsOf(path), "data/live/.env")
	require.NoError(t, os.RemoveAll(data))
	require.NoError(t, os.RemoveAll(filepath.Join(s.dir, "live")))
	there.ok("import", path)
	again := there.exits(0, "rerun", "job")
	assert.Equal(t, "after rows", again.stdout)
	assert.Contains(t, again.stderr, "not as the job saw it")
}

func TestExportIncludesFilesOverTheBudgetOnlyIfTheyAreUnchanged(t *testing.T) {
	t.Parallel()
	s, there := newSandbox(t), newSandbox(t)
	s.ok("config", "set", "input-budget", "1kB")
	big := s.write("big.txt", strings.Repeat("x", 5000))
	// In place, a job needs no private view, which not every host has.
	s.ok("run", "--name", "job", "--in-place", "--", "wc", "-c", "big.txt")
	assert.Contains(t, s.exits(0, "export", "job", "--to", s.outside("job.tar")).stderr, "big.txt")
	there.ok("import", s.exported("job", "--data"))
	assert.Contains(t, there.ok("rerun", "job"), "5000")

	s.write(big, strings.Repeat("y", 5001))
	assert.Contains(t, s.exits(2, "export", "job", "--data", "--to", s.outside("job.tar")).stderr, "big.txt")
}
