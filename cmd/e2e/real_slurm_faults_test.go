//go:build real

package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/slurm/slurmtest"
	"handcar/store"
)

// checkpointer trains until SIGTERM, takes a second to save, and exits with 0. With --resume it finishes.
const checkpointer = `
import os, signal, sys, time
checkpoint = os.environ["HANDCAR_OUTPUT"] + "/checkpoint"
def report(loss):
    print(f"loss={loss}")
    os.makedirs(f"lightning_logs/version_{loss}")
    open(f"lightning_logs/version_{loss}/metrics.csv", "w").write(f"step,val\n{10 - loss},{3 * loss}\n")
    open(os.environ["HANDCAR_METRICS"], "a").write('{"step": %d, "acc": %d}\n' % (10 - loss, 10 - loss))
if "--resume" in sys.argv:
    print("attempt", os.environ["HANDCAR_ATTEMPT"], "resumed from", open(checkpoint).read())
    open(checkpoint, "w").write("the end")
    report(1)
    sys.exit()
signals = []
signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
report(2)
print("supervised by", os.getppid())
while not signals:
    time.sleep(0.05)
time.sleep(1)
open(checkpoint, "w").write(f"{len(signals)} signal")
`

// startCheckpointer returns once the trainer is ready for a signal, with the ID of its supervisor on the node.
func startCheckpointer(t *testing.T, cluster *slurmtest.Cluster, flags ...string) (u backendUser, id string, supervisor int) {
	u = onLoginNode(newSandbox(t), cluster)
	u.write("train.py", checkpointer)
	id = u.submitToSlurm("fit", append(flags, "--metric", "loss", "train.py")...)
	u.do(0, "wait", "fit", "--for", "Running")
	u.eventually("the trainer is ready", func() bool {
		_, pid, _ := strings.Cut(u.do(0, "logs", "fit").stdout, "supervised by ")
		supervisor, _ = strconv.Atoi(strings.TrimSpace(pid))
		return supervisor != 0
	})
	return u, id, supervisor
}

func (u backendUser) assertResumed() {
	u.t.Helper()
	u.do(0, "wait", "fit")
	assert.Contains(u.t, u.do(0, "logs", "fit").stdout, "attempt 2 resumed from 1 signal")
	job := u.record("fit")
	assert.Equal(u.t, 2, job.Attempt)
	for name, values := range map[string][]store.Value{"loss": {2, 1}, "acc": {8, 9}, "val": {6, 3}} {
		points := decode[map[string][]store.Point](u.sandbox, "metrics", "fit", name)[name]
		require.Len(u.t, points, 2, name)
		for i, point := range points {
			assert.Equal(u.t, values[i], point.Value, name)
			assert.EqualValues(u.t, i+1, point.Attempt, name)
		}
	}
	kept, _ := filepath.Glob(filepath.Join(job.OutputDir, "../../attempts/attempt-1/checkpoint"))
	require.Len(u.t, kept, 1)
	assert.Equal(u.t, "1 signal", u.read(kept[0]))
}

func (u backendUser) assertEnded(status store.Status, reason string) store.Job {
	u.t.Helper()
	u.do(1, "wait", "fit")
	job := u.record("fit")
	assert.Equal(u.t, []any{status, reason}, []any{job.Status, job.Reason}, job.Message)
	return job
}

// loseLoginNode kills every process that Handcar has on the login node.
func (u backendUser) loseLoginNode() {
	u.eventually("no service of this home is left", func() bool {
		found := false
		paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, path := range paths {
			text, _ := os.ReadFile(path)
			if args := strings.Split(string(text), "\x00"); len(args) > 2 && strings.HasPrefix(args[1], "_serve-") && args[2] == u.home {
				pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
				_, found = syscall.Kill(pid, syscall.SIGKILL), true
			}
		}
		return !found
	})
}

func stopsAndResumesOnSlurm(t *testing.T, cluster *slurmtest.Cluster) {
	u, id, _ := startCheckpointer(t, cluster, "--resume-args", "--resume", "--retries", "3")
	u.do(0, "stop", "fit")
	assert.Equal(t, store.Stopped, u.record("fit").Status)
	cluster.AwaitState(id, "FAILED")
	u.do(0, "resume", "fit")
	u.assertResumed()
}

func statusFollowsScancel(t *testing.T, cluster *slurmtest.Cluster) {
	u, id, _ := startCheckpointer(t, cluster, "--retries", "3")
	waiting := u.submitToSlurm("waiting", "--slurm", "hold", "train.py")
	cluster.Run("scancel", id, waiting)
	job := u.assertEnded(store.Stopped, store.ReasonCancelled)
	assert.Equal(t, "1 signal", u.read(job.OutputDir, "checkpoint"))
	u.do(1, "wait", "waiting")
	assert.Equal(t, store.ReasonCancelled, u.record("waiting").Reason)
}

func statusFollowsASignal(target ...string) func(*testing.T, *slurmtest.Cluster) {
	return func(t *testing.T, cluster *slurmtest.Cluster) {
		u, id, _ := startCheckpointer(t, cluster, "--retries", "3")
		cluster.Run(append(append([]string{"scancel", "--signal=TERM"}, target...), id)...)
		assert.Equal(t, "1 signal", u.read(u.assertEnded(store.Stopped, store.ReasonCancelled).OutputDir, "checkpoint"))
	}
}

func keepsARenamedJob(t *testing.T, cluster *slurmtest.Cluster) {
	u := onLoginNode(newSandbox(t), cluster)
	id := u.submitToSlurm("fit", "--slurm", "hold", "--", "true")
	cluster.Run("scontrol", "update", "JobId="+id, "JobName=my best run", "StartTime=now+1hour")
	cluster.Run("scontrol", "release", id)
	u.eventually("Slurm has been asked again", func() bool {
		job := u.record("fit")
		require.Equal(t, store.Queued, job.Status, job.Message)
		return strings.Contains(job.Message, "BeginTime")
	})
}

func outlivesTheLoginNode(t *testing.T, cluster *slurmtest.Cluster) {
	u, id, _ := startCheckpointer(t, cluster, "--resume-args", "--resume")
	u.eventually("its first metrics are recorded", func() bool { return len(u.record("fit").Metrics) == 3 })
	require.NoError(t, syscall.Kill(u.record("fit").SupervisorPID, syscall.SIGTERM))
	u.loseLoginNode()
	assert.Equal(t, store.Running, u.record("fit").Status)

	u.loseLoginNode()
	cluster.Run("scontrol", "requeue", id)
	cluster.AwaitState(id, "COMPLETED")
	ended := time.Now()
	// The first command after that needs neither the flag nor Slurm's variables.
	u.setenv("SLURM_CONF", u.write(u.outside("empty.conf"), ""))
	job := u.get("fit")
	assert.Equal(t, store.Complete, job.Status)
	assert.True(t, job.FinishedAt.Time().Before(ended))
	u.assertResumed()
}

func continuesAfterTheTimeLimit(t *testing.T, cluster *slurmtest.Cluster) {
	// The trainer is told half way, since its grace period is too long for the limit.
	u, _, _ := startCheckpointer(t, cluster, "--slurm", "time=1", "--grace", "5m", "--retries", "1", "--resume-args", "--resume")
	u.assertResumed()
	assert.Contains(t, u.do(0, "events", "fit").stdout, "reached Slurm's time limit")
}

func failsWhenKilledOnTheNode(t *testing.T, cluster *slurmtest.Cluster) {
	u := onLoginNode(newSandbox(t), cluster)
	u.submitToSlurm("fit", "--nodes", "2", "--", "sh", "-c", `[ "$JOB_COMPLETION_INDEX" = 0 ] || { echo $$ > "$0"; kill -9 $PPID; }; exec sleep 600`, u.outside("orphan"))
	u.assertEnded(store.Failed, store.ReasonSupervisorLost)
	arguments, _ := os.ReadFile("/proc/" + strings.TrimSpace(u.read(u.outside("orphan"))) + "/cmdline")
	assert.Empty(t, string(arguments), "the trainer outlived its job")

	u.do(0, "delete", "fit")
	u.submitToSlurm("fit", "--deadline", "1s", "--", "sleep", "600")
	u.assertEnded(store.Failed, store.ReasonDeadline)
}

// These disturb the whole of a node, so each has its own.
func TestRealSlurmLosesNodes(t *testing.T) {
	t.Parallel()
	sideBySide(t, slurmtest.Start(t), map[string]func(*testing.T, *slurmtest.Cluster){
		"preempted": func(t *testing.T, cluster *slurmtest.Cluster) {
			u, _, _ := startCheckpointer(t, cluster, "--slurm", "nodelist=n1", "--resume-args", "--resume")
			cluster.Run("sbatch", "--partition=urgent", "--nodelist=n1", "--exclusive", "--output=/dev/null", "--wrap=true")
			u.assertResumed()
			assert.Contains(t, u.do(0, "events", "fit").stdout, "preempted")

			// Where preemption cancels a job, it is submitted anew. Slurm signals such a job twice.
			u, id, _ := startCheckpointer(t, cluster, "--slurm", "partition=scavenger", "--slurm", "nodelist=n1", "--resume-args", "--resume")
			cluster.Run("sbatch", "--partition=urgent", "--nodelist=n1", "--exclusive", "--output=/dev/null", "--wrap=true")
			u.do(0, "wait", "fit")
			assert.Contains(t, u.do(0, "logs", "fit").stdout, "attempt 2 resumed")
			assert.Equal(t, "PREEMPTED", cluster.Field(id, "State"))
		},
		"failed": func(t *testing.T, cluster *slurmtest.Cluster) {
			u, _, supervisor := startCheckpointer(t, cluster, "--slurm", "nodelist=n2", "--slurm", "no-requeue")
			cluster.Run("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test")
			u.assertEnded(store.Failed, store.ReasonNodeFailure)
			u.eventually("the node's processes have gone", func() bool { return syscall.Kill(supervisor, 0) != nil })

			// A job for a node that is down is taken, and waits.
			u.submitToSlurm("later", "--slurm", "nodelist=n2", "--", "true")
			cluster.Run("scontrol", "update", "NodeName=n2", "State=RESUME")
		},
	})
}
