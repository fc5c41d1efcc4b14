package archive

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"handcar/runner/metrics"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// importBatch is all that an archive holds: one job, or a sweep and its trials. They are recorded together or not at all.
type importBatch struct {
	*store.Store
	id     spec.ID
	temp   string
	staged *files.Store
	// sweep is nil for the archive of a job.
	sweep *sweepRecord
	jobs  []*importer
	// common has, by name, the stored members of the trials so far.
	common map[string]files.Content
}

// isStored reports whether a job's member belongs in the file store.
func isStored(name string) bool {
	folder, rest, _ := strings.Cut(name, "/")
	return rest != "" && slices.Contains([]string{
		listsFolder, provenance.PartCode, provenance.PartData, provenance.PartEnvironment, provenance.PartDataset, provenance.PartModel, provenance.PartSeeded,
	}, folder)
}

// Take implements Visitor.
func (b *importBatch) Take(member Member, content io.Reader) (sum string, err error) {
	switch first := b.sweep == nil && b.jobs == nil; {
	case first && member.Name == sweepMember && member.Size <= largestRecord:
		return b.takeSweep(content)
	case first:
		err = b.beginJob(b.id)
	case b.sweep != nil:
		member.Name, err = b.enterTrial(member.Name)
	}
	if err != nil {
		return "", err
	}
	job := b.jobs[len(b.jobs)-1]
	if sum, err = job.Take(member, content); b.sweep != nil && isStored(member.Name) {
		b.common[member.Name] = job.stored[member.Name]
		delete(job.inherited, member.Name)
	}
	return sum, err
}

func (b *importBatch) takeSweep(content io.Reader) (sum string, err error) {
	text, err := io.ReadAll(content)
	if err != nil {
		return "", err
	}
	if b.sweep, err = readSweepRecord(text, b.id); err != nil {
		return "", err
	}
	if err := b.sweep.checkName(b.Reader); err != nil {
		return "", nameTaken{err}
	}
	return files.ContentOf(text).SHA256, nil
}

// enterTrial moves on to the next trial if the member is its first, and returns the member's name within its trial.
func (b *importBatch) enterTrial(name string) (string, error) {
	numbers, begun := b.sweep.Trials, len(b.jobs)
	if begun > 0 {
		if inner, inside := strings.CutPrefix(name, trialFolder(numbers[begun-1])); inside {
			return inner, nil
		}
	}
	if begun == len(numbers) || name != trialFolder(numbers[begun])+jobMember {
		return "", spec.Invalid("%q is no part of its sweep, or is out of order", name)
	}
	if begun > 0 {
		if err := b.endJob(); err != nil {
			return "", err
		}
	}
	return jobMember, b.beginJob(spec.ID{Namespace: b.id.Namespace, Name: b.sweep.Sweep.TrialName(numbers[begun])})
}

func (b *importBatch) beginJob(id spec.ID) error {
	job := &importer{
		Store: b.Store, id: id, dir: store.JobDir(filepath.Join(b.temp, strconv.Itoa(len(b.jobs)))), staged: b.staged,
		stored: map[string]files.Content{}, inherited: map[string]bool{},
	}
	for name, content := range b.common {
		job.stored[name], job.inherited[name] = content, true
	}
	b.jobs = append(b.jobs, job)
	return errors.Join(os.MkdirAll(job.dir.Private(""), 0o700), os.Mkdir(job.dir.Logs(), 0o700), os.MkdirAll(job.dir.Output(), 0o755))
}

// endJob checks the latest job, now that all its members are there.
func (b *importBatch) endJob() error {
	job := b.jobs[len(b.jobs)-1]
	if err := job.checkFiles(); err != nil {
		return err
	}
	job.stored, job.inherited = nil, nil
	job.images = metrics.ImagesInOutputs(job.dir, job.Job)
	if err := job.eachRun(func(store.History) error { return nil }); err != nil || b.sweep == nil {
		return err
	}
	return job.enrol(b.sweep.Sweep.Name)
}

func (b *importBatch) finish() error {
	if b.jobs == nil {
		return spec.Invalid("it holds no %s", jobMember)
	}
	if b.sweep != nil && len(b.jobs) < len(b.sweep.Trials) {
		return spec.Invalid("it holds %d of its sweep's %d trials", len(b.jobs), len(b.sweep.Trials))
	}
	return b.endJob()
}

func (b *importBatch) checkNames(reader store.Reader) error {
	for _, job := range b.jobs {
		if err := job.checkName(reader); err != nil {
			return err
		}
	}
	if b.sweep == nil {
		return nil
	}
	return b.sweep.checkName(reader)
}

// commit stores the files before the records that refer to them, and returns the first job.
func (b *importBatch) commit() (store.Job, error) {
	if err := b.checkNames(b.Reader); err != nil {
		return store.Job{}, err
	}
	if err := b.Files.Commit(b.staged); err != nil {
		return store.Job{}, err
	}
	err := b.Update(store.Synced, func(tx *store.Tx) error {
		if err := b.checkNames(tx.Reader); err != nil {
			return err
		}
		for _, job := range b.jobs {
			if err := job.record(tx); err != nil {
				return err
			}
		}
		if b.sweep == nil {
			return nil
		}
		return b.sweep.record(tx, b.jobs)
	})
	return b.jobs[0].Job, err
}
