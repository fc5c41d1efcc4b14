package web

import (
	"errors"
	"net/http"

	"handcar/runner"
	"handcar/store"
)

// amount is CPUs and memory.
type amount struct {
	MilliCPU int64 `json:"milliCpu"`
	Memory   int64 `json:"memory"`
}

func (s *Server) describeQueue(r *http.Request) (any, error) {
	next := store.Filter{Statuses: []store.Status{store.Queued}, InQueueOrder: true, Limit: pageSize}
	config, configErr := s.backend.Capacity(r.Context())
	active, activeErr := runner.Jobs(r.Context(), s.backend, store.Filter{Statuses: []store.Status{store.Preparing, store.Running}})
	queued, queuedErr := runner.Jobs(r.Context(), s.backend, next)
	total, countErr := s.backend.Count(r.Context(), next)
	var reserved amount
	for _, job := range active {
		reserved.MilliCPU += job.Control.MilliCPU
		reserved.Memory += job.Control.Memory
	}
	return object{
		"offered": amount{config.MilliCPU, config.Memory}, "reserved": reserved, "active": active, "queued": queued, "queuedTotal": total,
	}, errors.Join(configErr, activeErr, queuedErr, countErr)
}

// describeGPUs is apart from the queue, since nvidia-smi can take seconds, or fail.
func (s *Server) describeGPUs(r *http.Request) (any, error) { return s.backend.GPUs(r.Context()) }
