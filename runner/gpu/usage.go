package gpu

import (
	"context"
	"path/filepath"
	"strconv"
	"strings"
)

// Process is compute work on a device.
type Process struct {
	UUID string `json:"uuid"`
	// PID is 0 where the driver withholds it. In a container it may be the host's number for the process.
	PID int `json:"pid"`
	// Memory is in bytes, or 0 where the driver withholds it.
	Memory int64 `json:"memory"`
}

// Processes lists the compute work on all devices, whoever started it.
func Processes(ctx context.Context) ([]Process, error) {
	rows, err := query(ctx, "compute-apps", "gpu_uuid", "pid", "used_memory", "process_name")
	var processes []Process
	for _, row := range rows {
		if !isHelper(row[3]) {
			pid, _ := strconv.Atoi(row[1])
			processes = append(processes, Process{UUID: row[0], PID: pid, Memory: mebibytes(row[2])})
		}
	}
	return processes, err
}

// isHelper recognises programs that hold a compute context all day without computing. Counting them
// would keep a workstation's only GPU busy for ever.
func isHelper(commandLine string) bool {
	program, _, _ := strings.Cut(commandLine, " -")
	switch filepath.Base(program) {
	case "nvidia-cuda-mps-server", "Xorg", "Xwayland", "gnome-shell", "kwin_wayland", "kwin_x11",
		"gnome-remote-desktop-daemon", "snapd-desktop-integration", "nautilus", "ptyxis",
		"chrome", "chromium", "firefox", "nxnode.bin", "dcvagent", "rustdesk", "sunshine":
		return true
	}
	// Browsers and editors built on Chromium.
	return strings.Contains(commandLine, " --type=gpu-process")
}

// Utilization gives, by UUID, the percentage of the last sample period in which each device ran a
// kernel. Devices that do not report it are left out.
func Utilization(ctx context.Context) (map[string]int, error) {
	rows, err := query(ctx, "gpu", "uuid", "utilization.gpu")
	percent := map[string]int{}
	for _, row := range rows {
		if n, err := strconv.Atoi(row[1]); err == nil {
			percent[row[0]] = n
		}
	}
	return percent, err
}
