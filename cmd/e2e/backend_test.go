package e2e

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

// backendUser is a user whose every command goes to one backend.
type backendUser struct {
	*sandbox
	// flags choose the backend.
	flags []string
}

func (u backendUser) words(command string, args ...string) []string {
	return slices.Concat([]string{command}, u.flags, args)
}

func (u backendUser) do(code int, command string, args ...string) result {
	u.t.Helper()
	return u.exits(code, u.words(command, args...)...)
}

func (u backendUser) record(name string) store.Job {
	u.t.Helper()
	return decode[store.Job](u.sandbox, u.words("get", name)...)
}

// runBackendSuite checks what every backend owes its users. newUser returns one who has no jobs yet.
func runBackendSuite(t *testing.T, newUser func(*testing.T) backendUser) {
	for name, test := range map[string]func(*testing.T, backendUser){
		"trains-on-the-code-as-submitted": trainsOnTheCodeAsSubmitted,
		"tells-how-a-job-failed":          tellsHowAJobFailed,
		"stops-and-deletes":               stopsAndDeletes,
		"refuses-and-leaves-nothing":      refusesAndLeavesNothing,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newUser(t))
		})
	}
}

func TestLocalBackend(t *testing.T) {
	t.Parallel()
	runBackendSuite(t, func(t *testing.T) backendUser { return backendUser{sandbox: newSandbox(t)} })
}

func trainsOnTheCodeAsSubmitted(t *testing.T, u backendUser) {
	const awkward = `a b; $(touch x) 'c'`
	u.write("train.py", "import os, sys, rate\nprint(rate.VALUE, sys.argv[1], os.environ['NOTE'], sep='|')\n")
	u.write("rate.py", "VALUE = 1\n")
	u.do(0, "run", "-d", "--name", "fit", "-l", "team=a", "-e", "NOTE="+awkward, "train.py", awkward)
	u.write("rate.py", "VALUE = 22\n")
	u.do(0, "wait", "fit")

	assert.Contains(t, u.do(0, "logs", "fit").stdout, "1|"+awkward+"|"+awkward)
	job := u.record("fit")
	assert.Equal(t, store.Complete, job.Status)
	assert.Equal(t, new(0), job.Step("node-0").ExitCode)
	assert.JSONEq(t, "["+u.do(0, "get", "fit", "-o", "json").stdout+"]", u.do(0, "list", "-l", "team=a", "-o", "json").stdout)
	assert.JSONEq(t, "[]", u.do(0, "list", "-l", "team=b", "-o", "json").stdout)
	u.do(0, "wait", "fit", "--for", "Running")
	u.do(3, "logs", "fit", "--step", "node-7")
}

func tellsHowAJobFailed(t *testing.T, u backendUser) {
	u.write("train.py", "print('diverged')\nraise SystemExit(7)\n")
	assert.Contains(t, u.do(7, "run", "--name", "bad", "train.py").stdout, "diverged")
	job := u.record("bad")
	assert.Equal(t, store.Failed, job.Status)
	assert.Equal(t, "node-0", job.FailedStep)
	assert.Contains(t, u.do(1, "wait", "bad").stderr, "diverged")
}

func stopsAndDeletes(t *testing.T, u backendUser) {
	u.write("train.py", "import signal\nsignal.pause()\n")
	u.do(0, "run", "-d", "--name", "long", "train.py")
	u.do(0, "wait", "long", "--for", "Running")
	u.do(124, "wait", "long", "--timeout", "100ms")
	u.do(0, "stop", "long")
	assert.Equal(t, store.Stopped, u.record("long").Status)
	u.do(0, "delete", "long")
	u.do(3, "get", "long")
}

func refusesAndLeavesNothing(t *testing.T, u backendUser) {
	u.write("train.py", "")
	for _, dryRun := range [][]string{nil, {"--dry-run"}} {
		for _, flags := range [][]string{{"-r", "nope.txt"}, {"--after", "nosuch"}, {"--dataset", "nowhere"}} {
			u.do(2, "run", slices.Concat(dryRun, flags, []string{"train.py"})...)
		}
	}
	u.do(0, "run", "--dry-run", "--name", "once", "train.py")
	require.JSONEq(t, "[]", u.do(0, "list", "-o", "json").stdout)
	u.do(0, "run", "--name", "once", "train.py")
	assert.Contains(t, u.do(2, "run", "--name", "once", "train.py").stderr, "is taken")
}

func TestDryRunRefusesWhatARunWould(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", "")
	s.ok("run", "--name", "first", "train.py")
	for _, command := range [][]string{
		{"run", "--gpus", "8", "train.py"},
		{"run", "--name", "first", "train.py"},
		{"run", "--offline", "--with", "absent", "train.py"},
		{"rerun", "--gpus", "8", "first"},
		{"sweep", "-r", "nope.txt", "--param", "lr=1,2", "--minimize", "loss", "train.py"},
	} {
		run := s.finish(s.command(command...))
		require.NotZero(t, run.code, command)
		assert.Equal(t, run, s.finish(s.command(slices.Insert(command, 1, "--dry-run")...)), command)
	}
	assert.Contains(t, s.ok("rerun", "--dry-run", "first"), "kind: TrainJob")
	assert.Len(t, s.list(), 1)
}

func TestWaitKeepsItsTimeoutWhenTheClusterHangs(t *testing.T) {
	t.Parallel()
	s := newClusterSandbox(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	assert.Contains(t, s.exits(124, "wait", "--cluster", "far", "--timeout", "1s", "job").stderr, "still waiting after 1s")
}
