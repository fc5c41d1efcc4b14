package spec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
)

// Kubeflow Trainer 2.2 removed some fields of 2.0 and 2.1 without changing the apiVersion. This file
// rewrites each as it is read, so that everything else sees only the current API.

// The paths of those fields. A job's numProcPerNode remains, but no longer takes a word.
const (
	oldLabels            = "spec.labels"
	oldAnnotations       = "spec.annotations"
	oldSpecOverrides     = "spec.podSpecOverrides"
	oldTemplateOverrides = "spec.podTemplateOverrides"
	oldJobProcs          = "spec.trainer.numProcPerNode"
	oldRuntimeProcs      = "spec.mlPolicy.torch.numProcPerNode"
	oldElasticPolicy     = "spec.mlPolicy.torch.elasticPolicy"
)

// upgradedManager begins the manager of a patch that stands for an earlier field. That field's path follows.
const upgradedManager = notePrefix + "from-"

type podSpecOverride struct {
	TargetJobs           []targetJob `json:"targetJobs"`
	trainer.PodSpecPatch `json:",inline"`
}

type podTemplateOverride struct {
	TargetJobs               []targetJob `json:"targetJobs"`
	trainer.PodTemplatePatch `json:",inline"`
}

type targetJob struct {
	Name string `json:"name"`
}

type elasticPolicy struct {
	MinNodes    *int32 `json:"minNodes"`
	MaxNodes    *int32 `json:"maxNodes"`
	MaxRestarts *int32 `json:"maxRestarts"`
}

// earlierField is where decode puts a field that the object's own type does not have.
type earlierField struct {
	path   string
	target any
}

func findEarlier(fields []earlierField, path string) (reflect.Value, bool) {
	i := slices.IndexFunc(fields, func(field earlierField) bool { return field.path == path })
	if i < 0 {
		return reflect.Value{}, false
	}
	return reflect.ValueOf(fields[i].target).Elem(), true
}

// decodeJob reads a TrainJob of any release into m.
func decodeJob(document *yaml.Node, source string, m *Manifest) (err error) {
	var (
		set       metav1.ObjectMeta
		specs     []podSpecOverride
		templates []podTemplateOverride
		procs     string
	)
	m.origin, err = decode(document, source, &m.TrainJob, earlierField{oldLabels, &set.Labels}, earlierField{oldAnnotations, &set.Annotations},
		earlierField{oldSpecOverrides, &specs}, earlierField{oldTemplateOverrides, &templates}, earlierField{oldJobProcs, &procs})
	if err != nil {
		return err
	}
	if len(set.Labels) > 0 {
		m.addUpgradedPatch(oldLabels, trainer.JobSetTemplatePatch{Metadata: &metav1.ObjectMeta{Labels: set.Labels}})
	}
	if len(set.Annotations) > 0 {
		m.addUpgradedPatch(oldAnnotations, trainer.JobSetTemplatePatch{Metadata: &metav1.ObjectMeta{Annotations: set.Annotations}})
	}
	for i, override := range specs {
		if err := m.addOverride(itemPath(oldSpecOverrides, i), override.TargetJobs, trainer.PodTemplatePatch{Spec: &override.PodSpecPatch}); err != nil {
			return err
		}
	}
	for i, override := range templates {
		if err := m.addOverride(itemPath(oldTemplateOverrides, i), override.TargetJobs, override.PodTemplatePatch); err != nil {
			return err
		}
	}
	switch number, err := strconv.ParseInt(procs, 0, 32); {
	case err == nil:
		m.trainer().NumProcPerNode = new(int32(number))
	case slices.Contains(procsWords, procs):
		m.annotate(noteProcs, procs)
	case procs != "":
		return m.origin.invalid(oldJobProcs, "%q is not a whole number within range, auto, cpu or gpu; give one, or leave the field out", procs)
	}
	return nil
}

func (m *Manifest) addOverride(path string, targets []targetJob, pod trainer.PodTemplatePatch) error {
	if len(targets) == 0 {
		return m.origin.invalid(path+".targetJobs", "missing; name the steps to change, as in [{name: node}]")
	}
	set := &trainer.JobSetSpecPatch{}
	for _, target := range targets {
		job := &trainer.JobTemplatePatch{Spec: &trainer.JobSpecPatch{Template: pod.DeepCopy()}}
		set.ReplicatedJobs = append(set.ReplicatedJobs, trainer.ReplicatedJobPatch{Name: target.Name, Template: job})
	}
	m.addUpgradedPatch(path, trainer.JobSetTemplatePatch{Spec: set})
	return nil
}

// addUpgradedPatch has errors in the patch reported at the field that the user wrote.
func (m *Manifest) addUpgradedPatch(path string, set trainer.JobSetTemplatePatch) {
	if m.origin.flags == nil {
		m.origin.flags = map[string]string{}
	}
	m.origin.flags[itemPath(patchesPath, len(m.Spec.RuntimePatches))] = fmt.Sprintf("%s:%d: %s", m.origin.source, m.origin.lines[path], path)
	m.Spec.RuntimePatches = append(m.Spec.RuntimePatches, trainer.RuntimePatch{
		Manager: upgradedManager + path, TrainingRuntimeSpec: &trainer.TrainingRuntimeSpecPatch{Template: &set},
	})
}

// patchName is what a notice calls a patch.
func patchName(i int, patch trainer.RuntimePatch) string {
	if path, upgraded := strings.CutPrefix(patch.Manager, upgradedManager); upgraded {
		return path
	}
	return itemPath(patchesPath, i)
}

// decodeRuntime reads a runtime of any release.
func decodeRuntime(document *yaml.Node, source string, object *trainer.TrainingRuntime) (origin, error) {
	var (
		procs   string
		elastic elasticPolicy
	)
	o, err := decode(document, source, object, earlierField{oldRuntimeProcs, &procs}, earlierField{oldElasticPolicy, &elastic})
	if err != nil {
		return o, err
	}
	if procs != "" && procs != procsAuto {
		if _, err := parseProcs(procs); err != nil {
			return o, o.invalid(oldRuntimeProcs, "%v", err)
		}
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, noteProcs, procs)
	}
	// One host has no nodes to add, so an elastic job keeps its smallest size.
	if policy := object.Spec.MLPolicy; policy != nil {
		policy.NumNodes = cmp.Or(policy.NumNodes, elastic.MinNodes)
	}
	if set := &object.Spec.Template.Spec; elastic.MaxRestarts != nil && set.FailurePolicy == nil {
		set.FailurePolicy = &jobset.FailurePolicy{MaxRestarts: *elastic.MaxRestarts}
	}
	return o, nil
}

const (
	procsAuto = "auto"
	procsCPU  = "cpu"
)

var procsWords = []string{procsAuto, procsCPU, "gpu"}

// parseProcs checks a value of the annotation that keeps an earlier numProcPerNode.
func parseProcs(value string) (string, error) {
	if number, err := strconv.Atoi(value); !slices.Contains(procsWords, value) && (err != nil || number < 1 || number > maxProcs) {
		return "", fmt.Errorf("%q is not auto, cpu, gpu or a number from 1 to %d", value, maxProcs)
	}
	return value, nil
}

// applyProcsRule counts a torch node's processes by that annotation, where the job gives no number.
func (r *resolver) applyProcsRule() {
	if r.trainer.NumProcPerNode != nil || r.runtime.policy != PolicyTorch {
		return
	}
	rule := cmp.Or(r.m.Annotations[noteProcs], r.runtime.procsRule)
	if number, err := strconv.Atoi(rule); err == nil {
		r.job.Procs = number
	}
	// In every other case, the word says what Kubeflow now does unasked.
	if resources := r.job.Resources; rule == procsCPU && resources.MilliGPU > 0 {
		r.job.Procs = min(maxProcs, max(1, int((resources.MilliCPU+999)/1000)))
	}
}
