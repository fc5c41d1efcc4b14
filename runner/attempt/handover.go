package attempt

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"handcar/initializer"
	"handcar/runner/metrics"
	"handcar/runner/slurm"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// A job on Slurm has three kinds of supervisor: the one that prepares it on the login node and hands it over (this
// file), one on each compute node (node.go), and one on the login node again that follows a run (follow.go).

// prepared is what the follower needs in order to review the attempt.
type prepared struct {
	Env     *venv.Env
	Overlay *venv.Overlay
	Fetched map[string]*initializer.Result
}

const preparedFile, partsFile = "prepared.json", "parts"

// handOver takes the place of training.
func (a *Attempt) handOver() {
	after, ready, err := a.slurmDependencies()
	if !a.check(err) {
		return
	}
	if !ready {
		a.end(Outcome{store.Queued, store.ReasonWaitingForJob, "a job that it runs after has left Slurm's queue"}, promptGrace)
		return
	}
	handover := slurm.HandoverOf(a.dir, a.family.AttemptID)
	plan, err := a.slurmPlan(handover)
	// Whoever finds the job in Slurm after this process has died finds its environment in the record too.
	if a.save(); !a.check(err) {
		return
	}
	// This is no background work, since a stop must learn the job's number.
	options, err := handover.Submit(plan, a.config, after)
	if err != nil {
		a.check(errors.Join(err, os.RemoveAll(string(handover))))
		return
	}
	*a.job.Slurm = store.Slurm{Cluster: plan.Cluster, ID: handover.ID(), Handover: a.family.AttemptID}
	a.event(store.EventStepSucceeded, "submitted as Slurm job %s, with %s", a.job.Slurm.ID, strings.Join(options, " "))
	a.end(WaitingInSlurm(a.job), promptGrace)
}

// WaitingInSlurm is the outcome of an attempt that has handed its job over.
func WaitingInSlurm(job store.Job) Outcome {
	return Outcome{store.Queued, store.ReasonWaitingInSlurm, slurm.State{}.Waiting(job.Slurm.ID)}
}

// slurmDependencies returns Slurm's numbers of the jobs that this one still waits for, unless one of them has none.
func (a *Attempt) slurmDependencies() (ids []string, ready bool, err error) {
	awaited, err := a.store.Awaited(a.job)
	for _, id := range awaited {
		switch other, readErr := a.store.Job(id); {
		case other.InSlurm():
			ids = append(ids, other.Slurm.ID)
		case other.Status != store.Complete:
			if errors.Is(readErr, store.ErrNotFound) {
				readErr = nil
			}
			return nil, false, readErr
		}
	}
	return ids, true, err
}

// slurmPlan also writes all that the nodes and the follower will look for.
func (a *Attempt) slurmPlan(handover slurm.Handover) (plan slurm.Plan, err error) {
	plan = slurm.Plan{
		ID: a.job.ID, Home: a.store.Home, Cluster: a.job.Slurm.Cluster, Site: a.site(), Retries: a.job.Retries - a.job.Retried,
		Reports: []string{statusFile(a.dir), a.dir.Metrics(), a.dir.Log(spec.NodeStep(0))},
	}
	if plan.Trained, err = a.hasTrained(); err != nil {
		return plan, err
	}
	plan.Site.Environ, plan.Site.Env = []string{"HANDCAR_HOME=" + a.store.Home.Root()}, append(plan.Site.Env, metrics.ClientsVariable(statusFile(a.dir)))
	for node := range a.config.Job.Nodes {
		err = errors.Join(err, touch(a.dir.Log(spec.NodeStep(node))))
	}
	err = errors.Join(err, touch(statusFile(a.dir)), touch(a.dir.Metrics()), a.writeWandbFiles(),
		files.SaveJSON(handover.Path(preparedFile), prepared{a.env, a.overlay, a.fetched}), a.folder.Detach(handover.Path(partsFile)))
	if err != nil {
		return plan, fmt.Errorf("prepare for the compute nodes: %w", err)
	}
	return plan, nil
}
