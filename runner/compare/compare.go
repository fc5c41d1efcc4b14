// Package compare says what differs between two jobs. It reads what was frozen for them, never the user's files,
// so it works as well for imported jobs, and shows no credential.
package compare

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"handcar/initializer"
	"handcar/runner/provenance"
	"handcar/runner/queue"
	"handcar/runner/scrub"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// Report holds only what differs.
type Report struct {
	A spec.ID `json:"a"`
	B spec.ID `json:"b"`
	// Command is null when both have the same.
	Command   *Change[[]string]     `json:"command"`
	Variables []Change[string]      `json:"variables"`
	Settings  []Change[string]      `json:"settings"`
	Packages  []Change[string]      `json:"packages"`
	Code      []File                `json:"code"`
	Dataset   []File                `json:"dataset"`
	Model     []File                `json:"model"`
	Seeded    []File                `json:"from"`
	Metrics   []Change[store.Value] `json:"metrics"`
	// Notices says what could not be compared.
	Notices []string `json:"notices"`

	scrubber *scrub.Scrubber
}

// Change is a value in each job, or null where the job has none of this name.
type Change[T any] struct {
	Name string `json:"name,omitempty"`
	A    *T     `json:"a"`
	B    *T     `json:"b"`
}

// Same reports whether no difference was found.
func (r Report) Same() bool {
	return r.Command == nil && len(r.Variables)+len(r.Settings)+len(r.Packages)+len(r.Metrics)+
		len(r.Code)+len(r.Dataset)+len(r.Model)+len(r.Seeded) == 0
}

// side is one of the two jobs.
type side struct {
	store.Job
	pinned provenance.Pins
	spec   spec.Job
	lists  map[string]files.Content
}

// Jobs compares a with b.
func Jobs(s *store.Store, a, b store.Job) (Report, error) {
	report := Report{A: a.ID, B: b.ID, Notices: []string{}, scrubber: &scrub.Scrubber{}}
	report.scrubber.LearnUser(os.Environ())
	sides := [2]side{{Job: a}, {Job: b}}
	for i := range sides {
		if err := sides[i].load(s); err != nil {
			return report, err
		}
		if err := report.scrubber.LearnJob(s.Home, sides[i].Job); err != nil {
			return report, err
		}
	}
	if !slices.Equal(a.Command, b.Command) {
		report.Command = &Change[[]string]{A: &a.Command, B: &b.Command}
	}
	report.Variables = changes(a.Env, b.Env)
	report.Settings = changes(sides[0].settings(), sides[1].settings())
	report.Metrics = changes(a.Metrics, b.Metrics)
	var errs [5]error
	report.Packages, errs[0] = report.packages(s, sides)
	report.Code, errs[1] = report.project(s, sides)
	report.Code = append(report.Code, functionChange(sides[0].spec.Function, sides[1].spec.Function)...)
	report.Dataset, errs[2] = report.files(s, sides, provenance.PartDataset)
	report.Model, errs[3] = report.files(s, sides, provenance.PartModel)
	report.Seeded, errs[4] = report.files(s, sides, provenance.PartSeeded)
	return report, errors.Join(errs[:]...)
}

func (job *side) load(s *store.Store) (err error) {
	submitted, err := s.Submission(job.Job)
	if err != nil {
		return err
	}
	job.pinned, err = provenance.Of(job.Job)
	job.lists = provenance.Lists(job.Job, job.pinned)
	if err != nil {
		return err
	}
	return json.Unmarshal(submitted.Spec, &job.spec)
}

// changes uses cmp.Compare, for which one NaN equals another.
func changes[T cmp.Ordered](a, b map[string]T) []Change[T] {
	found := []Change[T]{}
	for _, name := range keysOf(a, b) {
		inA, inB := lookUp(a, name), lookUp(b, name)
		if inA == nil || inB == nil || cmp.Compare(*inA, *inB) != 0 {
			found = append(found, Change[T]{name, inA, inB})
		}
	}
	return found
}

func keysOf[T any](a, b map[string]T) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func lookUp[T any](values map[string]T, name string) *T {
	if value, found := values[name]; found {
		return &value
	}
	return nil
}

// settings holds whatever else can decide a result.
func (job side) settings() map[string]string {
	code := job.pinned.Code
	values := map[string]string{
		"status": string(job.Status), "runtime": job.Runtime.Name, "host": job.Host.Name, "platform": job.Host.Platform,
		"nodes": strconv.Itoa(job.Demand.Nodes), "cpus": queue.Count(job.Demand.MilliCPU, "CPU"),
		"folder": code.Rel, "commit": code.Commit,
	}
	if code.Commit != "" && code.Dirty {
		values["commit"] += " with uncommitted changes"
	}
	if job.spec.Procs > 0 {
		values["procs"] = strconv.Itoa(job.spec.Procs)
	}
	var devices []string
	for _, device := range job.GPUs {
		devices = append(devices, cmp.Or(device.Name, "GPU"))
		values["driver"] = device.Driver
	}
	values["gpus"] = strings.Join(devices, ", ")
	if env := job.pinned.Environment; env != nil {
		values["python"], values["torch"], values["base environment"], values["base packages"] = env.PythonVersion, env.Torch, env.BaseEnv, env.BasePackages
	}
	job.describeSource(values, provenance.PartDataset)
	job.describeSource(values, provenance.PartModel)
	if job.spec.From != nil {
		values["from"] = job.spec.From.String()
	}
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	return values
}

// source returns what the job asked for as its dataset or model, and what it got.
func (job side) source(part string) (*spec.Initializer, *initializer.Record) {
	switch part {
	case provenance.PartDataset:
		return job.spec.Dataset, job.pinned.Dataset
	case provenance.PartModel:
		return job.spec.Model, job.pinned.Model
	}
	return nil, nil
}

func (job side) describeSource(values map[string]string, part string) {
	asked, got := job.source(part)
	if asked != nil {
		values[part], values[part+" command"] = asked.URI, strings.Join(asked.Command, " ")
	}
	if got != nil {
		values[part], values[part+" revision"], values[part+" fingerprint"] = got.URI, got.Revision, got.Fingerprint
	}
}

func (r *Report) cannotCompare(what string, job side) {
	r.Notices = append(r.Notices, fmt.Sprintf("the %s of job %s are not on record, and are not compared", what, job.Name))
}

func (r *Report) packages(s *store.Store, sides [2]side) ([]Change[string], error) {
	var versions [2]map[string]string
	for i, job := range sides {
		err := files.ErrMissing
		if record := job.pinned.Environment; record != nil {
			versions[i], err = venv.At(string(s.Home), s.Files).Versions(*record)
		}
		if errors.Is(err, files.ErrMissing) {
			r.cannotCompare("packages", job)
			return []Change[string]{}, nil
		}
		if err != nil {
			return nil, err
		}
	}
	return changes(versions[0], versions[1]), nil
}
