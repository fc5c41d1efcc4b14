package attempt

import (
	"slices"

	"handcar/initializer"
	"handcar/runner/prepare"
)

// step is one part of an attempt.
type step interface {
	// start begins the work without waiting for it. The step then calls done on the attempt's goroutine,
	// or fails the attempt.
	start(a *Attempt, done func())
}

// plannedStep is a step, with those that must be done before it starts.
type plannedStep struct {
	step
	needs         []*plannedStep
	started, done bool
}

func (a *Attempt) plan() []*plannedStep {
	if a.preparesOnly() {
		return planPreparation(a.config)
	}
	return planSteps(a.config, a.job.Attempt)
}

// planSteps lists what the job takes. The virtualenv needs the job's local files; an initializer's own command
// needs the virtualenv; training needs all.
func planSteps(config prepare.RunConfig, attempt int) (steps []*plannedStep) {
	add := func(s step, needs ...*plannedStep) *plannedStep {
		steps = append(steps, &plannedStep{step: s, needs: needs})
		return steps[len(steps)-1]
	}
	local := []*plannedStep{add(workingCopyStep{})}
	// Filling a folder again must wait until the last attempt's outputs are kept.
	var kept []*plannedStep
	if attempt > 1 {
		kept = slices.Clone(local)
	}
	for name, request := range config.Fetches {
		if initializer.IsRemote(request.URI) {
			add(fetchStep{name, request}, kept...)
		} else {
			local = append(local, add(localStep{name, request}, kept...))
		}
	}
	environment := add(environmentStep{}, add(mountStep{}, local...))
	for name, init := range config.Job.Initializers() {
		if len(init.Command) > 0 {
			add(commandStep{name, init}, environment)
		}
	}
	add(trainingStep{}, slices.Clone(steps)...)
	return steps
}

// runSteps starts each step as soon as it can, until all are done or the attempt has a reason to end.
func (a *Attempt) runSteps(steps []*plannedStep) {
	unfinished := func(s *plannedStep) bool { return !s.done }
	ready := func(s *plannedStep) bool { return !s.started && !slices.ContainsFunc(s.needs, unfinished) }
	over := func() bool { return a.outcome != nil || !slices.ContainsFunc(steps, unfinished) }
	for !over() {
		if i := slices.IndexFunc(steps, ready); i >= 0 {
			steps[i].started = true
			steps[i].start(a, func() { steps[i].done = true })
		}
		a.await(func() bool { return over() || slices.ContainsFunc(steps, ready) })
	}
}
