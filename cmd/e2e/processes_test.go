package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/proc"
	"handcar/store"
)

// isRunning is false for a zombie too, which shows no arguments.
func isRunning(pid int) bool { return len(proc.Arguments(pid)) > 1 }

func (s *sandbox) allPIDs() (pids []int) {
	all, err := process.Pids()
	require.NoError(s.t, err)
	for _, pid := range all {
		pids = append(pids, int(pid))
	}
	return pids
}

func (s *sandbox) showsOwnHome(pid int) bool {
	return slices.Contains(proc.Environ(pid), "HANDCAR_HOME="+s.home)
}

// kindOf says which of this home's Handcar processes this is, if any.
func (s *sandbox) kindOf(pid int) string {
	switch args := proc.Arguments(pid); {
	case len(args) < 2 || filepath.Base(args[0]) != "handcar" || !s.showsOwnHome(pid):
		return ""
	case strings.HasPrefix(args[1], "_"):
		return args[1]
	}
	return "client"
}

func (s *sandbox) supervisors() []int {
	return slices.DeleteFunc(s.allPIDs(), func(pid int) bool { return s.kindOf(pid) != proc.ServicePrefix+"job" })
}

// awaitPID returns the process ID that a job wrote to a file outside.
func (s *sandbox) awaitPID(name string) int {
	s.t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(s.awaitFile(s.outside(name))))
	require.NoError(s.t, err)
	return pid
}

// killProcess sends SIGKILL to a process that this test brought about, and waits until it has gone.
func (s *sandbox) killProcess(pid int) {
	s.t.Helper()
	require.Positive(s.t, pid)
	require.NoError(s.t, syscall.Kill(pid, syscall.SIGKILL))
	s.eventually(fmt.Sprint("process ", pid, " has gone"), func() bool { return !isRunning(pid) })
}

// killSupervisor returns once the job's lock is free too, which is a moment later.
func (s *sandbox) killSupervisor(name string) {
	s.t.Helper()
	pid := s.get(name).SupervisorPID
	args := proc.Arguments(pid)
	lock, err := os.Open(store.Home(s.home).Lock("attempt-" + args[4]))
	require.NoError(s.t, err)
	defer lock.Close()
	s.killProcess(pid)
	require.NoError(s.t, syscall.Flock(int(lock.Fd()), syscall.LOCK_SH))
}

// inBackground starts a command, which ends with the test at the latest.
func (s *sandbox) inBackground(cmd *exec.Cmd) *exec.Cmd {
	s.t.Helper()
	require.NoError(s.t, cmd.Start())
	s.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return cmd
}

// submitShell submits a shell script detached. It finds the folder of the test's own files in $OUTSIDE.
func (s *sandbox) submitShell(name, script string, flags ...string) {
	s.t.Helper()
	s.ok(s.shellJob(name, script, append([]string{"-d"}, flags...)...)...)
}

func (s *sandbox) shellJob(name, script string, flags ...string) []string {
	return slices.Concat([]string{"run", "--name", name, "-e", "OUTSIDE=" + s.root}, flags, []string{"--", "sh", "-c", script})
}

// reasonsOf lists the reasons of a job's events, in order.
func (s *sandbox) reasonsOf(name string) (reasons []string) {
	for _, event := range s.events(name) {
		reasons = append(reasons, event.Reason)
	}
	return reasons
}

// assertState checks a job's status and reason, and returns it.
func (s *sandbox) assertState(name string, status store.Status, reason string) store.Job {
	s.t.Helper()
	job := s.get(name)
	assert.Equal(s.t, []any{status, reason}, []any{job.Status, job.Reason}, "%s: %s", name, job.Message)
	return job
}

// assertWaitsFor checks that a job is queued, and what it is said to wait for.
func (s *sandbox) assertWaitsFor(name, what string) {
	s.t.Helper()
	job := s.get(name)
	assert.Equal(s.t, []any{store.Queued, "waiting for " + what}, []any{job.Status, job.Message}, name)
}

// bareRuntime is the manifest of a runtime that installs nothing. pod holds fields of its trainer's pod.
func bareRuntime(kind, metadata, policy, pod string) string {
	return fmt.Sprintf(`---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: %s
metadata: {%s, annotations: {handcar.dev/packages: ""}}
spec:
  mlPolicy: {%s}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}
            spec: {template: {spec: {containers: [{name: node}], %s}}}
`, kind, metadata, policy, pod)
}

func (s *sandbox) applyText(manifest string) {
	s.t.Helper()
	s.ok("apply", "-f", s.write("applied.yaml", manifest))
}
