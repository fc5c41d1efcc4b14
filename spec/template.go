package spec

import (
	"cmp"
	"encoding/json"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
)

const (
	labelFramework = "trainer.kubeflow.org/framework"
	labelRole      = "trainer.kubeflow.org/trainjob-ancestor-step"
	roleTrainer    = "trainer"
	nodeName       = "node" // the trainer's container, and usually its step
	stepsPath      = "spec.template.spec.replicatedJobs"
	defaultGrace   = 30 * time.Second
)

// template is what a runtime's manifest gives to each of its jobs.
type template struct {
	origin       origin
	policy       Policy
	class        string
	nodes, procs int
	procsRule    string
	retries      int
	deadline     time.Duration
	grace        time.Duration
	resources    requirements
	steps        map[string]step // by role
	clusterOnly  []string
}

// step is one of a runtime's replicated jobs. Its zero value stands for a step that the runtime lacks.
type step struct {
	name      string
	container corev1.Container
	path      string // of the container
}

func newRuntime(o origin, id ID, object *trainer.TrainingRuntime) (Runtime, error) {
	t, err := newTemplate(o, &object.Spec)
	if err != nil {
		return Runtime{}, err
	}
	r := Runtime{ID: id, Kind: object.Kind, Policy: t.policy, Class: t.class}
	r.Framework = cmp.Or(object.Labels[labelFramework], string(t.policy), defaultRuntime)
	r.Packages = frameworkPackages(r.Framework)
	if err := (noteReaders{notePackages: into(&r.Packages, parseLines), noteProcs: into(new(string), parseProcs)}).read(o, object.Annotations); err != nil {
		return Runtime{}, err
	}
	r.Manifest, err = json.Marshal(plain(reflect.ValueOf(object)))
	return r, err
}

func (r Runtime) template() (*template, error) {
	source := r.Kind + " " + r.String()
	documents, err := parseJSON(r.Manifest)
	if err != nil || len(documents) != 1 {
		return nil, Invalid("%s has no readable manifest; apply it again", source)
	}
	var object trainer.TrainingRuntime
	if _, err := decode(documents[0], source, &object); err != nil {
		return nil, err
	}
	t, err := newTemplate(origin{source: source}, &object.Spec)
	if err != nil {
		return nil, err
	}
	t.procsRule = object.Annotations[noteProcs]
	return t, nil
}

func newTemplate(o origin, spec *trainer.TrainingRuntimeSpec) (*template, error) {
	t := &template{origin: o, nodes: 1, grace: defaultGrace, steps: map[string]step{}}
	if err := t.readPolicy(valueOf(spec.MLPolicy)); err != nil {
		return nil, err
	}
	set := &spec.Template.Spec
	t.noteOthers("runtime", spec, "mlPolicy", "template")
	t.noteOthers("runtime.template", spec.Template, "spec")
	t.noteOthers("runtime", set, "replicatedJobs", "failurePolicy")
	t.noteOthers("runtime.failurePolicy", set.FailurePolicy, "maxRestarts")
	for i := range set.ReplicatedJobs {
		if err := t.readStep(itemPath(stepsPath, i), &set.ReplicatedJobs[i]); err != nil {
			return nil, err
		}
	}
	if _, ok := t.steps[roleTrainer]; !ok {
		return nil, o.invalid(stepsPath, "no step trains; label one's template with %s: %s", labelRole, roleTrainer)
	}
	if restarts := valueOf(set.FailurePolicy).MaxRestarts; restarts != 0 {
		return t, setInRange(o, "spec.template.spec.failurePolicy.maxRestarts", &t.retries, &restarts, 0, maxRetries)
	}
	return t, nil
}

func (t *template) noteOthers(shown string, object any, handled ...string) {
	t.clusterOnly = append(t.clusterOnly, otherFields(shown, object, handled...)...)
}

func (t *template) readPolicy(p trainer.MLPolicy) error {
	const at = "spec.mlPolicy"
	names := otherFields("", p.MLPolicySource)
	switch {
	case len(names) > 1:
		return t.origin.invalid(at, "sets %s; keep one", strings.Join(names, " and "))
	case p.Flux != nil:
		return t.origin.invalid(at+".flux", "Flux needs a cluster; use the mpi policy")
	case len(names) == 1:
		t.policy = Policy(names[0])
	}
	t.noteOthers("runtime.mlPolicy.torch", p.Torch)
	t.noteOthers("runtime.mlPolicy.mpi", p.MPI, "numProcPerNode", "mpiImplementation")
	mpi := valueOf(p.MPI)
	if name := valueOf(mpi.MPIImplementation); name != "" && name != trainer.MPIImplementationOpenMPI {
		return t.origin.invalid(at+".mpi.mpiImplementation", "%q is not supported; use OpenMPI", name)
	}
	if valueOf(mpi.NumProcPerNode) == 1 {
		mpi.NumProcPerNode = nil // the default, which Kubeflow raises to the number of GPUs
	}
	if err := setInRange(t.origin, at+".numNodes", &t.nodes, p.NumNodes, 1, maxNodes); err != nil {
		return err
	}
	return setInRange(t.origin, at+".mpi.numProcPerNode", &t.procs, mpi.NumProcPerNode, 1, maxProcs)
}

func (t *template) readStep(at string, job *jobset.ReplicatedJob) error {
	o, role, shown := t.origin, job.Template.Labels[labelRole], "runtime."+job.Name
	pod, podPath := &job.Template.Spec.Template.Spec, at+".template.spec.template.spec"
	containerName := role
	switch role {
	case roleTrainer:
		containerName = nodeName
	case StepDataset, StepModel:
	default:
		if t.policy == PolicyMPI && role == "" && job.Name == nodeName {
			t.clusterOnly = append(t.clusterOnly, shown) // sshd, which mpirun needs only between hosts
			return nil
		}
		return o.invalid(at, "Handcar cannot run step %q; remove it, or label its template with %s: %s, %s or %s",
			job.Name, labelRole, roleTrainer, StepDataset, StepModel)
	}
	switch _, twice := t.steps[role]; {
	case twice:
		return o.invalid(at, "a second step is labelled %s; keep one", role)
	case job.Replicas > 1:
		return o.invalid(at+".replicas", "%d is too many; use 1, and numNodes for more nodes", job.Replicas)
	case len(pod.InitContainers) > 0:
		return o.invalid(podPath+".initContainers", "Handcar runs no init containers; move that work to an initializer step's command")
	case len(pod.Containers) != 1 || pod.Containers[0].Name != containerName:
		return o.invalid(podPath+".containers", "step %q needs exactly one container, named %q; Handcar runs no sidecars", job.Name, containerName)
	}
	s := step{job.Name, pod.Containers[0], podPath + ".containers[0]"}
	t.steps[role] = s
	if err := s.checkEnv(o); err != nil {
		return err
	}

	handled := []string{"name", "command", "args", "env", "envFrom", "containers", "template"}
	if role == roleTrainer {
		handled = append(handled, "resources", "runtimeClassName", "terminationGracePeriodSeconds")
		t.noteOthers(shown, job.Template.Spec, "template", "backoffLimit", "activeDeadlineSeconds")
	} else {
		t.noteOthers(shown, job.Template.Spec, "template")
	}
	t.noteOthers(shown, job.Template.Spec.Template, "spec")
	t.noteOthers(shown, pod, handled...)
	t.noteOthers(shown, s.container, handled...)
	if role == roleTrainer {
		return t.readTrainer(at, job, s)
	}
	return t.checkInitializer(at, job, s)
}

func (t *template) readTrainer(at string, job *jobset.ReplicatedJob, s step) (err error) {
	o, spec := t.origin, &job.Template.Spec
	if t.resources, err = readRequirements(o, s.path+".resources", "runtime."+s.name+".resources", s.container.Resources); err != nil {
		return err
	}
	t.clusterOnly = append(t.clusterOnly, t.resources.clusterOnly...)
	t.class = valueOf(spec.Template.Spec.RuntimeClassName)
	at += ".template.spec"
	if err := checkReserved(o, s.path+".env", s.container.Env, t.policy); err != nil {
		return err
	}
	if err := setInRange(o, at+".backoffLimit", &t.retries, spec.BackoffLimit, 0, maxRetries); err != nil {
		return err
	}
	if err := setSeconds(o, at+".activeDeadlineSeconds", &t.deadline, spec.ActiveDeadlineSeconds); err != nil {
		return err
	}
	return setSeconds(o, at+".template.spec.terminationGracePeriodSeconds", &t.grace, spec.Template.Spec.TerminationGracePeriodSeconds)
}

func (t *template) checkInitializer(at string, job *jobset.ReplicatedJob, s step) error {
	c := s.container
	image, _, _ := strings.Cut(strings.ReplaceAll(path.Base(c.Image), "@", ":"), ":")
	stock := c.Image == "" || slices.Contains([]string{StepDataset, StepModel}, image)
	switch {
	case len(c.Command) > 0 && len(job.DependsOn) > 0:
		return t.origin.invalid(at+".dependsOn", "initializers run side by side here, so %q cannot wait for %q; do both in one step", job.Name, job.DependsOn[0].Name)
	case len(c.Command) == 0 && (!stock || len(c.Args) > 0):
		return t.origin.invalid(s.path+".command", "missing, and Handcar cannot run the entrypoint of image %q; give the command", c.Image)
	}
	return nil
}

// setInRange sets target from an optional field.
func setInRange[N int32 | int64](o origin, path string, target *int, field *N, lowest, highest N) error {
	switch {
	case field == nil:
	case *field < lowest || *field > highest:
		return o.invalid(path, "%d is out of range; use %d to %d", *field, lowest, highest)
	default:
		*target = int(*field)
	}
	return nil
}

func setSeconds(o origin, path string, target *time.Duration, field *int64) error {
	seconds := int(*target / time.Second)
	err := setInRange(o, path, &seconds, field, 0, maxSeconds)
	*target = time.Duration(seconds) * time.Second
	return err
}
