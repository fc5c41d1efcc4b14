package gpu_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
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
	gpu.SetSystemRoot(t, t.TempDir())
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

func survey(t *testing.T) gpu.Survey {
	s, err := gpu.TakeSurvey(t.Context())
	require.NoError(t, err)
	return s
}

func noneOurs(int) bool { return false }

func TestADeviceIsBusyByTheTypeAndUseOfItsProcesses(t *testing.T) {
	host := install(t, 1)
	obstacle := func(ignored ...string) string { return survey(t).Obstacle(host.Devices[0], false, noneOurs, ignored) }
	host.BusyWith(0, 10, 260<<20, "/usr/libexec/some-remote-desktop")
	host.Drawing(0, 11, 900<<20, "/usr/bin/cosmic-comp --flag=a,b")
	host.Drawing(0, 12, 0, "[Not Found]")
	host.SetUtilization(0, 20)
	assert.Empty(t, obstacle())

	host.SetUtilization(0, 95)
	assert.Equal(t, "GPU 0 has process 11 (cosmic-comp)", obstacle())
	assert.Empty(t, survey(t).Obstacle(host.Devices[0], true, noneOurs, nil), "the load is our own job's")
	host.SetUtilization(0, 0)

	host.Drawing(0, 13, 6<<30, "/sim/python3")
	host.BusyWith(0, 14, 600<<20, "[Not Found]")
	host.BusyWith(0, 15, 0, "/usr/bin/chrome")
	assert.Equal(t, "GPU 0 has process 13 (python3)", obstacle())
	assert.Equal(t, "GPU 0 has process 14", obstacle("python3"))
	assert.Equal(t, "GPU 0 has process 15 (chrome)", obstacle("python3", "14"))
	assert.Empty(t, obstacle("all"))
}

func TestComputeModesLimitWhoMayUseADevice(t *testing.T) {
	host := install(t, 4)
	for index, mode := range []string{"Default", "Exclusive_Process", "Exclusive_Process", "Prohibited"} {
		host.SetMode(index, mode)
	}
	host.Busy(1, 10, 100<<20)
	host.BusyWith(2, 11, 30<<20, "nvidia-cuda-mps-server")
	s := survey(t)
	for index, want := range []string{"", "GPU 1 has process 10 (python3)", "", "GPU 3 is in the compute mode PROHIBITED"} {
		assert.Equal(t, want, s.Obstacle(host.Devices[index], false, noneOurs, nil))
		assert.Equal(t, index == 1, s.Exclusive(host.Devices[index]))
	}
}

func TestAJetsonIsADeviceThoughItTellsLittle(t *testing.T) {
	host := install(t, 1)
	host.Answer(0, "0, 36baf986-26a8-5222-9d8b-823b8d219ea6, [N/A], 540.4.0, Orin (nvgpu)")
	devices := inventory(t, t.TempDir(), nil)
	assert.Equal(t, []int{0}, visible(t, devices, "GPU-36baf986"))
	for code, output := range map[int]string{0: "[N/A], [N/A], [N/A], [N/A]", 3: "Not Supported"} {
		host.Answer(code, output)
		assert.Empty(t, survey(t).Obstacle(devices[0], false, noneOurs, nil))
	}
}

func TestALeftOverDriverIsNoFaultOnAHostWithOnlyAMDsCard(t *testing.T) {
	install(t, 1).Answer(9, "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.")
	root := t.TempDir()
	gpu.SetSystemRoot(t, root)
	add := func(files fstest.MapFS) { require.NoError(t, os.CopyFS(root, files)) }
	add(fstest.MapFS{"dev/kfd": {}, "sys/bus/pci/devices/a/vendor": {Data: []byte("0x1002\n")}, "sys/bus/pci/devices/a/class": {Data: []byte("0x030000\n")}})
	assert.True(t, gpu.OnlyAMD())
	assert.Empty(t, inventory(t, t.TempDir(), nil))

	add(fstest.MapFS{"sys/bus/pci/devices/b/vendor": {Data: []byte("0x10de\n")}, "sys/bus/pci/devices/b/class": {Data: []byte("0x030200\n")}})
	_, err := gpu.Inventory(t.TempDir(), nil)
	assert.ErrorContains(t, err, "driver is not working", "beside an integrated Radeon, NVIDIA's card is the one that the user wants")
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
