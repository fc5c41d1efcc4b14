package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"handcar/runner/outputs"
	"handcar/runner/prepare"
	"handcar/store"
)

// batch is Handcar as a job's batch script: one run, on its first node.
type batch struct {
	Handover
	plan    Plan
	config  prepare.RunConfig
	dir     store.JobDir
	slurmID string
	earlier []Run
	run     Run
	// terminated gets Slurm's SIGTERM.
	terminated chan os.Signal
	// ending is the first reason to end.
	ending *Ending
	// signalled says that Slurm has told some node to end.
	signalled bool
}

// RunBatch is the life of the batch process. It fails unless the job is Complete, since other jobs may depend on that.
func RunBatch(h Handover) (err error) {
	b := &batch{Handover: h, slurmID: os.Getenv("SLURM_JOB_ID"), terminated: make(chan os.Signal, 1)}
	signal.Notify(b.terminated, syscall.SIGTERM)
	if b.plan, b.config, err = h.Open(); err != nil {
		return err
	}
	syscall.Umask(b.config.Umask)
	b.dir = b.plan.Home.Job(b.plan.ID)
	if b.earlier, err = h.Runs(); err != nil {
		return err
	}
	// A node that fails in the job's last moment makes Slurm start it again.
	if last := len(b.earlier) - 1; last >= 0 && b.earlier[last].Final {
		return unlessComplete(*b.earlier[last].Ending)
	}
	if err := b.begin(); err != nil {
		return err
	}
	// The login node asks first and then reads the journal, so one of the two always sees the other.
	if _, asked := h.StopAsked(); asked {
		b.end(stopped)
	} else if err := b.train(); err != nil {
		b.end(Ending{store.Failed, store.ReasonSetupFailed, err.Error()})
	}
	if err := b.conclude(); err != nil {
		return err
	}
	return unlessComplete(*b.run.Ending)
}

var stopped = Ending{store.Stopped, store.ReasonStopped, "stopped on request"}

func unlessComplete(ending Ending) error {
	if ending.Status == store.Complete {
		return nil
	}
	return errors.New(ending.Message)
}

func (b *batch) save() error { return appendRecord(b.Path(journalFile), b.run) }

func (b *batch) end(ending Ending) { b.ending = cmp.Or(b.ending, &ending) }

func (b *batch) attempt() int { return b.plan.Site.Attempt + b.run.Index }

func (b *batch) begin() error {
	restarts, _ := strconv.Atoi(os.Getenv("SLURM_RESTART_COUNT")) // it is unset in the first run
	b.run = Run{Index: len(b.earlier), Restarts: restarts, Nodes: os.Getenv("SLURM_JOB_NODELIST"), Began: store.Now(), Starts: map[string]int64{}}
	for _, path := range b.plan.Reports {
		if info, err := os.Stat(path); err == nil {
			b.run.Starts[path] = info.Size()
		}
	}
	clock := b.Path("clock")
	if err := os.WriteFile(clock, []byte{'\n'}, 0o600); err != nil {
		return err
	}
	info, err := os.Stat(clock)
	if err != nil {
		return err
	}
	b.run.FileTime = info.ModTime()
	return b.save()
}

// keepEarlierOutputs does after a requeue what the login node does before any other attempt.
func (b *batch) keepEarlierOutputs() error {
	if b.run.Index == 0 {
		return nil
	}
	earlier := b.attempt() - 1
	_ = outputs.Prune(b.dir, b.config.Code, earlier-1) // a needless copy only takes room
	if err := outputs.Keep(b.dir, b.config.Code, earlier); err != nil {
		return fmt.Errorf("keep the outputs of attempt %d: %w", earlier, err)
	}
	return nil
}

// conclude writes down the run's end, and asks for a requeue if one is due.
func (b *batch) conclude() error {
	run, ending := &b.run, *b.ending
	if err := outputs.Sync(b.dir, b.config.Code); err != nil && ending.Status == store.Complete {
		ending = Ending{store.Failed, store.ReasonSetupFailed, "the outputs could not be put on disk: " + err.Error()}
	}
	_, asked := b.StopAsked()
	// A trainer that exits with 0 on SIGTERM has saved its work, not finished it.
	lost := ending.Reason == store.ReasonSupervisorLost
	interrupted, running := (b.signalled || len(b.terminated) > 0 || lost) && !asked, true
	if interrupted {
		var why Ending
		// When one node's process is killed, it is srun that signals the others.
		if why, running = b.whyInterrupted(lost); !lost || !running || why.Reason != store.ReasonCancelled {
			ending, run.FailedStep = why, ""
		}
	}
	again := running && !asked && b.wantsRequeue(ending.Reason)
	run.Ending, run.EndedAt, run.Final = &ending, store.Now(), !again && !interrupted
	if err := b.save(); err != nil || !again {
		return err
	}
	if _, err := ask(b.plan.Cluster, "scontrol", "requeue", b.slurmID); err != nil && len(b.terminated) == 0 {
		run.Events = append(run.Events, store.Event{Time: store.Now(), Reason: store.EventWarning, Message: "the job could not be requeued: " + err.Error()})
		run.Retried, run.RequeueRefused = false, true
		return b.save()
	}
	return nil
}

func (b *batch) wantsRequeue(reason string) (again bool) {
	left := b.plan.Retries
	for _, run := range b.earlier {
		if run.Retried {
			left--
		}
	}
	again, b.run.Retried = GoesOn(b.config.Job, reason, left)
	return again
}
