package attempt

import (
	"errors"
	"fmt"
	"os"

	"handcar/runner/outputs"
	"handcar/runner/prepare"
	"handcar/runner/project"
	"handcar/spec"
)

// workingCopyStep lays out the job's folder: its copy of the project, with what --from brings.
type workingCopyStep struct{}

func (workingCopyStep) start(a *Attempt, done func()) {
	job := a.job
	a.background(func() (err error) {
		if err = a.placeCode(job.Attempt); err == nil {
			job.Seeded, err = a.seed(job)
		}
		return err
	}, func() {
		a.job.Seeded, a.codePlaced = job.Seeded, true
		done()
	})
}

func (a *Attempt) placeCode(attempt int) error {
	code, private := a.config.Code, a.dir.Private("")
	err := os.MkdirAll(a.dir.Output(), 0o755)
	// A fetch makes its own folder.
	for _, step := range []string{spec.StepDataset, spec.StepModel} {
		if _, fetched := a.config.Fetches[step]; !fetched {
			err = errors.Join(err, os.MkdirAll(a.dir.Workspace(string(prepare.KindOf(step))), 0o755))
		}
	}
	if err != nil {
		return err
	}
	if code.InPlace {
		err = project.Mark(code.Root, private, []string{a.store.Home.Root()})
	} else {
		err = project.Place(a.store.Files, code, private, a.dir.Code())
	}
	if err != nil {
		return fmt.Errorf("copy the project: %w", err)
	}
	if earlier := attempt - 1; earlier > 0 {
		if err := outputs.Keep(a.dir, code, earlier); err != nil {
			return fmt.Errorf("keep the outputs of attempt %d: %w", earlier, err)
		}
		return outputs.Reopen(a.dir)
	}
	return nil
}

func touch(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}
