package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"handcar/runner/attempt"
	"handcar/runner/queue"
	"handcar/runner/slurm"
	"handcar/spec"
	"handcar/store"
)

// On a cluster's login node, some of the home's jobs train on Slurm. Such a job is admitted here only to be prepared.
// It is then Queued again, and has no process on this machine until Slurm starts it and it gets a follower.

// preparedAtOnce bounds the load on a login node, which many people share, and the rate of submits.
const preparedAtOnce = 4

// considerForSlurm is consider for a job that takes none of this host's CPUs, memory or GPUs.
func (a *admission) considerForSlurm(job store.Job) (started bool, err error) {
	waitsFor := "its turn to be prepared"
	if a.forSlurm < preparedAtOnce {
		unstarted := new(startError)
		if err := a.launch(&job, queue.Job{}, nil); !errors.As(err, &unstarted) {
			a.forSlurm++
			return true, err
		}
		waitsFor = fmt.Sprint("a supervisor to start: ", unstarted.error)
	}
	a.waiting = append(a.waiting, wait{job, store.ReasonWaitingForRoom, "waiting for " + waitsFor})
	return false, nil
}

func handoverOf(home store.Home, job store.Job) slurm.Handover {
	return slurm.HandoverOf(home.Job(job.ID), job.Slurm.Handover)
}

// slurmSync paces the looks of one process at the jobs that Slurm has.
type slurmSync struct {
	sync.Mutex
	next time.Time
}

// syncSlurm brings up to date the jobs that wait in Slurm. The first call in a process is that of a command
// which is about to answer, so it takes a fresh look, and waits for the followers of runs that have ended.
func (r *Runner) syncSlurm() (err error) {
	const restPerWork, longestRest, patience = 20, 5 * time.Second, 10 * time.Second
	if _, err := os.Stat(r.Store.Home.Slurm()); err != nil || !r.slurm.TryLock() {
		return nil
	}
	defer r.slurm.Unlock()
	began, first := time.Now(), r.slurm.next.IsZero()
	if began.Before(r.slurm.next) {
		return nil
	}
	defer func() { r.slurm.next = time.Now().Add(min(restPerWork*time.Since(began), longestRest)) }()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for {
		ending, err := r.lookAtSlurm(first)
		if err != nil || !first || !ending || ctx.Err() != nil {
			return err
		}
		time.Sleep(pollInterval / 10)
	}
}

// lookAtSlurm reports whether some run has ended that the record does not show yet.
func (r *Runner) lookAtSlurm(urgent bool) (ending bool, failure error) {
	jobs, err := r.Store.Jobs(store.Filter{InSlurm: true, InQueueOrder: true})
	if err != nil {
		return false, err
	}
	queues, changed := map[store.SlurmCluster]slurm.Queue{}, map[spec.ID]slurm.State{}
	for _, job := range jobs {
		queue, read := queues[job.Slurm.Cluster]
		if !read {
			if queue, err = slurm.ReadQueue(r.Store.Reader, job.Slurm.Cluster, urgent); err != nil {
				return false, err
			}
			if queues[job.Slurm.Cluster] = queue; queue.Failure != "" {
				failure = fmt.Errorf("no answer from Slurm: %s", queue.Failure)
			}
		}
		runs, _ := handoverOf(r.Store.Home, job).Runs() // without a journal, Slurm's word has to do
		state, index := queue.State(job), job.Slurm.Requeues
		ended := slurm.Judge(job, state, runs, index) != nil
		if job.Status == store.Queued && (ended || index < len(runs) || state.Name == "PENDING" && state.Waiting(job.Slurm.ID) != job.Message) {
			changed[job.ID] = state
		}
		ending = ending || ended
	}
	if len(changed) == 0 {
		return ending, failure
	}
	return ending, errors.Join(failure, r.updateQueue(func(c *queueTx) error {
		for _, seen := range jobs {
			state, isChanged := changed[seen.ID]
			if !isChanged {
				continue
			}
			if job, err := c.Job(seen.ID); err == nil && job.Status == store.Queued && job.InSlurm() && *job.Slurm == *seen.Slurm {
				if err := c.takeSlurmState(&job, state); err != nil {
					return err
				}
			}
		}
		return nil
	}))
}

// takeSlurmState is for a job that was waiting in Slurm.
func (c *queueTx) takeSlurmState(job *store.Job, state slurm.State) error {
	if followed, err := c.followIfBegun(job); followed || err != nil {
		return err
	}
	if ending := slurm.Judge(*job, state, nil, job.Slurm.Requeues); ending != nil {
		c.leftSlurm = append(c.leftSlurm, handoverOf(c.Home, *job))
		job.Slurm.Handover = ""
		return c.leave(job, transition{ending.Status, ending.Reason, ending.Message})
	}
	job.Reason, job.Message = store.ReasonWaitingInSlurm, state.Waiting(job.Slurm.ID)
	return c.Save(*job)
}

// followIfBegun gives a follower to a job that was waiting in Slurm, if its run has begun.
func (c *queueTx) followIfBegun(job *store.Job) (followed bool, err error) {
	runs, _ := handoverOf(c.Home, *job).Runs() // a run begins by writing the journal
	if job.Slurm.Requeues >= len(runs) {
		return false, nil
	}
	run := runs[job.Slurm.Requeues]
	job.Control, job.Slurm.Nodes = &store.Control{}, run.Nodes
	if run.Index > 0 {
		job.Attempt++
	} else if job.Attempt == 1 {
		job.StartedAt = run.Began
	}
	for i, step := range job.Steps {
		if spec.IsNodeStep(step.Name) {
			job.Steps[i] = store.Step{Name: step.Name, Status: store.StepPending}
		}
	}
	if err := c.startFollower(job); err != nil {
		return false, err
	}
	if err := c.Move(job, store.Preparing, store.ReasonAdmitted, fmt.Sprintf("attempt %d started on %s", job.Attempt, run.Nodes)); err != nil || !run.Training {
		return true, err
	}
	return true, c.Move(job, store.Running, store.EventTraining, "training started on "+run.Nodes)
}

func (c *queueTx) startFollower(job *store.Job) error {
	supervisor, err := c.supervisorFor(job.ID, nil)
	if err == nil {
		job.Control.AttemptID, job.SupervisorPID = supervisor.attemptID, supervisor.process.Pid
	}
	return err
}

// keepInSlurm mends the record of a Slurm job whose supervisor was lost, unless Slurm never got the job.
func (c *queueTx) keepInSlurm(job *store.Job) (kept bool, err error) {
	if job.InSlurm() && job.Slurm.Handover != job.Control.AttemptID {
		if err := c.startFollower(job); err != nil {
			return true, err
		}
		return true, c.Save(*job)
	}
	handover := slurm.HandoverOf(c.Home.Job(job.ID), job.Control.AttemptID)
	if handover.ID() == "" {
		// Should sbatch still be under way, its job finds no plan.
		return false, os.RemoveAll(string(handover))
	}
	*job.Slurm = store.Slurm{Cluster: job.Slurm.Cluster, ID: handover.ID(), Handover: job.Control.AttemptID}
	return true, c.conclude(job, attempt.WaitingInSlurm(*job))
}

// stopInSlurm tells the nodes of a job that is being halted. If they have begun, the job is then active.
func (c *queueTx) stopInSlurm(job *store.Job, grace *time.Duration) error {
	if !job.InSlurm() {
		return nil
	}
	if err := handoverOf(c.Home, *job).Stop(grace); err != nil || job.Status != store.Queued {
		return err
	}
	_, err := c.followIfBegun(job)
	return err
}

// withdraw takes a job back from Slurm. It can no longer train even if the scancel, after the commit, fails.
func (c *queueTx) withdraw(job *store.Job) error {
	handover := handoverOf(c.Home, *job)
	c.leftSlurm, c.withdrawn = append(c.leftSlurm, handover), append(c.withdrawn, *job.Slurm)
	job.Slurm.Handover = ""
	return handover.Stop(nil)
}

// tidySlurm follows a commit.
func (c *queueTx) tidySlurm() {
	slurm.Cancel(c.withdrawn...)
	for _, handover := range c.leftSlurm {
		_ = os.RemoveAll(string(handover)) // it goes with the job in any case
	}
}

// slurmCanWait reports whether Slurm itself can hold the job back until the others are Complete. It cannot
// if the job takes their outputs, which are laid out on the login node.
func slurmCanWait(job store.Job, awaited []awaitedJob) bool {
	return job.Slurm != nil && !slices.ContainsFunc(awaited, func(other awaitedJob) bool {
		if other.record.Status == store.Complete {
			return false
		}
		return !other.record.InSlurm() || other.record.Slurm.Cluster != job.Slurm.Cluster ||
			slices.ContainsFunc(job.Inputs, func(input store.Input) bool { return input.Job == other.id })
	})
}
