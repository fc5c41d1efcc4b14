package prepare

import (
	"maps"
	"slices"
	"strings"

	"handcar/initializer"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store"
)

// fetchRequests returns, checked, what the job's initializers are to fetch, and lists the jobs whose
// outputs it takes.
func fetchRequests(job spec.Job, dir string) (requests map[string]initializer.Request, inputs []store.Input, err error) {
	requests, inputs, err = uncheckedRequests(job, dir)
	for _, step := range slices.Sorted(maps.Keys(requests)) {
		if err == nil {
			err = checkRequest(requests[step])
		}
	}
	return requests, inputs, err
}

func checkRequest(request initializer.Request) error {
	if strings.HasPrefix(request.URI, initializer.JobScheme) {
		return nil
	}
	return initializer.Check(request)
}

func uncheckedRequests(job spec.Job, dir string) (requests map[string]initializer.Request, inputs []store.Input, err error) {
	requests = map[string]initializer.Request{}
	initializers := job.Initializers()
	for _, step := range slices.Sorted(maps.Keys(initializers)) {
		init, kind := initializers[step], KindOf(step)
		if len(init.Command) > 0 {
			continue
		}
		env, _ := spec.Expand(init.Env, nil)
		requests[step] = initializer.Request{
			Kind: kind, URI: init.URI, Ignore: init.Ignore, Env: envMap(env), Dir: dir, Offline: job.Offline, Refresh: job.Refresh,
		}
		if rest, found := strings.CutPrefix(init.URI, initializer.JobScheme); found {
			name, path, _ := strings.Cut(rest, "/")
			source := spec.ID{Namespace: job.Namespace, Name: name}
			if err := spec.ValidateID(source); err != nil {
				return nil, nil, spec.Invalid("the %s %q is not job://NAME or job://NAME/PATH: %v", kind, init.URI, err)
			}
			inputs = append(inputs, store.Input{As: string(kind), Job: source, Path: path})
		}
	}
	if job.From != nil {
		inputs = append(inputs, store.Input{As: provenance.PartSeeded, Job: *job.From})
	}
	return requests, inputs, nil
}

// awaitInputs makes the job wait for those whose outputs it takes.
func (j *Job) awaitInputs(inputs ...store.Input) {
	job := &j.Config.Job
	for _, input := range inputs {
		if !slices.Contains(job.After, input.Job) {
			job.After = append(job.After, input.Job)
		}
	}
}

// KindOf says what an initializer's step fetches, which is also the name of its folder.
func KindOf(step string) initializer.Kind {
	if step == spec.StepModel {
		return initializer.Model
	}
	return initializer.Dataset
}
