package runner

import (
	"maps"
	"slices"
	"strings"

	"handcar/initializer"
	"handcar/runner/attempt"
	"handcar/spec"
	"handcar/store"
)

// jobScheme begins the URI of another job's outputs: job://NAME or job://NAME/PATH.
const jobScheme = "job://"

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
	if strings.HasPrefix(request.URI, jobScheme) {
		return nil
	}
	return initializer.Check(request)
}

func uncheckedRequests(job spec.Job, dir string) (requests map[string]initializer.Request, inputs []store.Input, err error) {
	requests = map[string]initializer.Request{}
	initializers := attempt.Initializers(job)
	for _, step := range slices.Sorted(maps.Keys(initializers)) {
		init, kind := initializers[step], attempt.KindOf(step)
		if len(init.Command) > 0 {
			continue
		}
		env, _ := spec.Expand(init.Env, nil)
		requests[step] = initializer.Request{
			Kind: kind, URI: init.URI, Ignore: init.Ignore, Env: envMap(env), Dir: dir, Offline: job.Offline, Refresh: job.Refresh,
		}
		if rest, found := strings.CutPrefix(init.URI, jobScheme); found {
			name, path, _ := strings.Cut(rest, "/")
			source := spec.ID{Namespace: job.Namespace, Name: name}
			if err := spec.ValidateID(source); err != nil {
				return nil, nil, spec.Invalid("the %s %q is not job://NAME or job://NAME/PATH: %v", kind, init.URI, err)
			}
			inputs = append(inputs, store.Input{As: string(kind), Job: source, Path: path})
		}
	}
	if job.From != nil {
		inputs = append(inputs, store.Input{As: attempt.AsWorkDir, Job: *job.From})
	}
	return requests, inputs, nil
}

// awaitInputs makes the job wait for those whose outputs it takes.
func (d *draft) awaitInputs(inputs ...store.Input) {
	job := &d.order.Job
	for _, input := range inputs {
		if !slices.Contains(job.After, input.Job) {
			job.After = append(job.After, input.Job)
		}
	}
}
