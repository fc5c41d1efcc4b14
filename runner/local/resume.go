package local

import (
	"context"
	"slices"

	"handcar/runner/attempt"
	"handcar/runner/prepare"
	"handcar/runner/proc"
	"handcar/spec"
	"handcar/store"
)

// Resume queues suspended, stopped or failed jobs again, to continue in their workspaces. Each is
// checked before any is changed, so a refusal leaves all as they were.
func (r *Runner) Resume(_ context.Context, ids []spec.ID, with spec.ResumeFlags) error {
	return r.updateQueue(func(c *queueTx) error {
		var planned []*prepare.Resume
		for i, id := range ids {
			if slices.Contains(ids[:i], id) {
				continue
			}
			resume, err := c.planResume(id, with)
			if err != nil {
				return err
			}
			if resume != nil {
				planned = append(planned, resume)
			}
		}
		for _, resume := range planned {
			if err := c.requeue(resume); err != nil {
				return err
			}
		}
		// Only now, so that a job finds those that it follows queued, in whatever order they were named.
		for _, resume := range planned {
			job, err := c.Job(resume.Record.ID)
			if err != nil {
				return err
			}
			if err := c.reviewDependencies(&job); err != nil {
				return err
			}
		}
		return nil
	})
}

// planResume returns nil for a job that is under way already.
func (c *queueTx) planResume(id spec.ID, with spec.ResumeFlags) (*prepare.Resume, error) {
	job, err := c.Job(id)
	switch {
	case err != nil:
		return nil, err
	case job.Status == store.Complete:
		return nil, spec.Invalid("job %s is Complete, so there is nothing to resume; `handcar rerun %[1]s` runs it again, and with `--from %[1]s` starts from its outputs", id.Name)
	case job.Status == store.Suspended || job.Status.Finished():
		return prepare.PlanResume(c.Home.Job(id), job, with)
	case !with.IsZero():
		return nil, spec.Invalid("job %s is %s, so it would not get the new arguments or variables; `handcar suspend %[1]s` first", id.Name, job.Status)
	}
	return nil, nil
}

func (c *queueTx) requeue(resume *prepare.Resume) error {
	job := resume.Record
	if err := resume.Save(); err != nil {
		return err
	}
	if err := attempt.ForgetConsole(c.Home.Job(job.ID)); err != nil {
		return err
	}
	job.Retried, job.DeadlineAt, job.Confinement = 0, 0, proc.Confinement()
	return c.Move(&job, store.Queued, store.ReasonResumed, "resumed on request")
}
