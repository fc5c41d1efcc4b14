package local

import (
	"errors"
	"fmt"
	"strings"

	"handcar/spec"
	"handcar/store"
)

// awaitedJob is a job that another runs after. Its record is nil if there is none of that name.
type awaitedJob struct {
	id     spec.ID
	record *store.Job
}

// dependencyState sorts the jobs that one waits for.
type dependencyState struct {
	complete   []spec.ID
	unfinished []string
	// broken says of each job that can no longer complete why not.
	broken []string
}

func judgeDependencies(job store.Job, awaited []awaitedJob) (state dependencyState) {
	for _, other := range awaited {
		switch name := relativeName(other.id, job.ID); {
		// A later job that took the name is another job.
		case other.record == nil || other.record.Serial > job.Serial:
			state.broken = append(state.broken, name+" was deleted")
		case other.record.Status == store.Complete:
			state.complete = append(state.complete, other.id)
		case other.record.Status.Finished():
			state.broken = append(state.broken, fmt.Sprintf("%s is %s", name, other.record.Status))
		default:
			state.unfinished = append(state.unfinished, name)
		}
	}
	return state
}

func waitingFor(names []string) string {
	return "waiting for " + strings.Join(names, ", ") + " to complete"
}

func relativeName(id, from spec.ID) string {
	if id.Namespace == from.Namespace {
		return id.Name
	}
	return id.String()
}

func (c *queueTx) awaitedJobs(job store.Job) (awaited []awaitedJob, err error) {
	ids, err := c.Awaited(job)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		switch record, err := c.Job(id); {
		case err == nil:
			awaited = append(awaited, awaitedJob{id, &record})
		case errors.Is(err, store.ErrNotFound):
			awaited = append(awaited, awaitedJob{id: id})
		default:
			return nil, err
		}
	}
	return awaited, nil
}

// reviewDependencies fails a waiting job, readies it, or says which jobs it still waits for.
func (c *queueTx) reviewDependencies(job *store.Job) error {
	awaited, err := c.awaitedJobs(*job)
	if err != nil {
		return err
	}
	state := judgeDependencies(*job, awaited)
	for _, id := range state.complete {
		if err := c.DropDependency(*job, id); err != nil {
			return err
		}
	}
	switch {
	case job.Status.Finished() || job.Status.Active():
		return nil
	case len(state.broken) > 0:
		return c.leave(job, transition{store.Failed, store.ReasonDependencyFailed, "it was to run after another job, but " + state.broken[0]})
	case job.Status != store.Queued:
		return nil
	}
	job.Ready = len(state.unfinished) == 0 || slurmCanWait(*job, awaited)
	if job.InSlurm() {
		if job.Ready {
			return nil
		}
		// Slurm would wait for ever for a job that has left it. So would the jobs that follow this one.
		if err := c.withdraw(job); err != nil {
			return err
		}
		return c.leave(job, transition{store.Queued, store.ReasonWaitingForJob, waitingFor(state.unfinished)})
	}
	if !job.Ready {
		job.Reason, job.Message = store.ReasonWaitingForJob, waitingFor(state.unfinished)
	}
	return c.Save(*job)
}
