package runner

import (
	"errors"
	"fmt"
	"strings"

	"handcar/spec"
	"handcar/store"
)

// Reasons that the runner gives for a status. An attempt gives the others.
const (
	ReasonCreated          = "Created"
	ReasonAdmitted         = "Admitted"
	ReasonRetrying         = "Retrying"
	ReasonResumed          = "Resumed"
	ReasonSuspended        = "Suspended"
	ReasonStopped          = "Stopped"
	ReasonSupervisorLost   = "SupervisorLost"
	ReasonDependencyFailed = "DependencyFailed"
	ReasonWaitingForJob    = "WaitingForJob"
	ReasonWaitingForRoom   = "WaitingForResources"
	ReasonClassMissing     = "RuntimeClassMissing"
	EventClassChanged      = "RuntimeClassChanged"
	EventRequirements      = "Requirements"
)

// change is a transaction that ends by admitting whatever can then run.
type change struct {
	*store.Tx
	runner *Runner
	// survey is nil until an admission has needed to know which GPUs others use.
	survey      *survey
	needsSurvey bool
	// closeQueue leaves admission to others.
	closeQueue bool
	ended      []store.Job
}

// change applies do, moves the queue on, and announces the jobs that ended.
func (r *Runner) change(do func(*change) error) error {
	c := &change{}
	err := r.commit(c, do)
	if err == nil && c.needsSurvey {
		// Asking the driver is slow, so it happens between transactions. Should the second one
		// fail, the queue's watcher repeats it.
		_ = r.commit(&change{survey: takeSurvey()}, nothing)
	}
	return err
}

func nothing(*change) error { return nil }

func (r *Runner) commit(c *change, do func(*change) error) error {
	var config Config
	err := r.Update(store.Synced, func(tx *store.Tx) (err error) {
		c.Tx, c.runner = tx, r
		if err := do(c); err != nil {
			return err
		}
		if config, err = readConfig(tx.Reader); err != nil || c.closeQueue {
			return err
		}
		if err := c.admit(config); err != nil {
			return err
		}
		return c.keepWatcher()
	})
	if err == nil && config.Notify != "" && len(c.ended) > 0 {
		_ = r.notify(config.Notify, c.ended) // a notification must not change how the job ended
	}
	return err
}

// leave takes a job out of the queue or off its supervisor, and settles its steps.
func (c *change) leave(job *store.Job, to store.Status, reason, message string) error {
	for i := range job.Steps {
		switch step := &job.Steps[i]; {
		case step.Status == store.StepRunning:
			step.Status, step.FinishedAt, step.Message = store.StepFailed, c.Now, "its end was not seen"
		case step.Status == store.StepPending && to.Finished():
			step.Status = store.StepSkipped
		}
	}
	if err := c.Move(job, to, reason, message); err != nil || !to.Finished() {
		return err
	}
	c.ended = append(c.ended, *job)
	dependants, err := c.Dependants(job.ID)
	if err != nil {
		return err
	}
	for _, id := range dependants {
		dependant, err := c.Job(id)
		if err == nil {
			err = c.reviewDependencies(&dependant)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reviewDependencies fails a waiting job, readies it, or says which jobs it still waits for.
func (c *change) reviewDependencies(job *store.Job) error {
	awaited, err := c.Awaited(*job)
	if err != nil {
		return err
	}
	var unfinished, broken []string
	for _, id := range awaited {
		switch other, err := c.Job(id); {
		case errors.Is(err, store.ErrNotFound) || err == nil && other.Serial > job.Serial:
			broken = append(broken, relativeName(id, job.ID)+" was deleted")
		case err != nil:
			return err
		case other.Status == store.Complete:
			if err := c.DropDependency(*job, id); err != nil {
				return err
			}
		case other.Status.Finished():
			broken = append(broken, fmt.Sprintf("%s is %s", relativeName(id, job.ID), other.Status))
		default:
			unfinished = append(unfinished, relativeName(id, job.ID))
		}
	}
	switch {
	case job.Status.Finished():
		return nil
	case len(broken) > 0:
		return c.leave(job, store.Failed, ReasonDependencyFailed, "it was to run after another job, but "+broken[0])
	case job.Status != store.Queued:
		return nil
	}
	job.Ready = len(unfinished) == 0
	if !job.Ready {
		job.Reason, job.Message = ReasonWaitingForJob, "waiting for "+strings.Join(unfinished, ", ")+" to complete"
	}
	return c.Save(*job)
}

func relativeName(id, from spec.ID) string {
	if id.Namespace == from.Namespace {
		return id.Name
	}
	return id.String()
}
