// Package slurmtest runs a real Slurm on loopback: a controller and two nodes, n1 and n2, with no accounting.
//
// Each node claims 16 CPUs, 8000 MB and two GPUs, for which /dev/null and /dev/zero stand in. Jobs in the partition urgent preempt
// those in main, which are warned and requeued, and those in scavenger, which are cancelled.
package slurmtest

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"handcar/runner/launch"
)

// A requeued job waits until its credential has expired, and 5 seconds is the least.
const settings = `ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port0}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/none
AuthInfo=cred_expire=5
CredType=cred/none
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
MessageTimeout=60
StateSaveLocation={dir}/state
SlurmdSpoolDir={dir}/%n
SlurmctldPidFile={dir}/controller.pid
SlurmdPidFile={dir}/%n.pid
SlurmctldLogFile={dir}/controller.log
SlurmdLogFile={dir}/%n.log
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
NodeName=DEFAULT CPUs=16 RealMemory=8000 Gres=gpu:2
NodeName=n1 NodeHostname={host} NodeAddr=localhost Port={port1}
NodeName=n2 NodeHostname={host} NodeAddr=localhost Port={port2}
PartitionName=main Nodes=ALL Default=YES GraceTime=60
PartitionName=scavenger Nodes=ALL PreemptMode=CANCEL
PartitionName=urgent Nodes=ALL PriorityTier=2
`

// T is a test, or a benchmark's stand-in for one.
type T interface {
	require.TestingT
	Cleanup(func())
}

// Cluster is a running Slurm. Every program that is to reach it needs Conf as its SLURM_CONF.
type Cluster struct {
	Conf string
	t    T
}

// Start returns once both nodes have registered. The cluster ends with the test. More lines of slurm.conf may be given.
func Start(t T, more ...string) *Cluster {
	// The test's own folder would make the paths of the nodes' sockets too long.
	dir, err := os.MkdirTemp("", "slurm")
	require.NoError(t, err)
	t.Cleanup(func() {
		killSteps(dir)
		_ = os.RemoveAll(dir)
	})
	host, err := os.Hostname()
	require.NoError(t, err)
	host, _, _ = strings.Cut(host, ".")
	me, err := user.Current()
	require.NoError(t, err)
	fields := []string{"{dir}", dir, "{host}", host, "{user}", me.Username}
	for i := range 3 {
		// A port that the system picks could go to an outgoing connection before the daemon binds it.
		port, release, err := launch.ReservePort()
		require.NoError(t, err)
		t.Cleanup(release)
		fields = append(fields, fmt.Sprintf("{port%d}", i), strconv.Itoa(port))
	}
	for name, text := range map[string]string{"slurm.conf": settings + strings.Join(more, "\n"), "gres.conf": "Name=gpu File=/dev/null\nName=gpu File=/dev/zero"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.NewReplacer(fields...).Replace(text)+"\n"), 0o644))
	}
	c := &Cluster{Conf: filepath.Join(dir, "slurm.conf"), t: t}
	for _, args := range [][]string{{"/usr/sbin/slurmctld", "-D"}, {"/usr/sbin/slurmd", "-D", "-N", "n1"}, {"/usr/sbin/slurmd", "-D", "-N", "n2"}} {
		daemon := c.command(args...)
		require.NoError(t, daemon.Start(), "`make test-real` installs Slurm")
		t.Cleanup(func() {
			_ = daemon.Process.Signal(syscall.SIGKILL) // there is no state worth saving
			_ = daemon.Wait()
		})
	}
	// A node shows as idle before its daemon has answered, but has no version yet.
	c.Await("n1 n2", "sh", "-c", `sinfo --noheader --Node --partition=main --format="%N %v" | grep -v N/A | cut -d " " -f 1`)
	t.Cleanup(func() {
		c.Run("scancel", "--user="+me.Username)
		c.Await("", "squeue", "--noheader")
	})
	return c
}

// killSteps ends what the daemons in this folder have started. A slurmstepd detaches itself, and on a node
// that was set down it never hears that its job is over.
func killSteps(dir string) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if folder, _ := os.Readlink(link); folder == dir {
			if pid, err := strconv.Atoi(filepath.Base(filepath.Dir(link))); err == nil {
				_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
			}
		}
	}
}

func (c *Cluster) command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = filepath.Dir(c.Conf), []string{"SLURM_CONF=" + c.Conf, "PATH=/usr/bin:/bin"}
	return cmd
}

// Run requires one of Slurm's programs to succeed, and returns the words of its output.
func (c *Cluster) Run(args ...string) string {
	output, err := c.command(args...).CombinedOutput()
	require.NoError(c.t, err, "%q: %s", args, output)
	return strings.Join(strings.Fields(string(output)), " ")
}

// Await runs a program until those are the words of its output.
func (c *Cluster) Await(words string, args ...string) {
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		output, err := c.command(args...).Output()
		if err == nil && strings.Join(strings.Fields(string(output)), " ") == words {
			return
		}
		require.True(c.t, time.Now().Before(deadline), "%q says %q (%v), not %q", args, output, err, words)
	}
}

// Field returns one of squeue's --Format fields of a job, whether or not it has ended.
func (c *Cluster) Field(id, name string) string {
	return c.Run(fieldQuery(id, name)...)
}

// AwaitState waits until the job has this state.
func (c *Cluster) AwaitState(id, state string) {
	c.Await(state, fieldQuery(id, "State")...)
}

func fieldQuery(id, name string) []string {
	return []string{"squeue", "--noheader", "--states=all", "--jobs=" + id, "--Format=" + name + ":200"}
}
