package gc

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/runner/jobdir"
	"handcar/runner/project"
	"handcar/spec"
	"handcar/store"
)

func TestLimitsTakeWhatIsEasiestToReplaceAndNoMoreThanTheyMust(t *testing.T) {
	now := time.Now()
	itemSets := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) *item {
		return &item{
			size: rapid.Int64Range(1, 10).Draw(t, "size"), retention: retention(rapid.IntRange(0, int(untouchable)).Draw(t, "retention")),
			used: now.Add(-time.Duration(rapid.IntRange(0, 9).Draw(t, "hours")) * time.Hour),
		}
	}), 1, 12)
	for seed := range 300 {
		items, limit := itemSets.Example(seed), int64(seed%40)
		left := choose(items, Options{MaxSize: &limit}, now)
		var stays int64
		for _, item := range items {
			if !item.gone {
				stays += item.size
				require.NotEqual(t, unneeded, item.retention, "seed %d", seed)
				require.True(t, left <= limit || item.retention == untouchable, "seed %d: more could have gone", seed)
			}
		}
		require.Equal(t, stays, left, "seed %d", seed)
		gone := slices.DeleteFunc(slices.Clone(items), func(item *item) bool { return !item.gone || item.retention == unneeded })
		for i, removed := range gone {
			require.NotEqual(t, untouchable, removed.retention, "seed %d", seed)
			require.False(t, slices.ContainsFunc(items, func(kept *item) bool {
				return !kept.gone && (kept.retention < removed.retention || kept.retention == removed.retention && kept.used.Before(removed.used))
			}), "seed %d: something else should have gone first", seed)
			require.True(t, i < len(gone)-1 || left+removed.size > limit, "seed %d: less would have done", seed)
		}

		choose(items, Options{OlderThan: new(270 * time.Minute)}, now)
		for _, item := range items {
			old := now.Sub(item.used) >= 5*time.Hour
			require.Equal(t, item.retention == unneeded || old && item.retention != untouchable, item.gone, "seed %d", seed)
		}
	}
}

func TestALimitTakesOnlyFinishedJobsDataAndSaysWhoLosesWhat(t *testing.T) {
	h := newTestHome(t)
	local, localFile := h.withDataset("/data/local")
	remote, remoteFile := h.withDataset("hf://org/data")
	waiting, waitingFile := h.withDataset("/data/waiting")
	code, codeFile := h.storeFile("print()")
	local.Code = h.encode(project.Snapshot{Tree: code})
	_, strayFile := h.storeFile("nobody's")
	h.record("local", store.Complete, local)
	h.record("remote", store.Failed, remote)
	h.record("waiting", store.Suspended, waiting)

	h.run(Options{})
	assert.NoFileExists(t, strayFile)
	planned := h.run(Options{MaxSize: new(int64), DryRun: true})
	assert.FileExists(t, localFile)
	assert.FileExists(t, remoteFile)

	report := h.run(everything)
	assert.Equal(t, planned.Freed, report.Freed)
	assert.Equal(t, []spec.ID{named("local")}, report.NeedSource)
	assert.Equal(t, []spec.ID{named("remote")}, report.NeedNetwork)
	assert.NoFileExists(t, localFile)
	assert.NoFileExists(t, remoteFile)
	assert.FileExists(t, waitingFile)
	assert.FileExists(t, codeFile)
}

func TestAnInputStaysWhileTheJobThatMadeItIsIntact(t *testing.T) {
	for fate, befall := range map[string]func(testHome){
		"deleted": func(h testHome) {
			h.dropRecord("train")
			h.Home.Job(named("train")).MarkDisposable()
		},
		"replaced": func(h testHome) {
			h.dropRecord("train")
			h.record("train", store.Complete, store.Detail{})
		},
		"pruned": func(h testHome) { h.prune(PruneOptions{}, "train") },
	} {
		t.Run(fate, func(t *testing.T) {
			h := newTestHome(t)
			h.write(h.record("train", store.Complete, store.Detail{}).Output(), "model.pt")
			detail, dataset := h.withDataset("job://train")
			var seeded string
			detail.Seeded, seeded = h.storeFile("weights")
			detail.Inputs = []store.Input{{As: "dataset", Job: named("train")}, {As: "from", Job: named("train")}}
			h.record("eval", store.Complete, detail)

			assert.Empty(t, h.run(everything).NeedSource)
			befall(h)
			h.run(Options{})
			assert.FileExists(t, dataset)
			assert.FileExists(t, seeded)
			assert.Equal(t, []spec.ID{named("eval")}, h.run(everything).NeedSource)
			assert.NoFileExists(t, seeded)
		})
	}
}

func TestStoredFilesStayWhileAJobsFolderHasNoRecord(t *testing.T) {
	h := newTestHome(t)
	detail, dataset := h.withDataset("/data")
	dir := h.record("queued", store.Queued, detail)
	h.dropRecord("queued")

	assert.Contains(t, h.run(everything).Notices[0], "handcar doctor")
	assert.DirExists(t, string(dir))
	assert.FileExists(t, dataset)

	require.NoError(t, os.RemoveAll(string(dir)))
	h.run(Options{})
	assert.NoFileExists(t, dataset)
}

func TestTheFolderOfAnImportThatNeverCommittedIsALeftover(t *testing.T) {
	h := newTestHome(t)
	for _, name := range []string{"killed", "committed"} {
		dir := store.JobDir(jobdir.NewTrash(h.Home))
		h.write(string(dir), "private/notes", "workspace/output/weights")
		_, err := jobdir.Adopt(h.Home, &dir, named(name))
		require.NoError(t, err)
	}
	kept := h.record("committed", store.Complete, store.Detail{})
	h.dropRecord("committed")

	h.run(Options{})
	assert.NoDirExists(t, string(h.Home.Job(named("killed"))))
	assert.DirExists(t, kept.Output())
}
