package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/compare"
	"handcar/runner/outputs"
)

// shell runs a script as the job of this name, and returns what it printed.
func (s *sandbox) shell(name, script string, flags ...string) result {
	s.t.Helper()
	return s.exits(0, append(append([]string{"run", "--name", name}, flags...), "--", "sh", "-ec", script)...)
}

func (s *sandbox) outputNames(job string) (names []string) {
	for _, file := range decode[[]outputs.File](s, "outputs", job) {
		names = append(names, file.Path)
	}
	return names
}

func TestWhateverAJobWritesInItsFolderIsAnOutput(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write(s.outside("base/config.json"), "base")
	s.shell("job", `for folder in ../checkpoints ../../results "$HANDCAR_MODEL/tuned" "$HANDCAR_DATASET" "$HANDCAR_OUTPUT/.." "$HANDCAR_OUTPUT/../.." "$HANDCAR_OUTPUT/../../logs"; do
		mkdir -p "$folder"; echo w > "$folder/w"; done`, "--model", s.outside("base"))
	assert.Equal(t, []string{"dataset/w", "job/w", "logs/w", "model/tuned/w", "parent/checkpoints/w", "parent/parent/results/w", "w"}, s.outputNames("job"))
	assert.Equal(t, "w\n", s.ok("cp", "job:/workspace/model/tuned/w", "/dev/stdout"))
	assert.Equal(t, "w\nw\n", s.shell("next", "cat ../checkpoints/w ../../results/w", "--from", "job").stdout)
	assert.Empty(t, s.outputNames("next"))
}

func TestAPathThatClimbsAboveTheRootStaysInTheJobsFolder(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	levels := max(8, strings.Count(s.dir, "/"))
	s.shell("job", "echo w > "+strings.Repeat("../", levels)+"w")
	assert.Equal(t, []string{strings.Repeat("parent/", levels) + "w"}, s.outputNames("job"))
}

func TestAResumedJobGetsBackTheInputsThatPruneAndGCRemoved(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("state/step", "first ")
	s.write(s.outside("data/train/rows"), "rows\n")
	s.exits(1, "run", "--name", "job", "--dataset", s.outside("data"), "--", "sh", "-c",
		`cat state/step "$HANDCAR_DATASET/train/rows"; echo second > state/step; test $HANDCAR_ATTEMPT = 2`)
	s.ok("prune", "job")
	s.collect("--older-than", "0")
	s.ok("resume", "job")
	s.ok("wait", "job")
	assert.Equal(t, "first rows\nfirst rows\n", s.ok("logs", "job"))
	assert.Equal(t, []string{"state/step"}, s.outputNames("job"))
}

func TestWhatAJobWritesBesideADownloadedModelOutlastsAnotherFetch(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serveHub().Commit("org/model", "main", map[string]string{"model.safetensors": "weights"})
	s.exits(1, "run", "--name", "job", "--model", "hf://org/model", "--", "sh", "-c", `cd "$HANDCAR_MODEL"; cat model.safetensors tuned || { echo w > tuned; exit 1; }`)
	s.collect("--max-size", "0")
	s.ok("resume", "job")
	s.ok("wait", "job")
	assert.Equal(t, []string{"model/tuned"}, s.outputNames("job"))
}

func TestALocalDatasetIsTheJobsOwnToCopyAndChange(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	rows := s.write(s.outside("data/rows.csv"), "clean")
	require.NoError(t, os.Chmod(rows, 0o444))
	s.shell("job", `cat "$HANDCAR_DATASET/rows.csv"; python -c "import os, shutil; shutil.copytree(os.environ['HANDCAR_DATASET'], 'copy'); assert os.stat('copy/rows.csv').st_mode & 0o200"
		echo dirty > "$HANDCAR_DATASET/rows.csv"`, "--dataset", filepath.Dir(rows))
	require.NoError(t, os.Remove(rows))
	assert.Equal(t, "clean", s.ok("rerun", "job"))
}

func TestRunRerunAndSweepAgreeOnALinkToAnotherDisk(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	scratch := filepath.Dir(s.write(s.outside("scratch/old"), ""))
	require.NoError(t, os.Symlink(scratch, filepath.Join(s.dir, "out")))
	s.write("train.py", `import os; open("out/" + os.environ["HANDCAR_JOB"], "w"); print("loss=1")`)
	for prefix, flags := range map[string][]string{"private": nil, "live": {"--share", "out"}} {
		said := map[string]string{"private": "stay among its outputs", "live": "reach the originals"}[prefix]
		assert.Contains(t, s.exits(0, append(append([]string{"run", "--name", prefix}, flags...), "train.py")...).stderr, said)
		assert.Contains(t, s.exits(0, "rerun", prefix, "--name", prefix+"-again").stderr, said)
		assert.Contains(t, s.exits(0, append(append([]string{"sweep", "--name", prefix + "-sweep", "-p", "a=1,2", "--minimize", "loss"}, flags...), "train.py")...).stderr, said)
	}
	written, err := filepath.Glob(scratch + "/*")
	require.NoError(t, err)
	assert.Len(t, written, 5)
	assert.NotContains(t, strings.Join(written, " "), "private")
	assert.Equal(t, []string{"out/private-again"}, s.outputNames("private-again"))
}

func TestCodeOnADeclaredPythonPathIsFrozen(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write(s.outside("lib/settings.py"), "LR = 1")
	s.ok("run", "-d", "--suspend", "--name", "job", "-e", "PYTHONPATH=../lib", "--", "python", "-c", "import settings; print(settings.LR)")
	s.write(s.outside("lib/settings.py"), "LR = 22")
	s.ok("resume", "job")
	s.ok("wait", "job")
	assert.Equal(t, "1\n", s.ok("logs", "job"))
}

func TestDiffNamesIgnoredLargeAndCredentialFilesWithoutTheirText(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write(".gitignore", "data/")
	s.write("data/same", "same")
	for _, name := range []string{"a", "b"} {
		s.write("data/rows.txt", "private "+name)
		s.write(".env", "KEY=private "+name)
		require.NoError(t, os.Truncate(s.write("large.bin", name), 33<<20))
		s.shell(name, "true")
	}
	var paths []string
	for _, file := range decode[compare.Report](s, "diff", "a", "b").Code {
		paths = append(paths, file.Path)
	}
	assert.Equal(t, []string{".env", "data/rows.txt", "large.bin"}, paths)
	assert.NotContains(t, s.ok("diff", "a", "b"), "private")
}
