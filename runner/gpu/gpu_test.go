package gpu_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/gpu"
	"handcar/runner/gpu/gputest"
	"handcar/spec"
)

func install(t *testing.T, devices int) *gputest.Host {
	host := gputest.New(t, devices)
	t.Setenv("PATH", host.Path())
	return host
}

func inventory(t *testing.T, home string, configured []int) []gpu.Device {
	t.Helper()
	devices, err := gpu.Inventory(home, configured)
	require.NoError(t, err)
	return devices
}

func TestDetectionIsRememberedUntilTheViewChangesOrTheFileIsDamaged(t *testing.T) {
	host, home := install(t, 2), t.TempDir()
	assert.Equal(t, host.Devices, inventory(t, home, nil))
	assert.Equal(t, host.Devices, inventory(t, home, nil))
	assert.Equal(t, 1, host.Calls())

	t.Setenv("SLURM_JOB_ID", "another")
	inventory(t, home, nil)
	assert.Equal(t, 2, host.Calls())

	require.NoError(t, os.Truncate(filepath.Join(home, "gpus.json"), 20))
	assert.Equal(t, host.Devices, inventory(t, home, nil))
}

func TestConfiguredIndexesOverrideDetection(t *testing.T) {
	host := install(t, 2)
	assert.Empty(t, inventory(t, t.TempDir(), []int{}))
	assert.Zero(t, host.Calls())

	devices := inventory(t, t.TempDir(), []int{5, 1, 1})
	require.Equal(t, []int{1, 5}, indexes(devices))
	assert.Equal(t, []string{host.Devices[1].UUID, ""}, []string{devices[0].UUID, devices[1].UUID})

	install(t, 0)
	assert.Empty(t, inventory(t, t.TempDir(), nil))
	assert.Equal(t, []gpu.Device{{Index: 0}, {Index: 1}}, inventory(t, t.TempDir(), []int{0, 1}))
}

func TestABrokenDriverIsAnErrorThatSaysSo(t *testing.T) {
	install(t, 1).Answer(18, "Failed to initialize NVML: Driver/library version mismatch")
	_, err := gpu.Inventory(t.TempDir(), nil)
	assert.ErrorContains(t, err, "driver is not working")
	assert.ErrorContains(t, err, "version mismatch")
	_, err = gpu.Processes(t.Context())
	assert.ErrorContains(t, err, "version mismatch")
}

func TestWarningsAndMissingFiguresAreTolerated(t *testing.T) {
	host := install(t, 1)
	host.Answer(14, "0, GPU-1, [N/A], 580.95.05, NVIDIA GB10, rev 2\r\nWARNING: infoROM is corrupted at gpu 0000:0B:00.0")
	assert.Equal(t, []gpu.Device{{UUID: "GPU-1", Driver: "580.95.05", Name: "NVIDIA GB10, rev 2"}}, inventory(t, t.TempDir(), nil))

	host.Answer(0, "GPU-1, [N/A]\nGPU-2, 7")
	percent, err := gpu.Utilization(t.Context())
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"GPU-2": 7}, percent)
}

func TestAStuckDriverTimesOut(t *testing.T) {
	host := install(t, 1)
	require.NoError(t, os.WriteFile(filepath.Join(host.Dir, "nvidia-smi"), []byte("#!/bin/sh\nexec sleep 600\n"), 0o755))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := gpu.Processes(ctx)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestOnlyComputeWorkMakesADeviceBusy(t *testing.T) {
	host := install(t, 2)
	host.BusyWith(0, 10, 30<<20, "nvidia-cuda-mps-server")
	host.BusyWith(0, 11, 200<<20, "/usr/libexec/gnome-remote-desktop-daemon")
	host.BusyWith(0, 12, 90<<20, "/usr/share/code/code --type=gpu-process --field-trial-handle=3,i,1")
	host.Busy(1, 4242, 512<<20)
	host.SetUtilization(1, 85)

	processes, err := gpu.Processes(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []gpu.Process{{UUID: host.Devices[1].UUID, PID: 4242, Memory: 512 << 20}}, processes)
	percent, err := gpu.Utilization(t.Context())
	require.NoError(t, err)
	assert.Equal(t, map[string]int{host.Devices[0].UUID: 0, host.Devices[1].UUID: 85}, percent)

	host.Free(1)
	processes, err = gpu.Processes(t.Context())
	require.NoError(t, err)
	assert.Empty(t, processes)
}

func indexes(devices []gpu.Device) (all []int) {
	for _, d := range devices {
		all = append(all, d.Index)
	}
	return all
}

func visible(t *testing.T, devices []gpu.Device, list string) []int {
	t.Helper()
	devices, err := gpu.Visible(devices, []string{"CUDA_VISIBLE_DEVICES=" + list})
	require.NoError(t, err)
	return indexes(devices)
}

func TestVisibleDevicesFollowCUDAsRules(t *testing.T) {
	devices := []gpu.Device{{Index: 0, UUID: "GPU-aa1"}, {Index: 1, UUID: "GPU-aa2"}, {Index: 2, UUID: "GPU-bb1"}}
	for list, want := range map[string][]int{
		"": nil, "-1": nil, "NoDevFiles": nil, "2,1": {2, 1}, "0, 2,": {0, 2}, "0,2,-1,1": {0, 2}, "0,7,1": {0},
		"GPU-b,GPU-aa1": {2, 0}, "GPU-b,GPU-aa,1": {2}, "GPU-c,GPU-b": nil,
	} {
		assert.Equal(t, want, visible(t, devices, list), list)
	}
	all, err := gpu.Visible(devices, nil)
	require.NoError(t, err)
	assert.Equal(t, devices, all)
}

func TestADeviceThatTheConfigurationLeavesOutDoesNotEndTheList(t *testing.T) {
	host := install(t, 4)
	devices := inventory(t, t.TempDir(), []int{1, 2})
	assert.Equal(t, []int{2, 1}, visible(t, devices, "3,0,2,1"))
	assert.Equal(t, []int{1}, visible(t, devices, host.Devices[0].UUID+","+host.Devices[1].UUID))
}

func TestListsThatCannotBeHonouredAreRefused(t *testing.T) {
	devices := []gpu.Device{{Index: 0, Name: "NVIDIA T4"}, {Index: 1, Name: "NVIDIA A40"}}
	for want, environ := range map[string][]string{
		"MIG":       {"CUDA_VISIBLE_DEVICES=MIG-1234"},
		"twice":     {"CUDA_VISIBLE_DEVICES=0,0"},
		"ambiguous": {"CUDA_VISIBLE_DEVICES=0", "CUDA_DEVICE_ORDER=FASTEST_FIRST"},
	} {
		_, err := gpu.Visible(devices, environ)
		assert.ErrorContains(t, err, want)
		assert.ErrorAs(t, err, new(*spec.InputError))
	}
}
