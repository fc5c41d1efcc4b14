package spec

import (
	"maps"
	"slices"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
)

const (
	patchesPath = "spec.runtimePatches"
	maxPatches  = 16
)

// applyPatches takes the trainer's grace period from spec.runtimePatches. All else that a patch may
// set concerns pods.
func (r *resolver) applyPatches() error {
	o, patches := r.m.origin, r.m.Spec.RuntimePatches
	if len(patches) > maxPatches {
		return o.invalid(patchesPath, "%d patches are over the limit of %d; merge some", len(patches), maxPatches)
	}
	managers := map[string]bool{"": true}
	for i, patch := range patches {
		path, shown := itemPath(patchesPath, i), patchName(i, patch)
		if managers[patch.Manager] {
			return o.invalid(path+".manager", "%q is missing or used twice; give each patch its own, such as example.com/team", patch.Manager)
		}
		managers[patch.Manager] = true
		set := valueOf(valueOf(patch.TrainingRuntimeSpec).Template)
		r.noteClusterOnly(otherFields(shown, set, "spec")...)
		for j, job := range valueOf(set.Spec).ReplicatedJobs {
			at := itemPath(path+".trainingRuntimeSpec.template.spec.replicatedJobs", j)
			if err := r.patchStep(at, shown+"."+job.Name, job); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *resolver) patchStep(at, shown string, patch trainer.ReplicatedJobPatch) error {
	o := r.m.origin
	// Every runtime has both initializers here, and MPI's workers are always called node.
	containers := map[string]string{StepDataset: StepDataset, StepModel: StepModel}
	if r.runtime.policy == PolicyMPI {
		containers[nodeName] = nodeName
	}
	for _, s := range r.runtime.steps {
		containers[s.name] = s.container.Name
	}
	container, ok := containers[patch.Name]
	if !ok {
		return o.invalid(at+".name", "runtime %q has no step %q; %s", r.job.Runtime.Name, patch.Name, Suggest(patch.Name, slices.Collect(maps.Keys(containers))))
	}
	podTemplate := valueOf(valueOf(valueOf(patch.Template).Spec).Template)
	if valueOf(patch.Template).Metadata != nil || podTemplate.Metadata != nil {
		r.noteClusterOnly(shown + ".metadata")
	}
	pod, at := valueOf(podTemplate.Spec), at+".template.spec.template.spec"
	if len(pod.InitContainers) > 0 {
		return o.invalid(at+".initContainers", "step %q has no init containers; remove the patch", patch.Name)
	}
	for i, c := range pod.Containers {
		switch at := itemPath(at+".containers", i); {
		case c.Name != container:
			return o.invalid(at+".name", "step %q has no container %q; use %q", patch.Name, c.Name, container)
		case len(c.Env) > 0:
			return o.invalid(at+".env", "a patch cannot set variables; use spec.trainer.env or the initializer's env")
		}
		r.noteClusterOnly(otherFields(shown, c, "name")...)
	}
	if patch.Name != r.runtime.steps[roleTrainer].name {
		r.noteClusterOnly(otherFields(shown, pod, "containers")...)
		return nil
	}
	r.noteClusterOnly(otherFields(shown, pod, "containers", "terminationGracePeriodSeconds")...)
	return setSeconds(o, at+".terminationGracePeriodSeconds", &r.job.Grace, pod.TerminationGracePeriodSeconds)
}
