// Package gputest provides a stand-in nvidia-smi for tests.
//
//	host := gputest.New(t, 4)
//	t.Setenv("PATH", host.Path())
//	host.Busy(1, 4242, 512<<20)
//
// Each Host has UUIDs of its own, so tests that run side by side do not contend for claims.
package gputest

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"handcar/runner/gpu"
)

//go:embed nvidia-smi.sh
var script string

// Host is a set of stand-in GPUs. Changes show at once in every process that has Dir on its PATH.
type Host struct {
	// Dir holds the program nvidia-smi.
	Dir     string
	Devices []gpu.Device

	t           testing.TB
	utilization map[int]int
	modes       map[int]string
	work        []work
}

type work struct {
	index, pid    int
	memory        int64
	program, kind string
}

// New returns a host with idle devices, indexed from 0.
func New(t testing.TB, devices int) *Host {
	t.Helper()
	h := &Host{Dir: t.TempDir(), t: t, utilization: map[int]int{}, modes: map[int]string{}}
	for index := range devices {
		var id [16]byte
		rand.Read(id[:])
		uuid := fmt.Sprintf("GPU-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
		h.Devices = append(h.Devices, gpu.Device{Index: index, UUID: uuid, Name: "NVIDIA A40", Memory: 46068 << 20, Driver: "550.90.12"})
		t.Cleanup(func() { os.Remove(gpu.ClaimFile(uuid)) })
	}
	// A fork while the program is open for writing would make running it fail as a busy text file.
	syscall.ForkLock.RLock()
	err := os.WriteFile(filepath.Join(h.Dir, "nvidia-smi"), []byte(script), 0o755)
	syscall.ForkLock.RUnlock()
	require.NoError(t, err)
	h.write("calls", "")
	h.publish()
	if devices == 0 {
		h.Answer(6, "No devices were found")
	}
	return h
}

// Path is this process's PATH with the stand-in first.
func (h *Host) Path() string { return h.Dir + ":" + os.Getenv("PATH") }

// Busy lists a Python process as computing on a device, with memory in bytes.
func (h *Host) Busy(index, pid int, memory int64) { h.BusyWith(index, pid, memory, "/usr/bin/python3") }

// BusyWith is Busy for a named program.
func (h *Host) BusyWith(index, pid int, memory int64, program string) {
	h.work = append(h.work, work{index, pid, memory, program, "C"})
	h.publish()
}

// Drawing lists a process of the type C+G, as a desktop's programs are.
func (h *Host) Drawing(index, pid int, memory int64, program string) {
	h.work = append(h.work, work{index, pid, memory, program, "C+G"})
	h.publish()
}

// SetMode sets a device's compute mode: Default, Exclusive_Process or Prohibited.
func (h *Host) SetMode(index int, mode string) {
	h.modes[index] = mode
	h.publish()
}

// Free ends all work on a device.
func (h *Host) Free(index int) {
	h.work = slices.DeleteFunc(h.work, func(w work) bool { return w.index == index })
	h.publish()
}

// SetUtilization sets the percentage that a device reports.
func (h *Host) SetUtilization(index, percent int) {
	h.utilization[index] = percent
	h.publish()
}

// Answer makes every later call print output and exit with code, as a broken driver does with 9.
func (h *Host) Answer(code int, output string) {
	h.write("answer", fmt.Sprintf("%d\n%s\n", code, output))
}

// Calls is the number of times that nvidia-smi has run.
func (h *Host) Calls() int {
	calls, err := os.ReadFile(filepath.Join(h.Dir, "calls"))
	require.NoError(h.t, err)
	return strings.Count(string(calls), "\n")
}

// publish writes the tables that the program selects its columns from.
func (h *Host) publish() {
	devices := "index\tuuid\tname\tmemory.total\tdriver_version\tutilization.gpu\tcompute_mode\n"
	for _, d := range h.Devices {
		devices += fmt.Sprintf("%d\t%s\t%s\t%d\t%s\t%d\t%s\n", d.Index, d.UUID, d.Name, d.Memory>>20, d.Driver, h.utilization[d.Index], cmp.Or(h.modes[d.Index], "Default"))
	}
	h.write("gpu", devices)
	apps := "gpu_uuid\tpid\tprocess_name\tused_memory\n"
	for _, w := range h.work {
		apps += fmt.Sprintf("%s\t%d\t%s\t%d\n", h.Devices[w.index].UUID, w.pid, w.program, w.memory>>20)
	}
	h.write("compute-apps", apps)
	report := `<?xml version="1.0" ?>` + "\n" + `<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">` + "\n<nvidia_smi_log>"
	for _, d := range h.Devices {
		report += "<gpu><uuid>" + d.UUID + "</uuid><processes>"
		for _, w := range h.work {
			if w.index == d.Index {
				report += fmt.Sprintf("<process_info><pid>%d</pid><type>%s</type></process_info>", w.pid, w.kind)
			}
		}
		report += "</processes></gpu>"
	}
	h.write("report", report+"</nvidia_smi_log>\n")
}

func (h *Host) write(name, content string) {
	path := filepath.Join(h.Dir, name)
	require.NoError(h.t, os.WriteFile(path+".new", []byte(content), 0o644))
	require.NoError(h.t, os.Rename(path+".new", path))
}
