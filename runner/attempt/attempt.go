// Package attempt is the inside of a supervisor: it takes one admitted job through preparation and
// training, ends all its processes, and says how it went. What follows from that, such as a retry or
// the next job's start, is package local's business.
//
// One goroutine owns all state. Others only wait for something, and post what to do about it.
package attempt

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"handcar/initializer"
	"handcar/runner/launch"
	"handcar/runner/layout"
	"handcar/runner/metrics"
	"handcar/runner/outputs"
	"handcar/runner/prepare"
	"handcar/runner/proc"
	"handcar/runner/slurm"
	"handcar/runner/standby"
	"handcar/runner/terminal"
	"handcar/spec"
	"handcar/store"
	"handcar/venv"
)

// ErrNotAdmitted means that the transaction which started this supervisor was never committed.
var ErrNotAdmitted = errors.New("the job was not admitted")

// Outcome is how an attempt ended.
type Outcome struct {
	Status          store.Status
	Reason, Message string
}

// Attempt is one run of one job.
type Attempt struct {
	store    *store.Store
	job      store.Job
	dir      store.JobDir
	config   prepare.RunConfig
	redactor *spec.Redactor

	inbox chan func()
	// children maps each live child's process ID to its step.
	children map[int]string
	family   proc.Family
	// outcome is set by the first reason to end; killAt is when asking gives way to force.
	outcome *Outcome
	killAt  time.Time
	// outOfRoom is set when a write of Handcar's own found the disk full. Clearing up may since have freed some.
	outOfRoom bool

	// unsaved events, and the record itself when dirty, go to the database at the next save.
	unsaved []store.Event
	dirty   bool

	// releaseFiles lets gc run again, once the record pins all that was stored for the job.
	releaseFiles func()
	folder       *layout.Folder
	// buildDir stands in for the job's folder while the job only prepares, if a build reads the project.
	buildDir store.JobDir
	// leastFree is the disk space that a preparation ahead of the job's turn leaves free.
	leastFree int64
	// laidOut is set once no step works on the folder any longer.
	laidOut    bool
	codePlaced bool
	env        *venv.Env
	overlay    *venv.Overlay
	fetched    map[string]*initializer.Result
	terminals  []*terminal.Terminal
	console    console
	monitor    monitor
	metrics    *metrics.Collector
	reporting  reporting
	// node is set on a compute node of Slurm's, where there is no store.
	node *computeNode
	// spent is the handover of a job that has left Slurm.
	spent slurm.Handover
	// asked are the processes that have been sent SIGTERM.
	asked    []store.Process
	reserved reservations
	// interpreters, if set, have run the script's leading imports, and wait to become the trainer.
	interpreters *standby.Group
	// closers run once every process is gone.
	closers []func()
}

// Begin takes up the job, once the transaction that admitted it has committed.
func Begin(s *store.Store, id spec.ID, attemptID string) (*Attempt, error) {
	a := &Attempt{
		store: s, dir: s.Home.Job(id), inbox: make(chan func(), 16),
		children: map[int]string{}, fetched: map[string]*initializer.Result{},
		family: proc.Family{AttemptID: attemptID, Supervised: true},
	}
	a.catchSignals()
	var configErr, setupErr error
	if a.config, configErr = prepare.ReadRunConfig(a.dir); configErr == nil {
		syscall.Umask(a.config.Umask)
	}
	// Taking the write lock is what waits for the admitter.
	err := s.Update(store.Unsynced, func(tx *store.Tx) (err error) {
		a.job, err = tx.Job(id)
		if errors.Is(err, store.ErrNotFound) || err == nil && (a.job.Control == nil || a.job.Control.AttemptID != attemptID) {
			return ErrNotAdmitted
		}
		// Listening begins under the lock, so a request is either in the record just read or wakes us.
		setupErr = errors.Join(a.listen(), clearStandIn(tx, a.dir))
		return err
	})
	if err != nil {
		return nil, err
	}
	a.config.Job.ID = id // a generated name is chosen after the configuration is written
	a.folder = layout.Open(layout.NewHost(s.Files, !a.config.NoMounts), a.dir)
	if launch.SetsThreads(a.config.Job, a.config.Environ) {
		a.job.Threads = 0
	}
	a.redactor = spec.NewRedactor(a.config.Job, a.config.Environ)
	a.check(errors.Join(setupErr, configErr, proc.AdoptOrphans()))
	return a, nil
}

// Run returns when every process of the attempt is gone.
func (a *Attempt) Run() Outcome {
	a.obey(a.job.Control)
	a.watchDeadline()
	a.startMonitor()
	var err error
	if a.releaseFiles, err = a.store.Home.HoldFiles(); a.check(err) {
		a.keepRoom()
		a.runSteps(a.plan())
	}
	a.end(Outcome{store.Complete, store.ReasonCompleted, "every step exited with code 0"}, promptGrace)
	a.clearProcesses()
	for _, release := range a.closers {
		release()
	}
	if !a.job.InSlurm() {
		a.finishMetrics()
		a.review()
	}
	return *a.outcome
}

// Record writes the attempt's steps, details and events into the job, which the caller then saves. A
// trainer may end before any save, so this is also where the job becomes Running.
func (a *Attempt) Record(tx *store.Tx, job *store.Job) error {
	a.job.Reported = job.Reported                   // the collector of metrics saves that part by itself
	a.job.Labels, a.job.Note = job.Labels, job.Note // the user may have changed them meanwhile
	job.Steps, job.Detail = a.job.Steps, a.job.Detail
	for _, event := range a.unsaved {
		if err := tx.AddEvent(*job, event); err != nil {
			return err
		}
	}
	if job.Status != a.job.Status {
		if err := tx.Move(job, a.job.Status, a.job.Reason, a.job.Message); err != nil {
			return err
		}
	}
	return nil
}

// await serves the inbox until done. It saves only when about to wait, which keeps commits off the
// way to the trainer's start.
func (a *Attempt) await(done func() bool) {
	for !done() {
		if len(a.inbox) == 0 && (len(a.children) > 0 || a.monitor.samples > 0) {
			a.save()
		}
		(<-a.inbox)()
	}
}

func (a *Attempt) post(action func()) { a.inbox <- action }

// background does slow work without delaying a stop, and continues with then unless it failed.
func (a *Attempt) background(work func() error, then func()) {
	go func() {
		err := work()
		a.post(func() {
			if a.check(err) {
				then()
			}
		})
	}()
}

// save shows progress to others. A failure is not fatal: what is unsaved stays for the next try.
func (a *Attempt) save() {
	if !a.dirty {
		return
	}
	if a.node != nil {
		_ = a.node.sendReport()
		return
	}
	err := a.store.Update(store.Unsynced, func(tx *store.Tx) error {
		job, err := tx.Job(a.job.ID)
		if err != nil {
			return err
		}
		if job.Control == nil || job.Control.AttemptID != a.family.AttemptID {
			return ErrNotAdmitted
		}
		job.Control.Processes = a.family.Known
		if err := a.Record(tx, &job); err != nil {
			return err
		}
		return tx.Save(job)
	})
	if err == nil {
		a.unsaved, a.dirty = nil, false
		if a.job.Status == store.Running {
			a.releaseFiles()
		}
	}
}

func (a *Attempt) event(reason, format string, args ...any) {
	message := a.redactor.String(fmt.Sprintf(format, args...))
	a.unsaved, a.dirty = append(a.unsaved, store.Event{Time: store.Now(), Reason: reason, Message: message}), true
}

func (a *Attempt) notice(message string) {
	a.event(store.EventNotice, "%s", message)
	a.job.Notices = append(a.job.Notices, a.redactor.String(message))
}

// promptGrace is for processes that merely outlast the job: the other ranks after one has failed,
// or what a finished script left in the background.
const promptGrace = 5 * time.Second

// end records the first reason to end. A later call can only shorten the grace period.
func (a *Attempt) end(outcome Outcome, grace time.Duration) {
	if a.outcome == nil {
		outcome.Message = a.redactor.String(outcome.Message)
		a.outcome = &outcome
	}
	if killAt := time.Now().Add(grace); a.killAt.IsZero() || killAt.Before(a.killAt) {
		a.killAt = killAt
	}
}

// fail ends the attempt unless it is ending already, in which case failures are to be expected.
func (a *Attempt) fail(step, reason, message string) {
	if a.outcome == nil {
		a.job.FailedStep = step
		a.end(Outcome{store.Failed, reason, message}, min(promptGrace, a.config.Job.Grace))
	}
}

// check fails the attempt over an error of the supervisor's own, and reports whether it may go on.
func (a *Attempt) check(err error) bool {
	if err != nil {
		a.outOfRoom = a.outOfRoom || store.IsOutOfRoom(err)
		reason := store.ReasonSetupFailed
		if errors.As(err, new(layout.OutdatedError)) {
			reason = store.ReasonInputModified
		}
		a.fail("", reason, err.Error())
	}
	return a.outcome == nil
}

// obey carries out a request to stop or suspend.
func (a *Attempt) obey(control *store.Control) {
	if control == nil || control.EndAs == "" {
		return
	}
	grace := a.config.Job.Grace
	if control.Grace != nil {
		grace = *control.Grace
	}
	a.end(Outcome{Status: control.EndAs}, grace)
}

func (a *Attempt) watchDeadline() {
	if a.job.DeadlineAt == 0 {
		return
	}
	expire := func() {
		message := fmt.Sprintf("the job passed its deadline of %s", a.config.Job.Deadline)
		if a.outcome == nil {
			a.end(Outcome{store.Failed, store.ReasonDeadline, message}, a.config.Job.Grace)
		}
	}
	if left := time.Until(a.job.DeadlineAt.Time()); left > 0 {
		time.AfterFunc(left, func() { a.post(expire) })
	} else {
		expire()
	}
}

// catchSignals also gives children the default action for any that the submitter ignored.
func (a *Attempt) catchSignals() {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGTTOU)
	go func() {
		for received := range signals {
			if received == syscall.SIGTERM || received == syscall.SIGINT {
				a.post(func() {
					a.end(Outcome{store.Stopped, store.ReasonInterrupted, "the supervisor was told to end, as at a shutdown"}, a.config.Job.Grace)
				})
			}
		}
	}()
}

func (a *Attempt) codeDir() string { return outputs.CodeDir(cmp.Or(a.buildDir, a.dir), a.config.Code) }
