package attempt

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"handcar/runner/launch"
	"handcar/runner/metrics"
	"handcar/runner/prepare"
	"handcar/runner/proc"
	"handcar/runner/standby"
	"handcar/runner/terminal"
	"handcar/store"
)

// reservations are what a job's processes are told of as they start, and so may be taken before its attempt.
type reservations struct {
	status net.Listener
	port   int
	// releasePort is set with port.
	releasePort func()
}

// Forecast is a job as it is expected to be admitted.
type Forecast struct {
	// Job has no Serial if it has yet to be submitted.
	Job    store.Job
	Config prepare.RunConfig
	// Console is the folder of the job whose terminal and input it is expected to have.
	Console store.JobDir
}

// MayImportAhead reports whether a job could gain by it, as far as can be told without starting Python.
func MayImportAhead(config prepare.RunConfig) bool {
	_, isScript := launch.PythonScript(config.Job.Command)
	return isScript && config.Venv.HasPackages() && config.Code.Dir != "" && !config.Code.InPlace && !config.Job.PrepareOnly && config.Job.Function == ""
}

// Standby is a supervisor's work before it has a job: it starts the job's interpreters, and holds them.
type Standby struct {
	// expected never runs. It works out what the real attempt will.
	expected *Attempt
	launch   standby.Launch
	group    *standby.Group
}

// NewStandby starts nothing yet.
func NewStandby(s *store.Store, forecast Forecast, attemptID string) *Standby {
	a := &Attempt{store: s, job: forecast.Job, config: forecast.Config, dir: forecast.Console}
	b := &Standby{expected: a, launch: standby.Launch{Window: a.window(), Piped: a.hasPipedInput()}}
	a.dir, a.config.Job.ID, a.family.AttemptID = s.Home.Job(a.job.ID), a.job.ID, attemptID
	a.job.Attempt, a.job.WorkDir = 1, filepath.Join(a.codeDir(), a.config.Code.Rel)
	if launch.SetsThreads(a.config.Job, a.config.Environ) {
		a.job.Threads = 0
	}
	syscall.Umask(a.config.Umask)
	return b
}

// HasGPUs reports whether the job is expected to get a device.
func (b *Standby) HasGPUs() bool { return len(b.expected.job.GPUs) > 0 }

// Start puts up the stand-in and starts the imports. imported yields how they ended.
func (b *Standby) Start(hideGPUs bool) (imported <-chan error, err error) {
	a := b.expected
	plan, err := a.environmentPlan()
	if err != nil {
		return nil, err
	}
	release, err := a.store.Home.HoldFiles()
	if err != nil {
		return nil, err
	}
	defer release()
	staged, err := stageStandIn(a)
	defer func() { _ = os.RemoveAll(staged) }() // gc removes what stays
	if err != nil {
		return nil, err
	}
	env, ready := a.environments().Ready(plan, filepath.Join(staged, a.config.Code.CopyDir()), a.config.Environ)
	if !ready {
		return nil, errors.New("its environment is not ready")
	}
	// The write lock keeps the job from being admitted, and its real folder from being laid out, meanwhile.
	err = a.store.Update(store.Unsynced, func(tx *store.Tx) error {
		if err := putUpStandIn(tx, a.job, staged); err != nil {
			return err
		}
		overlay, err := a.makeOverlay(env, plan)
		if a.overlay = &overlay; err != nil {
			return err
		}
		if b.launch.Processes, err = b.processes(); err != nil {
			return err
		}
		b.group, err = standby.Start(b.launch, standby.Place{Job: string(a.dir), Code: a.codeDir(), Site: overlay.Site, HideGPUs: hideGPUs})
		return err
	})
	if err != nil {
		return nil, err
	}
	return b.group.AwaitImports(), nil
}

func (b *Standby) processes() ([]launch.Process, error) {
	a := b.expected
	return a.trainer(a.config.Job, append(a.statusVariables(a.dir.Private(statusToken)), metrics.ClientsVariable(statusFile(a.dir))))
}

// HasEnded reports whether an interpreter that was ready has been killed.
func (b *Standby) HasEnded() bool { return b.group != nil && b.group.HasEnded() }

// RemoveStandIn leaves the job's folder as it was found.
func (b *Standby) RemoveStandIn() error {
	return takeDownStandIn(b.expected.store, b.expected.job, b.expected.family.AttemptID)
}

// Dismiss ends the interpreters. Those that are still importing cannot be asked to.
func (b *Standby) Dismiss(importing bool) {
	switch {
	case b.group == nil:
	case importing:
		b.group.Kill()
	default:
		b.group.Dismiss()
	}
	b.group = nil
}

// Inherit gives the attempt what was held for it. why says what ended the interpreters, if anything has.
func (a *Attempt) Inherit(b *Standby, why error) {
	a.reserved, a.interpreters = b.expected.reserved, b.group
	if why != nil {
		a.job.Start.Why = a.redactor.String(why.Error())
	}
}

// MayRepeat reports whether the attempt was one that a next run is worth standing by for.
func (a *Attempt) MayRepeat() bool {
	return a.config.Attached && a.job.Start.Kind != "" && !a.folder.HasMounts() && MayImportAhead(a.config)
}

// chooseStart keeps the waiting interpreters only if they are what these processes would become.
func (a *Attempt) chooseStart(processes []launch.Process) {
	if a.job.Start.Kind = store.ColdStart; a.interpreters == nil {
		return
	}
	now := standby.Launch{Processes: processes, Window: a.window(), Piped: a.hasPipedInput()}
	err := errors.New("the job's inputs are mounted")
	if !a.folder.HasMounts() {
		err = a.interpreters.Check(now)
	}
	if err != nil {
		a.interpreters.Dismiss()
		a.interpreters, a.job.Start.Why = nil, a.redactor.String(err.Error())
		return
	}
	a.job.Start.Kind = store.ImportedAhead
}

func (a *Attempt) hasPipedInput() bool {
	_, err := os.Lstat(a.dir.Private(inputPipe))
	return err == nil
}

// openTerminal returns that of the trainer's process with this rank.
func (a *Attempt) openTerminal(rank int) (*terminal.Terminal, error) {
	if a.interpreters != nil {
		return a.interpreters.Interpreters[rank].Terminal, nil
	}
	return terminal.Open(a.window())
}

// startRank starts the trainer's process with this rank, or lets its waiting interpreter go on.
func (a *Attempt) startRank(step string, rank int, cmd *exec.Cmd, exited func(exit)) {
	if a.interpreters == nil {
		a.start(step, cmd, exited)
		return
	}
	waiting := a.interpreters.Interpreters[rank]
	// The imports' time is not part of what the job is seen to use.
	spent := proc.CostOf(waiting.Cmd.Process.Pid).CPU
	a.monitor.cpu += spent
	a.watch(step, waiting.Cmd, store.Now(), spent, exited)
	waiting.Release(cmd.Stdin)
}
