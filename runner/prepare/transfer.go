package prepare

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"handcar/initializer"
	"handcar/runner/lineage"
	"handcar/runner/project"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/spec/secret"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// A job for another machine is prepared in two halves. The submitter freezes the project and its local data.
// The host then takes the batch as a Transfer, and does what depends on its own platform, devices and jobs.

// Transfer is a batch between the two halves. It holds credentials, but none of the submitter's other variables.
type Transfer struct {
	// ID tells this batch from any other, even an equal one.
	ID string
	// Root is the project of the first job.
	Root string
	// Needs are the stored files that the host must have first.
	Needs Needs
	// Contents is a transferred, as JSON, which is the form that every part of a job is known to survive.
	Contents []byte
	// Manifests holds each distinct project manifest once.
	Manifests []project.Packed
}

// Needs lists stored files.
type Needs struct {
	// Trees are lists, whose members are needed too.
	Trees, Files []files.Content
}

type transferred struct {
	Jobs    []frozenJob
	Sweeps  []frozenSweep
	Classes []spec.RuntimeClass
}

type frozenSweep struct {
	*spec.Sweep
	// Trials are places among the batch's jobs.
	Trials []int
}

// frozenJob is the origin of a job on the host.
type frozenJob struct {
	Config RunConfig
	// ProjectManifest is a place among the transfer's Manifests.
	ProjectManifest int
	Script, Parent  string
	Inputs          []store.Input
	Seeded          files.Content
	Notices         []string
	// Environment is the one that a rerun repeats.
	Environment *venv.Record
}

// Pack makes a Transfer of a batch whose jobs are Remote.
func (b *Batch) Pack() (t Transfer, err error) {
	t.ID, t.Root = rand.Text(), b.Jobs[0].Config.Code.Root
	contents := transferred{Classes: b.Bundle.Classes}
	places := map[files.Content]int{}
	for _, j := range b.Jobs {
		frozen := frozenJob{
			Config: j.Config, Script: j.Record.Script, Parent: j.Record.Parent, Inputs: j.Record.Inputs, Seeded: j.Record.Seeded,
			Notices: j.Record.Notices, Environment: j.repeats,
		}
		frozen.Config.Environ, frozen.Config.Venv = nil, venv.Plan{}
		manifest, err := files.Hash(project.ManifestFile(j.Dir.Private("")))
		if err != nil {
			return t, err
		}
		if _, known := places[manifest]; !known {
			packed, err := project.Pack(b.Store.Files, j.Dir.Private(""))
			if err != nil {
				return t, err
			}
			places[manifest], t.Manifests = len(t.Manifests), append(t.Manifests, packed)
			t.Needs.Files = append(t.Needs.Files, packed.Times, packed.Index)
		}
		frozen.ProjectManifest = places[manifest]
		contents.Jobs = append(contents.Jobs, frozen)
		t.Needs.add(frozen)
		name := j.Config.Job.Runtime.Class
		if class, err := b.Store.Class(name); err == nil && !slices.ContainsFunc(contents.Classes, func(c spec.RuntimeClass) bool { return c.Name == name }) {
			contents.Classes = append(contents.Classes, class)
		}
	}
	for _, sweep := range b.Bundle.Sweeps {
		frozen := frozenSweep{Sweep: sweep}
		for _, trial := range sweep.Jobs {
			frozen.Trials = append(frozen.Trials, slices.Index(b.Bundle.Jobs, trial))
		}
		contents.Sweeps = append(contents.Sweeps, frozen)
	}
	t.Contents, err = json.Marshal(contents)
	return t, err
}

func (n *Needs) add(job frozenJob) {
	add := func(to *[]files.Content, lists ...files.Content) {
		for _, list := range lists {
			if list != (files.Content{}) && !slices.Contains(*to, list) {
				*to = append(*to, list)
			}
		}
	}
	add(&n.Trees, append(job.Config.Code.Lists(), job.Seeded)...)
	for _, step := range slices.Sorted(maps.Keys(job.Config.Fetches)) {
		switch request := job.Config.Fetches[step]; {
		case request.Pinned == nil:
		case initializer.IsRemote(request.URI):
			add(&n.Files, request.Pinned.Tree) // the host fetches the members
		default:
			add(&n.Trees, request.Pinned.Tree)
		}
	}
	if job.Environment != nil {
		add(&n.Trees, job.Environment.Trees()...)
	}
}

// passSourceSettings gives an initializer what this shell has for its kind of source, such as a token for the Hub.
func (j *Job) passSourceSettings() {
	shell := spec.ParseEnviron(j.Config.Environ)
	for _, init := range []*spec.Initializer{j.Config.Job.Dataset, j.Config.Job.Model} {
		if init == nil || len(init.Command) > 0 {
			continue
		}
		scheme, _ := initializer.SchemeOf(init.URI)
		for _, name := range scheme.ClusterSettings {
			if value := shell[name]; value != "" && !slices.ContainsFunc(init.Env, func(v spec.EnvVar) bool { return v.Name == name }) {
				init.Env = append(init.Env, spec.EnvVar{Name: name, Value: spec.Literal(value), Secret: secret.IsCredential(name, value)})
			}
		}
	}
}

// isHostsPath reports whether a job for another machine names a path that this one does not have.
func (j *Job) isHostsPath(request initializer.Request) bool {
	if j.Remote == nil || !filepath.IsAbs(request.URI) {
		return false
	}
	_, err := os.Lstat(request.URI)
	return errors.Is(err, fs.ErrNotExist)
}

// finishFirstHalf takes the outputs of this machine's jobs. A name means the host's job, if the host has one.
func (j *Job) finishFirstHalf() (err error) {
	if j.Config.Manifest, err = json.Marshal(j.Manifest); err != nil {
		return err
	}
	var here []store.Input
	for _, input := range j.Record.Inputs {
		producer, err := j.Batch.Store.Job(input.Job)
		if errors.Is(err, store.ErrNotFound) || j.hasTaken(input) {
			continue
		}
		if err != nil {
			return err
		}
		if there, err := j.Remote(input.Job); err != nil {
			return err
		} else if there {
			continue
		}
		if !lineage.HasEnded(producer) {
			return spec.Invalid("job %s is %s on this machine, where a job on another cannot wait for it; `handcar wait %[1]s --on local` first", input.Job.Name, producer.Status)
		}
		here = append(here, input)
	}
	isSeed := func(input store.Input) bool { return input.As == provenance.PartSeeded }
	if slices.ContainsFunc(here, isSeed) && slices.ContainsFunc(j.Record.Inputs, func(input store.Input) bool { return isSeed(input) && !slices.Contains(here, input) }) {
		return spec.Invalid("--from names jobs both of this machine and of the host; `handcar pull` the host's first, under other names")
	}
	all, after := j.Record.Inputs, j.Config.Job.After
	j.Record.Inputs = here
	err = j.takeOutputs()
	j.Record.Inputs, j.Config.Job.After = all, after
	return err
}
