package gpu

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Desktops, browsers and video encoders hold a compute context all day. Their size tells them from work.
const (
	// smallCompute is above the size of a bare context on a desktop's card.
	smallCompute = 512 << 20
	// smallGraphics applies to a process that also draws. A simulator that trains holds more.
	smallGraphics = 2 << 30
)

// Process is a process with a compute context on a device.
type Process struct {
	UUID string `json:"uuid"`
	// PID is 0 where the driver withholds it. In a container it may be the host's number for the process.
	PID int `json:"pid"`
	// Program is the name of its file, or empty where the driver cannot find that.
	Program string `json:"program,omitempty"`
	// Memory is in bytes, or 0 where the driver withholds it.
	Memory int64 `json:"memory"`
	// Small says that it holds too little to be at work, for a process of its type.
	Small bool `json:"small,omitempty"`
}

func (p Process) String() string {
	if p.Program == "" {
		return fmt.Sprintf("process %d", p.PID)
	}
	return fmt.Sprintf("process %d (%s)", p.PID, p.Program)
}

// Processes lists the processes on all devices, whoever started them.
func Processes(ctx context.Context) ([]Process, error) {
	rows, err := query(ctx, "compute-apps", "gpu_uuid", "pid", "used_memory", "process_name")
	if errors.Is(err, errUnsupported) {
		return nil, nil
	}
	var processes []Process
	for _, row := range rows {
		pid, _ := strconv.Atoi(row[1])
		p := Process{UUID: row[0], PID: pid, Memory: mebibytes(row[2])}
		// Some programs put their arguments in their name, and those may hold a credential.
		if program, _, _ := strings.Cut(row[3], " -"); !strings.HasPrefix(program, "[") {
			p.Program = filepath.Base(program)
		}
		p.Small = p.Memory > 0 && p.Memory < smallCompute
		processes = append(processes, p)
	}
	// Only the full report gives a process's type. It is slow, so it is read only when the type matters.
	typeMatters := func(p Process) bool { return !p.Small && p.Memory < smallGraphics }
	if slices.ContainsFunc(processes, typeMatters) {
		drawing := drawingPIDs(ctx)
		for i, p := range processes {
			processes[i].Small = p.Small || typeMatters(p) && drawing[p.PID]
		}
	}
	return processes, err
}

// drawingPIDs returns the processes whose type, such as C+G, includes graphics. Without an answer none does.
func drawingPIDs(ctx context.Context) map[int]bool {
	var report struct {
		Processes []struct {
			PID  string `xml:"pid"`
			Type string `xml:"type"`
		} `xml:"gpu>processes>process_info"`
	}
	output, _ := runSMI(ctx, "-q", "-x")
	_ = xml.Unmarshal([]byte(output), &report)
	drawing := map[int]bool{}
	for _, p := range report.Processes {
		if pid, err := strconv.Atoi(p.PID); err == nil && strings.Contains(p.Type, "G") {
			drawing[pid] = true
		}
	}
	return drawing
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

// busyPercent is the utilization from which even a small process counts as work.
const busyPercent = 50

// Survey is the use of the host's devices at one moment.
type Survey struct {
	processes []Process
	percent   map[string]int
	// modes holds each device's compute mode in lower case, by UUID.
	modes map[string]string
}

// TakeSurvey asks the driver.
func TakeSurvey(ctx context.Context) (s Survey, err error) {
	modes := make(chan map[string]string, 1)
	go func() {
		found := map[string]string{}
		rows, _ := query(ctx, "gpu", "uuid", "compute_mode") // a device that does not tell has the default
		for _, row := range rows {
			found[row[0]] = strings.ToLower(row[1])
		}
		modes <- found
	}()
	s.processes, err = Processes(ctx)
	if slices.ContainsFunc(s.processes, func(p Process) bool { return p.Small }) {
		s.percent, _ = Utilization(ctx) // a device that does not tell counts as idle
	}
	s.modes = <-modes
	return s, err
}

// Exclusive reports whether a device takes only one process at a time. Where that one is NVIDIA's MPS
// server, any number work through it.
func (s Survey) Exclusive(d Device) bool {
	return s.modes[d.UUID] == "exclusive_process" &&
		!slices.ContainsFunc(s.processes, func(p Process) bool { return p.UUID == d.UUID && p.Program == "nvidia-cuda-mps-server" })
}

// Obstacle says what keeps a job off a device, or returns "". runsOurs says that a job of the caller's is
// on it already, and isOurs whether a process belongs to such a job. ignored holds the names and IDs of
// processes that never count, or "all".
func (s Survey) Obstacle(d Device, runsOurs bool, isOurs func(pid int) bool, ignored []string) string {
	if s.modes[d.UUID] == "prohibited" {
		return fmt.Sprintf("GPU %d is in the compute mode PROHIBITED", d.Index)
	}
	smallCounts := s.Exclusive(d) || !runsOurs && s.percent[d.UUID] >= busyPercent
	var largest *Process
	for _, p := range s.processes {
		isIgnored := slices.ContainsFunc(ignored, func(name string) bool { return name == "all" || name == p.Program || name == strconv.Itoa(p.PID) })
		counts := p.UUID == d.UUID && (!p.Small || smallCounts) && !isIgnored && (!runsOurs || !isOurs(p.PID))
		if counts && (largest == nil || p.Memory > largest.Memory) {
			largest = &p
		}
	}
	if largest == nil {
		return ""
	}
	return fmt.Sprintf("GPU %d has %s", d.Index, largest)
}
