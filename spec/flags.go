package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Flags holds the flags of `run` as typed. An empty field was not given.
type Flags struct {
	Namespace, Name, Runtime, Python, BaseEnv, IndexStrategy, Dataset, Model string
	Nodes, Procs, GPUs, CPUs, Memory                                         string
	Deadline, Grace, Retries, Priority, ResumeArgs, Project                  string

	With, Requirements, IndexURLs, FindLinks, Extras, Groups []string
	From, Exclude, Share, Slurm                              []string
	Ignore, Env, Labels, After, Metrics                      []string

	Offline, Refresh, InPlace, Suspend, PrepareOnly bool

	defaults     *Flags
	defaultsFile string
}

// Apply writes the flags into m, over what it had, then fills what is still unset from the
// project's defaults. What needs the rest of the job to judge is left to Resolve, whose errors name
// the flag too.
func (f Flags) Apply(m *Manifest) error {
	if m.origin.flags == nil {
		m.origin.flags = map[string]string{}
	}
	if err := (&flagWriter{m: m}).write(f); err != nil || f.defaults == nil {
		return err
	}
	return (&flagWriter{m: m, defaultsFile: f.defaultsFile}).write(*f.defaults)
}

// flagWriter writes flags into a manifest and keeps the first error.
type flagWriter struct {
	m *Manifest
	// defaultsFile is set when the values are a project's defaults, which yield to what m states.
	defaultsFile string
	err          error
}

func (w *flagWriter) write(f Flags) error {
	m, stated := w.m, valueOf(w.m.Spec.Trainer)
	w.set("-n", "metadata.namespace", f.Namespace, false, into(&m.Namespace, parseText))
	w.set("--name", "metadata.name", f.Name, false, into(&m.Name, parseText))
	_, runtimeByFlag := m.origin.flags["spec.runtimeRef"]
	w.set("--runtime", "spec.runtimeRef", f.Runtime, runtimeByFlag || !m.eitherKind && m.Spec.RuntimeRef.Name != "", m.setRuntime)
	w.set("--nodes", "spec.trainer.numNodes", f.Nodes, stated.NumNodes != nil, count(&m.trainer().NumNodes, maxNodes))
	w.set("--procs", "spec.trainer.numProcPerNode", f.Procs, stated.NumProcPerNode != nil || m.Annotations[noteProcs] != "", count(&m.trainer().NumProcPerNode, maxProcs))
	w.set("--deadline", "spec.activeDeadlineSeconds", f.Deadline, m.Spec.ActiveDeadlineSeconds != 0, into(&m.Spec.ActiveDeadlineSeconds, parseDeadline))
	w.resource("--cpus", cpu, f.CPUs, parseQuantity)
	w.resource("--memory", memory, f.Memory, parseMemory)
	w.resource("--gpus", "nvidia.com/gpu", f.GPUs, parseQuantity)
	w.initializer("--dataset", StepDataset, f.Dataset)
	w.initializer("--model", StepModel, f.Model)
	w.env(f.Env)
	w.labels(f.Labels)
	if f.Suspend {
		m.Spec.Suspend = new(true)
	}
	w.annotations(f)
	return w.err
}

func (w *flagWriter) annotations(f Flags) {
	w.note(notePython, f.Python)
	w.note(noteBaseEnv, f.BaseEnv)
	w.note(noteIndexStrategy, f.IndexStrategy)
	w.note(noteGrace, f.Grace)
	w.note(noteRetries, f.Retries)
	w.note(notePriority, f.Priority)
	w.note(noteResumeArgs, f.ResumeArgs)
	w.note(noteProject, f.Project)

	whole := func(entry string) string { return entry }
	w.list(noteWith, f.With, packageName)
	w.list(noteMetric, f.Metrics, func(entry string) string { name, _, _ := strings.Cut(entry, "="); return name })
	w.list(noteFindLinks, f.FindLinks, whole)
	w.list(noteExtra, f.Extras, whole)
	w.list(noteGroup, f.Groups, whole)
	w.list(noteAfter, f.After, whole)
	w.list(noteExclude, f.Exclude, whole)
	w.list(noteShare, f.Share, whole)
	w.list(noteSlurm, f.Slurm, SettingName)
	if w.defaultsFile == "" || w.m.Spec.Initializer != nil {
		w.list(noteIgnore, f.Ignore, whole)
	}
	// These are not added to: they say where packages and files come from, in order.
	all := func(string) string { return "" }
	w.list(noteRequirements, f.Requirements, all)
	w.list(noteIndexURL, f.IndexURLs, all)
	w.list(noteFrom, f.From, all)

	if f.PrepareOnly {
		w.note(notePrepareOnly, "true")
	}
	if f.InPlace {
		w.note(noteInPlace, "true")
	}
	if f.Offline != f.Refresh && w.defaultsFile == "" {
		delete(w.m.Annotations, noteOffline)
		delete(w.m.Annotations, noteRefresh)
	}
	if f.Offline && (w.defaultsFile == "" || w.m.Annotations[noteRefresh] == "") {
		w.note(noteOffline, "true")
	}
	if f.Refresh {
		w.note(noteRefresh, "true")
	}
}

// set hands a given value to store, and records the flag as the origin of path.
func (w *flagWriter) set(flag, path, value string, stated bool, store func(string) error) {
	if value == "" || w.err != nil || stated && w.defaultsFile != "" {
		return
	}
	if w.defaultsFile != "" {
		flag = fmt.Sprintf("%s: [tool.handcar] default for %s", w.defaultsFile, flag)
	}
	w.m.origin.flags[path] = flag
	if err := store(value); err != nil {
		w.err = w.m.origin.invalid(path, "%v", err)
	}
}

// noteFlag returns the flag that an annotation stands for.
func noteFlag(key string) string {
	if key == noteRequirements {
		return "-r"
	}
	return "--" + strings.TrimPrefix(key, notePrefix)
}

func (w *flagWriter) note(key, value string) {
	_, stated := w.m.Annotations[key]
	w.set(noteFlag(key), notePath(key), value, stated, func(value string) error {
		w.m.annotate(key, value)
		return nil
	})
}

// list adds entries to an annotation. Where both sides have entries of one identity, the stronger side's stay.
func (w *flagWriter) list(key string, entries []string, identity func(string) string) {
	if len(entries) == 0 {
		return
	}
	w.set(noteFlag(key), notePath(key), "given", false, func(string) error {
		for _, entry := range entries {
			if strings.TrimSpace(entry) == "" || strings.ContainsAny(entry, "\r\n") {
				return fmt.Errorf("%q is empty or spans lines; give one value each time", entry)
			}
		}
		weak, strong := lines(w.m.Annotations[key]), entries
		if w.defaultsFile != "" {
			weak, strong = slices.Clone(strong), weak
		}
		weak = slices.DeleteFunc(weak, func(a string) bool {
			return slices.ContainsFunc(strong, func(b string) bool { return identity(a) == identity(b) })
		})
		w.m.annotate(key, strings.Join(append(weak, strong...), "\n"))
		return nil
	})
}

// packageName returns a requirement's normalised project name. A path or URL stands for itself.
func packageName(requirement string) string {
	name := requirement[:strings.IndexAny(requirement+" ", " [<>=!~;@(")]
	if name == "" || name[0] == '-' || strings.ContainsAny(name, "/:") {
		return requirement
	}
	return strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(name))
}

func (w *flagWriter) resource(flag string, name corev1.ResourceName, value string, parse func(string) (resource.Quantity, error)) {
	const requests = resourcesPath + ".requests"
	w.set(flag, itemPath(requests, name), value, w.m.statesResource(name), func(value string) error {
		q, err := parse(value)
		if err == nil {
			w.m.setResource(name, q)
		}
		return err
	})
}

func (w *flagWriter) initializer(flag, step, uri string) {
	w.set(flag, initializerPath(step)+".storageUri", uri, w.m.initializer(step) != nil, func(uri string) error {
		if both := ensure(&w.m.Spec.Initializer); step == StepModel {
			ensure(&both.Model)
		} else {
			ensure(&both.Dataset)
		}
		own := w.m.initializer(step)
		own.StorageUri, own.Env = new(Literal(uri)), slices.DeleteFunc(own.Env, isStorageURI)
		return nil
	})
}

func (w *flagWriter) env(pairs []string) {
	for _, pair := range pairs {
		env := &w.m.trainer().Env
		name, value, ok := strings.Cut(pair, "=")
		i := slices.IndexFunc(*env, func(v corev1.EnvVar) bool { return v.Name == name })
		stated := i >= 0
		if !stated {
			i = len(*env)
		}
		w.set("-e", itemPath(trainerEnvPath, i), cmp.Or(pair, "="), stated, func(string) error {
			if !ok {
				return fmt.Errorf("%q has no value; write %[2]s=VALUE, or %[2]s=\"$%[2]s\" for your shell's, which a job on this machine inherits anyway", name, name)
			}
			*env = slices.Replace(*env, i, min(i+1, len(*env)), corev1.EnvVar{Name: name, Value: Literal(value)})
			return nil
		})
	}
}

func (w *flagWriter) labels(pairs []string) {
	labels := map[string]string{}
	maps.Copy(labels, w.m.Labels)
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		_, stated := labels[key]
		w.set("-l", itemPath("metadata.labels", key), cmp.Or(pair, "="), stated, func(string) error {
			if !ok {
				return fmt.Errorf("%q has no value; write KEY=VALUE", key)
			}
			labels[key], w.m.Labels = value, labels
			return nil
		})
	}
}

func (m *Manifest) setRuntime(name string) error {
	m.Spec.RuntimeRef, m.eitherKind = trainer.RuntimeRef{Name: name}, true
	return nil
}

func count(target **int32, highest int) func(string) error {
	return func(value string) error {
		n, err := wholeNumber(1, highest)(value)
		*target = new(int32(n))
		return err
	}
}

// parseDeadline rounds up to whole seconds, which is all that Kubeflow's field holds.
func parseDeadline(value string) (int64, error) {
	d, err := ParseDuration(value)
	if err == nil && d == 0 {
		err = errors.New("0 leaves no time to run; give more, or leave it out for no deadline")
	}
	return int64((d + time.Second - 1) / time.Second), err
}
