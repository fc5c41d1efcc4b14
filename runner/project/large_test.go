package project

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store/files"
)

func size(t *testing.T, path string) int64 {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Size()
}

// withoutClones makes a job's large files live, as they are on a file system that cannot clone.
func (j *job) withoutClones() *job {
	var m manifest
	require.NoError(j.f.t, files.Load(j.private+"/"+manifestName, &m))
	for last := len(m.Copied) - 1; last >= 0 && m.Copied[last].Stamp.Size > largeFile; last-- {
		m.Live, m.Copied = append(m.Live, m.Copied[last]), m.Copied[:last]
	}
	j.describe(&m)
	require.NoError(j.f.t, files.Save(j.private+"/"+manifestName, m))
	return j
}

func TestSavingOverAnEarlierCheckpointLeavesTheUsersFile(t *testing.T) {
	f := newFixture(t, ".gitignore", "out/\n")
	f.sparse("out/ckpt.pt", largeFile+1)
	f.sparse("features.npy", largeFile+1)
	j := f.freeze(Options{}).withoutClones().place()
	assert.Contains(t, j.Notices()[0], "features.npy, out/ckpt.pt")
	write(t, j.work, "out/ckpt.pt", "new")
	assert.EqualValues(t, largeFile+1, size(t, f.root+"/out/ckpt.pt"))
	assert.Equal(t, []string{"out/ckpt.pt"}, j.outputs())

	require.NoError(t, Trim(j.private, j.work))
	assert.NoFileExists(t, j.work+"/features.npy")
	j.place()
	assert.EqualValues(t, largeFile+1, size(t, j.work+"/features.npy"))
	assert.Equal(t, "new", j.read("out/ckpt.pt"))
	assert.Equal(t, []string{"out/ckpt.pt"}, j.outputs())

	write(t, f.root, "features.npy", "the job's copy is now the only one")
	require.NoError(t, Trim(j.private, j.work))
	assert.FileExists(t, j.work+"/features.npy")
}

func TestFilesBeyondTheBudgetAreLinkedInPrivateFoldersAndWatched(t *testing.T) {
	f := newFixture(t)
	f.sparse("data/train.bin", 40<<30)
	f.sparse("out/huge.pt", 40<<30)
	j := f.freeze(Options{}).withoutClones().place()
	assert.Regexp(t, "^linked live.*data/train.bin, out/huge.pt$", j.Notices()[0])
	assert.EqualValues(t, 40<<30, size(t, j.work+"/data/train.bin"))
	write(t, j.work, "data/new", "x")
	assert.NoFileExists(t, f.root+"/data/new")
	assert.Equal(t, []string{"data/new"}, j.outputs())
	assert.Empty(t, j.writtenThrough())

	again, notices := j.reuse()
	assert.Empty(t, notices)
	assert.Equal(t, []string{"out/huge.pt"}, again.Withheld.First)
	write(t, again.place().work, "out/huge.pt", "new")
	assert.EqualValues(t, 40<<30, size(t, f.root+"/out/huge.pt"))

	write(t, j.work, "data/train.bin", "first result")
	assert.Equal(t, []string{"data/train.bin"}, j.writtenThrough())
	require.NoError(t, os.Remove(f.root+"/out/huge.pt"))
	again, notices = j.reuse()
	assert.Regexp(t, "changed.*data/train.bin\n.*gone.*out/huge.pt", notices)
	write(t, again.place().work, "data/train.bin", "second result")
	assert.Equal(t, "first result", read(t, f.root+"/data/train.bin"))
}

func TestTheBudgetGoesToTheNewestResults(t *testing.T) {
	items := []item{
		{Path: "runs/1/state.bin", Stamp: files.Stamp{Size: 5 << 30, Modified: 1}},
		{Path: "runs/2/state.bin", Stamp: files.Stamp{Size: 5 << 30, Modified: 2}},
		{Path: "train.csv", Stamp: files.Stamp{Size: 1 << 30, Modified: 3}},
	}
	plan(items, false, 10)
	assert.Equal(t, []way{linked, deferred, linked}, []way{items[0].Way, items[1].Way, items[2].Way})
	for path, want := range map[string]role{
		"model.pt": result, "data/best.npz": result, "out-shakespeare/data.bin": result, "data/checkpoints/x": result,
		"experiments/a/data/x.bin": data, "train_data.csv": data, "layout/x.bin": unknown,
	} {
		assert.Equal(t, want, roleOf(path), path)
	}
}

func TestOnlyTheCrowdedFolderIsLinkedWholeAndARerunCannotWriteThroughIt(t *testing.T) {
	f := newFixture(t, ".gitignore", "data/*\n!.gitkeep\n", "data/.gitkeep", "", "data/labels.csv", "labels")
	f.commit()
	crowd(t, f.root+"/data/images", 2001)
	f.settle()
	j := f.start()
	assert.Equal(t, Paths{1, []string{"data/images/"}}, j.Linked)
	assert.Equal(t, "image", j.read("data/images/7.jpg"))
	assert.Empty(t, j.writtenThrough())
	write(t, j.work, "data/cache", "private", "data/images/index", "first")
	assert.Equal(t, []string{"data/cache"}, j.outputs())
	assert.Equal(t, []string{"data/images/index"}, j.writtenThrough())

	again, notices := j.reuse()
	assert.Contains(t, notices, "data/images/")
	assert.Equal(t, "image", again.place().read("data/images/7.jpg"))
	write(t, again.work, "data/images/index", "second", "data/images/new", "")
	assert.Equal(t, "first", read(t, f.root+"/data/images/index"))
	assert.Equal(t, []string{"data/images/index", "data/images/new"}, again.outputs())
}

func TestACrowdedFolderOfResultsStartsEmpty(t *testing.T) {
	f := newFixture(t, "out/ckpt.pt", "weights")
	crowd(t, f.root+"/out/samples", crowdedWeight+1)
	j := f.start()
	assert.Contains(t, j.Notices()[0], "out/samples/")
	assert.False(t, isLink(t, j.work+"/out/samples"))
	assert.NoFileExists(t, j.work+"/out/samples/0.jpg")
	assert.Equal(t, "weights", j.read("out/ckpt.pt"))

	write(t, f.root, "out/samples/make.py", "")
	assert.Contains(t, f.freeze(Options{}).stored(), "out/samples/make.py", "code is never left live or out")
}

func TestNoticesAreBoundedAndHoldNoControlCharacters(t *testing.T) {
	var s Snapshot
	for range 1000 {
		s.Linked.add("a\x1b[2J")
	}
	assert.Regexp(t, `"a\\x1b\[2J" and 990 more$`, s.Notices()[0])
}
