package kube

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"handcar/runner/launch"
	"handcar/runner/prepare"
	"handcar/spec"
)

// The images of Kubeflow Trainer v2.3.0.
const (
	torchVersion     = "2.13.0"
	torchImage       = "pytorch/pytorch:" + torchVersion + "-cuda13.0-cudnn9-runtime"
	initializerImage = "ghcr.io/kubeflow/trainer/"
	initializerTag   = ":v2.3.0"
)

const (
	// workspaceVolume has the name that Trainer demands of an initializer's volume.
	workspaceVolume = "initializer"
	defaultStorage  = "20Gi"
)

// runtime makes the job a runtime of its own from the one that it names, and completes the TrainJob.
// A stock runtime has no volume or initializer steps, and would restart a failed node six times.
func (b *builder) runtime(job *trainer.TrainJob) (*trainer.TrainingRuntime, *corev1.PersistentVolumeClaim, error) {
	var named trainer.TrainingRuntime
	if err := json.Unmarshal(b.Job.Runtime.Manifest, &named); err != nil {
		return nil, nil, err
	}
	own := &trainer.TrainingRuntime{TypeMeta: trainerType(trainer.TrainingRuntimeKind), ObjectMeta: b.partMeta(), Spec: named.Spec}
	own.Labels[frameworkKey] = b.Job.Runtime.Framework
	if own.Spec.MLPolicy == nil {
		own.Spec.MLPolicy = &trainer.MLPolicy{}
	}
	// As on this machine, the nodes' own torchrun must find the others under a runtime with no policy too.
	if b.Job.Runtime.Policy == spec.PolicyNone && b.Job.Nodes > 1 && launch.NeedsPort(b.Job) {
		own.Spec.MLPolicy.Torch, job.Spec.Trainer.NumProcPerNode = &trainer.TorchMLPolicySource{}, new(int32(1))
	}
	set := &own.Spec.Template.Spec
	if set.FailurePolicy == nil {
		set.FailurePolicy = &jobset.FailurePolicy{}
	}
	set.FailurePolicy.MaxRestarts = int32(b.Job.Retries)
	steps := map[string]jobset.ReplicatedJob{}
	for _, step := range set.ReplicatedJobs {
		steps[step.Template.Labels[roleKey]] = step
	}
	node := steps["trainer"]
	claim, err := b.claim(set, podOf(&node))
	if err != nil {
		return nil, nil, err
	}
	image := b.completeNode(&node, job.Spec.Trainer)

	set.ReplicatedJobs, node.DependsOn = nil, nil
	asked, initializers := job.Spec.Initializer, b.Job.Initializers()
	job.Spec.Initializer = nil
	for _, name := range slices.Sorted(maps.Keys(initializers)) {
		step, stated := steps[name]
		if !stated {
			step = stepBeside(node, name)
		}
		step.Name, step.DependsOn = name, nil
		b.completeInitializer(&step, initializers[name], image, asked, job)
		set.ReplicatedJobs = append(set.ReplicatedJobs, step)
		node.DependsOn = append(node.DependsOn, jobset.DependsOn{Name: name, Status: jobset.DependencyComplete})
	}
	set.ReplicatedJobs = append(set.ReplicatedJobs, node)
	for i := range set.ReplicatedJobs {
		b.equip(&set.ReplicatedJobs[i], claim)
	}
	return own, claim, checkPatches(job, set)
}

// checkPatches refuses a patch for a step that the job lacks. Trainer would admit the job, and never start it.
func checkPatches(job *trainer.TrainJob, set *jobset.JobSetSpec) error {
	for _, patch := range job.Spec.RuntimePatches {
		runtime := patch.TrainingRuntimeSpec
		if runtime == nil || runtime.Template == nil || runtime.Template.Spec == nil {
			continue
		}
		for _, patched := range runtime.Template.Spec.ReplicatedJobs {
			if !slices.ContainsFunc(set.ReplicatedJobs, func(step jobset.ReplicatedJob) bool { return step.Name == patched.Name }) {
				return spec.Invalid("spec.runtimePatches: %s patches the step %q, which this job does not have; remove that part", patch.Manager, patched.Name)
			}
		}
	}
	return nil
}

func podOf(step *jobset.ReplicatedJob) *corev1.PodSpec { return &step.Template.Spec.Template.Spec }

// stepBeside returns an initializer's step that may run where the nodes do, as the same user.
func stepBeside(node jobset.ReplicatedJob, name string) (step jobset.ReplicatedJob) {
	like := podOf(&node)
	step.Template.Labels = map[string]string{roleKey: name}
	*podOf(&step) = corev1.PodSpec{
		Containers:   []corev1.Container{{Name: name, SecurityContext: like.Containers[0].SecurityContext}},
		NodeSelector: like.NodeSelector, Tolerations: like.Tolerations, ImagePullSecrets: like.ImagePullSecrets,
		ServiceAccountName: like.ServiceAccountName, SecurityContext: like.SecurityContext,
	}
	return step
}

// completeNode moves the command and the variables into the TrainJob, and returns the nodes' image.
func (b *builder) completeNode(step *jobset.ReplicatedJob, job *trainer.Trainer) (image string) {
	pod := podOf(step)
	c := &pod.Containers[0]
	job.Command = []string{"python3", payloadDir + "/node.py"}
	job.Env, job.Args = b.trainerContainer(slices.Concat(c.Env, job.Env))
	if job.Image != nil {
		c.Image, job.Image = *job.Image, nil
	}
	c.Image = b.image(c.Image)
	c.Command, c.Args, c.Env, c.EnvFrom = nil, nil, nil, nil
	step.Template.Spec.ActiveDeadlineSeconds = nil // the TrainJob has it
	pod.TerminationGracePeriodSeconds = new(int64(b.Job.Grace.Seconds()))
	// A container's own 64 MB are too few for a data loader's workers.
	if mountAt(c, "/dev/shm") < 0 {
		mount(pod, "handcar-shm", "/dev/shm", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}})
	}
	return c.Image
}

// image prefers one that the user stated, then Kubeflow's if that spares the download of torch.
func (b *builder) image(stated string) string {
	plain := "python:" + b.Packages.Python
	image := cmp.Or(b.Image, stated)
	if image == "" && b.Job.Python.Version == "" && slices.Contains(b.Packages.Requirements, "torch=="+torchVersion) {
		image = torchImage
	}
	if image = cmp.Or(image, plain); image != plain {
		b.notice("the nodes run the Python of the image %s; the packages are locked for Python %s", image, b.Packages.Python)
	}
	return image
}

func (b *builder) completeInitializer(step *jobset.ReplicatedJob, init spec.Initializer, nodeImage string, asked *trainer.Initializer, job *trainer.TrainJob) {
	c := &podOf(step).Containers[0]
	asWritten := c.Env
	if asked != nil && step.Name == spec.StepDataset && asked.Dataset != nil {
		asWritten = slices.Concat(asWritten, asked.Dataset.Env)
	} else if asked != nil && step.Name == spec.StepModel && asked.Model != nil {
		asWritten = slices.Concat(asWritten, asked.Model.Env)
	}
	c.EnvFrom = nil
	if c.Env, c.Args = b.initializerContainer(step.Name, init, asWritten); len(init.Command) > 0 {
		c.Image, c.Command = cmp.Or(c.Image, nodeImage), []string{"python3", payloadDir + "/node.py"}
		return
	}
	c.Image = cmp.Or(c.Image, initializerImage+step.Name+initializerTag)
	c.Command = []string{"python3", "-u", payloadDir + "/fetch.py", string(prepare.KindOf(step.Name))}

	// The URI stands in the TrainJob, where Kubeflow's tools look for it, unless it holds a credential.
	own := &trainer.DatasetInitializer{}
	if i := slices.IndexFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == storageURI && v.ValueFrom == nil }); i >= 0 {
		own.StorageUri = new(c.Env[i].Value)
		c.Env = slices.Delete(c.Env, i, i+1)
	}
	if job.Spec.Initializer == nil {
		job.Spec.Initializer = &trainer.Initializer{}
	}
	if step.Name == spec.StepModel {
		job.Spec.Initializer.Model = (*trainer.ModelInitializer)(own)
	} else {
		job.Spec.Initializer.Dataset = own
	}
}

// equip gives a step the workspace and the payload, and leaves all retrying to the JobSet.
func (b *builder) equip(step *jobset.ReplicatedJob, claim *corev1.PersistentVolumeClaim) {
	pod := podOf(step)
	step.Replicas, step.Template.Spec.BackoffLimit, pod.RestartPolicy = 1, new(int32(0)), corev1.RestartPolicyNever
	step.Template.Spec.CompletionMode = new(batchv1.IndexedCompletion)
	// As process 1, a program with no handler would not end on SIGTERM.
	if pod.ShareProcessNamespace == nil && !pod.HostPID {
		pod.ShareProcessNamespace = new(true)
	}
	c := &pod.Containers[0]
	if i := mountAt(c, workspace); i >= 0 {
		name := c.VolumeMounts[i].Name
		c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == name })
		pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == name })
	}
	space := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	if claim != nil {
		space = corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
	}
	mount(pod, workspaceVolume, workspace, space)
	mount(pod, "handcar", payloadDir, corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: partName(b.Job.Name)}},
	})
}

func mountAt(c *corev1.Container, folder string) int {
	return slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == folder })
}

func mount(pod *corev1.PodSpec, name, folder string, source corev1.VolumeSource) {
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: folder})
}

// claim returns the claim for /workspace, or nil for a job that was given no storage. It belongs to
// the TrainJob: one of JobSet's own would go, with the outputs, when Trainer enforces a deadline.
func (b *builder) claim(set *jobset.JobSetSpec, node *corev1.PodSpec) (*corev1.PersistentVolumeClaim, error) {
	claim := &corev1.PersistentVolumeClaim{TypeMeta: coreType("PersistentVolumeClaim"), ObjectMeta: b.partMeta()}
	if i := mountAt(&node.Containers[0], workspace); i >= 0 {
		name := node.Containers[0].VolumeMounts[i].Name
		if slices.ContainsFunc(node.Volumes, func(v corev1.Volume) bool { return v.Name == name && v.EmptyDir == nil }) {
			return nil, spec.Invalid("runtime %s mounts the volume %q at /workspace, which must be the job's alone; mount it under that, or elsewhere, such as /data",
				b.Job.Runtime.Name, name)
		}
		claim.Spec = takeTemplate(set, name)
	}
	if b.size != nil && b.size.IsZero() {
		b.notice("with --storage 0, what the job writes is gone when its pods end")
		return nil, nil
	}
	if b.size != nil {
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: *b.size}
	} else if claim.Spec.Resources.Requests == nil {
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(defaultStorage)}
	}
	if b.StorageClass != "" {
		claim.Spec.StorageClassName = &b.StorageClass
	}
	if b.Job.Nodes > 1 {
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
		if claim.Spec.StorageClassName == nil {
			b.notice("the nodes share one volume, so the default storage class must offer ReadWriteMany; --storage-class names another")
		}
	} else if claim.Spec.AccessModes == nil {
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	}
	b.notice("outputs stay in the volume claim %s (%s), under output/ and code/, until the job is deleted", claim.Name, claim.Spec.Resources.Requests.Storage())
	return claim, nil
}

// takeTemplate removes a claim's template from the runtime, and returns what it asked for.
func takeTemplate(set *jobset.JobSetSpec, name string) (asked corev1.PersistentVolumeClaimSpec) {
	for i := range set.VolumeClaimPolicies {
		policy := &set.VolumeClaimPolicies[i]
		if j := slices.IndexFunc(policy.Templates, func(t corev1.PersistentVolumeClaim) bool { return t.Name == name }); j >= 0 {
			asked = policy.Templates[j].Spec
			policy.Templates = slices.Delete(policy.Templates, j, j+1)
		}
	}
	set.VolumeClaimPolicies = slices.DeleteFunc(set.VolumeClaimPolicies, func(p jobset.VolumeClaimPolicy) bool { return len(p.Templates) == 0 })
	return asked
}
