package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

func TestDeadlineEndsTheJobWithoutARetry(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.exits(124, s.shellJob("job", "sleep 600", "--deadline", "1s", "--retries", "3")...)
	assert.Equal(t, 1, s.assertState("job", store.Failed, "DeadlineExceeded").Attempt)
}

func TestManifestsDeadlineCountsFromAdmissionAfterASuspendedStart(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.applyText(`{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, metadata: {name: job},
  spec: {runtimeRef: {name: python}, suspend: true, activeDeadlineSeconds: 1, trainer: {command: [sleep, "600"]}}}`)
	assert.Zero(t, s.assertState("job", store.Suspended, "Suspended").DeadlineAt)
	s.ok("resume", "job")

	job := s.await("job", store.Failed)
	assert.Equal(t, "DeadlineExceeded", job.Reason)
	assert.Equal(t, job.StartedAt+1e6, job.DeadlineAt)
	assert.GreaterOrEqual(t, job.FinishedAt, job.DeadlineAt)
}

func TestRetriesGetTheResumeArgumentsAndLeaveEarlierOutputsWhole(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", `
import os, sys
attempt = os.environ["HANDCAR_ATTEMPT"]
print(attempt, sys.argv[1:], os.path.exists("checkpoint"))
for path in "checkpoint", os.environ["HANDCAR_OUTPUT"] + "/model":
    with open(path, "w") as file:
        file.write("from " + attempt)
sys.exit(attempt != "3")`)
	r := s.exits(0, "run", "--name", "job", "--retries", "5", "--resume-args", "--resume 'the last'", "train.py", "-v")

	assert.Equal(t, "1 ['-v'] False\n2 ['-v', '--resume', 'the last'] True\n3 ['-v', '--resume', 'the last'] True\n", r.stdout)
	assert.Contains(t, r.stderr, "retry 2 of 5")
	s.ok("cp", "job", s.outside("all"))
	for folder, content := range map[string]string{"attempt-1": "from 1", "attempt-2": "from 2", "": "from 3"} {
		assert.Equal(t, content, s.read(s.outside("all"), folder, "checkpoint"))
		assert.Equal(t, content, s.read(s.outside("all"), folder, "model"))
	}
}

func TestJobFailsWithItsLastCodeWhenRetriesRunOut(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.exits(12, s.shellJob("job", `exit 1$HANDCAR_ATTEMPT`, "--retries", "1")...)
	assert.Equal(t, 2, s.assertState("job", store.Failed, "StepFailed").Attempt)
}

func TestSuspendFreesResourcesAndResumeContinuesInTheWorkspace(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.submitShell("job", `
		[ -e checkpoint ] && exec cat checkpoint
		trap 'echo saved >checkpoint; exit 1' TERM; echo $$ >$OUTSIDE/pid; sleep 600 & wait`, "--cpus", "4", "--retries", "1")
	s.submitShell("dependant", "true", "--after", "job")
	trainer := s.awaitPID("pid")
	assert.Equal(t, "job is Suspended\n", s.ok("suspend", "job"))
	assert.False(t, isRunning(trainer))
	s.ok(s.shellJob("other", "true", "--cpus", "4")...)
	s.assertWaitsFor("dependant", "job to complete")
	s.ok("resume", "job")

	s.ok("wait", "job", "dependant")
	assert.Equal(t, "saved\n", s.ok("logs", "job"))
	assert.NotContains(t, s.ok("outputs", "job"), "attempt-1", "what was not overwritten is kept once")
	assert.Contains(t, s.exits(2, "resume", "job").stderr, "rerun")
}

func TestResumeArgumentsWaitForAnAttemptThatTrained(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.applyText(strings.Replace(bareRuntime("ClusterTrainingRuntime", "name: flaky", "", ""), "replicatedJobs:", `replicatedJobs:
        - name: dataset-initializer
          template:
            metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer}}
            spec: {template: {spec: {containers: [{name: dataset-initializer, command: [sh, -c, 'test $HANDCAR_ATTEMPT = 2']}]}}}`, 1))

	assert.Equal(t, "train\n", s.ok("run", "--name", "job", "--runtime", "flaky", "--retries", "1", "--resume-args", "--resume", "--", "echo", "train"))
	assert.Equal(t, 2, s.get("job").Attempt)
}

func TestResumeContinuesAJobWhoseSupervisorWasLost(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.submitShell("job", `[ -e checkpoint ] && exec cat checkpoint; echo saved >checkpoint; exec sleep 600`)
	s.awaitFile(filepath.Join(s.get("job").WorkDir, "checkpoint"))
	s.killSupervisor("job")
	s.ok("resume", "job")

	s.await("job", store.Complete)
	assert.Equal(t, "saved\n", s.ok("logs", "job"))
}

func TestMemoryLimitCountsAllOfANodesProcesses(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("hog.py", "import time\nheld = b'x' * (60 << 20)\ntime.sleep(600)")
	s.exits(137, s.shellJob("job", "python hog.py & python hog.py", "--memory", "100Mi")...)

	job := s.assertState("job", store.Failed, "OOMKilled")
	assert.Contains(t, job.Message, "over its limit of 100 MiB")
	assert.Greater(t, job.Peak.Memory, int64(100<<20))
}

func TestMemorySharedAfterAForkCountsOnce(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("workers.py", `
import os, time
held = b"x" * (60 << 20)
for _ in range(3):
    if os.fork() == 0:
        break
time.sleep(1.5)`)
	s.ok("run", "--name", "job", "--memory", "150Mi", "workers.py")

	peak := s.get("job").Peak.Memory
	require.Positive(t, peak)
	assert.Less(t, peak, int64(150<<20))
}
