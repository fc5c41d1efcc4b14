package local

import (
	"handcar/runner/host"
	"handcar/runner/prepare"
	"handcar/runner/queue"
	"handcar/store"
)

// statedThreads is the thread count that is known at submit: a rerun's is its parent's, since the count
// can change a sum's rounding, and any other job's is its CPU request. 0 leaves the count open.
func statedThreads(j *prepare.Job) int {
	if again := j.Batch.Rerun; again != nil && again.Flags.CPUs == "" {
		return again.Parent.Threads
	}
	return int((j.Config.Job.Resources.MilliCPU + 999) / 1000)
}

// shareCores gives a trial its thread count, unless it has one.
func (a *admission) shareCores(job *store.Job) error {
	sweep, err := a.SweepOf(*job)
	if sweep != nil && job.Threads == 0 {
		job.Threads = trialThreads(*sweep, job.Demand, a.config, len(a.devices))
	}
	return err
}

// trialThreads divides the host's cores among as many trials as can run side by side, so that all of a
// sweep's trials have the same count. It is 0 where they run one at a time.
func trialThreads(sweep store.Sweep, demand store.Demand, config host.Config, gpus int) int {
	nodes := int64(demand.Nodes)
	together := config.MilliCPU / max(1, demand.MilliCPU)
	for _, limit := range []int{sweep.NumTrials, sweep.Parallel} {
		if limit > 0 {
			together = min(together, int64(limit))
		}
	}
	if demand.Memory > 0 {
		together = min(together, config.Memory/demand.Memory)
	}
	if demand.VisibleGPUs != nil {
		gpus = len(demand.VisibleGPUs)
	}
	if demand.MilliGPU > 0 {
		together = min(together, int64(gpus)*queue.WholeGPU/(demand.MilliGPU*nodes))
	}
	if together <= 1 {
		return 0
	}
	return int(max(1, config.MilliCPU/1000/together/nodes))
}
