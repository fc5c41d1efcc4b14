package attempt

import (
	"encoding/json"
	"errors"
	"slices"

	"handcar/runner/metrics"
	"handcar/spec"
	"handcar/store"
	"handcar/venv"
)

// environmentStep finds or builds the virtualenv, and gives the job a thin one of its own over it.
type environmentStep struct{}

func (environmentStep) start(a *Attempt, done func()) {
	plan, err := a.environmentPlan()
	if err != nil {
		a.failStep(spec.StepVenv, err)
		return
	}
	if env, ready := a.environments().Ready(plan, a.codeDir(), a.config.Environ); ready {
		a.finishStep(spec.StepVenv, store.StepSucceeded, new(0), "cached")
		a.useEnvironment(env, plan, done)
		return
	}
	a.runTask(spec.StepVenv, task{Build: &plan, Code: a.codeDir()}, func(result taskResult) string {
		a.useEnvironment(*result.Env, plan, done)
		return "built"
	})
}

func (a *Attempt) environments() *venv.Cache { return venv.At(string(a.store.Home), a.store.Files) }

// environmentPlan holds a later attempt to the packages that the first one had.
func (a *Attempt) environmentPlan() (venv.Plan, error) {
	if err := a.config.Venv.CheckBase(); err != nil || a.job.Environment == nil {
		return a.config.Venv, err
	}
	var record venv.Record
	if err := json.Unmarshal(a.job.Environment, &record); err != nil {
		return venv.Plan{}, err
	}
	if env, ready := a.environments().Lookup(a.config.Venv); ready && env.Record.Lock == record.Lock {
		return a.config.Venv, nil
	}
	request := a.config.VenvRequest()
	request.Refresh = false
	plan, _, err := a.environments().PlanFromRecord(record, request, false)
	return plan, err
}

func (a *Attempt) useEnvironment(env venv.Env, plan venv.Plan, done func()) {
	a.env = &env
	a.pin(&a.job.Environment, env.Record)
	for _, notice := range env.Notices {
		if !slices.Contains(a.job.Notices, notice) {
			a.notice(notice)
		}
	}
	if a.job.Demand.MilliGPU > 0 {
		if err := venv.CheckGPU(env); err != nil {
			a.failStep(spec.StepVenv, err)
		}
	}
	if a.outcome != nil {
		return
	}
	if a.preparesOnly() {
		done()
		return
	}
	overlay, err := a.makeOverlay(env, plan)
	if err == nil {
		err = errors.Join(a.folder.Restamp(overlay.Generated), a.folder.AllowRenames(overlay.Site))
	}
	if err != nil {
		a.failStep(spec.StepVenv, err)
		return
	}
	a.overlay = &overlay
	done()
}

func (a *Attempt) makeOverlay(env venv.Env, plan venv.Plan) (venv.Overlay, error) {
	overlay, err := a.environments().Overlay(env, plan, a.dir.Venv(), a.codeDir(), metrics.ClientsHook, debuggerHook(a.dir))
	if err == nil {
		err = overlay.Activate(env, plan, a.config.Environ, a.config.Job.Env)
	}
	return overlay, err
}

// recordInstalled adds to the record the packages that the job has installed itself.
func (a *Attempt) recordInstalled() {
	if a.overlay == nil {
		return
	}
	record := a.env.Record
	if record.Installed = a.overlay.Installed(record); len(record.Installed) > 0 {
		a.pin(&a.job.Environment, record)
	}
}
