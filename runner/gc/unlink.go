package gc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"handcar/runner/attempt"
	"handcar/runner/layout"
	"handcar/runner/outputs"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// unlinkInputs takes the files that are to go out of finished jobs' dataset and model folders too,
// whose links and clones would otherwise keep every byte.
func (u *diskUsage) unlinkInputs() error {
	for _, pin := range u.pins {
		if pin.Part != provenance.PartDataset && pin.Part != provenance.PartModel || !slices.ContainsFunc(pin.Sums, u.isGone) {
			continue
		}
		tree, err := u.Files.Tree(pin.list)
		if err != nil {
			return err
		}
		tree = slices.DeleteFunc(tree, func(file files.File) bool { return !u.isGone(file.SHA256) })
		for _, job := range pin.Jobs {
			if err := u.unlink(job.Job, pin.Part, tree); err != nil {
				return fmt.Errorf("job %s: %w", job.ID, err)
			}
		}
	}
	return nil
}

func (u *diskUsage) unlink(job store.Job, part string, tree files.Tree) error {
	dir, step := u.Home.Job(job.ID), job.Step(map[string]string{provenance.PartDataset: spec.StepDataset, provenance.PartModel: spec.StepModel}[part])
	if step == nil {
		return nil
	}
	written, err := outputs.Of(u.Home, job)
	if err != nil {
		return err
	}
	if err := errors.Join(attempt.ForgetFetch(dir, step.Name), layout.ExpectGaps(dir)); err != nil {
		return err
	}
	isOutput := map[string]bool{}
	for _, file := range written {
		target, _ := filepath.EvalSymlinks(file.Location) // it was listed just now
		isOutput[target] = true
	}
	for _, file := range tree {
		path := filepath.Join(dir.Workspace(part), file.Path)
		// What the job rewrote is its own, and a folder that it replaced by a link leads to the user's.
		info, err := os.Lstat(path)
		if err != nil || info.Size() != file.Size || info.ModTime().After(step.FinishedAt.Time()) || isOutput[path] {
			continue
		}
		if real, err := filepath.EvalSymlinks(path); err == nil && real == path {
			_ = os.Remove(path) // in a folder that the job made read-only, it stays
		}
	}
	return nil
}
