package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

// showAndFail prints its arguments and $MODE, and never completes.
const showAndFail = "import os, sys\nprint(*sys.argv[1:], os.environ.get('MODE', '-'))\nsys.exit(3)"

func (s *sandbox) resumeUntilEnd(name string, args ...string) {
	s.t.Helper()
	s.ok(append([]string{"resume", name}, args...)...)
	s.eventually(name+" has ended", func() bool { return s.get(name).Status.Finished() })
}

func TestWhatResumeAddsHoldsForLaterAttemptsAndBeatsResumeArgs(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", showAndFail)
	s.exits(3, "run", "--name", "job", "-e", "MODE=first", "--resume-args", "--resume last --quiet", "train.py", "--lr=1")
	s.resumeUntilEnd("job")
	s.resumeUntilEnd("job", "-e", "MODE=$(second)", "--", "--resume", "ckpt-5")
	s.resumeUntilEnd("job")

	assert.Equal(t, "--lr=1 first\n--lr=1 --resume last --quiet first\n"+
		"--lr=1 --resume ckpt-5 --quiet $(second)\n--lr=1 --resume ckpt-5 --quiet $(second)\n", s.ok("logs", "job"))
	job := s.get("job")
	assert.Equal(t, []string{"python", "train.py", "--lr=1", "--resume", "ckpt-5"}, job.Command)
	assert.Equal(t, "$(second)", job.Env["MODE"])
}

func TestResumeGivesArgumentsToAJobThatNeverTrainedAndToAShellScript(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("run", "-d", "--name", "job", "--suspend", "--", "sh", "-c", `echo "got $*"`)
	s.resumeUntilEnd("job", "--", "--resume", "last")
	assert.Equal(t, "got --resume last\n", s.ok("logs", "job"))
}

func TestARefusedResumeChangesNoJob(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", showAndFail)
	s.exits(3, "run", "--name", "failed", "train.py")
	s.exits(1, "run", "--name", "deaf", "--", "sh", "-c", "false")
	s.ok("run", "--name", "complete", "--", "true")
	s.exits(1, "sweep", "--name", "search", "-p", "lr=1,2", "--minimize", "loss", "train.py")
	s.startHeld("running")
	s.await("running", store.Running)
	before := s.list("--status", "Failed,Complete")

	s.exits(3, "resume", "failed", "absent", "--", "--lost")
	for says, args := range map[string][]string{
		"is Complete":          {"failed", "complete"},
		"is Running":           {"failed", "running", "--", "--lost"},
		"never see":            {"failed", "deaf", "--", "--lost"},
		"has no value":         {"failed", "-e", "MODE"},
		"sets HANDCAR_OUTPUT":  {"failed", "-e", "HANDCAR_OUTPUT=x"},
		"go after --":          {"failed", "--resume", "last"},
		"name the job":         {"--", "failed"},
		"parameter of a sweep": {s.list("-l", "sweep=search")[0].Name, "--", "--lr", "5"},
	} {
		assert.Contains(t, s.exits(2, append([]string{"resume"}, args...)...).stderr, says)
	}
	assert.Equal(t, before, s.list("--status", "Failed,Complete"))
	s.resumeUntilEnd("failed")
	assert.Equal(t, "-\n-\n", s.ok("logs", "failed"))
}

func TestAResumeThatWasKilledBeforeItsRecordAddsNothing(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", showAndFail)
	s.exits(3, "run", "--name", "job", "train.py")
	s.write(store.Home(s.home).Job(s.get("job").ID).Private("resumed.json"), `[{"args": ["--lost"]}]`)
	s.resumeUntilEnd("job")
	assert.Equal(t, "-\n-\n", s.ok("logs", "job"))
}

func TestACredentialGivenToResumeReachesOnlyTheJob(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", showAndFail)
	s.exits(3, "run", "--name", "job", "train.py")
	s.resumeUntilEnd("job", "-e", "WANDB_API_KEY=k3y0fTheVariable9x", "--", "--hf-token", "t0kenOfTheArgument7z")
	require.Contains(t, s.ok("logs", "job"), "t0kenOfTheArgument7z")

	public := s.ok("get", "job", "-o", "json") + s.ok("export", "job", "--to", "-")
	databases, err := filepath.Glob(filepath.Join(s.home, "handcar.db*"))
	require.NoError(t, err)
	require.NotEmpty(t, databases)
	for _, path := range databases {
		data, _ := os.ReadFile(path) // the log goes with the last connection
		public += string(data)
	}
	assert.NotRegexp(t, "k3y0fTheVariable9x|t0kenOfTheArgument7z", public)
}
