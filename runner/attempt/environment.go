package attempt

import (
	"encoding/json"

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
	if env, ready := a.environments().Lookup(plan); ready {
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
	if a.job.Environment == nil {
		return a.config.Venv, nil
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
	if len(a.job.GPUs) > 0 {
		if err := venv.CheckGPU(env); err != nil {
			a.failStep(spec.StepVenv, err)
		}
	}
	if a.outcome != nil {
		return
	}
	overlay, err := a.environments().Overlay(env, plan, a.dir.Venv(), a.codeDir())
	if err != nil {
		a.failStep(spec.StepVenv, err)
		return
	}
	a.overlay = &overlay
	done()
}
