package attempt

import (
	"slices"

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

// planSteps lists what the job takes. Fetches need nothing; the virtualenv needs the code; an initializer's
// own command needs the virtualenv; training needs all.
func planSteps(config prepare.RunConfig) (steps []*plannedStep) {
	add := func(s step, needs ...*plannedStep) *plannedStep {
		steps = append(steps, &plannedStep{step: s, needs: needs})
		return steps[len(steps)-1]
	}
	for name, request := range config.Fetches {
		add(fetchStep{name, request})
	}
	environment := add(environmentStep{}, add(workingCopyStep{}))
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
