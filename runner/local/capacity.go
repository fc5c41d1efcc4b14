package local

import (
	"context"
	"slices"

	"handcar/runner"
	"handcar/runner/gpu"
	"handcar/runner/host"
)

// Capacity implements runner.Machine.
func (r *Runner) Capacity(context.Context) (host.Config, error) { return host.Read(r.Store.Reader) }

// GPUs implements runner.Machine.
func (r *Runner) GPUs(ctx context.Context) ([]runner.GPUState, error) {
	config, err := r.Capacity(ctx)
	if err != nil {
		return nil, err
	}
	devices, err := gpu.Inventory(string(r.Store.Home), config.GPUs)
	var percents map[string]int
	var processes []gpu.Process
	if err == nil && slices.ContainsFunc(devices, func(device gpu.Device) bool { return device.UUID != "" }) {
		if percents, err = gpu.Utilization(ctx); err == nil {
			processes, err = gpu.Processes(ctx)
		}
	}
	states := []runner.GPUState{}
	for _, device := range devices {
		state := runner.GPUState{Device: device}
		if percent, known := percents[device.UUID]; known {
			state.Percent = &percent
		}
		for _, process := range processes {
			if process.UUID == device.UUID {
				state.Processes++
				state.MemoryUsed += process.Memory
			}
		}
		states = append(states, state)
	}
	return states, err
}
