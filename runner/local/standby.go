package local

import (
	"errors"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"handcar/runner/attempt"
	"handcar/runner/host"
	"handcar/runner/standby"
	"handcar/spec"
	"handcar/store"
)

// A supervisor that stands by inherits these, and is given its job over a connection to the second.
const standbyLock, standbySocket = firstLock, firstLock + 1

// importPatience is how long a job that has been admitted waits for imports that are under way.
const importPatience = 20 * time.Second

// nextRunDelay keeps the imports out of the way of a shell script that runs one job after another.
const nextRunDelay = 200 * time.Millisecond

// assignment is a job with its attempt's lock and its claims. Its zero value is a dismissal.
type assignment struct {
	id          spec.ID
	descriptors []int
}

// standbySupervisor holds interpreters until it has a job, or a reason to end.
type standbySupervisor struct {
	*Runner
	entry    standby.Entry
	forecast attempt.Forecast
	held     *attempt.Standby
	// imported is nil unless imports are under way.
	imported <-chan error
	// failure is why there are no interpreters.
	failure error
}

// standBy is the life of such a supervisor. What goes wrong before it has a job only makes that job start cold.
func (r *Runner) standBy(attemptID string) error {
	// Catching these also gives children the default action, as an attempt does.
	ending := make(chan os.Signal, 1)
	signal.Notify(ending, syscall.SIGTERM, syscall.SIGINT)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGTTOU)

	socket := os.NewFile(standbySocket, "standby")
	listener, err := net.FileListener(socket)
	if err = errors.Join(err, socket.Close()); err != nil {
		return err
	}
	offered := make(chan assignment, 1)
	go acceptJob(listener.(*net.UnixListener), offered)

	s := &standbySupervisor{Runner: r}
	var given assignment
	if s.entry, err = standby.Load(r.Store.Home, attemptID); err == nil {
		s.entry.PID = os.Getpid()
		err = s.entry.Save()
	}
	if err == nil {
		s.forecast, err = r.forecast(s.entry)
	}
	if err == nil {
		s.held = attempt.NewStandby(r.Store, s.forecast, attemptID)
		given = s.await(offered, ending)
	}
	// A job may have been taken at the last instant.
	if _ = listener.Close(); given.descriptors == nil {
		given = <-offered
	}
	s.settle(given.descriptors != nil)
	if given.descriptors == nil {
		// Whoever waits for the entry to go may remove the home next.
		defer s.entry.Remove()
		return r.Store.Close()
	}
	s.entry.Remove()
	release(standbyLock)
	return r.runAttempt(given.id, attemptID, given.descriptors[1:], func(run *attempt.Attempt) {
		if s.held != nil {
			run.Inherit(s.held, s.failure)
		}
	})
}

// acceptJob answers at once, since whoever offers a job holds the database's write lock.
func acceptJob(listener *net.UnixListener, offered chan<- assignment) {
	defer close(offered)
	connection, err := listener.AcceptUnix()
	if err != nil {
		return
	}
	defer connection.Close()
	socket, err := connection.File()
	if err != nil {
		return
	}
	defer socket.Close()
	if id, descriptors, err := awaitAssignment(int(socket.Fd())); err == nil {
		_, _ = socket.Write([]byte{0}) // unless it arrives, the admission is another supervisor's
		offered <- assignment{id, descriptors}
	}
}

func (s *standbySupervisor) start(hideGPUs bool) {
	var err error
	if s.imported, err = s.held.Start(hideGPUs); err != nil {
		s.finishImports(err)
	}
}

func (s *standbySupervisor) finishImports(err error) {
	if s.imported, s.failure = nil, err; err != nil {
		s.held.Dismiss(false)
	}
	// A stand-in that stays is cleared by the job's attempt, or by gc.
	_ = s.held.RemoveStandIn()
	switch {
	case err == nil:
		s.entry.Ready = true
		_ = s.entry.Save() // unmarked, it is passed over
	case errors.As(err, new(standby.Refusal)):
		config := s.forecast.Config
		why := spec.NewRedactor(config.Job, config.Environ).String(err.Error())
		_ = standby.Declined{Inputs: importInputs(config), Script: s.entry.Script, Why: why, Time: time.Now()}.Save(s.Store.Home) // it is only tried again
	}
}

func (s *standbySupervisor) await(offered <-chan assignment, ending <-chan os.Signal) assignment {
	poll := time.NewTicker(2 * pollInterval)
	defer poll.Stop()
	begin := time.After(0)
	if s.entry.IsForNextRun() {
		begin = time.After(nextRunDelay)
	}
	for s.failure == nil {
		select {
		case <-begin:
			s.start(s.held.HasGPUs())
		case given := <-offered:
			return given
		case err := <-s.imported:
			if s.finishImports(err); errors.Is(err, standby.ErrNeedsGPUsVisible) {
				s.failure = nil
				s.start(false)
			}
		case <-poll.C:
			s.failure = s.reasonToEnd()
		case <-ending:
			s.failure = errors.New("the waiting interpreter was told to end")
		}
	}
	return assignment{}
}

func (s *standbySupervisor) reasonToEnd() error {
	if _, err := standby.Load(s.Store.Home, s.entry.AttemptID); err != nil {
		return err // the home has been removed
	}
	if config, err := host.Read(s.Store.Reader); err != nil || config.NoImportAhead || s.Store.Outdated() {
		return errors.New("importing ahead is off")
	}
	// The wall clock goes on while a laptop sleeps.
	if time.Now().Round(0).After(s.entry.Until) {
		return errors.New("the waiting interpreter's time was up")
	}
	if standby.MemoryIsScarce() {
		return errors.New("memory was scarce")
	}
	if s.imported == nil && s.held.HasEnded() {
		return errors.New("the waiting interpreter has ended")
	}
	job, err := s.Store.Job(s.entry.Job)
	if errors.Is(err, store.ErrNotFound) && s.entry.IsForNextRun() {
		_, err = s.Store.Job(s.entry.After) // its variables and credentials must not outlast it here
		return err
	}
	if err == nil && job.Status != store.Queued && (job.Control == nil || job.Control.Preparation == "" && job.Control.AttemptID != s.entry.AttemptID) {
		return attempt.ErrJobMoved
	}
	return err
}

// settle leaves interpreters only where they are ready and have a job.
func (s *standbySupervisor) settle(hasJob bool) {
	if s.held == nil {
		return
	}
	if s.imported != nil && hasJob && s.failure == nil {
		select {
		case err := <-s.imported:
			s.finishImports(err)
		case <-time.After(importPatience):
			s.failure = errors.New("the imports were still under way")
		}
	}
	if !hasJob || s.failure != nil {
		s.held.Dismiss(s.imported != nil)
		_ = s.held.RemoveStandIn() // as above
	}
}
