package attempt

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"

	"github.com/dustin/go-humanize"

	"handcar/initializer"
	"handcar/runner/layout"
	"handcar/runner/prepare"
	"handcar/runner/project"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// NeedsPreparation reports whether the job has something to download or build, or may have.
func NeedsPreparation(s *store.Store, config prepare.RunConfig) bool {
	if slices.ContainsFunc(slices.Collect(maps.Values(config.Fetches)), func(r initializer.Request) bool { return initializer.IsRemote(r.URI) }) {
		return true
	}
	_, ready := venv.At(string(s.Home), s.Files).Lookup(config.Venv)
	return !ready || buildsProject(config.Venv)
}

func buildsProject(plan venv.Plan) bool {
	return slices.ContainsFunc(plan.Local, func(p venv.Package) bool { return p.NeedsBuild })
}

// preparesOnly reports whether the job goes back to the queue before it trains.
func (a *Attempt) preparesOnly() bool { return a.job.Control.Preparation != "" }

// planPreparation lists the steps that need neither the job's turn nor the jobs that it follows.
func planPreparation(config prepare.RunConfig) (steps []*plannedStep) {
	steps = []*plannedStep{{step: buildCopyStep{}}}
	steps = append(steps, &plannedStep{step: environmentStep{}, needs: slices.Clone(steps)})
	for name, request := range config.Fetches {
		if initializer.IsRemote(request.URI) {
			steps = append(steps, &plannedStep{step: fetchStep{name, request}})
		}
	}
	return steps
}

// buildCopyStep gives a build that reads the project a copy of its own. The job's working copy cannot
// serve: it may be waiting for another job's outputs.
type buildCopyStep struct{}

func (buildCopyStep) start(a *Attempt, done func()) {
	plan, code := a.config.Venv, a.config.Code
	if code.InPlace || len(plan.Recipe.Copied) == 0 && !buildsProject(plan) {
		done()
		return
	}
	dir := store.JobDir(a.dir.Private("build"))
	a.buildDir, a.folder = dir, layout.Open(layout.NewHost(a.store.Files, !a.config.NoMounts), dir)
	a.background(func() error {
		if err := files.RemoveTree(string(dir)); err != nil {
			return err
		}
		part, err := project.Checkout(a.store.Files, code, a.dir.Private(""), func(*project.Contents) error { return nil })
		if err == nil {
			err = os.MkdirAll(dir.Private(""), 0o700)
		}
		if err == nil {
			err = a.folder.Lay(part)
		}
		return err
	}, func() {
		a.closers = append(a.closers, func() {
			a.noticeError(a.folder.Close(nil))
			a.noticeError(files.RemoveTree(string(dir)))
		})
		if a.check(a.folder.Mount()) {
			done()
		}
	})
}

// yieldToRunningJobs lowers the priority of a step that runs ahead of its job's turn. The step leads its own group.
func (a *Attempt) yieldToRunningJobs(pid int) {
	if a.job.Control.Preparation == store.AheadOfTurn {
		_ = syscall.Setpriority(syscall.PRIO_PGRP, pid, 19) // it may have ended
	}
}

// keepRoom ends a preparation ahead of the job's turn once half of the disk's free space has gone.
func (a *Attempt) keepRoom() {
	if a.job.Control.Preparation != store.AheadOfTurn {
		return
	}
	free := a.store.Home.Free()
	if a.leastFree == 0 {
		a.leastFree = max(free/2, store.LeastFree)
	}
	if free < a.leastFree {
		a.end(Outcome{store.Failed, store.ReasonDiskFull, fmt.Sprintf("the last %s of the disk are left to running jobs", humanize.Bytes(uint64(free)))}, 0)
	}
}
