package project

import (
	"os"
	"testing"

	"handcar/store/files"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOutputsAreWhatTheJobCreatedOrChanged(t *testing.T) {
	f := newFixture(t, "same", "1", "edited", "1", "moved", "1", ".gitignore", "*.log", "a.log", "1", "b.log", "1")
	j := f.freeze(Options{})
	assert.Empty(t, j.outputs())
	write(t, j.place().work, "edited", "2", "a.log", "2", "deep/new", "")
	require.NoError(t, os.Rename(j.work+"/moved", j.work+"/there"))
	assert.Equal(t, []string{"a.log", "deep/new", "edited", "there"}, j.outputs())

	again, notices := j.reuse()
	require.NoError(t, os.RemoveAll(j.private))
	assert.Empty(t, notices)
	assert.Equal(t, "1 1", again.place().read("edited")+" "+again.read("a.log"))
	assert.Equal(t, "1 1", read(t, f.root+"/edited")+" "+read(t, f.root+"/a.log"))
}

func TestAnImportedJobNamesWhatDidNotTravel(t *testing.T) {
	f := newFixture(t, "a.py", "code", ".env", "KEY=1")
	require.NoError(t, os.Symlink(t.TempDir(), f.root+"/data"))
	j := f.freeze(Options{Overrides: files.NewOverrides(f.root, nil, []string{"data"})})
	require.NoError(t, os.RemoveAll(j.private))
	assert.Error(t, j.tryPlace(), "files must not go missing silently")
	again, notices := j.reuse()
	assert.Regexp(t, `travel.*\.env, data`, notices)
	assert.Equal(t, "code", again.place().read("a.py"))
	assert.False(t, exists(again.work+"/data"))
	assert.Empty(t, again.Notices())
}

func TestInPlaceJobs(t *testing.T) {
	f := newFixture(t, "a.py", "v1", "edited", "1", ".env", "KEY=1", "env/pyvenv.cfg", "", "state/db", "")
	f.home = f.root + "/state"
	j := f.freeze(Options{InPlace: true})
	j.work = f.root
	require.NoError(t, Mark(f.root, j.private, f.home))
	write(t, f.root, "edited", "2", "out/new", "", "env/lib/x", "", "state/db", "2", ".git/index", "")
	require.NoError(t, Mark(f.root, j.private, f.home))
	assert.Equal(t, []string{"edited", "out/new"}, j.outputs())

	again, notices := j.reuse()
	assert.Contains(t, notices, "private copy")
	assert.Equal(t, "1 KEY=1", again.place().read("edited")+" "+again.read(".env"))
}

func TestInPlaceOutputsAreFoundAmongMoreFilesThanAreStamped(t *testing.T) {
	f := newFixture(t, "data/deep/old", "", "data/deep/edited", "1")
	crowd(t, f.root+"/data", maxStamped+10)
	f.settle()
	j := f.newJob()
	j.work = f.root
	require.NoError(t, Mark(f.root, j.private, ""))
	write(t, f.root, "data/deep/edited", "2", "new", "")
	assert.Equal(t, []string{"data/deep/edited", "new"}, j.outputs())
}
