package spec

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// The resources that Handcar counts.
const (
	cpu    = "cpu"
	memory = "memory"
	gpu    = "gpu"
)

const (
	resourcesPath = "spec.trainer.resourcesPerNode"
	minMemory     = 64 << 10
	maxAmount     = 1 << 50
)

// resourceKind says which counted resource a name stands for. As in Kubeflow, any name that holds "gpu" is one.
func resourceKind(name corev1.ResourceName) string {
	if strings.Contains(strings.ToLower(string(name)), gpu) {
		return gpu
	}
	return string(name)
}

// amounts is one list of requests or limits.
type amounts struct {
	// of holds thousandths of a CPU or GPU and bytes of memory, for those that the list states.
	of        map[string]int64
	uncounted []corev1.ResourceName
}

func (a amounts) others(path string) []string {
	var paths []string
	for _, name := range a.uncounted {
		paths = append(paths, itemPath(path, name))
	}
	return paths
}

func readAmounts(o origin, path string, list corev1.ResourceList) (amounts, error) {
	a := amounts{of: map[string]int64{}}
	for _, name := range slices.Sorted(maps.Keys(list)) {
		q, kind, at := list[name], resourceKind(name), itemPath(path, name)
		_, twice := a.of[kind]
		switch {
		case q.Sign() < 0 || q.CmpInt64(maxAmount) > 0:
			return a, o.invalid(at, "%s is out of range; ask for 0 or more, within reason", &q)
		case kind == memory && !q.IsZero() && q.Value() < minMemory:
			return a, o.invalid(at, "%s is only %g bytes, since a bare number is bytes and m is thousandths of one; write Mi or Gi, as in 512Mi", &q, q.AsApproximateFloat64())
		case kind == memory:
			a.of[kind] = q.Value()
		case kind == gpu && q.MilliValue() > 1000 && q.MilliValue()%1000 != 0:
			return a, o.invalid(at, "%g is neither whole GPUs nor a share of one; use a number such as 0.5, 1 or 2", q.AsApproximateFloat64())
		case kind == cpu, kind == gpu && !twice:
			a.of[kind] = q.MilliValue()
		case strings.Contains(string(name), "/"), name == corev1.ResourceEphemeralStorage, strings.HasPrefix(kind, corev1.ResourceHugePagesPrefix):
			a.uncounted = append(a.uncounted, name)
		default:
			return a, o.invalid(at, "unknown resource; %s", Suggest(kind, []string{cpu, memory, "nvidia.com/gpu"}))
		}
	}
	return a, nil
}

// requirements is a container's requests and limits, keyed like amounts.of.
type requirements struct {
	requests, limits map[string]int64
	clusterOnly      []string
}

// readRequirements checks the block at path. shown is what a notice calls it.
func readRequirements(o origin, path, shown string, block corev1.ResourceRequirements) (requirements, error) {
	requests, err := readAmounts(o, path+".requests", block.Requests)
	if err != nil {
		return requirements{}, err
	}
	limits, err := readAmounts(o, path+".limits", block.Limits)
	if err != nil {
		return requirements{}, err
	}
	q := requirements{requests: requests.of, limits: limits.of}
	q.clusterOnly = slices.Concat(otherFields(shown, block, "requests", "limits"), requests.others(shown+".requests"), limits.others(shown+".limits"))
	if q.limits[cpu] > q.asked(cpu) {
		q.clusterOnly = append(q.clusterOnly, itemPath(shown+".limits", cpu)) // nothing is throttled here
	}
	return q, nil
}

// asked is the request, which defaults to the limit.
func (q requirements) asked(kind string) int64 {
	if amount, stated := q.requests[kind]; stated {
		return amount
	}
	return q.limits[kind]
}

func (q requirements) states(kind string) bool {
	_, requested := q.requests[kind]
	_, limited := q.limits[kind]
	return requested || limited
}

// processes is Kubeflow's count for a torch node: one for each GPU, or else for each CPU.
func (q requirements) processes() int {
	milli := q.asked(gpu)
	if milli == 0 {
		milli = q.asked(cpu)
	}
	return max(1, int((milli+999)/1000))
}

// resolveResources lays the job's requests and limits over the runtime's, key by key.
func (r *resolver) resolveResources() error {
	block := valueOf(r.trainer.ResourcesPerNode)
	own, err := readRequirements(r.m.origin, resourcesPath, resourcesPath, block)
	if err != nil {
		return err
	}
	merged := r.runtime.resources
	if own.states(gpu) {
		delete(merged.requests, gpu)
		delete(merged.limits, gpu)
	}
	maps.Copy(merged.requests, own.requests)
	maps.Copy(merged.limits, own.limits)
	for _, kind := range []string{cpu, memory, gpu} {
		if limit := merged.limits[kind]; limit > 0 && merged.requests[kind] > limit {
			return r.m.origin.invalid(resourcesPath, "the %s request is above its limit, counting the runtime's values; raise the limit or lower the request", kind)
		}
	}
	statesNone := len(block.Requests)+len(block.Limits) == 0
	r.job.Resources = Resources{
		MilliCPU:    merged.asked(cpu),
		Memory:      merged.asked(memory),
		MemoryLimit: merged.limits[memory],
		MilliGPU:    merged.asked(gpu),
		GPUIfAny:    r.job.Resources.GPUIfAny && statesNone && !merged.states(gpu),
	}
	r.noteClusterOnly(own.clusterOnly...)

	r.applyProcsRule()
	// Kubeflow counts a torch node's processes from the job's block alone, when there is one.
	r.processes = merged.processes()
	if r.job.Procs == 0 && r.job.Runtime.Policy == PolicyTorch && !statesNone && own.processes() != r.processes {
		r.job.Procs = own.processes()
	}
	return nil
}

// setResource makes q both the request and the limit for name, in place of any of its kind.
func (m *Manifest) setResource(name corev1.ResourceName, q resource.Quantity) {
	block := ensure(&m.trainer().ResourcesPerNode)
	for _, list := range []*corev1.ResourceList{&block.Requests, &block.Limits} {
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		maps.DeleteFunc(*list, func(other corev1.ResourceName, _ resource.Quantity) bool {
			return resourceKind(other) == resourceKind(name)
		})
		(*list)[name] = q
	}
	delete(m.Annotations, noteGPUIfAny)
}

func (m *Manifest) statesResource(name corev1.ResourceName) bool {
	block := valueOf(valueOf(m.Spec.Trainer).ResourcesPerNode)
	names := slices.AppendSeq(slices.Collect(maps.Keys(block.Requests)), maps.Keys(block.Limits))
	return slices.ContainsFunc(names, func(other corev1.ResourceName) bool { return resourceKind(other) == resourceKind(name) })
}

// StatesGPUs reports whether the manifest says how many GPUs it wants, even if that is none.
func (m *Manifest) StatesGPUs() bool { return m.statesResource("nvidia.com/gpu") }
