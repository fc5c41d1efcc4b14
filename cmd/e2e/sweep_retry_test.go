package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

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
