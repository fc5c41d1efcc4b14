package sweep

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"handcar/runner"
	"handcar/spec"
	"handcar/store"
)

// Ending is why a sweep ends before all of its trials have run.
type Ending struct {
	// Why completes "the sweep ended, since". It is empty if all that is left are repeats of a setting that has lost.
	Why    string
	Failed bool
	// StopsRunning says that the trials under way are of no use either.
	StopsRunning bool
}

const (
	// silenceAllowed is how long running trials get to report the objective, once another has completed without it.
	silenceAllowed = 10 * time.Second
	// firstFailures is how many trials may fail before any has shown a result, in a sweep that would submit more.
	firstFailures = 5
)

// endingDue returns why the sweep must end now, or nil. trials are the ranking's, by number.
func endingDue(r Ranking, trials []Trial, now store.Time) *Ending {
	if r.Ended != "" {
		return nil
	}
	if end := errorIn(r, trials, now); end != nil {
		return end
	}
	if !r.Growing() && !slices.ContainsFunc(trials, func(t Trial) bool { return AwaitsFirstTurn(t.Job) }) {
		return nil
	}
	if r.BudgetEnd != 0 && now >= r.BudgetEnd {
		return &Ending{Why: "its time budget ran out"}
	}
	if o := r.Objective; o.Target != nil && r.Winner != nil && o.Loss(float64(*r.Winner.Score())) <= o.Loss(*o.Target) {
		return &Ending{Why: fmt.Sprintf("%s reached the target of %g", r.Winner.Name, *o.Target)}
	}
	return nil
}

// AwaitsFirstTurn tells a trial that its sweep has queued from one that is queued again, by a retry or by the user.
func AwaitsFirstTurn(job store.Job) bool {
	return job.Status == store.Queued && job.Attempt == 0 && job.Parent == ""
}

// errorIn looks for what would make all further trials useless.
func errorIn(r Ranking, trials []Trial, now store.Time) *Ending {
	if !r.Checked() {
		return nil
	}
	has := func(test func(Trial) bool) bool { return slices.ContainsFunc(trials, test) }
	if silent := r.SilentTrial(stored(trials)); silent != nil {
		job := trials[slices.IndexFunc(trials, func(t Trial) bool { return t.Name == silent.Name })].Job
		if !has(func(t Trial) bool { return t.Status.Active() }) || now >= job.FinishedAt.Add(silenceAllowed) {
			why := fmt.Sprintf("%s completed and never reported %s", job.Name, r.Objective.Metric)
			if len(job.Metrics) > 0 {
				why += " (it reported " + spec.Some(slices.Sorted(maps.Keys(job.Metrics))) + ")"
			}
			return &Ending{Why: why, Failed: true, StopsRunning: true}
		}
	}
	switch failed := r.Counts[store.Failed]; {
	case r.MaxFailures != nil && failed > *r.MaxFailures:
		return &Ending{Why: fmt.Sprintf("more than %d of its trials failed", *r.MaxFailures), Failed: true, StopsRunning: true}
	case !r.Growing():
	case failed >= firstFailures && !has(func(t Trial) bool { return t.HasReported() || t.Status == store.Complete }):
		return &Ending{Why: fmt.Sprintf("its first %d trials failed before they reported anything", failed), Failed: true}
	case r.Algorithm == spec.Bayes && r.Doubt != "":
		return &Ending{Why: "the search cannot tell how good a trial is: " + r.Doubt, Failed: true}
	}
	return nil
}

// Extend changes a sweep's record so that it goes on. One that has ended gets the trials asked for in place of
// those that it had left, and is free of the budget or target that ended it.
func Extend(s *store.Sweep, more runner.Extension, now store.Time) error {
	submitted, most := s.NumTrials-s.ToCome, s.MostTrials()
	if s.Ended != "" && more.Settings > 0 {
		setting, _ := s.Place(submitted)
		s.NumTrials = (setting + 1) * s.Repeats()
	}
	if s.NumTrials += more.Settings * s.Repeats(); s.NumTrials > most {
		return spec.Invalid("sweep %s would have %d trials, but its parameters and the limit of %d allow only %d", s.Name, s.NumTrials, spec.MaxTrials, most)
	}
	if s.NumTrials == submitted && more.BudgetSeconds > 0 {
		s.NumTrials = max(most, submitted)
	}
	switch s.ToCome = s.NumTrials - submitted; {
	case s.ToCome == 0 && submitted >= most:
		return spec.Invalid("sweep %s has had every trial that it can; `handcar sweep retry --stopped %[1]s` reruns those that failed or were stopped", s.Name)
	case s.ToCome == 0:
		return spec.Invalid("sweep %s has submitted all of its %d trials; give --trials N for more, or --budget TIME", s.Name, s.NumTrials)
	case more.BudgetSeconds > 0:
		s.BudgetSeconds, s.BudgetEnd = more.BudgetSeconds, now.Add(seconds(more.BudgetSeconds))
	case s.BudgetEnd != 0 && now >= s.BudgetEnd:
		s.BudgetSeconds, s.BudgetEnd = 0, 0
	}
	if s.Ended != "" {
		s.Objective.Target = nil
	}
	s.Ended, s.Failed, s.Insisted = "", false, s.Insisted || s.Failed
	return nil
}
