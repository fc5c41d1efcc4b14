package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"handcar/runner/sweep"
	"handcar/spec"
	"handcar/store"
)

// ReasonWaitingInSweep is given for a trial that its own sweep holds back.
const ReasonWaitingInSweep = "WaitingInSweep"

// StopSweep stops all of a sweep's unfinished trials at once, and returns them when their processes are gone.
func (r *Runner) StopSweep(ctx context.Context, id spec.ID, grace *time.Duration) (stopped []spec.ID, err error) {
	ranking, err := sweep.Rank(r.Reader, id, "")
	if err != nil {
		return nil, err
	}
	for _, trial := range ranking.Trials {
		if !trial.Status.Finished() {
			stopped = append(stopped, spec.ID{Namespace: id.Namespace, Name: trial.Name})
		}
	}
	return stopped, r.Halt(ctx, stopped, store.Stopped, grace)
}

// RetrySweep reruns the trials that have one of these statuses, Failed or Stopped. Each new job takes
// its trial's place in the ranking.
func (r *Runner) RetrySweep(id spec.ID, s Submission, statuses ...store.Status) (jobs []store.Job, err error) {
	ranking, err := sweep.Rank(r.Reader, id, "")
	if err != nil {
		return nil, err
	}
	for _, trial := range ranking.Trials {
		if !slices.Contains(statuses, trial.Status) {
			continue
		}
		fillPins(&trial.Job.Provenance, ranking.Shared.Provenance)
		again, err := r.Rerun(Rerun{Parent: trial.Job}, s)
		if err != nil {
			return jobs, fmt.Errorf("rerun %s: %w", trial.Name, err)
		}
		jobs = append(jobs, again...)
	}
	return jobs, nil
}

func (c *change) checkSweepNames(sweeps []*spec.Sweep) error {
	for _, definition := range sweeps {
		if _, err := c.Sweep(definition.ID); !errors.Is(err, store.ErrNotFound) {
			return errors.Join(err, spec.Invalid("the sweep name %q is taken in namespace %s; choose another with --name, or `handcar delete -l sweep=%[1]s` first", definition.Name, definition.Namespace))
		}
	}
	return nil
}

// enterSweeps records which of the jobs just entered are trials.
func (c *change) enterSweeps(sweeps []*spec.Sweep, drafts []*draft) error {
	draftOf := make(map[*spec.Manifest]*draft, len(drafts))
	for _, d := range drafts {
		draftOf[d.manifest] = d
		if d.record.Parent != "" && d.record.Labels[spec.SweepLabel] != "" {
			if err := c.placeRerun(d); err != nil {
				return err
			}
		}
	}
	for _, definition := range sweeps {
		stored, err := c.AddSweep(publicSweep(*definition, draftOf[definition.Jobs[0]].redactor))
		if err != nil {
			return err
		}
		for i, manifest := range definition.Jobs {
			job, values := draftOf[manifest].record, map[string]string{}
			if job.Labels[spec.SweepLabel] != definition.Name || job.Namespace != definition.Namespace {
				return spec.Invalid("the label %s holds the sweep's name; choose another key", spec.SweepLabel)
			}
			for _, p := range definition.Parameters {
				values[p.Name] = job.Env[p.Variable()]
			}
			if err := c.AddTrial(stored, job, i+1, values); err != nil {
				return err
			}
		}
	}
	return nil
}

// publicSweep withholds the values that the trials' own records do.
func publicSweep(s spec.Sweep, redactor *spec.Redactor) spec.Sweep {
	s.Parameters = slices.Clone(s.Parameters)
	for i, p := range s.Parameters {
		choices := slices.Clone(p.Choices)
		for j, choice := range choices {
			if choices[j] = redactor.String(choice); spec.IsCredential(p.Variable()) {
				choices[j] = spec.Withheld
			}
		}
		s.Parameters[i].Choices = choices
	}
	return s
}

// placeRerun lets a rerun stand for a failed or stopped trial whose work it repeats. Any other rerun
// of a trial is a job by itself, and loses the label.
func (c *change) placeRerun(d *draft) error {
	id := spec.ID{Namespace: d.record.Namespace, Name: d.record.Labels[spec.SweepLabel]}
	if _, err := c.Sweep(id); errors.Is(err, store.ErrNotFound) {
		return nil // the label is the user's own
	}
	parent, err := c.Job(spec.ID{Namespace: id.Namespace, Name: d.record.Parent})
	if err != nil {
		return err
	}
	before, err := c.Submission(parent)
	if err != nil {
		return err
	}
	if (parent.Status == store.Failed || parent.Status == store.Stopped) && sameWork(before, d.public) {
		if replaced, err := c.ReplaceTrial(parent, d.record); replaced || err != nil {
			return err
		}
	}
	job, err := c.Job(d.record.ID)
	if err != nil {
		return err
	}
	return c.Unlabel(job)
}

// sameWork reports whether two jobs differ only in what cannot change a result: their room, time and turn.
func sameWork(a, b store.Submission) bool {
	var work [2]spec.Job
	for i, submitted := range []store.Submission{a, b} {
		var job spec.Job
		if json.Unmarshal(submitted.Spec, &job) != nil {
			return false
		}
		job.ID, job.Labels = spec.ID{}, map[string]string{spec.SweepLabel: job.Labels[spec.SweepLabel]}
		job.Resources = spec.Resources{MilliGPU: job.Resources.MilliGPU}
		job.Deadline, job.Grace, job.Retries, job.Priority = 0, 0, 0, 0
		job.After, job.Suspend, job.Offline, job.Refresh = nil, false, false, false
		work[i] = job
	}
	return reflect.DeepEqual(work[0], work[1])
}

// holdTrial reports whether the job must wait for other trials of its sweep, and records why. One that
// may start is given the environment and files that the first trial had.
func (c *change) holdTrial(job *store.Job) (held bool, err error) {
	s, err := c.SweepOf(*job)
	if s == nil {
		return false, err
	}
	waitsFor, err := c.followScout(s, *job)
	if err == nil && waitsFor == "" && s.Parallel > 0 {
		var active int
		if active, err = c.ActiveTrials(*s); active >= s.Parallel {
			waitsFor = fmt.Sprintf("its turn: sweep %s runs %d at a time", s.Name, s.Parallel)
		}
	}
	if err != nil {
		return false, err
	}
	if waitsFor != "" {
		return true, c.ExplainWait(*job, ReasonWaitingInSweep, "waiting for "+waitsFor)
	}
	fillPins(&job.Provenance, s.Shared.Provenance)
	return false, nil
}

// followScout sends one trial ahead at a time until one is prepared, since two that asked a source
// side by side could get different revisions. The queue's watcher notices when the rest may follow.
func (c *change) followScout(s *store.Sweep, next store.Job) (waitsFor string, err error) {
	if s.Shared.Settled {
		return "", nil
	}
	scout, err := c.Job(spec.ID{Namespace: s.Namespace, Name: s.Shared.Scout})
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return "", err
	}
	fillPins(&s.Shared.Provenance, scout.Provenance)
	switch {
	case err == nil && isPrepared(scout):
		s.Shared.Settled = true
	case scout.Status.Active():
		waitsFor = scout.Name + " to prepare what the sweep's trials share"
	default:
		s.Shared.Scout = next.Name
	}
	return waitsFor, c.SaveShared(*s)
}

func isPrepared(job store.Job) bool {
	return !slices.ContainsFunc(job.Steps, func(step store.Step) bool {
		return step.Status != store.StepSucceeded && !strings.HasPrefix(step.Name, "node-")
	})
}

// fillPins gives to what it lacks of from. An attempt holds to the pins that it finds in its record.
func fillPins(to *store.Provenance, from store.Provenance) {
	for pin, value := range map[*json.RawMessage]json.RawMessage{&to.Environment: from.Environment, &to.Dataset: from.Dataset, &to.Model: from.Model} {
		if *pin == nil {
			*pin = value
		}
	}
}
