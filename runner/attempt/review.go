package attempt

import (
	"fmt"
	"slices"
	"strings"

	"handcar/runner/outputs"
	"handcar/runner/prepare"
	"handcar/runner/project"
	"handcar/spec"
	"handcar/store"
)

// review looks at what the attempt left behind, which may change its outcome.
func (a *Attempt) review() {
	a.blameFullDisk()
	a.recordInstalled()
	a.checkSourcesInPlace()
	a.checkSharedFiles()
	if !a.codePlaced {
		return
	}
	code, private := a.config.Code, a.dir.Private("")
	if earlier := a.job.Attempt - 1; earlier > 0 {
		a.noticeError(outputs.Prune(a.dir, code, earlier))
	}
	if code.InPlace {
		a.noticeError(outputs.Close(a.dir, code.Root))
	}
	if code.Linked.Count > 0 {
		written, err := project.WrittenThrough(private)
		if a.noticeError(err); len(written) > 0 {
			a.notice("files linked live from the project changed while the job ran: " + someInOrder(written))
		}
	}
	if code.Deferred.Count > 0 {
		a.noticeError(project.Trim(private, a.dir.Code()))
	}
}

// CloseLost does for a job whose supervisor has died what cannot wait for another attempt: it fixes
// the list of what the job wrote in place.
func CloseLost(dir store.JobDir) {
	if config, err := prepare.ReadRunConfig(dir); err == nil && config.Code.InPlace {
		_ = outputs.Close(dir, config.Code.Root) // the list then stays open, which loses nothing
	}
}

func (a *Attempt) noticeError(err error) {
	if err != nil {
		a.notice("while tidying up: " + err.Error())
	}
}

// blameFullDisk looks past the exit code of a program that failed for want of room.
func (a *Attempt) blameFullDisk() {
	if a.outcome.Reason != store.ReasonStepFailed && a.outcome.Reason != store.ReasonSetupFailed {
		return
	}
	if a.outOfRoom || a.store.Home.RefusesWrites() {
		a.outcome.Reason, a.outcome.Message = store.ReasonDiskFull, "the disk is full: "+a.outcome.Message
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

// checkSourcesInPlace does the same for the user's own files, where they were too large to freeze.
func (a *Attempt) checkSourcesInPlace() {
	for step, fetched := range a.fetched {
		changed, err := a.sources().ChangedInPlace(fetched.Record)
		if a.noticeError(err); len(changed) > 0 {
			a.job.Step(step).Message = "its files were modified afterwards"
			a.inputModified(a.redactor.String(fmt.Sprintf("%s is used in place, and your own files there changed while this job ran: %s", fetched.Record.Path, someInOrder(changed))))
		}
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
