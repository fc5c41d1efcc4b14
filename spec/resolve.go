package spec

import (
	"maps"
	"slices"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
)

const (
	maxNodes = 1024
	maxProcs = 1024
)

// Resolve validates a manifest and joins it with its runtime and Secrets. When a flag named the
// runtime, Resolve writes the kind that it found into m, so that m names that runtime from then on.
func Resolve(m *Manifest, c Catalog) (Job, error) {
	runtime, err := m.findRuntime(c)
	if err != nil {
		return Job{}, err
	}
	return ResolveWith(m, runtime, c)
}

// ResolveWith is Resolve with the runtime given, as when a job runs again with the one it kept.
func ResolveWith(m *Manifest, rt Runtime, c Catalog) (Job, error) {
	t, err := rt.template()
	if err != nil {
		return Job{}, err
	}
	r := &resolver{m: m, trainer: valueOf(m.Spec.Trainer), runtime: t, catalog: c, job: Job{
		ID: ID{m.namespace(), m.Name}, Runtime: rt, Suspend: valueOf(m.Spec.Suspend),
		Nodes: t.nodes, Procs: t.procs, Retries: t.retries, Deadline: t.deadline, Grace: t.grace,
	}}
	// The runtime gave the defaults above. Patches override them, and annotations override both.
	for _, part := range []func() error{
		r.resolveMetadata, r.resolveSpec, r.applyPatches, r.readAnnotations, r.resolveResources,
		r.resolveCommand, r.job.unwrapCommand, r.checkFunction, r.resolveEnv, r.liftSDKPackages, r.resolveInitializers,
	} {
		if err := part(); err != nil {
			return Job{}, err
		}
	}
	if r.job.Offline && r.job.Refresh {
		return Job{}, m.origin.invalid(notePath(noteRefresh), "a job cannot refresh while offline; drop one of the two")
	}
	r.noteClusterOnly(t.clusterOnly...)
	slices.Sort(r.job.ClusterOnly)
	r.job.ClusterOnly = slices.Compact(r.job.ClusterOnly)
	if m.eitherKind {
		m.Spec.RuntimeRef.Kind, m.eitherKind = new(rt.Kind), false
	}
	return r.job, nil
}

// resolver builds one Job.
type resolver struct {
	m       *Manifest
	trainer trainer.Trainer
	runtime *template
	catalog Catalog

	job       Job
	ignore    []string
	processes int // on a torch node, by its resources
}

func (r *resolver) noteClusterOnly(paths ...string) {
	r.job.ClusterOnly = append(r.job.ClusterOnly, paths...)
}

func (r *resolver) resolveMetadata() error {
	m := r.m
	if err := checkNamespace(r.job.Namespace); err != nil {
		return m.origin.invalid("metadata.namespace", "%v", err)
	}
	if err := checkJobName(m.Name); m.Name != "" && err != nil {
		return m.origin.invalid("metadata.name", "%v", err)
	}
	for _, key := range slices.Sorted(maps.Keys(m.Labels)) {
		if err := CheckLabel(key, m.Labels[key]); err != nil {
			return m.origin.invalid(itemPath("metadata.labels", key), "%v", err)
		}
	}
	if len(m.Labels) > 0 {
		r.job.Labels = maps.Clone(m.Labels)
	}
	r.noteClusterOnly(otherFields("metadata", m.ObjectMeta, "name", "generateName", "namespace", "labels", "annotations")...)
	return nil
}

func (r *resolver) resolveSpec() error {
	o, spec := r.m.origin, &r.m.Spec
	if r.trainer.Image != nil {
		r.noteClusterOnly("spec.trainer.image")
	}
	switch manager := valueOf(spec.ManagedBy); manager {
	case "", trainerGroup + "/trainjob-controller":
	case "kueue.x-k8s.io/multikueue":
		r.noteClusterOnly("spec.managedBy")
	default:
		return o.invalid("spec.managedBy", "%q is not a controller that Kubeflow knows; remove the field", manager)
	}
	if spec.ActiveDeadlineSeconds != 0 {
		if err := setSeconds(o, "spec.activeDeadlineSeconds", &r.job.Deadline, &spec.ActiveDeadlineSeconds); err != nil {
			return err
		}
	}
	if valueOf(r.trainer.NumProcPerNode) > 1 && r.runtime.policy == PolicyNone {
		return o.invalid("spec.trainer.numProcPerNode", "runtime %q starts one process on each node; use a distributed runtime such as torch-distributed, or more nodes", r.job.Runtime.Name)
	}
	if err := setInRange(o, "spec.trainer.numNodes", &r.job.Nodes, r.trainer.NumNodes, 1, maxNodes); err != nil {
		return err
	}
	return setInRange(o, "spec.trainer.numProcPerNode", &r.job.Procs, r.trainer.NumProcPerNode, 1, maxProcs)
}

// resolveCommand lets the job's command and its arguments each replace the runtime's.
func (r *resolver) resolveCommand() (err error) {
	const at = "spec.trainer.command"
	o, defaults := r.m.origin, r.runtime.steps[roleTrainer].container
	command, args := r.trainer.Command, r.trainer.Args
	if args == nil {
		args = defaults.Args
	}
	switch {
	case command == nil:
		command = withoutRendezvous(defaults.Command)
	case isTune(command) && r.runtime.policy == PolicyTorch:
		if command, err = r.tuneCommand(); err != nil {
			return err
		}
	}
	if len(command) == 0 || command[0] == "" {
		return o.invalid(at, "missing, in runtime %q too, and an image's entrypoint cannot run here; give a command such as [python, train.py]", r.job.Runtime.Name)
	}
	r.job.Command = slices.Concat(command, args)
	for i, word := range r.job.Command {
		if err := checkText(word); err != nil {
			return o.invalid(at, "word %d: %v", i+1, err)
		}
	}
	if script := r.job.Script; script != "" && !slices.Equal(r.job.Command[:min(2, len(r.job.Command))], []string{"python", Literal(script)}) {
		return o.invalid(notePath(noteScript), "the command does not start with [python, %s]; change one of them, or remove the annotation", script)
	}
	return nil
}
