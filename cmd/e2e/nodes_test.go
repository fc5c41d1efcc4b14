package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/store"
)

func TestJobFailsWhenOneNodeSucceedsAndAnotherIsKilled(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.submitShell("job", `echo node $JOB_COMPLETION_INDEX; [ $JOB_COMPLETION_INDEX = 0 ] || { echo $$ >$OUTSIDE/pid; exec sleep 600; }`, "--nodes", "2")
	s.eventually("node 0 has succeeded", func() bool { return s.get("job").Steps[1].Status == store.StepSucceeded })
	assert.Equal(t, store.Running, s.get("job").Status)
	s.killProcess(s.awaitPID("pid"))

	assert.Equal(t, "node-1 was killed by SIGKILL (signal 9)", s.await("job", store.Failed).Message)
	assert.Equal(t, "node 0\n", s.ok("logs", "job", "--step", "node-0"))
	assert.Equal(t, "node 1\n", s.ok("logs", "job"))
}

func TestOneFailingRankEndsTheOthersAndIsNamed(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.applyText(bareRuntime("ClusterTrainingRuntime", "name: ranks", "torch: {}", ""))
	s.write("train.py", `
import os, sys, time
if os.environ["RANK"] == "3":
    print("bad batch")
    sys.exit(5)
time.sleep(600)`)
	r := s.exits(5, "run", "--name", "job", "--runtime", "ranks", "--nodes", "2", "--procs", "2", "--grace", "10m", "train.py")

	assert.Contains(t, r.stderr, "node-1 (rank 3) exited with code 5")
	assert.Contains(t, r.stderr, "bad batch")
	assert.Equal(t, "node-1", s.get("job").FailedStep)
}

func TestTorchWorkersFollowTheRequestAndNotTheHost(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.applyText(bareRuntime("ClusterTrainingRuntime", "name: ranks", "torch: {}", ""))
	s.write("train.py", `import os; os.write(1, os.environ["WORLD_SIZE"].encode())`)
	for workers, flags := range map[int][]string{1: nil, 2: {"--cpus", "2"}, 3: {"--procs", "3"}} {
		printed := s.ok(append(append([]string{"run", "--runtime", "ranks"}, flags...), "train.py")...)
		assert.Equal(t, strings.Repeat(fmt.Sprint(workers), workers), printed)
	}
}
