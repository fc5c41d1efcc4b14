package kube

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"handcar/initializer"
	"handcar/runner/launch"
	"handcar/runner/prepare"
	"handcar/spec"
	"handcar/spec/secret"
)

// maxFunction keeps a function within what Linux allows for one variable.
const maxFunction = 120 << 10

// Admit refuses by name each setting that cannot take effect on a cluster.
func (c *Cluster) Admit(_ context.Context, prepared *prepare.Job) error {
	job, batch := prepared.Config.Job, prepared.Batch
	if len(batch.Bundle.Sweeps) > 0 {
		return spec.Invalid("an OptimizationJob cannot go to a cluster, where no controller runs it; send each trial with `handcar run --cluster`")
	}
	if prepared.CodeOnly = true; len(job.Slurm) > 0 {
		prepared.Notice("the job's Slurm options have no effect on Kubernetes")
	}
	if batch.Rerun != nil {
		batch.Rerun.Relock = true // the platform of this machine does not matter
	}
	for _, rule := range []struct {
		broken      bool
		what, avoid string
	}{
		{job.Python.BaseEnv != "", "--base-env, a folder on this machine,", "name an image that has its packages with --image, or list them with --with or -r"},
		{job.InPlace, "--in-place", "drop it, and the nodes get a copy of the project"},
		{job.Offline, "--offline", "drop it, since the nodes fetch their own packages and files"},
		{job.PrepareOnly, "--prepare-only", "drop it, since nothing is cached there; --dry-run checks the job"},
		{job.From != nil, "--from", "upload those outputs, and name them with --model or --dataset"},
		{len(job.Share) > 0, "--share, a path on this machine,", "upload its files, and name them with --model or --dataset"},
		{len(job.After) > 0, "--after", "run `handcar wait` for that job first, and then this one"},
		{job.Priority != 0, "--priority", "set priorityClassName in a runtime, or give your queue's label with -l"},
		{len(job.Metrics) > 0, "--metric", "append JSON lines to $HANDCAR_METRICS, or report through Kubeflow's status protocol"},
		{job.Resources.MilliGPU%1000 != 0, "a share of a GPU", "give --gpus a whole number"},
		{job.Procs > 1 && job.Runtime.Policy != spec.PolicyTorch, "--procs, for any runtime but torch's,", "use more nodes with --nodes"},
		{job.Runtime.Policy == spec.PolicyMPI, "an MPI job", "its workers start over SSH, without the code; build an image with it, and use kubectl"},
		{job.Nodes > 1 && launch.LacksAccelerateShape(job.Command), "`accelerate launch` on several nodes, each of which would train alone,",
			"run its script with --runtime torch-distributed, which starts it through torchrun"},
		{len(job.Function) > maxFunction, "a function of over 120 KiB", "move most of it into a module of the project"},
	} {
		if rule.broken {
			return spec.Invalid("%s cannot go to a cluster; %s", rule.what, rule.avoid)
		}
	}
	initializers := job.Initializers()
	for _, step := range slices.Sorted(maps.Keys(initializers)) {
		init := initializers[step]
		if scheme, _ := initializer.SchemeOf(init.URI); len(init.Command) == 0 && !scheme.OnCluster {
			return spec.Invalid("the %s %q cannot be fetched by the cluster; upload it, and name it by one of %s, or mount a volume that has it in a runtime",
				prepare.KindOf(step), secret.PublicURL(init.URI), initializer.RemoteForms())
		}
	}
	if len(initializers) > 0 && c.size != nil && c.size.IsZero() {
		return spec.Invalid("--storage 0 leaves the dataset and the model no volume to lie in; give a size such as 20Gi")
	}
	for _, key := range slices.Sorted(maps.Keys(job.Labels)) {
		if len(validation.IsValidLabelValue(job.Labels[key])) > 0 {
			return spec.Invalid("the label %s=%q cannot go to a cluster; use up to 63 letters, digits and inner -, _ or dots", key, job.Labels[key])
		}
	}
	if longest := longestName(job); len(job.Name) > longest {
		return spec.Invalid("the name %q is too long for the names of this job's pods; give --name one of up to %d characters", job.Name, longest)
	}
	return nil
}

// longestName keeps within JobSet's rule for NAME-STEP-0-INDEX-RANDOM. Trainer would accept a longer
// one, and the job would then never start.
func longestName(job spec.Job) int {
	longest := len(spec.NodeStep(job.Nodes - 1))
	for step := range job.Initializers() {
		longest = max(longest, len(step+"-0"))
	}
	return validation.DNS1035LabelMaxLength - len("-") - longest - len("-0-abcde")
}

// nameOf gives the job a name, if it has none, with enough digits that no second try is needed.
func nameOf(job spec.Job, manifest *spec.Manifest) string {
	if job.Name != "" {
		return job.Name
	}
	name := manifest.GenerateName(2)
	end := strings.LastIndexByte(name, '-')
	return strings.TrimRight(name[:min(end, longestName(job)-len(name[end:]))], "-") + name[end:]
}
