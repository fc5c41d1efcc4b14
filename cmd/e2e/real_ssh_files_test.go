//go:build real

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/venv/indextest"
)

func TestRealSSHSendsRequirementsThatLieOutsideTheProject(t *testing.T) {
	t.Parallel()
	index := indextest.Start(t)
	index.Add(indextest.Package{Name: "rate", Version: "1.0", Files: map[string]string{"rate.py": "VALUE = 3"}})
	l := newLaptop(t, func(workstation *sandbox) {
		workstation.prependPath(indextest.UVDir(t))
		workstation.setenv("UV_DEFAULT_INDEX", index.URL)
	})
	l.write(l.outside("common/base.txt"), "-r more.txt\n")
	l.write(l.outside("common/more.txt"), "rate\n")
	l.write(l.outside("common/unrelated.txt"), "")
	l.write("requirements.txt", "-r ../common/base.txt\n")
	l.write("train.py", "import os, rate\nprint(rate.VALUE, sorted(os.listdir('../common')))\n")
	assert.Contains(t, l.do(0, "run", "train.py").stdout, "3 ['base.txt', 'more.txt']")
}

func TestRealSSHCopyOfAFolderOutlastsACut(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	l.do(0, "run", "--name", "big", "--", "sh", "-c", "mkdir out; head -c 8000000 /dev/urandom > out/weights; echo 1 > out/step; ln -s out/step latest")
	l.server.CutAfter.Store(4_000_000)
	l.do(0, "cp", "big:out", l.outside("got"))
	assert.Zero(t, l.server.CutAfter.Load(), "bytes until the cut")
	want, err := os.ReadFile(filepath.Join(l.workstation.get("big").WorkDir, "out/weights"))
	require.NoError(t, err)
	assert.True(t, string(want) == l.read(l.outside("got/weights")), "the copy differs")
	l.do(0, "cp", "big:latest", l.outside("latest"))
	assert.Equal(t, "1\n", l.read(l.outside("latest")))
}

func TestRealSSHSuggestsCommandsForTheRightMachine(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	l.setenv("TERM", "vt220")
	assert.Contains(t, l.do(0, "run", "--name", "a", "--", "printenv", "TERM").stdout, "vt220")
	assert.Contains(t, l.do(2, "run", "--name", "a", "--", "true").stderr, "`handcar delete a --on workstation`")
	l.do(0, "pull", "a")
	assert.Contains(t, l.do(2, "pull", "a").stderr, "`handcar delete a --on local`")
	assert.Contains(t, l.do(0, "rerun", "a", "--dry-run").stdout, "printenv")
	assert.Len(t, l.workstation.list(), 1)

	l.write(l.outside("lib/setup.py"), "")
	assert.Contains(t, l.do(2, "rerun", "a", "--with", "../lib").stderr, "add --current")
	defer os.Remove(l.write("pyproject.toml", "[tool.handcar]\non = 'workstation'\n"))
	assert.Contains(t, l.finish(l.command("get", "nosuch")).stderr, "this project's default is --on workstation")
}
