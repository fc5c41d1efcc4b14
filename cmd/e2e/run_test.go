package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/outputs"
	"handcar/store"
)

func TestScriptRunsAsItWasWhenSubmitted(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	release := s.startHeld("first")
	s.write("train.py", `print("as submitted")`)
	s.ok("run", "-d", "--name", "second", "--after", "first", "train.py")
	s.write("train.py", `print("edited")`)
	release()

	s.await("second", store.Complete)
	assert.Equal(t, "as submitted\n", s.ok("logs", "second"))
}

func TestArgumentsAndValuesArriveLiterally(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("show.py", `import json, os, sys; print(json.dumps([os.environ["VALUE"], *sys.argv[1:]]))`)
	const value = ` a,b=$(HOME) $$ "c" `
	words := []string{"--help", "-d", "--name", "--", "", "a,b", "$HOME", "$(VALUE)", "$$", `'"\`, "`id`", "*", "two\nlines", "é"}
	flags := []string{"run", "-e", "VALUE=" + value}
	manifest := s.ok(slices.Concat(flags, []string{"--dry-run", "show.py"}, words)...)
	for _, output := range []string{
		s.ok(slices.Concat(flags, []string{"show.py"}, words)...),
		s.ok(slices.Concat(flags, []string{"--", "python", "show.py"}, words)...),
		s.piped(manifest, "run", "-f", "-").stdout,
	} {
		var seen []string
		require.NoError(t, json.Unmarshal([]byte(output), &seen))
		assert.Equal(t, append([]string{value}, words...), seen)
	}
}

func TestAJobSeesTheShellsVariablesAndItsOwnCopy(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("lib/keep", "")
	s.setenv("FROM_SHELL", "yes")
	s.setenv("PYTHONHOME", s.outside("python"))
	s.setenv("VIRTUAL_ENV", s.outside("venv"))
	s.setenv("PYTHONPATH", filepath.Join(s.dir, "lib")+":"+s.outside("lib"))
	project := s.dir
	s.dir = filepath.Join(project, "lib")
	seen := strings.Split(s.ok("run", "--name", "job", "--project", project, "--", "env"), "\n")

	job := s.get("job")
	workspace := filepath.Dir(job.OutputDir)
	assert.Equal(t, filepath.Join(s.home, "jobs/default/job/root", project, "lib"), strings.ReplaceAll(job.WorkDir, "/_", ""))
	assert.Subset(t, seen, []string{
		"FROM_SHELL=yes", "HANDCAR_JOB=job", "HANDCAR_ATTEMPT=1", "PWD=" + job.WorkDir, "PYTHONPATH=" + job.WorkDir,
		"HANDCAR_OUTPUT=" + job.OutputDir, "HANDCAR_DATASET=" + workspace + "/dataset", "HANDCAR_MODEL=" + workspace + "/model",
	})
	assert.NotContains(t, seen, "PYTHONHOME="+s.outside("python"))
	assert.NotContains(t, seen, "VIRTUAL_ENV="+s.outside("venv"))

	assert.Equal(t, "piped", s.piped("piped", "run", "--", "cat").stdout)
	assert.Equal(t, "empty\n", s.ok("run", "--", "sh", "-c", "test -t 1 && cat && echo empty"))
	s.exits(128+15, "run", "--", "sh", "-c", "kill $$")
}

func TestWorkspacePathsSurviveAShellWhenTheHomeHasSpaces(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.home = s.outside("my home's #1?")
	s.setenv("HANDCAR_HOME", s.home)
	s.write("data/train.txt", "samples")
	s.write("train.sh", `cp "$1/train.txt" "$OUT/copy.txt"; printf %s /workspace/output`)
	output := s.ok("run", "--name", "job", "--dataset", "data", "-e", "OUT=/workspace/output", "--",
		"sh", "-c", `sh train.sh /workspace/dataset; python -c 'print(" /data/workspace /workspaces")' >/workspace/output/words`)

	assert.Equal(t, "/workspace/output", output, "files are never rewritten")
	assert.Equal(t, map[string]string{"copy.txt": "samples", "words": " /data/workspace /workspaces\n"}, contentsUnder(t, s.get("job").OutputDir))
	s.ok("delete", "job")
}

func TestJobsSubmittedTogetherWriteTheSameNameApart(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("result.txt", "the user's")
	// The home is new, so that they also race to create it.
	s.home = s.outside("new-home")
	s.setenv("HANDCAR_HOME", s.home)
	var clients sync.WaitGroup
	for i := range 5 {
		clients.Go(func() {
			output, err := s.command("run", "--gpus", "0", "--name", fmt.Sprint("job-", i), "--", "sh", "-c", `printf "$HANDCAR_JOB" >result.txt`).CombinedOutput()
			assert.NoError(t, err, string(output))
		})
	}
	clients.Wait()

	jobs := s.list()
	require.Len(t, jobs, 5)
	for _, job := range jobs {
		assert.Equal(t, job.Name, s.read(job.WorkDir, "result.txt"))
	}
	assert.Equal(t, map[string]string{"result.txt": "the user's"}, contentsUnder(t, s.dir))
}

func TestOutputsAreListedAndCopiedUntilTheJobIsDeleted(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("untouched.txt", "")
	s.write("changed.txt", "old")
	r := s.exits(0, "run", "--name", "job", "--", "sh", "-c",
		`printf new >changed.txt; cd "$HANDCAR_OUTPUT"; mkdir model; printf weights >model/final.pt; ln -s model/final.pt latest.pt`)
	assert.Contains(t, r.stderr, "changed.txt, latest.pt and model/final.pt")
	assert.Regexp(t, `(?m)^model/final.pt +7 B .* output$`, s.ok("outputs", "job"))
	assert.Len(t, decode[[]outputs.File](s, "outputs", "job"), 3)

	dest := s.outside("fetched")
	s.ok("cp", "job", dest)
	s.ok("cp", "job:model", dest+"/renamed")
	s.ok("cp", "job:/workspace/output/model", dest+"/renamed")
	s.ok("cp", "job:changed.txt", dest+"/new-folder/")
	s.ok("cp", "job:model/final.pt", dest+"/changed.txt")
	assert.Equal(t, "new", s.ok("cp", "job:changed.txt", "/dev/fd/1"))
	assert.Contains(t, s.exits(3, "cp", "job:untouched.txt", dest).stderr, "handcar outputs job")

	s.ok("delete", "job")
	assert.NoDirExists(t, filepath.Join(s.home, "jobs/default/job"))
	assert.Equal(t, map[string]string{
		"changed.txt": "weights", "latest.pt": "weights", "model/final.pt": "weights",
		"renamed/final.pt": "weights", "renamed/model/final.pt": "weights", "new-folder/changed.txt": "new",
	}, contentsUnder(t, dest))
	assert.Equal(t, "old", s.read(s.dir, "changed.txt"))
}

func TestANewcomersMistakesGetAdviceThatWorks(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", "import absent_module\n")
	s.write("train.sh", "echo trained\n")
	assert.Contains(t, s.exits(1, "run", "--name", "job", "train.py").stderr, "handcar rerun job --with PACKAGE")
	assert.Contains(t, s.exits(2, "run", "--momentum", "3", "train.py").stderr, "after its script")
	assert.Contains(t, s.exits(2, "rerun", "job", "--momentum", "3").stderr, "after --")
	assert.Contains(t, s.exits(2, "run", "--with", "six", "idna", "train.py").stderr, "repeat the flag")
	assert.Contains(t, s.exits(2, "run", "train.sh").stderr, "`handcar run -- bash train.sh`")
	assert.Equal(t, "trained\n", s.ok("run", "--", "bash", "train.sh"))
}
