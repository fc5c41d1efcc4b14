package attempt

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"handcar/runner/outputs"
	"handcar/runner/prepare"
	"handcar/runner/project"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// review looks at what the attempt left behind, which may change its outcome.
func (a *Attempt) review() {
	a.blameFullDisk()
	a.recordInstalled()
	a.checkOriginals()
	a.checkSharedFiles()
	if a.codePlaced {
		a.closeFolder()
	}
	if err := outputs.Sync(a.dir, a.config.Code); err != nil {
		a.outputsNotSaved(err)
	}
}

// outputsNotSaved keeps the promise of Complete, which is that the outputs and logs are whole and outlast a power cut.
func (a *Attempt) outputsNotSaved(err error) {
	if a.outcome.Status == store.Complete {
		*a.outcome = Outcome{store.Failed, store.ReasonSetupFailed, a.redactor.String("the outputs could not be put on disk: " + err.Error())}
		a.outOfRoom = store.IsOutOfRoom(err)
		a.blameFullDisk()
	}
}

func (a *Attempt) closeFolder() {
	code := a.config.Code
	if earlier := a.job.Attempt - 1; earlier > 0 {
		a.noticeError(outputs.Prune(a.dir, code, earlier))
	}
	if code.InPlace {
		a.noticeError(closeInPlace(a.store.Reader, a.job, code.Root))
	}
	if !a.laidOut {
		return
	}
	a.noticeError(a.folder.Close(outputs.Links(a.dir)))
	// A link that stands for no file is the job's own affair, but one whose file did not fit is a missing output.
	if err := a.folder.ReplaceViewLinks(); store.IsOutOfRoom(err) && a.outcome.Status == store.Complete {
		a.outputsNotSaved(err)
	} else {
		a.noticeError(err)
	}
}

// closeInPlace fixes the list of what the job wrote in the project, mindful of other jobs that ran there meanwhile.
func closeInPlace(r store.Reader, job store.Job, root string) error {
	var neighbours []outputs.Neighbour
	err := r.EachJob(store.Filter{}, func(other store.Job) error {
		if other.ID == job.ID || other.StartedAt == 0 || !other.Status.Active() && other.FinishedAt < job.StartedAt {
			return nil
		}
		var code project.Snapshot
		_ = json.Unmarshal(other.Code, &code) // a record without code ran nowhere
		_, below := files.Within(root, code.Root)
		if _, above := files.Within(code.Root, root); code.InPlace && (below || above) {
			neighbour := outputs.Neighbour{Name: other.Name, From: other.StartedAt.Time()}
			if !other.Status.Active() {
				neighbour.Until = other.FinishedAt.Time()
			}
			neighbours = append(neighbours, neighbour)
		}
		return nil
	})
	return errors.Join(err, outputs.Close(r.Home.Job(job.ID), root, neighbours))
}

// CloseLost does for a job whose supervisor has died what cannot wait for another attempt: it fixes
// the list of what the job wrote in place.
func CloseLost(r store.Reader, job store.Job) {
	if config, err := prepare.ReadRunConfig(r.Home.Job(job.ID)); err == nil && config.Code.InPlace {
		_ = closeInPlace(r, job, config.Code.Root) // the list then stays open, which loses nothing
	}
}

func (a *Attempt) noticeError(err error) {
	if err != nil {
		a.notice("while tidying up: " + err.Error())
	}
}

// checkSharedFiles fails a job whose dataset, model or packages were changed under it, whether by
// itself or by another job. Read-only modes do not stop root.
func (a *Attempt) checkSharedFiles() {
	var modified []string
	for step, fetched := range a.fetched {
		changed := a.store.Files.Modified(fetched.Shared)
		if len(changed) > 0 {
			a.job.Step(step).Message = "its files were modified afterwards"
		}
		for _, path := range changed {
			modified = append(modified, strings.TrimPrefix(path, a.dir.Workspace("")+"/"))
		}
	}
	if a.env != nil && !a.monitor.training.IsZero() {
		changed, err := a.environments().Modified(*a.env)
		if a.noticeError(err); len(changed) > 0 {
			a.job.Step(spec.StepVenv).Message = "its files were modified afterwards"
		}
		modified = append(modified, changed...)
	}
	if len(modified) == 0 {
		return
	}
	a.inputModified("files that jobs share were modified while this job ran, and have been dropped from the cache: " + someInOrder(modified))
}

// checkOriginals does the same for the user's own files, where they were over the budget.
func (a *Attempt) checkOriginals() {
	if !a.laidOut {
		return
	}
	if changed := a.folder.Outdated(); len(changed) > 0 {
		a.inputModified(a.redactor.String("files that were over the input budget, and so not stored, changed while this job ran: " + someInOrder(changed)))
	}
}

func (a *Attempt) inputModified(message string) {
	if a.outcome.Status == store.Complete {
		*a.outcome = Outcome{store.Failed, store.ReasonInputModified, message}
	} else {
		a.notice(message)
	}
}

func someInOrder(paths []string) string { return spec.Some(slices.Sorted(slices.Values(paths))) }
