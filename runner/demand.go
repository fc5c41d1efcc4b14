package runner

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"

	"handcar/runner/gpu"
	"handcar/runner/queue"
	"handcar/spec"
	"handcar/store"
)

// fitToHost works out what the job demands of this host. Manifests are written for clusters, so CPUs
// and memory are capped; a job would not work with fewer GPUs, so those are refused.
func (d *draft) fitToHost() error {
	job := &d.order.Job
	resources, nodes := &job.Resources, int64(job.Nodes)
	if resources.MilliCPU > d.config.MilliCPU/nodes {
		total := min(resources.MilliCPU, math.MaxInt64/nodes) * nodes
		d.notice(fmt.Sprintf("the job asks for %s and this host has %s; it gets those", queue.Count(total, "CPU"), queue.Count(d.config.MilliCPU, "CPU")))
		resources.MilliCPU = max(1, d.config.MilliCPU/nodes)
	}
	if resources.Memory > d.config.Memory/nodes {
		d.notice(fmt.Sprintf("the job asks for %s of memory and this host has %s; it gets that",
			humanize.IBytes(uint64(resources.Memory*nodes)), humanize.IBytes(uint64(d.config.Memory))))
		resources.Memory = d.config.Memory / nodes
	}
	d.record.Demand = store.Demand{Nodes: job.Nodes, MilliCPU: resources.MilliCPU * nodes, Memory: resources.Memory * nodes}
	if resources.MilliCPU == 0 {
		d.record.Demand.MilliCPU = 1000
	}
	return d.demandGPUs()
}

func (d *draft) demandGPUs() error {
	job, demand := &d.order.Job, &d.record.Demand
	resources := &job.Resources
	devices, err := gpu.Inventory(string(d.Home), d.config.GPUs)
	// Devices that were configured away, or that the driver cannot list, may still be there to hide.
	d.order.HostHasGPUs = len(devices) > 0 || d.config.GPUs != nil || err != nil
	if resources.MilliGPU == 0 && !resources.GPUIfAny {
		if len(devices) > 0 && !d.manifest.StatesGPUs() {
			d.notice("the job asks for no GPU and will see none; ask with --gpus 1, or nvidia.com/gpu under resourcesPerNode")
		}
		return nil
	}
	if err == nil {
		devices, err = gpu.Visible(devices, d.Environ)
	}
	if err != nil {
		return err
	}
	if resources.MilliGPU == 0 {
		if resources.MilliGPU = d.defaultGPUs(len(devices)); resources.MilliGPU == 0 {
			return nil
		}
	}
	demand.MilliGPU = resources.MilliGPU
	for _, device := range devices {
		demand.VisibleGPUs = append(demand.VisibleGPUs, device.Index)
	}
	if !queue.Fits(inQueue(d.record)) {
		return spec.Invalid("the job asks for %s, and %d can be used here; lower --gpus or nvidia.com/gpu, or check CUDA_VISIBLE_DEVICES and `handcar config`",
			queue.Count(demand.MilliGPU*int64(job.Nodes), "GPU"), len(devices))
	}
	if !gpu.Narrowed(d.Environ) {
		demand.VisibleGPUs = nil
	}
	return nil
}

// defaultGPUs is what each node gets, in thousandths, when the job states no resources.
func (d *draft) defaultGPUs(devices int) int64 {
	job := d.order.Job
	// A torch rank asks for the device numbered LOCAL_RANK, and fails if its node has fewer.
	switch byRank := job.Procs > 1 && job.Runtime.Policy == spec.PolicyTorch; {
	case devices == 0:
		return 0
	case byRank && job.Procs <= devices/job.Nodes:
		return int64(job.Procs) * queue.WholeGPU
	case byRank:
		d.notice(fmt.Sprintf("the job's %d ranks would each take a GPU, and %d can be used here, so it gets none; "+
			"ranks can share one as --nodes in place of --procs, or with --gpus 1 if the script allows for that", job.Nodes*job.Procs, devices))
		return 0
	case job.Nodes > devices:
		return max(1, queue.WholeGPU/int64(job.Nodes))
	}
	return queue.WholeGPU
}
