package launch

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/gpu"
	"handcar/spec"
)

func TestATorchScriptsRanksStartDirectly(t *testing.T) {
	processes := plan(t, newJob(spec.PolicyTorch, 2, 2, "python3.12", "-X", "dev", "train.py"), newSite(t))
	assert.Equal(t, []string{"0", "1", "2", "3"}, column(processes, "RANK"))
	assert.Equal(t, []string{"0", "1", "0", "1"}, column(processes, "LOCAL_RANK"))
	assert.Equal(t, []string{"0", "0", "1", "1"}, column(processes, "GROUP_RANK"))
	last := processes[3]
	assert.Equal(t, []int{1, 3}, []int{last.Node, last.Rank})
	assertEnv(t, last, variables{
		"WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "23456",
		"PET_NNODES": "2", "PET_NODE_RANK": "1", "OMP_NUM_THREADS": "1", "TORCHELASTIC_RUN_ID": "job",
	})
}

func TestTheWorkerCountFollowsTheRequestNotTheHost(t *testing.T) {
	site := newSite(t)
	for _, c := range []struct {
		milliCPU    int64
		procs, want int
	}{{0, 0, 1}, {500, 0, 1}, {1500, 0, 2}, {2000, 0, 2}, {2000, 3, 3}, {96000, 0, site.HostCPUs}} {
		job := newJob(spec.PolicyTorch, 1, c.procs, "python", "-m", "train")
		job.Resources.MilliCPU = c.milliCPU
		assert.Len(t, plan(t, job, site), c.want, "%+v", c)
	}
}

func TestThreadDefaultsApplyOnlyToSeveralProcessesAndYieldToTheShell(t *testing.T) {
	site := newSite(t)
	threads := func(nodes, procs int) string {
		job := newJob(spec.PolicyTorch, nodes, procs, "python", "train.py")
		job.Resources.MilliCPU = 4000
		return column(plan(t, job, site), "OMP_NUM_THREADS")[0]
	}
	assert.Equal(t, []string{unset, "1", "4", "2"}, []string{threads(1, 1), threads(1, 2), threads(2, 1), threads(8, 1)})
	site.Environ = append(site.Environ, "OMP_NUM_THREADS=7")
	assert.Equal(t, "7", threads(1, 2))
}

func TestOnlyRanksThatShareAGPUPassForSeveralHosts(t *testing.T) {
	site := newSite(t)
	hosts := func(procs int, gpus ...[]string) []string {
		site.GPUs = gpus
		return column(plan(t, newJob(spec.PolicyTorch, len(gpus), procs, "python", "train.py"), site), "NCCL_HOSTID")
	}
	apart, together := []string{"handcar-0", "handcar-1"}, []string{unset, unset}
	assert.Equal(t, apart, hosts(1, []string{"3"}, []string{"3"}))
	assert.Equal(t, apart, hosts(2, []string{"3"}))
	assert.Equal(t, together, hosts(1, []string{"2"}, []string{"3"}))
	assert.Equal(t, together, hosts(2, []string{"2", "3"}))
	assert.Equal(t, together, hosts(2, nil))
}

func TestALauncherRunsOnceANodeWithTheJobsPortAndGrace(t *testing.T) {
	site := newSite(t)
	for _, policy := range []spec.Policy{spec.PolicyTorch, spec.PolicyNone} {
		for _, command := range [][]string{
			{"torchrun", "train.py"}, {"python", "-m", "torch.distributed.run", "train.py"},
			{"sh", "-c", "cd . && torchrun train.py"}, {"sh", "run.sh"},
		} {
			job := newJob(policy, 2, 3, command...)
			assert.True(t, NeedsPort(job))
			processes := plan(t, job, site)
			assert.Equal(t, []string{"0", "1"}, column(processes, "PET_NODE_RANK"))
			assertEnv(t, processes[0], variables{
				"RANK": unset, "PET_NPROC_PER_NODE": "3", "PET_MASTER_PORT": "23456", "PET_LOCAL_ADDR": "127.0.0.1",
				"PET_RDZV_ENDPOINT": "127.0.0.1:23456", "TORCH_ELASTIC_SHUTDOWN_TIMEOUT": "90",
			})
		}
	}
}

func TestLightningStartsItsOwnRanksUnlessTheJobCountsThem(t *testing.T) {
	site := newSite(t)
	write(t, filepath.Join(site.Code, "train.py"), "\ufeffimport lightning as L\r\n")
	processes := plan(t, newJob(spec.PolicyTorch, 1, 0, "python", "train.py"), site)
	assert.Equal(t, []string{unset}, column(processes, "LOCAL_RANK"))
	assertEnv(t, processes[0], variables{"MASTER_PORT": "23456", "TORCHELASTIC_RUN_ID": unset})
	assert.Equal(t, []string{"0", "1"}, column(plan(t, newJob(spec.PolicyTorch, 1, 2, "python", "train.py"), site), "LOCAL_RANK"))
}

func lastCommandLine(t *testing.T, site Site, nodes, procs int, command string) string {
	processes := plan(t, newJob(spec.PolicyTorch, nodes, procs, strings.Fields(command)...), site)
	return strings.Join(processes[len(processes)-1].Args, " ")
}

func TestAccelerateIsGivenTheJobsShapeAsFlags(t *testing.T) {
	site := newSite(t)
	const start = "accelerate launch --main_process_ip 127.0.0.1 --main_process_port 23456 "
	assert.Equal(t, start+"train.py", lastCommandLine(t, site, 1, 0, "accelerate launch train.py"))
	assert.Equal(t, start+"--num-processes=1 train.py", lastCommandLine(t, site, 1, 2, "accelerate launch --num-processes=1 train.py"))
	assert.Equal(t, start+"--num_processes 4 --num_machines 2 --machine_rank 1 --multi_gpu train.py --cpu",
		lastCommandLine(t, site, 2, 2, "accelerate launch --cpu train.py --cpu"))
	site.GPUs = [][]string{{"2", "3"}}
	assert.Equal(t, start+"--gpu_ids all --num_processes 2 --num_machines 1 --machine_rank 0 train.py",
		lastCommandLine(t, site, 1, 0, "accelerate launch train.py"))
}

func TestTorchtuneGetsAnEndpointOnlyForDistributedRecipes(t *testing.T) {
	site := newSite(t)
	assert.Equal(t, "tune run --rdzv_endpoint=127.0.0.1:23456 full_finetune_distributed --config qwen2_5/1.5B_full",
		lastCommandLine(t, site, 1, 0, "tune run full_finetune_distributed --config qwen2_5/1.5B_full"))
	for _, command := range []string{
		"tune run lora_finetune_single_device --config qwen2_5/1.5B_lora_single_device",
		"tune run --rdzv-endpoint=127.0.0.1:1 full_finetune_distributed --config c",
	} {
		assert.Equal(t, command, lastCommandLine(t, site, 1, 2, command))
	}
}

func TestJAXProcessesSplitTheirNodesGPUs(t *testing.T) {
	site := newSite(t)
	site.GPUs = [][]string{{"0", "1"}, {"2", "3"}}
	job := newJob(spec.PolicyJAX, 2, 2, "python", "train.py")
	processes := plan(t, job, site)
	assert.Equal(t, []string{"0", "1", "2", "3"}, column(processes, "JAX_PROCESS_ID"))
	assert.Equal(t, []string{"0", "1", "2", "3"}, column(processes, "CUDA_VISIBLE_DEVICES"))
	assertEnv(t, processes[0], variables{"JAX_NUM_PROCESSES": "4", "JAX_COORDINATOR_ADDRESS": "127.0.0.1:23456"})

	job.Env = []spec.EnvVar{{Name: "JAX_COORDINATOR_ADDRESS", Value: "localhost:1"}}
	assertEnv(t, plan(t, job, site)[0], variables{"JAX_COORDINATOR_ADDRESS": "localhost:1", "JAX_COORDINATOR_BIND_ADDRESS": unset})
}

func TestXGBoostCountsWorkersAsKubeflowDoes(t *testing.T) {
	site := newSite(t)
	job := newJob(spec.PolicyXGBoost, 2, 0, "python", "train.py")
	processes := plan(t, job, site)
	assert.Equal(t, []string{"0", "1"}, column(processes, "DMLC_TASK_ID"))
	assertEnv(t, processes[1], variables{"DMLC_NUM_WORKER": "2", "DMLC_TRACKER_URI": "127.0.0.1", "DMLC_TRACKER_PORT": "23456"})
	site.GPUs = [][]string{{"0", "1"}, {"2", "3"}}
	assert.Equal(t, []string{"4", "4"}, column(plan(t, job, site), "DMLC_NUM_WORKER"))
}

func TestMPIHasOneLauncherWithEveryNodesSlots(t *testing.T) {
	site := newSite(t)
	site.GPUs = [][]string{{"0", "1"}, {"2", "3"}}
	for _, command := range [][]string{{"python", "train.py"}, {"mpirun", "--hostfile", "/etc/mpi/hostfile", "python", "train.py"}} {
		job := newJob(spec.PolicyMPI, 2, 0, command...)
		processes := plan(t, job, site)
		require.Len(t, processes, NodeCount(job))
		args := processes[0].Args
		require.Equal(t, []string{"mpirun", "--hostfile", args[2], "python", "train.py"}, args)
		hostfile, err := os.ReadFile(args[2])
		require.NoError(t, err)
		assert.Equal(t, "localhost slots=4\n", string(hostfile))
		assertEnv(t, processes[0], variables{"OMPI_MCA_orte_default_hostfile": args[2], "CUDA_VISIBLE_DEVICES": "0,1,2,3"})
	}
}

func TestRanksBesideAnAMDDeviceAreOnCPUsUnlessTheirTorchCanUseIt(t *testing.T) {
	hasAMD = func() bool { return true }
	t.Cleanup(func() { hasAMD = gpu.HasAMD })
	python, err := exec.LookPath("python3")
	require.NoError(t, err)
	for hip, want := range map[string]string{"None": "true", "'6.4.43482'": unset} {
		site := newSite(t)
		write(t, filepath.Join(site.Path[0], "python"), "#!/bin/sh\nexec '"+python+"' \"$@\"\n")
		write(t, filepath.Join(site.SitePackages, "torch/__init__.py"), "raise SystemExit('too slow to import')")
		write(t, filepath.Join(site.SitePackages, "torch/version.py"), "hip = "+hip)
		site.Env = []string{"PYTHONPATH=" + site.SitePackages}
		assert.Equal(t, []string{want, want}, column(plan(t, newJob(spec.PolicyTorch, 1, 2, "python", "train.py"), site), "ACCELERATE_USE_CPU"))
	}
}
