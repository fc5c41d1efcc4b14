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

// firstOf answers with the first page of the jobs that have a status, by rank, and their total.
func (s *Server) firstOf(r *http.Request, status store.Status) (object, error) {
	filter := store.Filter{Statuses: []store.Status{status}, InQueueOrder: true, Limit: pageSize}
	jobs, jobsErr := runner.Jobs(r.Context(), s.backend, filter)
	total, countErr := s.backend.Count(r.Context(), filter)
	return object{"jobs": jobs, "total": total}, errors.Join(jobsErr, countErr)
}

func (s *Server) describeQueue(r *http.Request) (any, error) {
	config, configErr := s.backend.Capacity(r.Context())
	active, activeErr := runner.Jobs(r.Context(), s.backend, store.Filter{Statuses: []store.Status{store.Preparing, store.Running}})
	queued, queuedErr := s.firstOf(r, store.Queued)
	suspended, suspendedErr := s.firstOf(r, store.Suspended)
	var reserved amount
	for _, job := range active {
		held := amount{job.Demand.MilliCPU, job.Demand.Memory}
		// Admission also counts a runtime class's overhead.
		if job.Control != nil {
			held = amount{job.Control.MilliCPU, job.Control.Memory}
		}
		reserved = amount{reserved.MilliCPU + held.MilliCPU, reserved.Memory + held.Memory}
	}
	return object{
		"offered": amount{config.MilliCPU, config.Memory}, "reserved": reserved, "active": active, "queued": queued, "suspended": suspended,
	}, errors.Join(configErr, activeErr, queuedErr, suspendedErr)
}

// describeGPUs is apart from the queue, since nvidia-smi can take seconds, or fail.
func (s *Server) describeGPUs(r *http.Request) (any, error) { return s.backend.GPUs(r.Context()) }
