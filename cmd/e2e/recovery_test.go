package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/proc"
	"handcar/spec"
	"handcar/store"
)

func TestJobIsLostAndItsGPUFreedAfterAllItsProcessesDie(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("config", "set", "gpus", "0")
	s.submitShell("long", `[ -e $OUTSIDE/pid ] && exit; trap "" HUP; echo $$ >$OUTSIDE/pid; exec sleep 600`)
	trainer := s.awaitPID("pid")
	s.await("long", store.Running)
	s.killSupervisor("long")
	s.killProcess(trainer)

	listed := s.list()[0]
	assert.Equal(t, []any{store.Failed, "SupervisorLost"}, []any{listed.Status, listed.Reason})
	assert.Nil(t, listed.Step("node-0").ExitCode, "no exit was seen")
	s.ok("rerun", "long", "--name", "again")
	assert.Len(t, s.get("again").GPUs, 1)
	s.ok("delete", "long")
	s.exits(3, "get", "long")
}

func TestRecoveryClearsEveryProcessThatALostJobLeft(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", `
import os, signal, subprocess, sys, time
signal.signal(signal.SIGHUP, signal.SIG_IGN)
def note(name, pid):
    with open(os.path.join(sys.argv[1], name), "w") as file:
        file.write(str(pid))
note("bare", subprocess.Popen(["/bin/sleep", "600"], env={}, start_new_session=True).pid)
note("orphan", int(subprocess.check_output("sleep 600 >/dev/null & echo $!", shell=True, start_new_session=True)))
note("trainer", os.getpid())
time.sleep(600)`)
	s.ok("run", "-d", "--name", "job", "train.py", s.root)
	left := []int{s.awaitPID("bare"), s.awaitPID("orphan"), s.awaitPID("trainer")}
	s.killSupervisor("job")
	require.False(t, slices.ContainsFunc(left, func(pid int) bool { return !isRunning(pid) }))

	s.assertState("job", store.Failed, "SupervisorLost")
	assert.False(t, slices.ContainsFunc(left, isRunning))
}

func TestProcessThatInheritedARecordedIDGetsNoSignal(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	stranger := s.inBackground(exec.Command("sleep", "600")).Process.Pid
	identity, err := proc.Identify(stranger)
	require.NoError(t, err)
	earlier, beforeReboot := identity, identity
	earlier.Started--
	beforeReboot.Boot = "another"
	s.startHeld("job")
	s.await("job", store.Running)
	s.killSupervisor("job")

	records, err := store.Open(store.Home(s.home))
	require.NoError(t, err)
	defer records.Close()
	require.NoError(t, records.Update(store.Synced, func(tx *store.Tx) error {
		job, err := tx.Job(spec.ID{Namespace: "default", Name: "job"})
		require.NoError(t, err)
		job.SupervisorPID, job.Step("node-0").PID, job.Control.Processes = stranger, stranger, []store.Process{earlier, beforeReboot}
		return tx.Save(job)
	}))
	s.ok("stop", "job")

	s.assertState("job", store.Failed, "SupervisorLost")
	assert.True(t, isRunning(stranger))
}

func TestLookingAtACopyOfTheHomeLeavesTheOriginalsJobsAlone(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	release := s.startHeld("job")
	s.await("job", store.Running)
	// The copy is made under the write lock, as a snapshot would be.
	records, err := store.Open(store.Home(s.home))
	require.NoError(t, err)
	defer records.Close()
	require.NoError(t, records.Update(store.Unsynced, func(*store.Tx) error { return exec.Command("cp", "-Rp", s.home, s.outside("backup")).Run() }))
	look := s.command("list")
	look.Env = append(look.Env, "HANDCAR_HOME="+s.outside("backup"))
	assert.Contains(t, s.finish(look).stdout, "Running")

	release()
	s.await("job", store.Complete)
}

func TestJobsOutliveTheCommandsThatSubmittedThem(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("config", "set", "cpus", "1")
	for _, job := range [][2]string{
		{"first", `until [ -e $OUTSIDE/go ]; do sleep 0.05; done; exit 7`},
		{"second", `echo ran >>$OUTSIDE/runs`},
	} {
		client := s.inBackground(s.command(s.shellJob(job[0], job[1])...))
		s.eventually(job[0]+" is accepted", func() bool { return s.finish(s.command("get", job[0])).code == 0 })
		s.killProcess(client.Process.Pid)
	}
	s.assertWaitsFor("second", "1 CPU")
	s.write(s.outside("go"), "go")

	s.await("second", store.Complete)
	first := s.assertState("first", store.Failed, "StepFailed")
	assert.Equal(t, new(7), first.Step("node-0").ExitCode)
	assert.Equal(t, "ran\n", s.read(s.outside("runs")))
	assert.Equal(t, "1\n", s.ok("config", "get", "cpus"))
}

func TestASubmitThatStartsNoJobLeavesNoSupervisor(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.startHeld("first")
	s.exits(2, "run", "absent.py")
	s.exits(2, "run", "--name", "first", "--", "true")
	s.exits(3, "rerun", "absent")
	s.ok("run", "-d", "--after", "first", "--", "true")
	assert.Equal(t, []int{s.get("first").SupervisorPID}, s.supervisors())
}

func TestASupervisorStartedEarlyEndsWithItsSubmitter(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	submitter := s.awaitingManifest("never")
	s.killProcess(submitter.Process.Pid)
	s.eventually("the supervisor has gone", func() bool { return len(s.supervisors()) == 0 })
	assert.Empty(t, s.list())
}

func TestAJobRunsThoughItsEarlySupervisorWasKilled(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	manifest := s.ok("run", "--dry-run", "--name", "job", "--", "true")
	s.awaitingManifest("manifest")
	s.killProcess(s.supervisors()[0])
	s.write(s.outside("manifest"), manifest)
	s.eventually("the job is recorded", func() bool { return len(s.list()) == 1 })
	s.await("job", store.Complete)
}

// awaitingManifest returns a submit that has started its supervisor, and waits to read a named pipe.
func (s *sandbox) awaitingManifest(pipe string) *exec.Cmd {
	require.NoError(s.t, syscall.Mkfifo(s.outside(pipe), 0o600))
	submitter := s.inBackground(s.command("run", "-d", "-f", s.outside(pipe)))
	s.eventually("a supervisor stands by", func() bool { return len(s.supervisors()) == 1 })
	return submitter
}

func TestWaiterNoticesADeadSupervisor(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	attached := s.inBackground(s.command(s.shellJob("job", `echo $$ >$OUTSIDE/pid; exec sleep 600`)...))
	s.awaitPID("pid")
	s.killSupervisor("job")

	assert.Error(t, attached.Wait())
	assert.Equal(t, 1, attached.ProcessState.ExitCode())
	s.assertState("job", store.Failed, "SupervisorLost")
}

func TestQueueMovesPastADeadSupervisorWithNobodyAtTheKeyboard(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.startHeld("first", "--cpus", "4")
	s.submitShell("second", "true", "--cpus", "4")
	s.submitShell("third", `echo ran >$OUTSIDE/ran`, "--after", "second")
	s.killSupervisor("first")

	s.awaitFile(s.outside("ran"))
	s.assertState("first", store.Failed, "SupervisorLost")
}

func TestLostJobDoesNotClaimLaterEditsToTheProject(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.submitShell("job", `echo 1 >result; exec sleep 600`, "--in-place")
	s.awaitFile(filepath.Join(s.dir, "result"))
	s.killSupervisor("job")
	s.assertState("job", store.Failed, "SupervisorLost")
	s.write("notes", "the user's own")

	outputs := s.ok("outputs", "job")
	assert.Contains(t, outputs, "result")
	assert.NotContains(t, outputs, "notes")
}

func TestShutdownStopsTheJobAndLetsItSave(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.submitShell("job", `trap 'echo saved; exit' TERM; echo $$ >$OUTSIDE/pid; sleep 600 & wait`)
	s.awaitPID("pid")
	require.NoError(t, syscall.Kill(s.get("job").SupervisorPID, syscall.SIGTERM))

	assert.Equal(t, "SupervisorInterrupted", s.await("job", store.Stopped).Reason)
	assert.Equal(t, "saved\n", s.ok("logs", "job"))
}

func TestReplacingTheBinaryDisturbsNeitherRunningNorQueuedJobs(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	installed := s.outside("handcar")
	require.NoError(t, exec.Command("cp", binary, installed).Run())
	s.write("data/rows.txt", "row\n")
	for _, args := range [][]string{
		s.shellJob("first", `until [ -e $OUTSIDE/go ]; do sleep 0.05; done`, "-d", "--cpus", "4"),
		s.shellJob("second", `cat $HANDCAR_DATASET/rows.txt >$OUTSIDE/read`, "-d", "--dataset", "data"),
	} {
		require.Zero(t, s.finish(s.program(installed, args...)).code)
	}
	// An upgrade that is half-way through.
	require.NoError(t, os.Remove(installed))
	s.write(installed, "\x7fELF")
	s.write(s.outside("go"), "go")

	assert.Equal(t, "row\n", s.awaitFile(s.outside("read")))
	s.ok("wait", "first", "second")
}

func TestEveryWayOfAskingAgreesOnHowAJobEnded(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	for code, status := range map[int]store.Status{0: store.Complete, 3: store.Failed} {
		name := fmt.Sprint("exit-", code)
		s.submitShell(name, fmt.Sprint("exit ", code))
		var waited store.Job
		require.NoError(t, json.Unmarshal([]byte(s.exits(min(code, 1), "wait", name, "--timeout", "600s", "-o", "json").stdout), &waited))

		for _, job := range []store.Job{waited, s.get(name), s.list()[0]} {
			assert.Equal(t, []any{name, status, &code}, []any{job.Name, job.Status, job.Step("node-0").ExitCode})
		}
		s.await(name, store.Running)
	}
}
