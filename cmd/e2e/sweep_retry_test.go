package e2e

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

const failedTrials = 24

// failedSweep leaves a sweep named tune whose trials have all failed, and would never end if they ran again.
func (s *sandbox) failedSweep() {
	mended := s.outside("mended")
	values := strings.Join(strings.Split("abcdefghijklmnopqrstuvwxyz"[:failedTrials], ""), ",")
	s.exits(1, "sweep", "--name", "tune", "--param", "x="+values, "--minimize", "loss", "--no-args", "--", "sh", "-c", "[ -e "+mended+" ] && sleep 600")
	s.write(mended, "")
}

func TestRetriesAtTheSameTimeRerunEachTrialOnce(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.failedSweep()
	var retries []*exec.Cmd
	for range 3 {
		retries = append(retries, s.inBackground(s.command("sweep", "retry", "-d", "tune")))
	}
	for _, retry := range retries {
		assert.NoError(t, retry.Wait())
	}
	assert.Len(t, s.list("-l", "sweep=tune"), 2*failedTrials)
	assert.Len(t, s.list(), 2*failedTrials)
}

func TestNoTrialStartsAfterAStopThatCameDuringARetry(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.failedSweep()
	retry := s.inBackground(s.command("sweep", "retry", "-d", "tune"))
	s.eventually("the retry has begun", func() bool { return len(s.list()) > failedTrials })
	s.ok("sweep", "stop", "tune", "--grace", "0")
	_ = retry.Wait() // it fails if the stop came before its last trial
	for _, job := range s.list() {
		assert.Contains(t, []store.Status{store.Failed, store.Stopped}, job.Status, job.Name)
	}
	s.ok("sweep", "retry", "-d", "--stopped", "tune")
	assert.Len(t, s.list("--status", "queued,preparing,running"), failedTrials, "a retry after the stop is a new wish")
}

func TestATrialThatIsCutShortRestartsThreeTimes(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	const script = `until test -e "$OUTSIDE/go"; do sleep 0.05; done; test $1 = killed && kill -9 $$
		test $1$HANDCAR_ATTEMPT = 41 && kill $$; echo loss=$1`
	s.ok(s.shellSweep("1,2,3,killed,4", script, "--parallel", "1", "-d")...)
	interrupt := func(name string, attempt int, signal syscall.Signal) {
		var job store.Job
		s.eventually("the attempt runs", func() bool { job = s.get(name); return job.Status == store.Running && job.Attempt == attempt })
		require.NoError(t, syscall.Kill(job.SupervisorPID, signal))
	}
	for attempt := 1; attempt <= 4; attempt++ {
		interrupt("tune-1", attempt, syscall.SIGKILL)
	}
	s.await("tune-2", store.Running)
	s.ok("stop", "tune-2")
	interrupt("tune-3", 1, syscall.SIGTERM)
	s.eventually("the trial has restarted", func() bool { return s.restartsOf("tune-3") == 1 })
	s.write(s.outside("go"), "")
	s.ok("sweep", "rank", "tune", "--watch")
	assert.Equal(t, "1:3 2:4 -:1 -:2 -:killed", s.standings())
	assert.Equal(t, 1, s.restartsOf("tune-5"))
	s.assertState("tune-1", store.Failed, store.ReasonSupervisorLost)
	assert.Equal(t, 1, s.assertState("tune-2", store.Stopped, store.ReasonStopped).Attempt)
	assert.Equal(t, 1, s.assertState("tune-4", store.Failed, store.ReasonStepFailed).Attempt)
}
