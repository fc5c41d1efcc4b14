package prepare

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"handcar/initializer"
	"handcar/runner/lineage"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// checkRequests refuses a source that is misspelt or missing.
func (j *Job) checkRequests() error {
	for _, step := range slices.Sorted(maps.Keys(j.Config.Fetches)) {
		if err := j.checkRequest(j.Config.Fetches[step]); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) checkRequest(request initializer.Request) error {
	if strings.HasPrefix(request.URI, initializer.JobScheme) || j.isHostsPath(request) {
		return nil
	}
	return initializer.Check(request)
}

// fetchRequests returns what the job's initializers are to fetch, and lists the jobs whose outputs it takes.
func fetchRequests(job spec.Job, dir string) (requests map[string]initializer.Request, inputs []store.Input, err error) {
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
	for _, from := range job.From {
		inputs = append(inputs, store.Input{As: provenance.PartSeeded, Job: from.ID, Path: from.Path})
	}
	return requests, inputs, nil
}

// takeOutputs stores the outputs of the jobs that have ended, and makes this one wait for the others.
func (j *Job) takeOutputs() error {
	home := j.Batch.Store
	taker := lineage.Taker{Store: home, Progress: j.Batch.progress}
	hasSeeds, seedsReady := false, true
	for _, input := range j.Record.Inputs {
		step := StepOf(input)
		request, isFetch := j.Config.Fetches[step]
		if j.hasTaken(input) {
			continue
		}
		producer, err := home.Job(input.Job)
		ended := err == nil && lineage.HasEnded(producer)
		// An unknown job may be an earlier one of this batch. The backend refuses any other.
		if (!ended || producer.Status == store.Complete) && !slices.Contains(j.Config.Job.After, input.Job) {
			j.Config.Job.After = append(j.Config.Job.After, input.Job)
		}
		switch {
		case err != nil && !errors.Is(err, store.ErrNotFound):
		case ended && j.onlyChecks():
			err = taker.Check(input)
		case !isFetch:
			hasSeeds, seedsReady, err = true, seedsReady && ended, nil
		case ended:
			err = taker.Source(input, &request)
			j.Config.Fetches[step] = request
		default:
			err = nil
		}
		if err != nil {
			return err
		}
	}
	if j.Notice(slices.Compact(taker.Notices)...); hasSeeds && seedsReady {
		return j.takeSeeds()
	}
	return nil
}

// seeds is the stored list of what --from brings, and what the user is told of it.
type seeds struct {
	list    files.Content
	notices []string
}

func (j *Job) takeSeeds() (err error) {
	b, key := j.Batch, fmt.Sprint(j.Record.Inputs, j.Config.Code)
	taken, known := b.seeds[key]
	if !known {
		taker := lineage.Taker{Store: b.Store, Progress: b.progress}
		if taken.list, err = taker.Seeds(j.Record.Inputs, j.Config.Code, j.Dir.Private("")); err != nil {
			return err
		}
		taken.notices = taker.Notices
		b.seeds = map[string]seeds{key: taken}
	}
	j.Record.Seeded = taken.list
	j.Notice(taken.notices...)
	return nil
}

// hasTaken reports whether the job's copy of an input is fixed already.
func (j *Job) hasTaken(input store.Input) bool {
	if request, isFetch := j.Config.Fetches[StepOf(input)]; isFetch {
		return request.Pinned != nil
	}
	return j.Record.Seeded != files.Content{}
}

// StepOf names the step that fetches an input, or returns "" for one of --from.
func StepOf(input store.Input) string {
	return map[string]string{string(initializer.Dataset): spec.StepDataset, string(initializer.Model): spec.StepModel}[input.As]
}

// KindOf says what an initializer's step fetches, which is also the name of its folder.
func KindOf(step string) initializer.Kind {
	if step == spec.StepModel {
		return initializer.Model
	}
	return initializer.Dataset
}
