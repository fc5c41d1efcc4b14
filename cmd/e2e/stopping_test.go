package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
	"handcar/venv/indextest"
)

// savesWhenAsked begins a checkpoint on SIGTERM, and finishes it when the test lets it.
const savesWhenAsked = `
import os, signal, subprocess, sys, time
outside = os.environ["OUTSIDE"]
def save(*_):
    with open("checkpoint", "w") as file:
        file.write("begun ")
        file.flush()
        subprocess.run("echo yes >saving; until [ -e finish ]; do sleep 0.05; done", shell=True, cwd=outside, check=True)
        file.write("and whole")
    sys.exit(0)
signal.signal(signal.SIGTERM, save)
with open(outside + "/pid", "w") as file:
    file.write(str(os.getpid()))
time.sleep(600)`

func TestStopLetsACheckpointFinishAfterItsShellWrapperHasDied(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", savesWhenAsked)
	s.submitShell("job", `echo $$ >$OUTSIDE/shell; python train.py; echo never`, "--cpus", "4", "--grace", "0")
	s.submitShell("next", "true")
	s.awaitPID("pid")
	stop := s.inBackground(s.command("stop", "job", "--grace", "10m"))
	s.awaitFile(s.outside("saving"))
	s.eventually("the shell's end is recorded", func() bool { return s.get("job").Steps[1].ExitCode != nil })
	assert.Equal(t, store.Running, s.get("job").Status)
	s.assertWaitsFor("next", "1 CPU")
	s.write(s.outside("finish"), "now")

	require.NoError(t, stop.Wait())
	job := s.assertState("job", store.Stopped, "Stopped")
	assert.Equal(t, "begun and whole", s.read(job.WorkDir, "checkpoint"))
	assert.NotContains(t, s.reasonsOf("job"), "Killed")
	s.await("next", store.Complete)
}

func TestStopRecordsAKillWhenTheGracePeriodRunsOut(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", savesWhenAsked)
	s.submitShell("job", `exec python train.py`)
	trainer := s.awaitPID("pid")
	s.ok("stop", "job", "--grace", "1s")

	assert.False(t, isRunning(trainer))
	job := s.assertState("job", store.Stopped, "Stopped")
	assert.Equal(t, new(137), job.Step("node-0").ExitCode)
	assert.Contains(t, s.reasonsOf("job"), "Killed")
}

func TestGPUIsFreedOnlyWhenADescendantInItsOwnSessionHasGone(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("config", "set", "gpus", "0")
	s.write("train.py", `
import os, signal, time
if os.fork() == 0:
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with open(os.environ["OUTSIDE"] + "/pid", "w") as file:
        file.write(str(os.getpid()))
time.sleep(600)`)
	s.submitShell("job", `python train.py; true`)
	s.submitShell("next", `! kill -0 $(cat $OUTSIDE/pid)`)
	grandchild := s.awaitPID("pid")
	s.assertWaitsFor("next", "1 GPU")
	s.ok("stop", "job", "--grace", "500ms")

	assert.False(t, isRunning(grandchild))
	s.await("next", store.Complete)
}

func TestWhatAFinishedJobLeftInTheBackgroundIsEnded(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok(s.shellJob("job", `sleep 600 & echo $! >$OUTSIDE/pid`)...)
	assert.False(t, isRunning(s.awaitPID("pid")))
}

// stallingServer answers nothing. asked holds a value from its first request on.
func stallingServer(t *testing.T) (url string, asked <-chan struct{}) {
	requests := make(chan struct{}, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case requests <- struct{}{}:
		default:
		}
		<-r.Context().Done()
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL, requests
}

func TestStopWorksInEveryPhase(t *testing.T) {
	t.Parallel()
	const script = `echo $$ >$OUTSIDE/trained; exec sleep 600`
	stalled := func(s *sandbox, flags func(url string) []string) {
		url, asked := stallingServer(s.t)
		s.submitShell("job", script, append(flags(url), "--cpus", "4")...)
		s.eventually("the server is asked", func() bool {
			job := s.get("job")
			require.Equal(s.t, store.Preparing, job.Status, job.Message)
			return len(asked) > 0
		})
	}
	for phase, reach := range map[string]func(*sandbox){
		"queued": func(s *sandbox) {
			s.startHeld("other")
			s.submitShell("job", script, "--cpus", "4")
		},
		"waiting for a GPU": func(s *sandbox) {
			s.ok("config", "set", "gpus", "0")
			s.startHeld("other")
			s.submitShell("job", script)
		},
		"suspended": func(s *sandbox) { s.submitShell("job", script, "--suspend") },
		"building": func(s *sandbox) {
			s.prependPath(indextest.UVDir(s.t))
			stalled(s, func(url string) []string { return []string{"--with", "slow", "--index-url", url} })
		},
		"downloading": func(s *sandbox) {
			stalled(s, func(url string) []string { return []string{"--dataset", url + "/rows.csv"} })
		},
		"training": func(s *sandbox) {
			s.submitShell("job", script, "--cpus", "4")
			s.awaitPID("trained")
			require.NoError(s.t, os.Remove(s.outside("trained")))
		},
	} {
		t.Run(phase, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			reach(s)
			s.submitShell("next", "true", "--cpus", "1")
			assert.Equal(t, "job is Stopped\n", s.ok("stop", "job", "--grace", "10m"))

			job := s.assertState("job", store.Stopped, "Stopped")
			for _, step := range job.Steps {
				assert.NotContains(t, []store.StepStatus{store.StepPending, store.StepRunning}, step.Status, step.Name)
				assert.False(t, isRunning(step.PID), step.Name)
			}
			s.await("next", store.Complete)
			assert.NoFileExists(t, s.outside("trained"))
		})
	}
}

func TestJobsAndNotificationsOutliveTheJobThatCausedThem(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("config", "set", "notify", fmt.Sprintf(`cd '%s'; [ $HANDCAR_JOB != dropped ] || { until [ -e go ]; do sleep 0.05; done; echo told >told; }`, s.root))
	s.submitShell("dropped", "true", "--suspend")
	s.submitShell("outer", `
		handcar run -d --name inner -- sh -c 'echo $$ >$OUTSIDE/inner; until [ -e $OUTSIDE/go ]; do sleep 0.05; done'
		handcar run -d --name later --after inner -- true
		handcar stop dropped
		echo $$ >$OUTSIDE/outer; exec sleep 600`)
	inner := s.awaitPID("inner")
	s.awaitPID("outer")
	s.ok("stop", "outer", "--grace", "0")

	assert.True(t, isRunning(inner))
	s.write(s.outside("go"), "go")
	s.awaitFile(s.outside("told"))
	s.ok("wait", "inner", "later")
}

func TestJobCanStopItself(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.submitShell("job", `handcar stop $HANDCAR_JOB; sleep 600`)
	assert.Equal(t, "Stopped", s.await("job", store.Stopped).Reason)
}

func TestStoppingAllStartsNoneOfTheQueued(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.startHeld("running", "--cpus", "4")
	s.submitShell("queued", "true")
	s.ok("stop", "--all")

	s.assertState("running", store.Stopped, "Stopped")
	assert.False(t, slices.Contains(s.reasonsOf("queued"), "Admitted"))
}
