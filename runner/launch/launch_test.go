package launch

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/spec"
)

// newSite has a project and a copy that both hold train.py, and launchers that print their script.
func newSite(t *testing.T) Site {
	root := t.TempDir()
	at := func(name string) string {
		require.NoError(t, os.MkdirAll(filepath.Join(root, name), 0o700))
		return filepath.Join(root, name)
	}
	site := Site{
		Environ: []string{"PATH=" + os.Getenv("PATH")},
		Project: at("project"), Code: at("copy"), Dir: at("copy"),
		Workspace: at("workspace"), Scratch: at("the job's $$ scratch"), Metrics: filepath.Join(root, "metrics"),
		Attempt: 1, Path: []string{at("bin")}, SitePackages: at("site"), Port: 23456, HostCPUs: 16,
	}
	for _, program := range []string{"python", "python3.12", "torchrun", "accelerate", "tune", "mpirun"} {
		write(t, filepath.Join(site.Path[0], program), "#!/bin/sh\ncat \"$1\"\n")
	}
	write(t, filepath.Join(site.Project, "train.py"), "original")
	write(t, filepath.Join(site.Code, "train.py"), "frozen")
	return site
}

func write(t *testing.T, path, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o700))
}

func newJob(policy spec.Policy, nodes, procs int, command ...string) spec.Job {
	return spec.Job{
		ID: spec.ID{Namespace: "default", Name: "job"}, Runtime: spec.Runtime{Policy: policy},
		Nodes: nodes, Procs: procs, Command: command, Grace: 90 * time.Second,
	}
}

func plan(t *testing.T, job spec.Job, site Site) []Process {
	t.Helper()
	processes, err := Trainer(job, site)
	require.NoError(t, err)
	return processes
}

const unset = "<unset>"

// column gives one variable's value in each process.
func column(processes []Process, name string) []string {
	var values []string
	for _, p := range processes {
		value, ok := spec.ParseEnviron(p.Env)[name]
		if !ok {
			value = unset
		}
		values = append(values, value)
	}
	return values
}

func assertEnv(t *testing.T, p Process, want variables) {
	t.Helper()
	for name, value := range want {
		assert.Equal(t, value, column([]Process{p}, name)[0], name)
	}
}

func commandOf(p Process) *exec.Cmd {
	return &exec.Cmd{Path: p.Path, Args: p.Args, Env: p.Env, Dir: p.Dir}
}

func TestAnOuterJobsVariablesDoNotLeakIn(t *testing.T) {
	site := newSite(t)
	want := variables{
		"HANDCAR_HOME": "kept", "EDITOR": "kept", "SLURM_JOB_ID": "kept", "PWD": site.Dir,
		"HANDCAR_DATASET": filepath.Join(site.Workspace, "dataset"), "HANDCAR_JOB": "job", "HANDCAR_METRICS": site.Metrics,
	}
	for _, name := range []string{"RANK", "PET_NNODES", "MASTER_PORT", "SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE",
		"HANDCAR_OTHER", "PYTHONHOME", "VIRTUAL_ENV", "KUBEFLOW_TRAINER_SERVER_URL"} {
		want[name] = unset
	}
	for name := range want {
		site.Environ = append(site.Environ, name+"=kept")
	}
	job := newJob(spec.PolicyNone, 1, 0, "python", "train.py")
	assertEnv(t, plan(t, job, site)[0], want)
	assert.False(t, NeedsPort(job))
}

func TestDeclaredVariablesBeatTheShellAndLoseToTheSupervisor(t *testing.T) {
	site := newSite(t)
	site.Environ = append(site.Environ, "A=shell", "B=shell")
	site.Env = []string{"B=supervisor"}
	job := newJob(spec.PolicyTorch, 1, 0, "python", "train.py", "$(C)", "$(PET_MASTER_PORT)", "$$(A)", "$(PATH)")
	job.Env = []spec.EnvVar{
		{Name: "A", Value: "own"}, {Name: "B", Value: "own"}, {Name: "C", Value: "$(HANDCAR_JOB)-$(A)"},
		{Name: "PATH", Value: "/opt/bin"}, {Name: "MASTER_PORT", Value: "29500"},
		{Name: "KEY", Value: "/workspace/output $$", Secret: true},
	}
	p := plan(t, job, site)[0]
	assertEnv(t, p, variables{
		"A": "own", "B": "supervisor", "PATH": site.Path[0] + ":/opt/bin", "MASTER_PORT": "23456", "KEY": "/workspace/output $$",
	})
	assert.Equal(t, []string{"job-own", "23456", "$(A)", "/opt/bin"}, p.Args[2:])
}

func TestPythonPathKeepsOnlyTheProjectAndMovesItToTheCopy(t *testing.T) {
	site := newSite(t)
	site.Dir = filepath.Join(site.Code, "sub")
	site.Environ = append(site.Environ, "PYTHONPATH=/elsewhere:"+site.Project+"/src:../lib:"+site.Project+"-other:../..")
	job := newJob(spec.PolicyNone, 1, 0, "python", "-c", "pass")
	assertEnv(t, plan(t, job, site)[0], variables{"PYTHONPATH": site.Code + "/src:" + site.Code + "/lib"})

	job.Env = []spec.EnvVar{{Name: "PYTHONPATH", Value: "/elsewhere:" + site.Project}}
	assertEnv(t, plan(t, job, site)[0], variables{"PYTHONPATH": "/elsewhere:" + site.Code})
}

func TestAScriptRunsFromTheCopyAndOtherArgumentsArriveAsTyped(t *testing.T) {
	site := newSite(t)
	original, frozen := filepath.Join(site.Project, "train.py"), filepath.Join(site.Code, "train.py")
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(site.Project, link))
	write(t, filepath.Join(site.Project, "..", "tools", "outside.py"), "")
	for _, c := range []struct{ command, want []string }{
		{[]string{"python", "-u", original, original}, []string{"python", "-u", frozen, original}},
		{[]string{"python", link + "/train.py"}, []string{"python", frozen}},
		{[]string{"python", "../project/train.py"}, []string{"python", frozen}},
		{[]string{"python", "train.py"}, []string{"python", "train.py"}},
		{[]string{"torchrun", "--nnodes", "1", original}, []string{"torchrun", "--nnodes", "1", frozen}},
		{[]string{"python", "-m", "torch.distributed.run", original}, []string{"python", "-m", "torch.distributed.run", frozen}},
		{[]string{"python", "-m", "formatter", original}, []string{"python", "-m", "formatter", original}},
		{[]string{original}, []string{frozen}},
		{[]string{"cat", original}, []string{"cat", original}},
	} {
		assert.Equal(t, c.want, plan(t, newJob(spec.PolicyNone, 1, 0, c.command...), site)[0].Args)
	}

	site.Code = filepath.Join(site.Code, "deeper")
	site.Dir = site.Code
	args := plan(t, newJob(spec.PolicyNone, 1, 0, "python", "../tools/outside.py"), site)[0].Args
	assert.Equal(t, filepath.Join(site.Project, "..", "tools", "outside.py"), args[1])
}

func TestResumeArgsFollowFromTheSecondAttempt(t *testing.T) {
	site := newSite(t)
	job := newJob(spec.PolicyNone, 1, 0, "python", "train.py")
	job.ResumeArgs = []string{"--resume"}
	assert.Equal(t, job.Command, plan(t, job, site)[0].Args)
	site.Attempt = 2
	p := plan(t, job, site)[0]
	assert.Equal(t, []string{"python", "train.py", "--resume"}, p.Args)
	assertEnv(t, p, variables{"HANDCAR_ATTEMPT": "2"})
}

func TestAMissingProgramIsNamed(t *testing.T) {
	for _, program := range []string{"no-such-program", "./no-such-program"} {
		_, err := Trainer(newJob(spec.PolicyNone, 1, 0, program), newSite(t))
		assert.ErrorContains(t, err, program)
	}
}

func TestNodesGetTheirOwnGPUsWhateverTheJobDeclares(t *testing.T) {
	site := newSite(t)
	site.Environ = append(site.Environ, "CUDA_VISIBLE_DEVICES=0,1,2,3")
	job := newJob(spec.PolicyTorch, 2, 0, "python", "train.py")
	assert.Equal(t, []string{unset, unset}, column(plan(t, job, site), "CUDA_DEVICE_ORDER"))

	job.Env = []spec.EnvVar{{Name: "CUDA_VISIBLE_DEVICES", Value: "0"}, {Name: "CUDA_DEVICE_ORDER", Value: "FASTEST_FIRST"}}
	site.GPUs = [][]string{{"0", "1"}, {"2", "3"}}
	processes := plan(t, job, site)
	assert.Equal(t, []string{"0,1", "0,1", "2,3", "2,3"}, column(processes, "CUDA_VISIBLE_DEVICES"))
	assertEnv(t, processes[0], variables{"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "ACCELERATE_USE_CPU": unset})

	site.GPUs = [][]string{{}, {}}
	assert.Equal(t, []string{"", ""}, column(plan(t, job, site), "CUDA_VISIBLE_DEVICES"))
}

func TestAnInitializerSeesItsOwnVariablesAndNoGPU(t *testing.T) {
	site := newSite(t)
	site.GPUs = [][]string{{"1"}}
	job := newJob(spec.PolicyTorch, 1, 0, "python", "train.py")
	job.Env = []spec.EnvVar{{Name: "LR", Value: "1"}}
	job.Dataset = &spec.Initializer{
		URI: "s3://bucket/$$", Ignore: []string{"*.pt", "*.h5"}, Env: []spec.EnvVar{{Name: "REGION", Value: "north"}},
		Command: []string{"sh", "-c", `echo "$STORAGE_URI $IGNORE_PATTERNS $(REGION) [$LR$RANK$CUDA_VISIBLE_DEVICES]" /workspace/dataset`},
	}
	p, err := Initializer(job, *job.Dataset, site)
	require.NoError(t, err)
	output, err := commandOf(p).Output()
	require.NoError(t, err)
	assert.Equal(t, "s3://bucket/$$ *.pt,*.h5 north [] "+site.Workspace+"/dataset\n", string(output))
}
