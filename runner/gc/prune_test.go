package gc

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/outputs"
	"handcar/spec"
	"handcar/store"
)

func (h testHome) prune(options PruneOptions, names ...string) []Pruned {
	h.t.Helper()
	var ids []spec.ID
	for _, name := range names {
		ids = append(ids, named(name))
	}
	results, err := Prune(h.Store, ids, options)
	require.NoError(h.t, err)
	return results
}

func (h testHome) outputsOf(name string) (paths []string) {
	h.t.Helper()
	job, err := h.Job(named(name))
	require.NoError(h.t, err)
	all, err := outputs.Of(h.Home, job)
	require.NoError(h.t, err)
	for _, file := range all {
		paths = append(paths, file.Path)
	}
	return paths
}

// recordTraining is a job with checkpoints, links to them, and an earlier attempt.
func (h testHome) recordTraining(name string, status store.Status) store.JobDir {
	dir := h.record(name, status, store.Detail{})
	h.write(dir.Output(), "scores.json", "step-1/model.pt", "step-2/model.pt", "step-2/state.json", "a[1].pt")
	h.write(dir.Attempts(), "attempt-1/scores.json")
	for link, target := range map[string]string{"best.pt": "link.pt", "link.pt": "step-1/model.pt", "last": "step-2"} {
		require.NoError(h.t, os.Symlink(target, filepath.Join(dir.Output(), link)))
	}
	return dir
}

func TestPruneKeepsWhatTheGlobNames(t *testing.T) {
	for glob, want := range map[string][]string{
		"*.json":                {"scores.json", "step-2/state.json"},
		"./scores.json":         {"scores.json"},
		"step-2/":               {"step-2/model.pt", "step-2/state.json"},
		"step-*/*.pt":           {"step-1/model.pt", "step-2/model.pt"},
		"a[1].pt":               {"a[1].pt"},
		"best.pt":               {"best.pt", "link.pt", "step-1/model.pt"},
		"last":                  {"step-2/model.pt", "step-2/state.json"},
		"attempt-*/scores.json": {"attempt-1/scores.json"},
	} {
		h, name := newTestHome(t), "job"
		h.recordTraining(name, store.Complete)
		before := h.outputsOf(name)
		planned := h.prune(PruneOptions{Keep: []string{glob}, DryRun: true}, name)
		assert.Equal(t, before, h.outputsOf(name))
		assert.Equal(t, planned, h.prune(PruneOptions{Keep: []string{glob}}, name))
		assert.Equal(t, want, h.outputsOf(name), glob)
		assert.Equal(t, len(want), planned[0].Kept, glob)
		assert.ElementsMatch(t, before, append(planned[0].Removed, want...), glob)
	}
}

func TestPruneLeavesNoEmptyCheckpointFolderAndCountsWhatItFreed(t *testing.T) {
	h := newTestHome(t)
	dir := h.record("job", store.Failed, store.Detail{})
	h.write(dir.Output(), "runs/step-1/model.pt")
	require.NoError(t, os.Symlink("runs/step-1/model.pt", filepath.Join(dir.Output(), "best.pt")))
	require.NoError(t, os.Chmod(filepath.Join(dir.Output(), "runs/step-1"), 0o555))

	assert.EqualValues(t, len("runs/step-1/model.pt"), h.prune(PruneOptions{}, "job")[0].Freed)
	for _, folder := range []string{dir.Output(), h.Home.Temp()} {
		left, err := os.ReadDir(folder)
		require.NoError(t, err)
		assert.Empty(t, left)
	}
}

func TestPruneRefusesAGlobThatMatchesNothingInAnyJob(t *testing.T) {
	h := newTestHome(t)
	h.recordTraining("trained", store.Complete)
	h.write(h.record("crashed", store.Failed, store.Detail{}).Output(), "core")
	for _, glob := range []string{"bset.pt", "[best"} {
		_, err := Prune(h.Store, []spec.ID{named("crashed"), named("trained")}, PruneOptions{Keep: []string{"*.json", glob}})
		assert.ErrorAs(t, err, new(*spec.InputError))
		assert.ErrorContains(t, err, glob)
		assert.Equal(t, []string{"core"}, h.outputsOf("crashed"))
	}
	h.prune(PruneOptions{Keep: []string{"best.pt"}}, "crashed", "trained")
	assert.Empty(t, h.outputsOf("crashed"))
}

func TestPruneSkipsOutputsThatAnUnfinishedJobMayNeed(t *testing.T) {
	h := newTestHome(t)
	h.recordTraining("suspended", store.Suspended)
	h.recordTraining("taken", store.Complete)
	h.record("taker", store.Queued, store.Detail{Inputs: []store.Input{{As: "from", Job: named("taken")}}})
	before := h.outputsOf("taken")

	results := h.prune(PruneOptions{}, "suspended", "taken")
	assert.Contains(t, results[0].Skipped, "it is Suspended")
	assert.Contains(t, results[1].Skipped, "job taker takes its outputs")
	assert.Equal(t, before, h.outputsOf("suspended"))
	assert.Equal(t, before, h.outputsOf("taken"))
}

func TestPruneFollowsNoLinkOutOfTheJobsFolder(t *testing.T) {
	h, scratch := newTestHome(t), t.TempDir()
	h.write(scratch, "model.pt")
	linkedFile, linkedFolder := h.record("file", store.Complete, store.Detail{}), h.record("folder", store.Complete, store.Detail{})
	h.write(linkedFile.Output(), "own")
	require.NoError(t, os.Symlink(filepath.Join(scratch, "model.pt"), filepath.Join(linkedFile.Output(), "model.pt")))
	require.NoError(t, os.MkdirAll(filepath.Dir(linkedFolder.Output()), 0o755))
	require.NoError(t, os.Symlink(scratch, linkedFolder.Output()))

	h.prune(PruneOptions{}, "file", "folder")
	assert.FileExists(t, filepath.Join(scratch, "model.pt"))
	assert.Empty(t, h.outputsOf("file"))
}
