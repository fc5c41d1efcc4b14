//go:build cuda

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

// These tests share the host's first GPU, so none of them is parallel.

// computing keeps the device busy, with a gibibyte of its memory, until the file in argv[1] exists.
const computing = `import os, sys, torch
held, x = torch.empty(1 << 30, dtype=torch.uint8, device="cuda"), torch.randn(4096, 4096, device="cuda")
open(sys.argv[1] + ".began", "w").write("yes")
while not os.path.exists(sys.argv[1]):
    (x @ x).sum().item()
`

type cudaSandbox struct {
	*sandbox
	base string
}

func newCUDASandbox(t *testing.T) cudaSandbox {
	s := cudaSandbox{newSandbox(t), os.Getenv("BASE_ENV")}
	require.DirExists(t, s.base, "BASE_ENV must name an environment with CUDA builds of PyTorch and JAX")
	smi, err := exec.LookPath("nvidia-smi")
	require.NoError(t, err)
	s.prependPath(filepath.Dir(smi))
	s.setenv("LD_LIBRARY_PATH", os.Getenv("LD_LIBRARY_PATH"))
	s.setenv("CUDA_VISIBLE_DEVICES", "0")
	s.ok("config", "unset", "gpus")
	require.NoError(t, os.CopyFS(s.dir, os.DirFS(filepath.Join(repository, "testdata/distributed"))))
	s.write("ddp.py", s.read(repository, "examples/ddp/train.py"))
	s.write("compute.py", computing)
	s.write("count.py", "import torch\nprint(torch.cuda.device_count())\n")
	return s
}

func (s cudaSandbox) run(name, words string) string {
	s.t.Helper()
	return s.ok(slices.Concat([]string{"run", "--name", name, "--base-env", s.base}, strings.Fields(words))...)
}

// startComputing returns once the job is using the device.
func (s cudaSandbox) startComputing(name, flags string) (release func()) {
	s.t.Helper()
	s.run(name, "-d "+flags+" compute.py "+s.outside(name))
	s.awaitFile(s.outside(name + ".began"))
	return func() { s.write(s.outside(name), "go") }
}

func TestCUDASeesOnlyWhatTheJobWasGiven(t *testing.T) {
	s := newCUDASandbox(t)
	assert.Equal(t, "1\n", s.run("default", "count.py"))
	assert.Equal(t, "0\n", s.run("none", "--gpus 0 count.py"))
	s.setenv("CUDA_VISIBLE_DEVICES", s.get("default").GPUs[0].UUID[:12])
	assert.Equal(t, "1\n", s.run("by-uuid", "count.py"))
}

func TestCUDAJobsTakeTurnsAndTheirUseIsRecorded(t *testing.T) {
	s := newCUDASandbox(t)
	s.startComputing("first", "")
	s.run("second", "-d count.py")
	s.assertWaitsFor("second", "1 GPU")
	s.eventually("the job's use is recorded", func() bool {
		peak := s.get("first").Peak
		return peak.GPUMemory > 1<<30 && peak.GPUPercent > 0
	})
	s.killSupervisor("first")
	assert.Equal(t, "1\n", s.ok("logs", "-f", "second"))
	assert.Equal(t, "SupervisorLost", s.get("first").Reason)
}

func TestCUDAHalvesComputeAtOnce(t *testing.T) {
	s := newCUDASandbox(t)
	for _, release := range []func(){s.startComputing("one", "--gpus 0.5"), s.startComputing("other", "--gpus 0.5")} {
		release()
	}
	s.ok("wait", "one", "other")
}

func TestCUDAWorkOfOthersIsWaitedFor(t *testing.T) {
	s := newCUDASandbox(t)
	s.inBackground(s.program(filepath.Join(s.base, "bin/python"), "compute.py", s.outside("stranger")))
	s.awaitFile(s.outside("stranger.began"))
	s.run("mine", "-d count.py")
	s.assertWaitsFor("mine", "1 GPU; other people's work occupies some GPUs")
	s.write(s.outside("stranger"), "go")
	s.await("mine", store.Complete)
}

func TestCUDARanksThatShareTheDeviceAgreeOverNCCL(t *testing.T) {
	s := newCUDASandbox(t)
	const fitted = " ranks fitted y = 3.00x -1.00"
	assert.Contains(t, s.run("one", "--runtime torch-distributed ddp.py"), "1"+fitted)
	assert.Contains(t, s.run("nodes", "--runtime torch-distributed --nodes 2 ddp.py"), "2"+fitted)
	assert.Contains(t, s.run("torchrun", "--runtime torch-distributed --nodes 2 -- torchrun ddp.py"), "2"+fitted)
	assert.Contains(t, s.run("jax-nodes", "--runtime jax-distributed --nodes 2 jax_sum.py 7"), "of 2: result 21")
	assert.Contains(t, s.run("jax-procs", "--runtime jax-distributed --procs 2 jax_sum.py 7"), "of 2: result 21")
	assert.Contains(t, s.run("on-cpus", "--runtime torch-distributed --procs 2 ddp.py"), "2"+fitted)
	assert.Empty(t, s.get("on-cpus").GPUs)
}
