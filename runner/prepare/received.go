package prepare

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"handcar/runner/project"
	"handcar/spec"
	"handcar/store/files"
	"handcar/venv"
)

// received is the origin of the jobs of a Transfer, on their host.
type received struct {
	transfer *Transfer
	jobs     map[*spec.Manifest]frozenJob
	previous *Job
}

// receive unpacks the transfer into the batch's bundle.
func (b *Batch) receive() (*received, error) {
	var contents transferred
	if err := json.Unmarshal(b.Transfer.Contents, &contents); err != nil {
		return nil, err
	}
	r := &received{transfer: b.Transfer, jobs: map[*spec.Manifest]frozenJob{}}
	b.Bundle = spec.Bundle{Classes: contents.Classes}
	for _, frozen := range contents.Jobs {
		manifest := &spec.Manifest{}
		if err := json.Unmarshal(frozen.Config.Manifest, manifest); err != nil {
			return nil, err
		}
		r.jobs[manifest], b.Bundle.Jobs, b.Dir = frozen, append(b.Bundle.Jobs, manifest), frozen.Config.Dir
	}
	for _, sweep := range contents.Sweeps {
		for _, place := range sweep.Trials {
			sweep.Jobs = append(sweep.Jobs, b.Bundle.Jobs[place])
		}
		b.Bundle.Sweeps = append(b.Bundle.Sweeps, sweep.Sweep)
	}
	return r, nil
}

func (r *received) resolve(j *Job, _ spec.Catalog) (spec.Job, error) {
	frozen := r.jobs[j.Manifest]
	j.Record.Notices = frozen.Notices
	return frozen.Config.Job, nil
}

func (r *received) fill(j *Job) error {
	frozen := r.jobs[j.Manifest]
	j.Config.Code, j.Config.Fetches = frozen.Config.Code, frozen.Config.Fetches
	j.Record.Script, j.Record.Parent, j.Record.Inputs, j.Record.Seeded = frozen.Script, frozen.Parent, frozen.Inputs, frozen.Seeded
	j.Record.TransferID, j.Config.SweepTemplate = r.transfer.ID, frozen.Config.SweepTemplate
	if err := r.unpackManifest(j); err != nil {
		return err
	}
	if err := j.checkRequests(); err != nil {
		return fmt.Errorf("on the host: %w", err)
	}
	for _, request := range j.Config.Fetches {
		if request.Pinned == nil && isLocalPath(request) {
			j.Notice(fmt.Sprintf("the %s is the host's own %s, since the submitting machine has no such path", request.Kind, request.URI))
		}
	}
	if before := r.previous; before != nil && reflect.DeepEqual(before.Config.VenvRequest(), j.Config.VenvRequest()) {
		j.Config.Venv = before.Config.Venv
	} else if err := j.planFromStore(frozen.Environment); err != nil {
		return err
	}
	r.previous = j
	if err := j.checkOffline(); err != nil {
		return err
	}
	return j.freezeInputs(nil)
}

// unpackManifest lets the trials of a sweep share one file.
func (r *received) unpackManifest(j *Job) error {
	place, private := r.jobs[j.Manifest].ProjectManifest, j.Dir.Private("")
	if before := r.previous; before != nil && r.jobs[before.Manifest].ProjectManifest == place &&
		os.Link(project.ManifestFile(before.Dir.Private("")), project.ManifestFile(private)) == nil {
		return nil
	}
	return r.transfer.Manifests[place].Unpack(j.Batch.Store.Files, private)
}

// planFromStore plans the environment of a project that is only in the file store, from a checkout of it.
func (j *Job) planFromStore(repeats *venv.Record) error {
	root, done, err := j.checkOut()
	if err != nil {
		return err
	}
	defer done()
	// A path that is not in the checkout is the host's own.
	inCheckout := func(paths ...string) []string {
		moved := slices.Clone(paths)
		for i, path := range paths {
			if _, err := os.Lstat(root + path); err == nil && filepath.IsAbs(path) {
				moved[i] = root + path
			}
		}
		return moved
	}
	request := j.Config.VenvRequest()
	request.Checkout = root
	request.Project, request.Dir, request.Script = root+request.Project, root+request.Dir, inCheckout(request.Script)[0]
	python := &request.Python
	python.Requirements, python.FindLinks, python.With = inCheckout(python.Requirements...), inCheckout(python.FindLinks...), inCheckout(python.With...)
	if err := os.MkdirAll(request.Dir, 0o700); err != nil {
		return err
	}
	if repeats != nil {
		j.Config.Venv, _, err = j.Environments().PlanFromRecord(*repeats, request, true)
	} else {
		j.Config.Venv, err = j.Environments().Plan(request)
	}
	if err != nil {
		return rewordedError{"on the host: " + strings.ReplaceAll(err.Error(), root, ""), err}
	}
	return nil
}

// checkOut lays the project out under root, at its own absolute path, as links to the stored files. It changes only
// what differs from the last time. The caller keeps others from this project's checkout, and calls done when
// it has read it, which removes the credential files.
func (j *Job) checkOut() (root string, done func(), err error) {
	home, code := j.Batch.Store, j.Config.Code
	part, err := project.Checkout(home.Files, code, j.Dir.Private(""), func(*project.Contents) error { return nil })
	if err != nil {
		return "", nil, err
	}
	dir := filepath.Join(home.Home.Temp(), "checkout-"+files.ContentOf([]byte(code.Root)).SHA256[:16])
	top := filepath.Join(dir, "root")
	done = func() {
		for _, file := range part.Private {
			_ = os.Remove(filepath.Join(top, file.Path)) // it may not have been written
		}
		if part.Held != nil {
			part.Held.Release()
		}
	}
	err = home.Files.Mirror(part.Tree, top, filepath.Join(dir, "list"))
	for _, file := range part.Private {
		path := filepath.Join(top, file.Path)
		// An earlier checkout may have had a link to a stored file here.
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.RemoveAll(path), os.WriteFile(path, file.Data, 0o600))
	}
	if err != nil {
		done()
	}
	// The copy of a shallow project has extra folders above its own path.
	return filepath.Join(top, strings.TrimSuffix("/"+code.Dir, code.Root)), done, err
}
