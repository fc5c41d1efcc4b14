// Package lineage gives a job the outputs of others: as its dataset or model (job://NAME/PATH), or in its
// working directory (--from NAME).
//
// What a job takes is stored, so it can be rerun and exported after its producer is deleted. That happens at
// submit if the producer has ended by then, and otherwise when the job starts.
package lineage

import (
	"errors"
	"fmt"
	"os"

	"handcar/initializer"
	"handcar/runner/outputs"
	"handcar/runner/project"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// HasEnded reports whether a job's outputs can be taken now. A suspended job that never started has none yet.
func HasEnded(job store.Job) bool {
	return job.Status.Finished() || job.Status == store.Suspended && job.Attempt > 0
}

// Taker takes outputs for one job.
type Taker struct {
	Store *store.Store
	// Serial is the taking job's, or 0 at submit. A producer submitted after it is another job of the same name.
	Serial   int64
	Progress files.Progress
	// Notices says what the user should know of the files taken.
	Notices []string
}

// producer is a job whose outputs another takes.
type producer struct {
	store.Job
	code    project.Snapshot
	outputs []outputs.File
}

func (t *Taker) notice(format string, args ...any) {
	t.Notices = append(t.Notices, fmt.Sprintf(format, args...))
}

func (t *Taker) producerOf(input store.Input) (p producer, err error) {
	p.Job, err = t.Store.Job(input.Job)
	if errors.Is(err, store.ErrNotFound) || err == nil && t.Serial > 0 && p.Serial > t.Serial {
		return p, fmt.Errorf("job %s, whose outputs this one takes, has been deleted", input.Job.Name)
	}
	if err != nil {
		return p, err
	}
	if !HasEnded(p.Job) {
		return p, resumedError(p.Job)
	}
	if p.Status != store.Complete {
		t.notice("job %s is %s, not Complete; this job takes its outputs as it left them", p.Name, p.Status)
	}
	pinned, err := provenance.Of(p.Job)
	if err != nil {
		return p, err
	}
	p.code = pinned.Code
	p.outputs, err = outputs.Current(t.Store.Home.Job(p.ID), p.code)
	return p, err
}

func resumedError(job store.Job) error {
	return fmt.Errorf("job %s, whose outputs this one takes, was resumed meanwhile; submit this job again", job.Name)
}

// checkUnmoved fails if the producer may have written while its outputs were read.
func (t *Taker) checkUnmoved(p producer) error {
	now, err := t.Store.Job(p.ID)
	if err == nil && (now.Serial != p.Serial || now.Attempt != p.Attempt) {
		return resumedError(now)
	}
	return err
}

func (p producer) find(pattern string) (outputs.Selection, error) {
	found, err := outputs.Find(p.outputs, pattern)
	if err != nil {
		// Not store.ErrNotFound, which would say that a job is unknown.
		return found, spec.Invalid("%v in job %s; `handcar outputs %[2]s` lists what it wrote", err, p.Name)
	}
	return found, nil
}

func foundAt(path string, output outputs.File) (files.Found, error) {
	if err := output.CheckOwn(); err != nil {
		return files.Found{}, spec.Invalid("%w", err)
	}
	info, err := os.Stat(output.Location)
	return files.Found{Path: path, Source: output.Location, Info: info}, err
}

// Check refuses a job:// input that names no output. It stores nothing.
func (t *Taker) Check(input store.Input) error {
	p, err := t.producerOf(input)
	if err == nil {
		_, err = p.find(input.Path)
	}
	return err
}

// Source stores the outputs that a job:// request names, and pins the request to them.
func (t *Taker) Source(input store.Input, request *initializer.Request) error {
	p, err := t.producerOf(input)
	if err != nil {
		return err
	}
	selection, err := p.find(input.Path)
	if err == nil && request.Kind == initializer.Model {
		err = selection.NeedOne("name the model among them")
	}
	if err != nil {
		return err
	}
	found := make([]files.Found, len(selection.Files))
	for i, output := range selection.Files {
		if found[i], err = foundAt(output.Path, output); err != nil {
			return err
		}
	}
	source, err := initializer.At(string(t.Store.Home), t.Store.Files).ListFound(*request, found)
	if err != nil {
		return err
	}
	record, err := source.Freeze(t.Progress)
	if err != nil {
		return err
	}
	request.Pinned, request.Skipped = &record, source.Skipped
	return t.checkUnmoved(p)
}
