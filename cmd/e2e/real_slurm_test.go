//go:build real

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/slurm/slurmtest"
	"handcar/runner/ssh/sshtest"
	"handcar/store"
)

// onLoginNode makes the sandbox that of a user who is logged in to the cluster.
func onLoginNode(s *sandbox, cluster *slurmtest.Cluster) backendUser {
	s.setenv("SLURM_CONF", cluster.Conf)
	return backendUser{s, []string{"--on=slurm://"}}
}

// newClusterLaptop is a user whose workstation is the cluster's login node.
func newClusterLaptop(t *testing.T, cluster *slurmtest.Cluster) laptop {
	l := newLaptop(t, func(login *sandbox) { onLoginNode(login, cluster) })
	l.flags = []string{"--on=slurm://" + sshtest.Name}
	return l
}

// submitToSlurm returns Slurm's number for the job.
func (u backendUser) submitToSlurm(name string, args ...string) (id string) {
	u.t.Helper()
	u.do(0, "run", append([]string{"-d", "--name", name}, args...)...)
	u.eventually(name+" is in Slurm", func() bool {
		job := u.record(name)
		require.False(u.t, job.Slurm.ID == "" && job.Status.Finished(), job.Message)
		id = job.Slurm.ID
		return id != ""
	})
	return id
}

// sideBySide runs the tests at once, on one cluster. They mostly wait, so they do not count against -parallel.
func sideBySide(t *testing.T, cluster *slurmtest.Cluster, tests map[string]func(*testing.T, *slurmtest.Cluster)) {
	done := make(chan struct{})
	for name, test := range tests {
		go func() {
			defer func() { done <- struct{}{} }()
			t.Run(name, func(t *testing.T) { test(t, cluster) })
		}()
	}
	for range tests {
		<-done
	}
}

func TestRealSlurmBackend(t *testing.T) {
	t.Parallel()
	cluster := slurmtest.Start(t)
	t.Run("login-node", func(t *testing.T) {
		runBackendSuite(t, func(t *testing.T) backendUser { return onLoginNode(newSandbox(t), cluster) })
	})
	t.Run("through-ssh", func(t *testing.T) {
		runBackendSuite(t, func(t *testing.T) backendUser { return newClusterLaptop(t, cluster).backendUser })
	})
}

func TestRealSlurmJobs(t *testing.T) {
	t.Parallel()
	sideBySide(t, slurmtest.Start(t), map[string]func(*testing.T, *slurmtest.Cluster){
		"two-nodes-sum":           twoNodesSum,
		"gets-what-it-asked-for":  getsWhatItAskedFor,
		"shares-a-dataset":        sharesADatasetOfTheCluster,
		"rejected-options":        rejectedOptionsLeaveNothing,
		"sweeps":                  sweepsOnSlurm,
		"dependencies":            slurmKeepsDependencies,
		"one-node-fails-the-rest": oneNodeFailsTheRest,
		"stop-and-resume":         stopsAndResumesOnSlurm,
		"scancel":                 statusFollowsScancel,
		"signal":                  statusFollowsASignal(),
		"signal-to-the-script":    statusFollowsASignal("--batch"),
		"renamed":                 keepsARenamedJob,
		"input":                   inputReachesTheFirstNode,
		"lost-login-node":         outlivesTheLoginNode,
		"time-limit":              continuesAfterTheTimeLimit,
		"killed-on-the-node":      failsWhenKilledOnTheNode,
	})
}

func twoNodesSum(t *testing.T, cluster *slurmtest.Cluster) {
	u := onLoginNode(newRealSandbox(t, "testdata/distributed"), cluster)
	// Both nodes are this machine, and their traffic is to stay on it.
	u.do(0, "run", "--name", "sum", "--base-env", frameworksEnv(t), "--runtime", "torch-distributed", "--nodes", "2", "-e", "GLOO_SOCKET_IFNAME=lo", "torch_ddp.py", "7")
	u.assertRanksSummed("sum", 7)
	assert.Equal(t, "n[1-2]", u.record("sum").Slurm.Nodes)
}

func getsWhatItAskedFor(t *testing.T, cluster *slurmtest.Cluster) {
	const comment, token = `a b; $(touch x) 'c'`, "hf_aBcDeFgHiJkLmNoPqRsTuVwXyZ01234567"
	l := newClusterLaptop(t, cluster)
	l.write("pyproject.toml", "[tool.handcar]\nslurm = ['partition=nosuch', 'account=lab']\n")
	l.write(l.outside("data/big.bin"), strings.Repeat("7", 2<<20))
	l.write("train.py", `
import glob, json, os, urllib.request
e = os.environ
print(*(e[name] for name in "SLURMD_NODENAME JOB_COMPLETION_INDEX OMP_NUM_THREADS CUDA_VISIBLE_DEVICES".split()), len(e["HF_TOKEN"]))
opened = [os.readlink(fd) for fd in glob.glob(f"/proc/{os.getppid()}/fd/*")]
assert not any("handcar.db" in path for path in opened), opened
if e["JOB_COMPLETION_INDEX"] == "0":
    open(e["HANDCAR_OUTPUT"] + "/size.txt", "w").write(str(os.path.getsize(e["HANDCAR_DATASET"] + "/big.bin")))
    open(e["HANDCAR_METRICS"], "a").write('{"acc": 0.5}\n')
    status = {"lastUpdatedTime": "2026-01-01T00:00:00Z", "metrics": [{"name": "posted", "value": "3"}]}
    urllib.request.urlopen(urllib.request.Request(e["KUBEFLOW_TRAINER_SERVER_URL"], json.dumps({"trainerStatus": status}).encode(),
        {"Authorization": "Bearer " + open(e["KUBEFLOW_TRAINER_SERVER_TOKEN"]).read()}))
print("loss=" + str(int(e["JOB_COMPLETION_INDEX"]) + 1))
`)
	l.do(0, "run", "--name", "fit", "--nodes", "2", "--cpus", "2", "--memory", "1Gi", "--gpus", "1", "--deadline", "2h",
		"--slurm", "partition=main", "--slurm", "comment="+comment, "--dataset", l.outside("data"), "--metric", "loss", "-e", "HF_TOKEN="+token, "train.py")

	job := l.record("fit")
	for field, value := range map[string]string{
		"NumNodes": "2", "cpus-per-task": "2", "MinMemory": "1G", "tres-per-node": "gres:gpu:1", "TimeLimit": "2:00:00",
		"Partition": "main", "Account": "lab", "Comment": comment, "Name": "fit",
	} {
		assert.Equal(t, value, strings.Replace(cluster.Field(job.Slurm.ID, field), "gres/", "gres:", 1), field)
	}
	for node := range 2 {
		assert.Contains(t, l.do(0, "logs", "fit", "--step", fmt.Sprint("node-", node)).stdout, fmt.Sprintf("n%d %d 2 0 %d\n", node+1, node, len(token)))
	}
	assert.Equal(t, map[string]store.Value{"acc": 0.5, "loss": 1, "posted": 3}, job.Metrics)
	assert.NoFileExists(t, filepath.Join(filepath.Dir(job.OutputDir), "dataset", "big.bin"), "the job's copy of its input is removed")

	l.do(0, "pull", "fit")
	assert.NotContains(t, l.ok("outputs", "fit"), "slurm.log")
	l.ok("cp", "fit", l.outside("fetched"))
	assert.Equal(t, fmt.Sprint(2<<20), l.read(l.outside("fetched"), "size.txt"))
}

func sharesADatasetOfTheCluster(t *testing.T, cluster *slurmtest.Cluster) {
	l := newClusterLaptop(t, cluster)
	l.write(l.workstation.outside("user/scratch/points.txt"), "7")
	// The login starts in the user's folder there, so this path leads to nothing on the laptop.
	const data = "/proc/self/cwd/scratch"
	l.do(0, "run", "--name", "fit", "--dataset", data, "--share", data, "--", "sh", "-c", `test -L "$HANDCAR_DATASET"`)
	l.do(2, "run", "--share", data, "--", "true")
}

func rejectedOptionsLeaveNothing(t *testing.T, cluster *slurmtest.Cluster) {
	u := onLoginNode(newSandbox(t), cluster)
	u.write("train.py", "")
	for flag, cause := range map[string]string{
		"--slurm=partition=nosuch": "invalid partition specified: nosuch",
		"--slurm=bogus":            "unrecognized option '--bogus'",
		"--slurm=arr=1-4":          "handcar sweep",
		"--memory=1Ti":             "Memory specification can not be satisfied",
		"--gpus=9":                 "Requested node configuration is not available",
		"--gpus=0.5":               "whole GPUs",
	} {
		assert.Contains(t, u.do(2, "run", "--name", "rejected", flag, "train.py").stderr, cause)
	}
	assert.Empty(t, u.list())
	assert.Empty(t, cluster.Run("squeue", "--noheader", "--states=all", "--name=rejected"))
	left, _ := filepath.Glob(filepath.Join(u.home, "[jt]*", "*"))
	assert.Empty(t, left)
}

func sweepsOnSlurm(t *testing.T, cluster *slurmtest.Cluster) {
	u := onLoginNode(newSandbox(t), cluster)
	calls := u.outside("calls")
	for _, name := range []string{"sbatch", "squeue", "scancel"} {
		// A node's own queries are left out.
		path := u.write(u.outside("bin/"+name), fmt.Sprintf("#!/bin/sh\n[ -n \"$SLURM_JOB_ID\" ] || echo %s >> '%s'\nexec /usr/bin/%[1]s \"$@\"\n", name, calls))
		require.NoError(t, os.Chmod(path, 0o755))
	}
	u.prependPath(u.outside("bin"))
	u.write("train.py", "import sys\nprint('loss=%d' % (int(sys.argv[1]) - 2) ** 2)\n")
	u.do(0, "sweep", "--name", "grid", "--param", "x=1,2,3", "--parallel", "2", "--metric", "loss", "--minimize", "loss", "train.py", "{x}")
	trials := u.list("-l", "sweep=grid")
	require.Len(t, trials, 3)
	for i, loss := range []store.Value{1, 0, 1} {
		assert.Equal(t, map[string]store.Value{"loss": loss}, trials[i].Metrics)
		assert.NotEmpty(t, trials[i].Slurm.Nodes)
	}
	assert.Equal(t, 1+3, strings.Count(u.read(calls), "sbatch"), "one check for all, and a submit for each")

	// The budget makes the controller submit the second trial, which it then stops.
	u.do(0, "sweep", "--name", "early", "--param", "x=1,9", "--budget", "1h", "--stop-early", "--parallel", "1", "--minimize", "loss", "--",
		"sh", "-c", "echo loss={x}; test {x} = 1 || exec sleep 600; echo loss={x}")
	loser := u.get("early-2")
	assert.Equal(t, store.ReasonStoppedEarly, loser.Reason)
	assert.NotEmpty(t, loser.Slurm.Nodes)

	u.do(0, "sweep", "-d", "--name", "held", "--param", "x=1,2,3,4,5,6", "--parallel", "5", "--slurm", "hold", "--minimize", "loss", "train.py", "{x}")
	var waiting []string
	u.eventually("five trials wait in Slurm", func() bool {
		waiting = nil
		for _, trial := range u.list("-l", "sweep=held") {
			if strings.Contains(trial.Message, "JobHeldUser") {
				waiting = append(waiting, trial.Slurm.ID)
			}
		}
		return len(waiting) == 5
	})
	u.write(calls, "")
	began := store.Now()
	for range 20 {
		u.list()
	}
	assert.LessOrEqual(t, strings.Count(u.read(calls), "squeue"), 1+int(store.Now().Time().Sub(began.Time()).Seconds())/2)
	u.do(0, "stop", "-l", "sweep=held")
	assert.Equal(t, 1, strings.Count(u.read(calls), "scancel"))
	assert.NotContains(t, u.read(calls), "sbatch", "the sixth trial never had its turn")
	assert.Equal(t, strings.TrimSpace(strings.Repeat("CANCELLED ", 5)), cluster.Field(strings.Join(waiting, ","), "State"))
}

func slurmKeepsDependencies(t *testing.T, cluster *slurmtest.Cluster) {
	u := onLoginNode(newSandbox(t), cluster)
	first := u.submitToSlurm("first", "--slurm", "hold", "--", "sh", "-c", "echo 42 > answer.txt")
	second := u.submitToSlurm("second", "--after", "first", "--", "sh", "-c", "exit 3")
	third := u.submitToSlurm("third", "--after", "second", "--", "true")
	u.do(0, "run", "-d", "--name", "taker", "--from", "first", "--", "cat", "answer.txt")
	assert.Contains(t, cluster.Field(second, "Dependency"), "afterok:"+first)
	assert.Equal(t, store.ReasonWaitingForJob, u.record("taker").Reason)

	u.do(0, "suspend", "first")
	assert.Equal(t, "CANCELLED CANCELLED CANCELLED", cluster.Field(first+","+second+","+third, "State"))
	assert.Equal(t, store.ReasonWaitingForJob, u.record("third").Reason)
	u.do(0, "resume", "first")
	u.eventually("all are in Slurm again", func() bool { return u.record("third").Reason == store.ReasonWaitingInSlurm })
	cluster.Run("scontrol", "release", u.record("first").Slurm.ID)

	u.do(1, "wait", "third")
	assert.Equal(t, new(3), u.record("second").Steps[1].ExitCode)
	assert.Equal(t, store.ReasonDependencyFailed, u.record("third").Reason)
	cluster.AwaitState(u.record("third").Slurm.ID, "CANCELLED")
	u.do(0, "wait", "taker")
	assert.Equal(t, "42\n", u.do(0, "logs", "taker").stdout)
}

func oneNodeFailsTheRest(t *testing.T, cluster *slurmtest.Cluster) {
	u := onLoginNode(newSandbox(t), cluster)
	u.do(5, "run", "--name", "half", "--nodes", "2", "--", "sh", "-c", `[ "$JOB_COMPLETION_INDEX" = 1 ] && exit 5; exec sleep 600`)
	job := u.record("half")
	assert.Equal(t, "node-1", job.FailedStep)
	cluster.AwaitState(job.Slurm.ID, "FAILED")
}

func inputReachesTheFirstNode(t *testing.T, cluster *slurmtest.Cluster) {
	const size = 20 << 20
	l := newClusterLaptop(t, cluster)
	run := l.command("run", l.flags[0], "--name", "count", "--nodes", "2", "--", "wc", "-c")
	run.Stdin = strings.NewReader(strings.Repeat("7", size))
	assert.Equal(t, fmt.Sprint(size), strings.TrimSpace(l.finish(run).stdout))
	assert.Equal(t, "0", strings.TrimSpace(l.do(0, "logs", "count", "--step", "node-1").stdout))
}
