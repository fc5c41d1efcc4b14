package spec

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Drop removes a setting, named as its flag is. SETTING=ENTRY removes one variable, label or entry of a list.
func (m *Manifest) Drop(setting string) error {
	name := SettingName(setting)
	_, entry, _ := strings.Cut(setting, "=")
	had := m.droppable()
	drop, has := had[name]
	switch {
	case len(had) == 0:
		return Invalid("--drop %s: the job has no setting to drop", name)
	case !has:
		return Invalid("--drop %s: the job has no such setting; it has %s", name, strings.Join(slices.Sorted(maps.Keys(had)), ", "))
	case !drop(entry):
		entry, _, _ = strings.Cut(entry, "=") // what follows may be a credential
		return Invalid("--drop %s=%s: the job's %[1]s has no such entry; `--drop %[1]s` drops all of it", name, entry)
	}
	return nil
}

// SettingName is the name of the flag that an argument of Drop speaks of.
func SettingName(setting string) string {
	name, _, _ := strings.Cut(strings.TrimLeft(setting, "-"), "=")
	return name
}

// ShapesPackages reports whether dropping the setting changes what a job installs.
func ShapesPackages(setting string) bool {
	return slices.Contains([]string{noteBaseEnv, notePython, noteWith, noteRequirements, noteExtra, noteGroup}, notePrefix+SettingName(setting))
}

// dropper removes one entry of a setting, or with "" all of it, and reports whether that was there.
type dropper func(entry string) bool

// droppable returns the settings that the manifest has.
func (m *Manifest) droppable() map[string]dropper {
	had, node := map[string]dropper{}, m.trainer()
	whole := func(name string, has bool, drop func()) {
		if has {
			had[name] = func(entry string) bool { drop(); return entry == "" }
		}
	}
	whole("deadline", m.Spec.ActiveDeadlineSeconds != 0, func() { m.Spec.ActiveDeadlineSeconds = 0 })
	whole("nodes", node.NumNodes != nil, func() { node.NumNodes = nil })
	whole("procs", node.NumProcPerNode != nil || m.Annotations[noteProcs] != "", func() {
		node.NumProcPerNode = nil
		delete(m.Annotations, noteProcs)
	})
	whole("dataset", m.initializer(StepDataset) != nil, func() { m.Spec.Initializer.Dataset = nil })
	whole("model", m.initializer(StepModel) != nil, func() { m.Spec.Initializer.Model = nil })
	for name, resource := range map[string]corev1.ResourceName{"cpus": cpu, "memory": memory, "gpus": "nvidia.com/gpu"} {
		whole(name, m.statesResource(resource), func() { m.dropResource(resource) })
	}
	if len(node.Env) > 0 {
		had["env"] = func(entry string) bool {
			return dropEntries(&node.Env, entry, func(v corev1.EnvVar) bool { return v.Name == entry })
		}
	}
	if len(m.Labels) > 0 {
		had["label"] = func(entry string) bool {
			before := len(m.Labels)
			maps.DeleteFunc(m.Labels, func(key, _ string) bool { return entry == "" || key == entry })
			return len(m.Labels) < before
		}
	}
	for key := range m.Annotations {
		// The excepted ones say what the job is, or go with a setting above.
		if name, ours := strings.CutPrefix(key, notePrefix); ours && !slices.Contains([]string{noteScript, noteFunction, noteProject, noteGPUIfAny, noteProcs}, key) {
			had[name] = func(entry string) bool { return m.dropNote(key, entry) }
		}
	}
	return had
}

func (m *Manifest) dropNote(key, entry string) bool {
	entries := lines(m.Annotations[key])
	found := dropEntries(&entries, entry, func(line string) bool { return line == entry || packageName(line) == packageName(entry) })
	if m.Annotations[key] = strings.Join(entries, "\n"); len(entries) == 0 {
		delete(m.Annotations, key)
	}
	return found || entry == ""
}

func dropEntries[T any](list *[]T, entry string, matches func(T) bool) bool {
	before := len(*list)
	*list = slices.DeleteFunc(*list, func(item T) bool { return entry == "" || matches(item) })
	return len(*list) < before
}

// dropResource gives a job that then states no resources a GPU where there is one, as `run` does.
func (m *Manifest) dropResource(name corev1.ResourceName) {
	block := m.trainer().ResourcesPerNode
	for _, list := range []corev1.ResourceList{block.Requests, block.Limits} {
		maps.DeleteFunc(list, func(other corev1.ResourceName, _ resource.Quantity) bool {
			return resourceKind(other) == resourceKind(name)
		})
	}
	if len(block.Requests)+len(block.Limits) == 0 {
		m.trainer().ResourcesPerNode = nil
		m.annotate(noteGPUIfAny, "true")
	}
}
