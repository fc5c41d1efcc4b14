package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/runner/gpu/gputest"
	"handcar/store"
)

const showDevices = `echo "[$CUDA_VISIBLE_DEVICES] $CUDA_DEVICE_ORDER"`

// sandboxOn is a user of a host with stand-in GPUs, and CPUs to spare.
func sandboxOn(t *testing.T, host *gputest.Host) *sandbox {
	s := newSandbox(t)
	s.prependPath(host.Dir)
	s.ok("config", "unset", "gpus")
	s.ok("config", "set", "cpus", "16")
	return s
}

func (s *sandbox) devicesOf(name string) (indexes []int) {
	for _, device := range s.await(name, store.Preparing).GPUs {
		indexes = append(indexes, device.Index)
	}
	return indexes
}

func TestNodesGetDevicesOfTheirOwnAndNoJobGetsMoreThanExist(t *testing.T) {
	t.Parallel()
	s := sandboxOn(t, gputest.New(t, 4))
	s.submitShell("pair", showDevices+`; until [ -e $OUTSIDE/go ]; do sleep 0.05; done`, "--nodes", "2", "--gpus", "2")
	s.submitShell("single", showDevices, "--gpus", "1")
	s.assertWaitsFor("single", "1 GPU")
	assert.Contains(t, s.exits(2, s.shellJob("huge", "true", "--gpus", "5")...).stderr, "5 GPUs, and 4 can be used")
	s.exits(3, "get", "huge")
	s.write(s.outside("go"), "go")

	s.ok("wait", "pair", "single")
	assert.Equal(t, "[0,1] PCI_BUS_ID\n", s.ok("logs", "pair"))
	assert.Equal(t, "[2,3] PCI_BUS_ID\n", s.ok("logs", "pair", "--step", "node-1"))
}

func TestTorchRanksTakeAGPUEachOrElseNone(t *testing.T) {
	t.Parallel()
	s := sandboxOn(t, gputest.New(t, 2))
	s.ok("apply", "-f", s.write("ranks.yaml", bareRuntime("ClusterTrainingRuntime", "name: ranks", "torch: {}", "")))
	assert.Equal(t, "[0,1] PCI_BUS_ID\n", s.ok(s.shellJob("two", showDevices, "--runtime", "ranks", "--procs", "2")...))
	r := s.exits(0, s.shellJob("three", showDevices, "--runtime", "ranks", "--procs", "3")...)
	assert.Equal(t, "[] PCI_BUS_ID\n", r.stdout)
	assert.Contains(t, r.stderr, "3 ranks would each take a GPU, and 2 can be used here")
}

func TestSharesFillOneDeviceAndKeepWholeJobsOffIt(t *testing.T) {
	t.Parallel()
	s := sandboxOn(t, gputest.New(t, 2))
	for _, job := range [][2]string{{"half", "0.5"}, {"whole", "1"}, {"other-half", "0.5"}, {"tenth", "0.1"}} {
		s.startHeld(job[0], "--gpus", job[1])
	}
	assert.Equal(t, [][]int{{0}, {1}, {0}}, [][]int{s.devicesOf("half"), s.devicesOf("whole"), s.devicesOf("other-half")})
	s.assertWaitsFor("tenth", "0.1 GPUs")
}

func TestDeviceWithOtherPeoplesWorkIsPassedOverUntilItIsFree(t *testing.T) {
	t.Parallel()
	host := gputest.New(t, 3)
	host.Busy(0, os.Getpid(), 1<<30)
	s := sandboxOn(t, host)
	s.submitShell("all", showDevices+" >$OUTSIDE/ran", "--gpus", "3")
	s.assertWaitsFor("all", fmt.Sprintf("3 GPUs; GPU 0 has process %d (python3) (to run beside a process: handcar config set gpu-ignore NAME-OR-ID)", os.Getpid()))

	// A job that cannot start anyway keeps no device idle.
	releases := []func(){s.startHeld("first"), s.startHeld("second")}
	assert.Equal(t, [][]int{{1}, {2}}, [][]int{s.devicesOf("first"), s.devicesOf("second")})
	for _, release := range releases {
		release()
	}
	s.ok("wait", "first", "second")
	host.Free(0)
	assert.Equal(t, "[0,1,2] PCI_BUS_ID\n", s.awaitFile(s.outside("ran")))
}

func TestTwoHomesNeverTakeTheSameDevice(t *testing.T) {
	t.Parallel()
	host := gputest.New(t, 2)
	first, second := sandboxOn(t, host), sandboxOn(t, host)
	release := first.startHeld("job", "--gpus", "0.5")
	assert.Equal(t, []int{0}, first.devicesOf("job"))
	second.startHeld("job")
	assert.Equal(t, []int{1}, second.devicesOf("job"))
	second.submitShell("next", showDevices+" >$OUTSIDE/ran", "--gpus", "0.5")
	assert.Equal(t, store.Queued, second.get("next").Status)

	release()
	assert.Equal(t, "[0] PCI_BUS_ID\n", second.awaitFile(second.outside("ran")))
}

func TestDevicesAreChosenWithinTheSubmittersOwn(t *testing.T) {
	t.Parallel()
	host := gputest.New(t, 4)
	s := sandboxOn(t, host)
	s.setenv("CUDA_VISIBLE_DEVICES", "3,"+host.Devices[1].UUID)
	release := s.startHeld("first")
	assert.Equal(t, []int{3}, s.devicesOf("first"))
	s.submitShell("both", showDevices, "--gpus", "2")
	s.assertWaitsFor("both", "2 GPUs")
	s.exits(2, s.shellJob("three", "true", "--gpus", "3")...)
	release()
	assert.Equal(t, "[3,1] PCI_BUS_ID\n", s.ok("logs", "-f", "both"))

	s.setenv("CUDA_VISIBLE_DEVICES", "")
	assert.Contains(t, s.ok(s.shellJob("none", showDevices)...), "[]")
}

func TestCommandTakesOneGPUAndAManifestOnlyWhatItAsksFor(t *testing.T) {
	t.Parallel()
	s := sandboxOn(t, gputest.New(t, 2))
	r := s.exits(0, s.shellJob("typed", showDevices)...)
	assert.Equal(t, "[0] PCI_BUS_ID\n", r.stdout)
	assert.Contains(t, r.stderr, "using GPU 0 (NVIDIA A40)")

	r = s.exits(0, "run", "-f", s.write("job.yaml", `{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, metadata: {name: job},
  spec: {runtimeRef: {name: python}, trainer: {command: [printenv, CUDA_VISIBLE_DEVICES]}}}`))
	assert.Equal(t, "\n", r.stdout)
	assert.Contains(t, r.stderr, "asks for no GPU")

	r = s.exits(0, s.shellJob("declined", showDevices, "--gpus", "0")...)
	assert.Contains(t, r.stdout, "[]")
	assert.NotContains(t, r.stderr, "GPU")
}

func TestRecordKeepsTheDevicesAndThePeaks(t *testing.T) {
	t.Parallel()
	host := gputest.New(t, 1)
	s := sandboxOn(t, host)
	s.submitShell("job", `echo $$ >$OUTSIDE/pid; i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done; exec sleep 600`)
	host.SetUtilization(0, 87)
	host.Busy(0, s.awaitPID("pid"), 3<<30)
	s.eventually("the GPU has been sampled", func() bool { peak := s.get("job").Peak; return peak.GPUMemory > 0 && peak.GPUPercent > 0 })
	host.Free(0)
	s.ok("stop", "job")

	job, device := s.get("job"), host.Devices[0]
	assert.Equal(t, []store.GPU{{UUID: device.UUID, Name: device.Name, Driver: device.Driver}}, job.GPUs)
	assert.Equal(t, []int64{3 << 30, 87}, []int64{job.Peak.GPUMemory, int64(job.Peak.GPUPercent)})
	assert.Positive(t, job.Peak.CPUs)
	assert.Positive(t, job.Peak.Memory)
}

func TestBrokenDriverHoldsOnlyTheJobsThatNeedAGPU(t *testing.T) {
	t.Parallel()
	host := gputest.New(t, 1)
	s := sandboxOn(t, host)
	s.ok(s.shellJob("before", "true")...)
	host.Answer(9, "Driver/library version mismatch")
	s.submitShell("job", "true")

	assert.Contains(t, s.assertState("job", store.Queued, "WaitingForResources").Message, "version mismatch")
	s.ok(s.shellJob("plain", "true", "--gpus", "0")...)
}

func TestQueuedJobTakesADeviceThatWasConfiguredLater(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("config", "set", "gpus", "0")
	s.startHeld("first")
	s.submitShell("second", `echo $CUDA_VISIBLE_DEVICES`)
	s.assertWaitsFor("second", "1 GPU")
	s.ok("config", "set", "gpus", "1")
	assert.Equal(t, "1\n", s.ok("logs", "-f", "second"))
}

func TestADesktopLeavesTheOnlyDeviceFreeAndOtherProcessesCanBeIgnored(t *testing.T) {
	t.Parallel()
	host := gputest.New(t, 1)
	host.Drawing(0, 11, 700<<20, "[Not Found]")
	s := sandboxOn(t, host)
	assert.Equal(t, "[0] PCI_BUS_ID\n", s.ok(s.shellJob("first", showDevices)...))

	host.BusyWith(0, 12, 3<<30, "/usr/bin/ollama")
	s.submitShell("second", "true")
	assert.Contains(t, s.assertState("second", store.Queued, "WaitingForResources").Message, "process 12 (ollama)")
	s.ok("config", "set", "gpu-ignore", "ollama")
	s.ok("wait", "second")
}

func TestADeviceInExclusiveModeTakesOneShareAtATime(t *testing.T) {
	t.Parallel()
	host := gputest.New(t, 1)
	host.SetMode(0, "Exclusive_Process")
	s := sandboxOn(t, host)
	release := s.startHeld("first", "--gpus", "0.5")
	s.submitShell("second", "true", "--gpus", "0.5")
	s.assertWaitsFor("second", "0.5 GPUs")
	assert.Contains(t, s.exits(2, s.shellJob("pair", "true", "--nodes", "2")...).stderr, "EXCLUSIVE_PROCESS")
	release()
	s.ok("wait", "second")
}
