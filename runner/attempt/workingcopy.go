package attempt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"handcar/initializer"
	"handcar/runner/layout"
	"handcar/runner/lineage"
	"handcar/runner/outputs"
	"handcar/runner/project"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// workingCopyStep lays out the job's folder: its copy of the project, with what --from brings.
type workingCopyStep struct{}

func (workingCopyStep) start(a *Attempt, done func()) {
	job, taker := a.job, a.taker()
	a.background(func() (err error) {
		takesSeeds := slices.ContainsFunc(job.Inputs, func(input store.Input) bool { return input.As == provenance.PartSeeded })
		if takesSeeds && job.Seeded == (files.Content{}) {
			if job.Seeded, err = taker.Seeds(job.Inputs, a.config.Code, a.dir.Private("")); err != nil {
				return err
			}
		}
		if err := a.makeWorkspace(); err != nil {
			return err
		}
		if err := a.placeCode(job.Seeded); err != nil {
			return fmt.Errorf("copy the project: %w", err)
		}
		return a.keepEarlierOutputs(job.Attempt - 1)
	}, func() {
		a.job.Seeded, a.codePlaced = job.Seeded, true
		a.noticeEach(taker.Notices)
		done()
	})
}

func (a *Attempt) taker() *lineage.Taker { return &lineage.Taker{Store: a.store, Serial: a.job.Serial} }

func (a *Attempt) noticeEach(notices []string) {
	for _, notice := range notices {
		if !slices.Contains(a.job.Notices, notice) {
			a.notice(notice)
		}
	}
}

// partOf names the folder that an initializer's step fills.
func partOf(step string) string {
	if step == spec.StepModel {
		return layout.Model
	}
	return layout.Dataset
}

// makeWorkspace leaves it to a fetch to make its own folder.
func (a *Attempt) makeWorkspace() error {
	err := os.MkdirAll(a.dir.Output(), 0o755)
	for step, kind := range map[string]initializer.Kind{spec.StepDataset: initializer.Dataset, spec.StepModel: initializer.Model} {
		if init, declared := a.config.Job.Initializers()[step]; !declared {
			err = errors.Join(err, layout.Leave(a.dir, partOf(step)))
		} else if len(init.Command) > 0 {
			err = errors.Join(err, os.MkdirAll(a.dir.Workspace(string(kind)), 0o755))
		}
	}
	return err
}

func (a *Attempt) placeCode(seeded files.Content) error {
	code, private := a.config.Code, a.dir.Private("")
	if code.InPlace {
		return project.Mark(code.Root, private, a.store.Home.Root())
	}
	part, err := project.Checkout(a.store.Files, code, private, func(contents *project.Contents) error {
		if seeded == (files.Content{}) {
			return nil
		}
		seeds, err := a.store.Files.Tree(seeded)
		if err != nil {
			return fmt.Errorf("the files of --from: %w", err)
		}
		_, err = lineage.Apply(contents, project.DecodeParents(seeds))
		return err
	})
	if err != nil {
		return err
	}
	if err := a.folder.Lay(part); err != nil || part.Dir == layout.Code {
		return err
	}
	if err := os.Symlink(code.CopyDir(), a.dir.Code()); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (a *Attempt) keepEarlierOutputs(earlier int) error {
	if earlier == 0 {
		return nil
	}
	if err := outputs.Keep(a.dir, a.config.Code, earlier); err != nil {
		return fmt.Errorf("keep the outputs of attempt %d: %w", earlier, err)
	}
	return outputs.Reopen(a.dir)
}

// mountStep shows the job's processes those of its inputs that are mounted and not copied.
type mountStep struct{}

func (mountStep) start(a *Attempt, done func()) {
	if a.check(a.folder.Mount()) {
		a.laidOut = true
		done()
	}
}

func touch(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}
