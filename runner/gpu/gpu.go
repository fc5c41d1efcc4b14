// Package gpu finds the host's NVIDIA devices, says who uses them, and claims them host-wide.
// What it knows of them comes from nvidia-smi; without that program the host has no devices, and no
// process is started. Which device a job gets is for the queue to decide.
package gpu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Device is one GPU.
type Device struct {
	// Index is nvidia-smi's, and CUDA's under CUDA_DEVICE_ORDER=PCI_BUS_ID.
	Index int `json:"index"`
	// UUID is empty for a device that is configured but was not detected.
	UUID string `json:"uuid,omitempty"`
	Name string `json:"name,omitempty"`
	// Memory is in bytes, or 0 where the device has none of its own.
	Memory int64  `json:"memory,omitempty"`
	Driver string `json:"driver,omitempty"`

	// amongOthers says that the configuration leaves out some of the host's devices.
	amongOthers bool
}

// Inventory returns the devices that jobs may use. A non-nil configured lists their indexes, and
// holds whatever detection finds.
func Inventory(home string, configured []int) ([]Device, error) {
	if configured != nil && len(configured) == 0 {
		return nil, nil
	}
	detected, err := detect(home)
	if configured == nil {
		return detected, err
	}
	leftOut := slices.ContainsFunc(detected, func(d Device) bool { return !slices.Contains(configured, d.Index) })
	var devices []Device
	for _, index := range slices.Compact(slices.Sorted(slices.Values(configured))) {
		device := Device{Index: index}
		if i := slices.IndexFunc(detected, func(d Device) bool { return d.Index == index }); i >= 0 {
			device = detected[i]
		}
		device.amongOthers = leftOut
		devices = append(devices, device)
	}
	return devices, nil
}

// detection is what the home remembers, since nvidia-smi can take seconds.
type detection struct {
	View    string   `json:"view"`
	Devices []Device `json:"devices"`
}

func detect(home string) ([]Device, error) {
	smi, ok := findSMI()
	if !ok {
		return nil, nil
	}
	file := filepath.Join(home, "gpus.json")
	view, viewErr := currentView(smi)
	var known detection
	if data, err := os.ReadFile(file); err == nil && json.Unmarshal(data, &known) == nil && viewErr == nil && known.View == view {
		return known.Devices, nil
	}

	rows, err := query(context.Background(), "gpu", "index", "uuid", "memory.total", "driver_version", "name")
	if err != nil && OnlyAMD() {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%w; to run without GPUs: handcar config set gpus none", err)
	}
	var devices []Device
	for _, row := range rows {
		index, err := strconv.Atoi(row[0])
		// A UUID need not begin with GPU-, and a Jetson's does not. What the driver cannot tell stands in brackets.
		if err != nil || strings.HasPrefix(row[1], "[") {
			return nil, fmt.Errorf("the NVIDIA driver cannot identify a device: nvidia-smi printed %q", strings.Join(row, ", "))
		}
		devices = append(devices, Device{Index: index, UUID: row[1], Memory: mebibytes(row[2]), Driver: row[3], Name: row[4]})
	}
	if data, err := json.Marshal(detection{view, devices}); err == nil && len(devices) > 0 {
		// A failed or torn write does not parse, and only costs another detection.
		_ = os.WriteFile(file, data, 0o600)
	}
	return devices, nil
}

// currentView names all that decides which devices are seen, and under which indexes: the boot, the
// driver, and the container or Slurm allocation, which each number their own devices from 0.
func currentView(smi string) (string, error) {
	boot, bootErr := bootID()
	host, hostErr := os.Hostname()
	program, statErr := os.Stat(smi)
	if err := errors.Join(bootErr, hostErr, statErr); err != nil {
		return "", err
	}
	return fmt.Sprintf("%q", []string{
		boot, host, smi, program.ModTime().UTC().String(), os.Getenv("NVIDIA_VISIBLE_DEVICES"), os.Getenv("SLURM_JOB_ID"),
	}), nil
}
