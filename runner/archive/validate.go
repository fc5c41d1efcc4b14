package archive

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"handcar/runner/project"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// settleRecord refuses a record that no export writes, and clears what had meaning only where the job
// ran. Every path that Handcar will follow from it then lies in the job's own folder.
func (a *importer) settleRecord() (err error) {
	job := &a.Job
	if a.pinned, err = provenance.Of(*job); err != nil {
		return err
	}
	if err := errors.Join(spec.ValidateID(job.ID), checkHistory(*job, a.Events), checkPaths(a.pinned), a.settleSubmission()); err != nil {
		return err
	}
	a.pinned.Code.History = files.Content{} // its hash would take files from this machine's store
	a.id.Name = cmp.Or(a.id.Name, job.Name)
	job.ID, job.WorkDir, job.SupervisorPID, job.After = a.id, cmp.Or(a.pinned.Code.Rel, "."), 0, nil
	if job.Slurm != nil {
		job.Slurm = &store.Slurm{ID: job.Slurm.ID, Nodes: job.Slurm.Nodes} // an archive must not name programs to run
	}
	for i := range job.Steps {
		job.Steps[i].PID = 0
	}
	// Writing it anew drops whatever another reader of the same JSON might see differently.
	job.Provenance, err = a.pinned.Encode()
	return err
}

func checkHistory(job store.Job, events []store.Event) error {
	if !job.Status.Finished() {
		return fmt.Errorf("its status is %q", job.Status)
	}
	seen := map[string]bool{}
	for _, step := range job.Steps {
		if !spec.IsNodeStep(step.Name) && !slices.Contains([]string{spec.StepVenv, spec.StepDataset, spec.StepModel}, step.Name) || seen[step.Name] {
			return fmt.Errorf("%q is not a step, or is listed twice", step.Name)
		}
		if !slices.Contains([]store.StepStatus{store.StepSucceeded, store.StepFailed, store.StepSkipped}, step.Status) {
			return fmt.Errorf("the status of %s is %q", step.Name, step.Status)
		}
		seen[step.Name] = true
	}
	if job.FailedStep != "" && !seen[job.FailedStep] {
		return fmt.Errorf("the failed step %q is not one of its steps", job.FailedStep)
	}
	for _, event := range events {
		if event.Status != "" && !slices.Contains(store.Statuses(), event.Status) {
			return fmt.Errorf("an event has the status %q", event.Status)
		}
	}
	return nil
}

func checkPaths(p provenance.Pins) error {
	if p.Code.InPlace || p.Code.Tree == (files.Content{}) {
		return errors.New("its code is in place or unrecorded")
	}
	for part, record := range p.Fetches() {
		if record.Path != "" || record.Fingerprint != "" || record.Tree == (files.Content{}) {
			return fmt.Errorf("its %s is in place or unrecorded", part)
		}
	}
	if env := p.Environment; env != nil && (env.Lock == files.Content{}) != (env.Kept == files.Content{}) {
		return errors.New("its environment is only half recorded")
	}
	if !filepath.IsLocal(cmp.Or(p.Code.Rel, ".")) {
		return fmt.Errorf("the folder %q is outside its project", p.Code.Rel)
	}
	return nil
}

// settleSubmission takes the runtime's name from its body: jobs with the same body share one row, so
// a false name would be shown for this machine's own jobs too.
func (a *importer) settleSubmission() error {
	var runtime spec.Runtime
	submitted := &a.Submission
	for raw, value := range map[*json.RawMessage]any{&submitted.Spec: &spec.Job{}, &submitted.Manifest: &spec.Manifest{}, &submitted.Runtime: &runtime} {
		var compact bytes.Buffer
		if err := errors.Join(json.Compact(&compact, *raw), json.Unmarshal(*raw, value)); err != nil {
			return fmt.Errorf("its spec, manifest or runtime: %w", err)
		}
		*raw = compact.Bytes()
	}
	a.Job.Runtime = store.RuntimeRef{Name: runtime.Name, Kind: runtime.Kind, Namespace: runtime.Namespace, Framework: runtime.Framework, Class: runtime.Class}
	return nil
}

// checkFiles requires that the stored members are exactly those that the record refers to. Nothing
// may be missing: a hash alone would otherwise be enough to take a file from this machine's store.
func (a *importer) checkFiles() error {
	for part, list := range provenance.Lists(a.Job, a.pinned) {
		if err := a.checkTree(part, list); err != nil {
			return spec.Invalid("%v", err)
		}
	}
	if err := a.checkBuilds(); err != nil {
		return spec.Invalid("%v", err)
	}
	maps.DeleteFunc(a.stored, func(name string, _ files.Content) bool { return a.inherited[name] })
	if len(a.stored) > 0 {
		return spec.Invalid("it holds files that are no part of its job: %s", spec.Some(slices.Sorted(maps.Keys(a.stored))))
	}
	return nil
}

// checkBuilds accounts for what the builds of the project's own packages gave.
func (a *importer) checkBuilds() error {
	if a.pinned.Environment == nil {
		return nil
	}
	built, err := venv.At("", a.staged).BuildFiles(*a.pinned.Environment)
	if err != nil {
		return err
	}
	for _, file := range built {
		if err := a.claim(provenance.PartEnvironment+"/"+file.Path, file.Content); err != nil {
			return err
		}
	}
	return nil
}

// claim accounts for a member.
func (a *importer) claim(name string, want files.Content) error {
	found, present := a.stored[name]
	if delete(a.stored, name); !present || found != want {
		return fmt.Errorf("%q is missing, or is not the file that the job's record pins", name)
	}
	return nil
}

func (a *importer) checkTree(part string, list files.Content) error {
	if list.Size > largestList {
		return fmt.Errorf("%s is over 256 MiB", listMember(part))
	}
	if err := a.claim(listMember(part), list); err != nil {
		return err
	}
	tree, err := a.staged.Tree(list)
	if err != nil {
		return err
	}
	if err := a.checkPlaces(part, tree); err != nil {
		return err
	}
	for _, file := range tree {
		switch {
		case file.Symlink != "":
		case file.IsFolder():
			if made, addErr := a.staged.AddFolder(strings.TrimSuffix(file.Path, "/")); addErr != nil || made.Content != file.Content {
				err = cmp.Or(addErr, fmt.Errorf("the folder %q has a content", part+"/"+file.Path))
			}
		default:
			err = a.claim(part+"/"+file.Path, file.Content)
		}
		if err != nil {
			return err
		}
	}
	if part == provenance.PartEnvironment {
		return a.checkWheels(tree)
	}
	return nil
}

// checkPlaces refuses files and links that lead out of the job's code folder. Only the project, and what --from
// brings into it, has links, and may have files beside the project, as a package at ../lib.
func (a *importer) checkPlaces(part string, tree files.Tree) error {
	isProject := part == provenance.PartCode || part == provenance.PartData || part == provenance.PartSeeded
	if isProject {
		tree = project.DecodeParents(slices.Clone(tree))
	}
	top := "."
	if slices.ContainsFunc(tree, func(file files.File) bool { return strings.HasPrefix(file.Path, "../") }) {
		top = project.DirFor(a.pinned.Code.Root)
	}
	for _, file := range tree {
		place, target := path.Join(top, file.Path), file.Symlink
		if !filepath.IsLocal(place) {
			return fmt.Errorf("%q is outside the job's code", part+"/"+file.Path)
		}
		// In a clean path every .. comes first, so a chain of such links stays inside as well.
		if target != "" && (!isProject || path.IsAbs(target) || path.Clean(target) != target || !filepath.IsLocal(path.Join(path.Dir(place), target))) {
			return fmt.Errorf("%q is a link to %q, which is outside the job's code", part+"/"+file.Path, target)
		}
	}
	if part == provenance.PartCode && a.pinned.Environment != nil {
		return checkLocalPackages(a.pinned.Environment.Local, top)
	}
	return nil
}

// checkLocalPackages refuses packages that would be imported from outside the code folder, in which the project lies at top.
func checkLocalPackages(packages []venv.Package, top string) error {
	for _, local := range packages {
		for _, root := range append([]string{"."}, local.Roots...) {
			if folder := path.Join(local.Dir, root); path.IsAbs(folder) || !filepath.IsLocal(path.Join(top, folder)) {
				return fmt.Errorf("the folder %q is outside its project", folder)
			}
		}
	}
	return nil
}

func (a *importer) checkWheels(kept files.Tree) error {
	lock := a.pinned.Environment.Lock
	if lock.Size > largestRecord || !slices.ContainsFunc(kept, func(file files.File) bool { return file.Content == lock }) {
		return errors.New("the package lock is missing, or over 16 MiB")
	}
	sums, err := provenance.LockedWheels(a.staged, lock)
	condaSums, condaErr := venv.CondaSums(a.staged, a.pinned.Environment.Kept)
	locked := map[string]bool{}
	for _, sum := range append(sums, condaSums...) {
		locked[sum] = true
	}
	maps.DeleteFunc(a.stored, func(name string, content files.Content) bool {
		folder := path.Dir(name)
		return (folder == provenance.PartEnvironment+"/wheels" || folder == provenance.PartEnvironment+"/conda") && locked[content.SHA256]
	})
	return errors.Join(err, condaErr)
}
