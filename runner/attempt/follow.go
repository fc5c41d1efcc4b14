package attempt

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"handcar/runner/metrics"
	"handcar/runner/metrics/printed"
	"handcar/runner/slurm"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

const (
	followInterval = 250 * time.Millisecond
	// A job that has not ended this long after the grace period of a stop is cancelled.
	stopPatience = 20 * time.Second
)

// follower brings one run of a Slurm job into the record. The run does not depend on it: a follower may die at
// any moment, and another takes the run up from its start.
type follower struct {
	*Attempt
	handover slurm.Handover
	index    int
	run      slurm.Run
	state    slurm.State
	// outputs holds, by rank, how far its output has been read.
	outputs     []*scannedOutput
	cancelledAt time.Time
}

type scannedOutput struct {
	scanner *printed.Scanner
	read    int64
}

// Follows reports whether Slurm has started the job.
func (a *Attempt) Follows() bool { return a.job.InSlurm() }

// Follow is Run for such a job. An error says nothing about the job.
func (a *Attempt) Follow() (Outcome, error) {
	// A shutdown of the login node ends only this process.
	signal.Reset(syscall.SIGTERM, syscall.SIGINT)
	a.releaseFiles = func() {}
	f := &follower{Attempt: a, handover: slurm.HandoverOf(a.dir, a.job.Slurm.Handover), index: a.job.Slurm.Requeues}
	outcome, err := f.follow()
	if errors.Is(err, fs.ErrNotExist) {
		return Outcome{store.Failed, store.ReasonSetupFailed, "the job's own files are gone: " + err.Error()}, nil
	}
	return outcome, err
}

func (f *follower) follow() (Outcome, error) {
	if _, _, err := f.handover.Open(); err != nil {
		return Outcome{}, err
	}
	if f.outcome != nil {
		return Outcome{}, errors.New(f.outcome.Message)
	}
	go f.passInput()
	for ; ; time.Sleep(followInterval) {
		ending, err := f.look()
		if err != nil {
			return Outcome{}, err
		}
		if ending != nil {
			return f.finish(*ending), nil
		}
		// Only a wake reaches the inbox here. It may tell of a repair, which puts back an earlier state of the record.
		for ; len(f.inbox) > 0; <-f.inbox {
			f.dirty = true
		}
		f.save()
	}
}

// passInput copies the submitter's input, if there is any, to where the first run reads it.
func (f *follower) passInput() {
	if f.index > 0 {
		return
	}
	// Opening must not wait for a writer, who may have finished.
	if pipe, err := os.OpenFile(f.dir.Private(inputPipe), os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
		_ = f.handover.PassInput(pipe) // the trainer sees the end of input either way
		_ = pipe.Close()
	}
}

// look takes in what is new, and returns the run's ending once it has one.
func (f *follower) look() (ending *slurm.Ending, err error) {
	runs, err := f.handover.Runs()
	if err != nil {
		return nil, err
	}
	if f.index >= len(runs) {
		return nil, fmt.Errorf("the journal of its run: %w", fs.ErrNotExist)
	}
	// A run that says how it ended costs the controller nothing.
	var queue slurm.Queue
	if slurm.Judge(f.job, slurm.State{}, runs, f.index) == nil {
		if queue, err = slurm.ReadQueue(f.store.Reader, f.job.Slurm.Cluster, runs[f.index].Ending != nil && time.Since(runs[f.index].EndedAt.Time()) < time.Minute); err != nil {
			return nil, err
		}
		if runs, err = f.handover.Runs(); err != nil {
			return nil, err
		}
	}
	f.takeRun(runs[f.index])
	if f.metrics == nil {
		if err := f.collect(runs); err != nil {
			return nil, err
		}
	}
	f.scanOutputs()
	f.passOnNotices(false)
	f.enforceStop()
	f.state = queue.State(f.job)
	return slurm.Judge(f.job, f.state, runs, f.index), nil
}

func (f *follower) takeRun(run slurm.Run) {
	job := &f.job
	f.run = run
	for _, step := range run.Steps {
		if known := job.Step(step.Name); known != nil && known.Status != step.Status {
			step.PID = 0 // it means nothing on this host
			*known, f.dirty = step, true
		}
	}
	f.notePeak(run.Peak)
	if run.Training && job.Status != store.Running {
		job.Status, job.Reason, job.Message, f.dirty = store.Running, store.EventTraining, "training started on "+run.Nodes, true
	}
}

// collect starts on the run's metrics. A later run may have begun already, whose reports are left to its own follower.
func (f *follower) collect(runs []slurm.Run) error {
	run, start := f.run, startFile(f.dir)
	if err := errors.Join(os.WriteFile(start, fmt.Append(nil, f.job.Attempt, int64(run.Began)), 0o600), os.Chtimes(start, run.FileTime, run.FileTime)); err != nil {
		return err
	}
	config, err := f.collectorConfig()
	if err != nil {
		return err
	}
	config.LogStart = run.Starts[f.dir.Log(spec.NodeStep(0))]
	if next := f.index + 1; next < len(runs) {
		config.End = &metrics.End{FileTime: runs[next].FileTime, Sizes: runs[next].Starts}
	}
	if err := config.Update(func(tx *store.Tx, job *store.Job) error { return metrics.Rewind(tx, *job, config) }); err != nil {
		return err
	}
	if f.metrics, err = metrics.New(f.store.Reader, config); err == nil {
		f.metrics.Follow(func() {})
	}
	return err
}

// scanOutputs gives the collector what each rank has printed since the last call.
func (f *follower) scanOutputs() {
	for rank := 0; len(f.config.Job.Metrics) > 0; rank++ {
		file, err := os.Open(f.handover.Output(f.index, rank))
		if err != nil {
			return
		}
		if rank == len(f.outputs) {
			f.outputs = append(f.outputs, &scannedOutput{scanner: f.metrics.Scanner(rank, func() int { return int(f.config.Window.Columns) })})
		}
		output := f.outputs[rank]
		count, _ := io.Copy(output.scanner, io.NewSectionReader(file, output.read, 1<<62)) // the rest is read at the next call
		output.read += count
		_ = file.Close()
	}
}

// enforceStop has Slurm end a job that does not answer a request to stop.
func (f *follower) enforceStop() {
	request, asked := f.handover.StopAsked()
	grace := *cmp.Or(request.Grace, &f.config.Job.Grace)
	if asked && time.Since(request.At.Time()) > grace+stopPatience && time.Since(f.cancelledAt) > time.Minute {
		f.cancelledAt = time.Now()
		slurm.Cancel(*f.job.Slurm)
	}
}

func (f *follower) finish(ending slurm.Ending) Outcome {
	run, job := f.run, &f.job
	f.end(Outcome(ending), 0)
	f.unsaved = slices.Concat(f.unsaved, run.Events)
	for _, output := range f.outputs {
		output.scanner.Flush()
	}
	f.finishMetrics()
	if run.Retried {
		job.Retried++
	}
	if ending.Status == store.Queued {
		job.Slurm.Requeues++
		return *f.outcome
	}
	if ending.Status == store.Failed {
		job.FailedStep = run.FailedStep
	}
	job.Slurm.Handover, job.Slurm.EndedAt = "", run.EndedAt
	var before prepared
	err := errors.Join(files.LoadJSON(f.handover.Path(preparedFile), &before), f.folder.Attach(f.handover.Path(partsFile)))
	if f.noticeError(err); err == nil {
		f.env, f.overlay, f.fetched = before.Env, before.Overlay, before.Fetched
		f.codePlaced, f.laidOut, f.monitor.training = true, true, run.Began.Time()
	}
	f.review()
	f.spent = f.handover
	if *f.outcome == Outcome(ending) && slurm.LeftUnrequeued(f.state, run) {
		// Slurm has not put the job back, so it is submitted anew.
		if again, retry := slurm.GoesOn(f.config.Job, ending.Reason, job.Retries-job.Retried); again {
			if retry {
				job.Retried++
			}
			*f.outcome = Outcome{store.Queued, store.ReasonRequeued, ending.Message + "; it is submitted again"}
		}
	}
	return *f.outcome
}

// Recorded is called once the attempt's end is in the record.
func (a *Attempt) Recorded() {
	if a.spent != "" {
		_ = os.RemoveAll(string(a.spent)) // it goes with the job in any case
	}
}
