package local

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"strings"

	"github.com/dustin/go-humanize"

	"handcar/runner"
	"handcar/runner/gpu"
	"handcar/runner/prepare"
	"handcar/runner/queue"
	"handcar/runner/slurm"
	"handcar/spec"
	"handcar/store"
)

// Admit implements prepare.Target.
func (r *Runner) Admit(ctx context.Context, j *prepare.Job) error {
	// A sweep's further trials train where its others do.
	if again := j.Batch.Rerun; again != nil && again.Parent.Slurm != nil && again.Parent.Slurm.Cluster.Bin != "" && (again.Retry != nil || again.Next != nil) {
		return slurm.Admit(ctx, again.Parent.Slurm.Cluster, j)
	}
	job := j.Config.Job
	if len(job.Slurm) > 0 {
		j.Notice("the job's Slurm options have no effect here; they need --on " + slurm.Scheme)
	}
	if len(job.ClusterOnly) > 0 {
		j.Notice("these have a meaning only on a cluster, and no effect here: " + strings.Join(job.ClusterOnly, ", "))
	}
	if job.PrepareOnly {
		j.Record.Demand = store.Demand{Nodes: job.Nodes, MilliCPU: 1000}
	} else if err := fitToHost(j); err != nil {
		return err
	}
	if j.Batch.Rerun == nil {
		return nil
	}
	parent := j.Batch.Rerun.Parent
	if here := runtime.GOOS + "/" + runtime.GOARCH; here != parent.Host.Platform {
		j.Notice(fmt.Sprintf("this machine is %s; the recorded job ran on %s", here, parent.Host.Platform))
	}
	if len(parent.GPUs) > 0 && j.Record.Demand.MilliGPU == 0 && !job.PrepareOnly {
		j.Notice("this job gets no GPU; the recorded one ran on " + runner.DescribeGPUs(parent.GPUs))
	}
	return nil
}

// Secret implements prepare.Target. This machine has no Secrets but the home's.
func (r *Runner) Secret(context.Context, *prepare.Job, spec.ID) (spec.Secret, bool, error) {
	return spec.Secret{}, false, nil
}

// fitToHost works out what the job demands of this host. Manifests are written for clusters, so CPUs
// and memory are capped; a job would not work with fewer GPUs, so those are refused.
func fitToHost(j *prepare.Job) error {
	job := &j.Config.Job
	resources, nodes := &job.Resources, int64(job.Nodes)
	if resources.MilliCPU > j.Batch.Host.MilliCPU/nodes {
		total := min(resources.MilliCPU, math.MaxInt64/nodes) * nodes
		j.Notice(fmt.Sprintf("the job asks for %s and this host has %s; it gets those", queue.Count(total, "CPU"), queue.Count(j.Batch.Host.MilliCPU, "CPU")))
		resources.MilliCPU = max(1, j.Batch.Host.MilliCPU/nodes)
	}
	if resources.Memory > j.Batch.Host.Memory/nodes {
		j.Notice(fmt.Sprintf("the job asks for %s of memory and this host has %s; it gets that",
			humanize.IBytes(uint64(resources.Memory*nodes)), humanize.IBytes(uint64(j.Batch.Host.Memory))))
		resources.Memory = j.Batch.Host.Memory / nodes
	}
	j.Record.Demand = store.Demand{Nodes: job.Nodes, MilliCPU: resources.MilliCPU * nodes, Memory: resources.Memory * nodes}
	if resources.MilliCPU == 0 {
		j.Record.Demand.MilliCPU = 1000
	}
	return demandGPUs(j)
}

func demandGPUs(j *prepare.Job) error {
	job, demand := &j.Config.Job, &j.Record.Demand
	resources := &job.Resources
	devices, err := gpu.Inventory(string(j.Batch.Store.Home), j.Batch.Host.GPUs)
	// Devices that were configured away, or that the driver cannot list, may still be there to hide.
	j.Config.HostHasGPUs = len(devices) > 0 || (j.Batch.Host.GPUs != nil || err != nil) && !gpu.OnlyAMD()
	if resources.MilliGPU == 0 && !resources.GPUIfAny {
		if len(devices) > 0 && !j.Manifest.StatesGPUs() {
			j.Notice("the job asks for no GPU and will see none; ask with --gpus 1, or nvidia.com/gpu under resourcesPerNode")
		}
		return nil
	}
	if err == nil {
		devices, err = gpu.Visible(devices, j.Config.Environ)
	}
	if err != nil {
		return err
	}
	if resources.MilliGPU == 0 {
		if resources.MilliGPU = defaultGPUs(j, len(devices)); resources.MilliGPU == 0 {
			return nil
		}
	}
	demand.MilliGPU = resources.MilliGPU
	for _, device := range devices {
		demand.VisibleGPUs = append(demand.VisibleGPUs, device.Index)
	}
	if !queue.Fits(inQueue(j.Record)) {
		return spec.Invalid("the job asks for %s, and %d can be used here; lower --gpus or nvidia.com/gpu, or check CUDA_VISIBLE_DEVICES and `handcar config`",
			queue.Count(demand.MilliGPU*int64(job.Nodes), "GPU"), len(devices))
	}
	if demand.MilliGPU < queue.WholeGPU && job.Nodes > len(devices) {
		if err := checkNodesCanShare(inQueue(j.Record), devices); err != nil {
			return err
		}
	}
	if !gpu.Narrowed(j.Config.Environ) {
		demand.VisibleGPUs = nil
	}
	return nil
}

// defaultGPUs is what each node gets, in thousandths, when the job states no resources.
func defaultGPUs(j *prepare.Job, devices int) int64 {
	job := j.Config.Job
	// A torch rank asks for the device numbered LOCAL_RANK, and fails if its node has fewer.
	switch byRank := job.Procs > 1 && job.Runtime.Policy == spec.PolicyTorch; {
	case devices == 0:
		return 0
	case byRank && job.Procs <= devices/job.Nodes:
		return int64(job.Procs) * queue.WholeGPU
	case byRank:
		j.Notice(fmt.Sprintf("the job's %d ranks would each take a GPU, and %d can be used here, so it gets none; "+
			"ranks can share one as --nodes in place of --procs, or with --gpus 1 if the script allows for that", job.Nodes*job.Procs, devices))
		return 0
	case job.Nodes > devices:
		return max(1, queue.WholeGPU/int64(job.Nodes))
	}
	return queue.WholeGPU
}

// checkNodesCanShare refuses a job whose nodes could run only by sharing a device that takes one process.
func checkNodesCanShare(job queue.Job, devices []gpu.Device) error {
	survey, _ := gpu.TakeSurvey(context.Background()) // admission reports a driver that fails
	var exclusive []int
	for _, device := range devices {
		if survey.Exclusive(device) {
			exclusive = append(exclusive, device.Index)
		}
	}
	if queue.FitsWhereExclusive(job, exclusive) {
		return nil
	}
	return spec.Invalid("the job's %d nodes would share a GPU, and GPU %d is in the compute mode EXCLUSIVE_PROCESS, which allows one process; use fewer nodes, or --gpus 0",
		job.Nodes, exclusive[0])
}
