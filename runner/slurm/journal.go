package slurm

import (
	"fmt"
	"time"

	"handcar/spec"
	"handcar/store"
)

// Ending is how a run ended. The status Queued says that Slurm will run the job again.
type Ending struct {
	Status          store.Status
	Reason, Message string
}

// Run is one time that Slurm started the job, and so one of its attempts. The journal gets the whole of it anew at each change.
type Run struct {
	// Index counts from 0. Restarts is Slurm's own count, which includes launches that failed.
	Index, Restarts int
	Nodes           string
	// Began is by the first node's clock, and FileTime by that of the file system.
	Began    store.Time
	FileTime time.Time
	// Starts holds the size that each of the plan's Reports had.
	Starts map[string]int64

	Training bool
	Steps    []store.Step
	Peak     store.Usage
	Events   []store.Event

	// Ending is set once every process has gone. Unless Final, Slurm decides what becomes of the job.
	Ending     *Ending
	EndedAt    store.Time
	FailedStep string
	Final      bool
	// Retried says that the requeue which follows uses one of the job's retries.
	Retried bool
	// RequeueRefused says that the run asked for one in vain.
	RequeueRefused bool
}

// GoesOn says whether a run that failed for this reason is followed by another, and whether that uses a retry.
// Every one does, except that of a preempted job which can go on where it was.
func GoesOn(job spec.Job, reason string, retriesLeft int) (again, retry bool) {
	switch reason {
	case store.ReasonPreempted:
		if len(job.ResumeArgs) > 0 && !passes(job, "no-requeue") {
			return true, false
		}
	case store.ReasonStepFailed, store.ReasonOOM, store.ReasonDeadline, store.ReasonNodeFailure:
	default:
		return false, false
	}
	return retriesLeft > 0, retriesLeft > 0
}

// LeftUnrequeued reports whether a run that has ended had no chance of a requeue, and is known not to have been cancelled.
func LeftUnrequeued(state State, run Run) bool {
	_, bySlurm := endings[state.Name]
	return !run.Final && !run.Retried && state.Name != "CANCELLED" && (bySlurm || run.RequeueRefused)
}

// Runs returns the latest that is known of each run.
func (h Handover) Runs() (runs []Run, err error) {
	entries, err := readRecords[Run](h.Path(journalFile))
	for _, entry := range entries {
		if entry.Index == len(runs) {
			runs = append(runs, entry)
		} else if entry.Index < len(runs) {
			runs[entry.Index] = entry
		}
	}
	return runs, err
}

// Output is where a run keeps what one rank printed, for a job that picks metrics from that. A node's log mixes its ranks.
func (h Handover) Output(run, rank int) string { return h.Path(fmt.Sprintf("output-%d-%d", run, rank)) }

// Judge says how the run with this index has ended, or returns nil while it waits or goes on. The state must have
// been read before the runs, or a job might seem to have ended without its last entry.
func Judge(job store.Job, state State, runs []Run, index int) *Ending {
	var run Run
	began := index < len(runs)
	if began {
		run = runs[index]
	}
	switch {
	case run.Final:
		return run.Ending
	case index+1 < len(runs), began && state.Restarts > run.Restarts && state.Name != "COMPLETING":
		cause := "its node failed, or it was requeued by hand"
		if run.Ending != nil && run.Ending.Reason != store.ReasonCancelled {
			cause = run.Ending.Message
		}
		return &Ending{store.Queued, store.ReasonRequeued, fmt.Sprintf("requeued as Slurm job %s: %s", job.Slurm.ID, cause)}
	case !state.Over():
		return nil
	}
	if ending, known := endings[state.Name]; known {
		ending.Message = fmt.Sprintf("Slurm job %s %s", job.Slurm.ID, ending.Message)
		return &ending
	}
	if run.Ending != nil {
		return run.Ending
	}
	lost := Ending{Status: store.Failed, Reason: store.ReasonSupervisorLost}
	switch {
	case state.Name == forgotten && began:
		lost.Message = fmt.Sprintf("Slurm job %s ended without a word, as when its node fails, and Slurm no longer knows why", job.Slurm.ID)
	case state.Name == forgotten:
		lost.Message = fmt.Sprintf("Slurm job %s left the queue without running, as after scancel, and Slurm no longer knows why", job.Slurm.ID)
	case began:
		lost.Message = fmt.Sprintf("Handcar's own process in Slurm job %s was killed", job.Slurm.ID)
	default:
		lost.Reason = store.ReasonSetupFailed
		lost.Message = fmt.Sprintf("Slurm job %s could not start Handcar; the compute nodes must be of the login node's platform, and see HANDCAR_HOME at the same path", job.Slurm.ID)
	}
	return &lost
}

// endings are the states in which Slurm, and not the job, has ended it.
var endings = map[string]Ending{
	"CANCELLED":     {store.Stopped, store.ReasonCancelled, "was cancelled"},
	"TIMEOUT":       {store.Failed, store.ReasonDeadline, "reached its time limit"},
	"DEADLINE":      {store.Failed, store.ReasonDeadline, "could not end by its deadline"},
	"PREEMPTED":     {store.Failed, store.ReasonPreempted, "was preempted"},
	"NODE_FAIL":     {store.Failed, store.ReasonNodeFailure, "lost a node"},
	"BOOT_FAIL":     {store.Failed, store.ReasonNodeFailure, "had a node that did not boot"},
	"OUT_OF_MEMORY": {store.Failed, store.ReasonOOM, "ran out of memory"},
}
