package web

import (
	"errors"
	"net/http"
	"slices"

	"handcar/runner/gpu"
	"handcar/store"
)

// amount is CPUs and memory.
type amount struct {
	MilliCPU int64 `json:"milliCpu"`
	Memory   int64 `json:"memory"`
}

func (s *Server) describeQueue(*http.Request) (any, error) {
	next := store.Filter{Statuses: []store.Status{store.Queued}, InQueueOrder: true, Limit: pageSize}
	config, configErr := s.runner.Config()
	active, activeErr := s.runner.Jobs(store.Filter{Statuses: []store.Status{store.Preparing, store.Running}})
	queued, queuedErr := s.runner.Jobs(next)
	total, countErr := s.runner.Count(next)
	var reserved amount
	for _, job := range active {
		reserved.MilliCPU += job.Control.MilliCPU
		reserved.Memory += job.Control.Memory
	}
	return object{
		"offered": amount{config.MilliCPU, config.Memory}, "reserved": reserved, "active": active, "queued": queued, "queuedTotal": total,
	}, errors.Join(configErr, activeErr, queuedErr, countErr)
}

// gpuState is a device, and its use by anyone's work.
type gpuState struct {
	gpu.Device
	// Percent is null where the driver does not say.
	Percent    *int  `json:"percent"`
	Processes  int   `json:"processes"`
	MemoryUsed int64 `json:"memoryUsed"`
}

// describeGPUs is apart from the queue, since nvidia-smi can take seconds, or fail.
func (s *Server) describeGPUs(r *http.Request) (any, error) {
	config, err := s.runner.Config()
	if err != nil {
		return nil, err
	}
	devices, err := gpu.Inventory(string(s.runner.Home), config.GPUs)
	var percents map[string]int
	var processes []gpu.Process
	if err == nil && slices.ContainsFunc(devices, func(device gpu.Device) bool { return device.UUID != "" }) {
		if percents, err = gpu.Utilization(r.Context()); err == nil {
			processes, err = gpu.Processes(r.Context())
		}
	}
	states := []gpuState{}
	for _, device := range devices {
		state := gpuState{Device: device}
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
