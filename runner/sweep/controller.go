package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"handcar/runner"
	"handcar/runner/prepare"
	"handcar/runner/sweep/optuna"
	"handcar/spec"
	"handcar/store"
)

// Home is the backend that holds a sweep's jobs. A controller runs on the same machine, so these calls never travel.
type Home interface {
	runner.Backend
	// StandingPoints returns the points of a metric that the job's latest attempt stands on.
	StandingPoints(ctx context.Context, job store.Job, metric string) ([]store.Point, error)
	// StopEarly asks a hopeless trial to stop, and does not wait for that.
	StopEarly(ctx context.Context, id spec.ID, message string) error
	// StartBudget sets the end of the time budget, unless it is set.
	StartBudget(ctx context.Context, id spec.ID, end store.Time) error
	// EndSweep ends a sweep whose progress is still as seen, and stops its queued trials.
	EndSweep(ctx context.Context, seen store.Sweep, end Ending) error
}

// mostTries is how often in a row a trial may fail to be submitted, as when the sampler is killed, before the sweep ends.
const mostTries = 5

// Controller steers one sweep: it stops hopeless trials, submits the next ones, and ends the sweep. Each step
// starts from the records, so a controller can be killed at any instant and another can take over.
type Controller struct {
	home    Home
	id      spec.ID
	sampler *optuna.Sampler

	// The rest only spares work. marks and pruned are for finished trials, as each was when it ended.
	halving  Halving
	length   map[ending]int
	marks    map[ending][]Mark
	pruned   map[ending]bool
	failures int
	readTime time.Duration
}

// ending tells a finished job from any other, and from itself after a resume.
type ending struct {
	serial int64
	at     store.Time
}

func endingOf(job store.Job) ending { return ending{job.Serial, job.FinishedAt} }

// NewController returns the controller of a sweep. Only a Bayesian search uses the sampler.
func NewController(home Home, id spec.ID, sampler *optuna.Sampler) *Controller {
	return &Controller{home: home, id: id, sampler: sampler, length: map[ending]int{}, marks: map[ending][]Mark{}, pruned: map[ending]bool{}}
}

// ReadTime is how long the last step took to read the sweep.
func (c *Controller) ReadTime() time.Duration { return c.readTime }

// Step does what is due. It returns the sweep as it was before, and whether nothing will be due until that changes.
// It gives store.ErrNotFound only if the sweep is gone.
func (c *Controller) Step(ctx context.Context) (seen store.Sweep, idle bool, err error) {
	began := time.Now()
	ranking, err := Rank(ctx, c.home, c.id, "")
	if err != nil {
		return seen, false, err
	}
	trials := slices.SortedFunc(slices.Values(ranking.Trials), func(a, b Trial) int { return a.Number - b.Number })
	if len(trials) == 0 || slices.ContainsFunc(trials, func(t Trial) bool { return t.Job.Status != t.Status }) {
		return seen, false, nil // the sweep has changed between the reads, and another step follows
	}
	defeats, err := c.judge(ctx, ranking.Sweep.Sweep, trials)
	c.readTime = time.Since(began)
	if err == nil {
		idle, err = c.act(ctx, ranking, trials, defeats)
	}
	if errors.Is(err, store.ErrNotFound) {
		return seen, false, nil // a trial was deleted meanwhile
	}
	return ranking.Sweep, idle, err
}

func (c *Controller) act(ctx context.Context, ranking Ranking, trials []Trial, defeats map[int]Defeat) (idle bool, err error) {
	s := ranking.Sweep
	if first := firstStart(trials); s.BudgetSeconds > 0 && s.BudgetEnd == 0 && first != 0 {
		return false, c.home.StartBudget(ctx, c.id, first.Add(seconds(s.BudgetSeconds)))
	}
	if end := endingDue(ranking, trials, store.Now()); end != nil {
		return false, c.home.EndSweep(ctx, s, *end)
	}
	if err := c.stopLosers(ctx, s.Sweep, trials, defeats); err != nil {
		return false, err
	}
	if parent, ready := parentForNext(s, trials); ready {
		return false, c.submitNext(ctx, s, parent, trials, defeats)
	}
	if err := c.prune(ctx, ranking); err != nil {
		return false, err
	}
	return !slices.ContainsFunc(trials, func(t Trial) bool { return !t.Status.Settled() }), nil
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }

func firstStart(trials []Trial) (first store.Time) {
	for _, trial := range trials {
		if started := trial.Job.StartedAt; started != 0 && (first == 0 || started < first) {
			first = started
		}
	}
	return first
}

// parentForNext reports whether there is room for another trial, and returns the job to make it from. Only one
// trial waits in the queue at a time, so that each is chosen from as many results as there can be.
func parentForNext(s store.Sweep, trials []Trial) (parent store.Job, ready bool) {
	unfinished := 0
	for _, trial := range trials {
		if trial.Status == store.Queued {
			return parent, false
		}
		if !trial.Status.Finished() {
			unfinished++
		}
	}
	if !s.Growing() || s.Parallel > 0 && unfinished >= s.Parallel || s.SilentTrial(stored(trials)) != nil {
		return parent, false
	}
	// To suspend every trial that is under way is to pause the sweep.
	if unfinished > 0 && !slices.ContainsFunc(trials, func(t Trial) bool { return t.Status.Active() }) {
		return parent, false
	}
	if i := slices.IndexFunc(trials, func(t Trial) bool { return t.Job.IsPrepared() }); i >= 0 {
		return trials[i].Job, true
	}
	return trials[0].Job, unfinished == 0
}

func stored(trials []Trial) []store.Trial {
	plain := make([]store.Trial, len(trials))
	for i, trial := range trials {
		plain[i] = trial.Trial
	}
	return plain
}

func (c *Controller) submitNext(ctx context.Context, s store.Sweep, parent store.Job, trials []Trial, defeats map[int]Defeat) error {
	number := max(s.NumTrials-s.ToCome, trials[len(trials)-1].Number) + 1
	// The other repeats of a setting that has lost are not worth starting.
	if _, repeat := s.Place(number); defeats[number-repeat].Rung > 0 {
		number += s.Repeats() - repeat
	}
	if number > s.NumTrials {
		return c.home.EndSweep(ctx, s, Ending{})
	}
	point, err := NextPoint(ctx, s.Sweep, number, stored(trials), defeats, c.sampler)
	if err == nil {
		_, err = c.home.Rerun(ctx, prepare.Rerun{Parent: parent, Next: &prepare.NextTrial{Number: number, Point: point}}, nil)
	}
	if err == nil || errors.Is(err, runner.ErrTrialTaken) || errors.Is(err, runner.ErrSweepStopped) {
		c.failures = 0
		return nil
	}
	if c.failures++; c.failures < mostTries {
		return nil
	}
	c.failures = 0
	return c.home.EndSweep(ctx, s, Ending{Why: fmt.Sprintf("trial %d could not be submitted: %v", number, err), Failed: true})
}

// judge returns the defeats of the trials. Of each setting, only the first is judged.
func (c *Controller) judge(ctx context.Context, s spec.Sweep, trials []Trial) (map[int]Defeat, error) {
	if s.StopEarly == nil {
		return nil, nil
	}
	length, err := c.wholeLength(ctx, s, trials)
	if err != nil {
		return nil, err
	}
	if halving := NewHalving(s, length); !halving.sameRungs(c.halving) {
		c.halving, c.marks = halving, map[ending][]Mark{}
	}
	marks := map[int][]Mark{}
	for _, trial := range trials {
		if _, repeat := s.Place(trial.Number); repeat > 0 || !trial.HasValue || trial.Doubt != "" {
			continue
		}
		known, cached := c.marks[endingOf(trial.Job)]
		if !cached {
			curve, err := c.home.StandingPoints(ctx, trial.Job, s.Objective.Metric)
			if err != nil {
				return nil, err
			}
			if known = c.halving.Marks(curve, trial.Status == store.Complete); trial.Status.Finished() {
				c.marks[endingOf(trial.Job)] = known
			}
		}
		marks[trial.Number] = known
	}
	defeats := c.halving.Defeats(marks)
	// Trials that ran beside the first are judged late, and a slow starter may have taken the lead by then.
	for _, trial := range trials {
		if s.Parallel != 1 && trial.Status.Active() && c.halving.Leads(trial.Number, marks) {
			delete(defeats, trial.Number)
		}
	}
	return defeats, nil
}

// wholeLength counts the reports of the first trial that completed with any.
func (c *Controller) wholeLength(ctx context.Context, s spec.Sweep, trials []Trial) (int, error) {
	complete := slices.DeleteFunc(slices.Clone(trials), func(t Trial) bool { return t.Status != store.Complete || t.Value == nil || !t.Value.Finite() })
	if len(complete) == 0 {
		return 0, nil
	}
	first := slices.MinFunc(complete, func(a, b Trial) int { return int(a.Job.FinishedAt - b.Job.FinishedAt) }).Job
	if _, known := c.length[endingOf(first)]; !known {
		curve, err := c.home.StandingPoints(ctx, first, s.Objective.Metric)
		if err != nil {
			return 0, err
		}
		c.length[endingOf(first)] = len(curve)
	}
	return c.length[endingOf(first)], nil
}

func (c *Controller) stopLosers(ctx context.Context, s spec.Sweep, trials []Trial, defeats map[int]Defeat) error {
	for _, trial := range trials {
		_, repeat := s.Place(trial.Number)
		defeat, lost := defeats[trial.Number-repeat]
		if !lost || trial.Status.Settled() || trial.Job.EndingAs != "" {
			continue
		}
		if wanted, err := c.isWantedAnyway(ctx, trial.Job); err != nil {
			return err
		} else if wanted {
			continue
		}
		message := fmt.Sprintf("stopped early: at report %d its %s was %.5g, in place %d of %d", defeat.Rung, s.Objective.Metric, float64(defeat.Value), defeat.Place, defeat.Rivals)
		if repeat > 0 {
			message = "stopped early, with the first trial of its setting"
		}
		if err := c.home.StopEarly(ctx, trial.Job.ID, message); err != nil {
			return err
		}
	}
	return nil
}

// isWantedAnyway reports whether the user has resumed or rerun a trial that was stopped early.
func (c *Controller) isWantedAnyway(ctx context.Context, job store.Job) (bool, error) {
	if job.Parent != "" {
		if parent, err := c.home.Job(ctx, spec.ID{Namespace: job.Namespace, Name: job.Parent}); err == nil && parent.Reason == store.ReasonStoppedEarly {
			return true, nil
		}
	}
	events, err := c.home.Events(ctx, job)
	return slices.ContainsFunc(events, func(event store.Event) bool { return event.Reason == store.ReasonStoppedEarly }), err
}
