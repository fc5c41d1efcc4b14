package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"handcar/runner"
	"handcar/runner/prepare"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/spec/secret"
	"handcar/store"
)

func checkSweepNames(r store.Reader, sweeps []*spec.Sweep) error {
	for _, definition := range sweeps {
		if _, err := r.Sweep(definition.ID); !errors.Is(err, store.ErrNotFound) {
			return errors.Join(err, spec.Invalid("the sweep name %q is taken in namespace %s; choose another with --name, or `handcar sweep delete %[1]s` first", definition.Name, definition.Namespace))
		}
	}
	return nil
}

// checkRetry refuses a retry that another retry, a resume or a stop has overtaken.
func checkRetry(r store.Reader, again *prepare.Rerun) error {
	if again == nil || again.Retry == nil {
		return nil
	}
	parent := again.Parent
	sweep, err := r.Sweep(spec.ID{Namespace: parent.Namespace, Name: parent.Labels[spec.SweepLabel]})
	if err != nil {
		return err
	}
	if sweep.Shared.Stops != again.Retry.Stops {
		return runner.ErrSweepStopped
	}
	trials, err := r.Trials(sweep)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(trials, func(trial store.Trial) bool {
		return trial.Name == parent.Name && (trial.Status == store.Failed || trial.Status == store.Stopped)
	}) {
		return runner.ErrTrialTaken
	}
	return nil
}

// insertSweeps records which of the jobs just inserted are trials.
func (c *queueTx) insertSweeps(batch *prepare.Batch) error {
	if again := batch.Rerun; again != nil && again.Next != nil {
		return c.insertNextTrial(batch.Jobs[0], again)
	}
	prepared := make(map[*spec.Manifest]*prepare.Job, len(batch.Jobs))
	for _, j := range batch.Jobs {
		prepared[j.Manifest] = j
		if j.Record.Parent != "" && j.Record.Labels[spec.SweepLabel] != "" {
			if err := c.placeRerun(j); err != nil {
				return err
			}
		}
	}
	for _, definition := range batch.Bundle.Sweeps {
		stored, err := c.AddSweep(publicSweep(*definition, prepared[definition.Jobs[0]].Redactor))
		if err != nil {
			return err
		}
		for i, point := range definition.Points(len(definition.Jobs)) {
			if err := c.AddTrial(stored, prepared[definition.Jobs[i]].Record, i+1, point); err != nil {
				return err
			}
		}
		stored.ToCome = stored.NumTrials - len(definition.Jobs)
		if err := c.SaveSweep(stored); err != nil {
			return err
		}
	}
	return nil
}

// insertNextTrial gives out the trial's number in the transaction that records its job, so that a kill at any
// instant neither loses nor repeats one.
func (c *queueTx) insertNextTrial(j *prepare.Job, again *prepare.Rerun) error {
	sweep, err := c.SweepOf(again.Parent)
	switch {
	case err != nil:
		return err
	case sweep == nil || again.Next.Number <= sweep.NumTrials-sweep.ToCome:
		return runner.ErrTrialTaken
	case !sweep.Growing() || again.Next.Number > sweep.NumTrials:
		return runner.ErrSweepStopped
	}
	if err := c.AddTrial(*sweep, j.Record, again.Next.Number, again.Next.Point); err != nil {
		return err
	}
	sweep.ToCome = sweep.NumTrials - again.Next.Number
	return c.SaveSweep(*sweep)
}

// publicSweep withholds the values that the trials' own records do.
func publicSweep(s spec.Sweep, redactor *spec.Redactor) spec.Sweep {
	s.Parameters = slices.Clone(s.Parameters)
	for i, p := range s.Parameters {
		choices := slices.Clone(p.Choices)
		for j, choice := range choices {
			if choices[j] = redactor.String(choice); secret.IsCredential(p.Variable(), choice) {
				choices[j] = secret.Withheld
			}
		}
		s.Parameters[i].Choices = choices
	}
	return s
}

// placeRerun lets a rerun stand for a failed or stopped trial whose work it repeats. Any other rerun
// of a trial is a job by itself, and loses the label.
func (c *queueTx) placeRerun(j *prepare.Job) error {
	id := spec.ID{Namespace: j.Record.Namespace, Name: j.Record.Labels[spec.SweepLabel]}
	if _, err := c.Sweep(id); errors.Is(err, store.ErrNotFound) {
		return nil // the label is the user's own
	}
	parent, err := c.Job(spec.ID{Namespace: id.Namespace, Name: j.Record.Parent})
	if err != nil {
		return err
	}
	before, err := c.Submission(parent)
	if err != nil {
		return err
	}
	if (parent.Status == store.Failed || parent.Status == store.Stopped) && !j.Batch.Rerun.Current && sameWork(before, j.Public) {
		if replaced, err := c.ReplaceTrial(parent, j.Record); replaced || err != nil {
			return err
		}
	}
	job, err := c.Job(j.Record.ID)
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
func (c *queueTx) holdTrial(job *store.Job) (held bool, err error) {
	s, err := c.SweepOf(*job)
	if s == nil {
		return false, err
	}
	waitsFor, err := c.followFirstTrial(s, *job)
	if err == nil && waitsFor == "" {
		waitsFor, err = c.awaitObjective(s)
	}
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
		return true, c.ExplainWait(*job, store.ReasonWaitingInSweep, "waiting for "+waitsFor)
	}
	provenance.FillMissing(&job.Provenance, s.Shared.Provenance)
	return false, nil
}

// followFirstTrial sends one trial ahead at a time until one is prepared, since two that asked a source
// side by side could get different revisions. The queue's watcher notices when the rest may follow.
func (c *queueTx) followFirstTrial(s *store.Sweep, next store.Job) (waitsFor string, err error) {
	if s.Shared.Settled {
		return "", nil
	}
	first, err := c.Job(spec.ID{Namespace: s.Namespace, Name: s.Shared.FirstTrial})
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return "", err
	}
	provenance.FillMissing(&s.Shared.Provenance, first.Provenance)
	switch {
	case err == nil && first.IsPrepared():
		s.Shared.Settled = true
	case first.Status.Active():
		waitsFor = first.Name + " to prepare what the sweep's trials share"
	default:
		s.Shared.FirstTrial = next.Name
	}
	return waitsFor, c.SaveShared(*s)
}

// awaitObjective starts no more trials while it seems that none will report the objective. The controller then
// ends the sweep, unless a running trial reports it first.
func (c *queueTx) awaitObjective(s *store.Sweep) (waitsFor string, err error) {
	if s.Shared.Reported {
		return "", nil
	}
	trials, err := c.Trials(*s)
	if err != nil {
		return "", err
	}
	if silent := s.SilentTrial(trials); silent != nil {
		return fmt.Sprintf("a trial to report %s, which %s did not", s.Objective.Metric, silent.Name), nil
	}
	s.Shared.Reported = slices.ContainsFunc(trials, store.Trial.HasReported)
	return "", c.SaveShared(*s)
}
