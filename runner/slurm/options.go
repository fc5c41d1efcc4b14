package slurm

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"handcar/spec"
)

// reserved are the options that Handcar must choose itself, with what to use instead.
var reserved = []struct{ names, instead string }{
	{"nodes", "use --nodes"},
	{"ntasks ntasks-per-node tasks-per-node ntasks-per-gpu ntasks-per-core ntasks-per-socket", "use --nodes and --procs"},
	{"cpus-per-task cpus-per-gpu", "use --cpus"},
	{"job-name", "use --name"},
	{"array", "use `handcar sweep`"},
	{"output error open-mode input", "`handcar logs` shows the job's output"},
	{"export export-file get-user-env", "use -e"},
	{"clusters", "name that cluster's login node"},
	{"chdir wrap wait test-only parsable quiet help usage version kill-on-invalid-dep", "leave it out"},
}

// sbatchOptions are those that the job asks for. Its own --slurm options come last, and so win.
func sbatchOptions(job spec.Job) ([]string, error) {
	resources := job.Resources
	switch {
	case resources.MilliGPU%1000 != 0:
		return nil, spec.Invalid("Slurm gives out whole GPUs; ask for --gpus 1, or for a share that the cluster defines, as in --gpus 0 --slurm gres=shard:1")
	case job.Runtime.Policy == spec.PolicyMPI && job.Nodes > 1:
		return nil, spec.Invalid("on Slurm, Handcar runs MPI on one node only; use --nodes 1 with --procs")
	}
	options := []string{fmt.Sprint("--nodes=", job.Nodes), "--ntasks-per-node=1", fmt.Sprint("--cpus-per-task=", CPUsPerNode(job))}
	if resources.Memory > 0 && !passes(job, "mem", "mem-per-cpu", "mem-per-gpu") {
		options = append(options, fmt.Sprintf("--mem=%dM", (max(resources.Memory, resources.MemoryLimit)+1<<20-1)>>20))
	}
	if resources.MilliGPU > 0 && !passesGPUs(job) {
		options = append(options, fmt.Sprint("--gres=gpu:", resources.MilliGPU/1000))
	}
	if job.Deadline > 0 {
		options = append(options, fmt.Sprint("--time=", int64((timeLimit(job)+time.Minute-1)/time.Minute)))
	}
	if (job.Retries > 0 || len(job.ResumeArgs) > 0) && !passes(job, "no-requeue") {
		options = append(options, "--requeue")
	}
	for _, option := range job.Slurm {
		if err := checkOption(option); err != nil {
			return nil, err
		}
		options = append(options, "--"+strings.TrimLeft(option, "-"))
	}
	return options, nil
}

func checkOption(option string) error {
	name := spec.SettingName(option)
	if len(name) < 2 || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return spec.Invalid("--slurm %q: write one of sbatch's long options, as in --slurm partition=gpu", option)
	}
	for _, group := range reserved {
		// sbatch also takes the beginning of a name.
		if slices.ContainsFunc(strings.Fields(group.names), func(full string) bool { return strings.HasPrefix(full, name) }) {
			return spec.Invalid("--slurm %s: Handcar cannot pass that on; %s", name, group.instead)
		}
	}
	return nil
}

func passes(job spec.Job, names ...string) bool {
	return slices.ContainsFunc(job.Slurm, func(option string) bool { return slices.Contains(names, spec.SettingName(option)) })
}

func passesGPUs(job spec.Job) bool {
	return passes(job, "gres", "gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket")
}

// CPUsPerNode is what the job asks for, or else one for each process.
func CPUsPerNode(job spec.Job) int {
	if milli := job.Resources.MilliCPU; milli > 0 {
		return int((milli + 999) / 1000)
	}
	return max(1, job.Procs, int(job.Resources.MilliGPU/1000))
}

// timeToEnd is how long before Slurm's limit a trainer is told to end: its grace period, and time to tidy up.
func timeToEnd(job spec.Job) time.Duration { return job.Grace + 10*time.Second }

// timeLimit is the deadline, so that one which equals a partition's limit fits. The grace period then lies inside
// it. Only a deadline that this would more than halve gets a longer limit.
func timeLimit(job spec.Job) time.Duration {
	return max(job.Deadline, min(job.Deadline, timeToEnd(job))+timeToEnd(job))
}

// withDependencies makes the job wait for these Slurm jobs, besides any that its own options name.
func withDependencies(options, ids []string) []string {
	if len(ids) == 0 {
		return options
	}
	const option = "--dependency="
	dependency := option + "afterok:" + strings.Join(ids, ":")
	for _, given := range options {
		if own, found := strings.CutPrefix(given, option); found {
			dependency += "," + own
		}
	}
	// Handcar ends such a job itself, and can say why.
	return append(without(options, option), dependency, "--kill-on-invalid-dep=no")
}

func notices(job spec.Job) (notices []string) {
	if len(job.ClusterOnly) > 0 {
		notices = append(notices, "these have a meaning only on Kubernetes, and no effect on Slurm: "+strings.Join(job.ClusterOnly, ", "))
	}
	if job.Resources.GPUIfAny && !passesGPUs(job) {
		notices = append(notices, "the job asks Slurm for no GPU; ask with --gpus 1, or silence this with --gpus 0")
	}
	if job.Resources.MilliGPU > 0 && passesGPUs(job) {
		notices = append(notices, "the job gets the GPUs that its --slurm option names, in place of those of --gpus")
	}
	if job.Priority != 0 {
		notices = append(notices, "--priority only orders the jobs' preparation; Slurm has its own, which --slurm nice=N lowers")
	}
	return notices
}
