package attempt

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"handcar/runner/proc"
	"handcar/store"
)

// exit is how a child ended.
type exit struct {
	code   int
	signal syscall.Signal
}

func (e exit) String() string {
	if e.signal != 0 {
		return fmt.Sprintf("was killed by %s (signal %d)", unix.SignalName(e.signal), int(e.signal))
	}
	return fmt.Sprintf("exited with code %d", e.code)
}

func exitOf(state *os.ProcessState) exit {
	if state == nil {
		return exit{code: 1}
	}
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return exit{128 + int(status.Signal()), status.Signal()}
	}
	return exit{code: state.ExitCode()}
}

func (a *Attempt) marker() string { return proc.MarkerName + "=" + a.family.AttemptID }

func (a *Attempt) openLog(step string) (*os.File, error) {
	return os.OpenFile(a.dir.Log(step), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// start runs one process of a step, and calls exited when it has ended.
func (a *Attempt) start(name string, cmd *exec.Cmd, exited func(exit)) {
	// A fetch links files from the store, which it could not do across a mount.
	if _, isFetch := a.config.Fetches[name]; !isFetch {
		a.folder.Enter(cmd)
	}
	began := store.Now()
	if err := cmd.Start(); err != nil {
		a.failStep(name, err)
		return
	}
	a.watch(name, cmd, began, 0, exited)
}

// watch makes a running process part of a step. It has used spent of the CPU before that.
func (a *Attempt) watch(name string, cmd *exec.Cmd, began store.Time, spent time.Duration, exited func(exit)) {
	pid := cmd.Process.Pid
	a.children[pid] = name
	a.yieldToRunningJobs(pid)
	if identity, err := proc.Identify(pid); err == nil {
		a.family.Known = append(a.family.Known, identity)
	}
	if step := a.job.Step(name); step.Status != store.StepRunning {
		*step = store.Step{Name: name, Status: store.StepRunning, PID: pid, StartedAt: began}
	}
	a.dirty = true
	go func() {
		_ = cmd.Wait() // the state says it all
		a.post(func() {
			delete(a.children, pid)
			a.noteFinalUsage(cmd.ProcessState, spent+time.Since(began.Time()))
			exited(exitOf(cmd.ProcessState))
		})
	}()
}

func (a *Attempt) finishStep(name string, status store.StepStatus, code *int, message string) {
	step := a.job.Step(name)
	step.Status, step.ExitCode, step.Message, step.FinishedAt = status, code, a.redactor.String(message), store.Now()
	if step.StartedAt == 0 {
		step.StartedAt = step.FinishedAt
	}
	a.dirty = true
}

// failStep is for a step that could not even start. Its log gets the cause, as if it had said so itself.
func (a *Attempt) failStep(name string, cause error) {
	if log, err := a.openLog(name); err == nil {
		_, _ = fmt.Fprintln(log, "handcar:", a.redactor.String(cause.Error())) // the record has it too
		_ = log.Close()
	}
	a.outOfRoom = a.outOfRoom || store.IsOutOfRoom(cause)
	a.finishStep(name, store.StepFailed, nil, cause.Error())
	a.fail(name, store.ReasonStepFailed, fmt.Sprintf("%s could not start: %v", name, cause))
}

// clearProcesses asks every process of the attempt to end, kills those that outlast the grace
// period, and returns when none is left.
func (a *Attempt) clearProcesses() {
	killing := false
	for pause := time.Millisecond; len(a.children) > 0 || !proc.Childless(); pause = min(2*pause, 50*time.Millisecond) {
		members, err := a.family.Members()
		a.reapOrphans(members)
		live := proc.Signal(members, 0)
		if live == 0 && len(a.children) == 0 && err == nil {
			return
		}
		switch {
		case live == 0:
		case len(a.asked) > 0 && time.Now().After(a.killAt):
			if !killing {
				a.event(store.EventKilled, "the grace period ended with %d still running; sent SIGKILL", live)
			}
			killing = true
			proc.Signal(members, syscall.SIGKILL)
		// What a process starts while it saves its work is left alone until that process is gone.
		case !slices.ContainsFunc(members, func(p proc.Info) bool { return !p.Zombie && slices.Contains(a.asked, p.Identity()) }):
			first := withoutDataLoaders(members)
			for _, member := range first {
				a.asked = append(a.asked, member.Identity())
			}
			proc.Signal(first, syscall.SIGTERM)
			proc.Signal(members, syscall.SIGCONT)
		}
		elapsed := false
		time.AfterFunc(pause, func() { a.post(func() { elapsed = true }) })
		a.await(func() bool { return elapsed })
	}
}

// withoutDataLoaders leaves out PyTorch's DataLoader workers while their trainer lives.
func withoutDataLoaders(members []proc.Info) []proc.Info {
	return slices.DeleteFunc(slices.Clone(members), func(p proc.Info) bool { return proc.LoadsData(p, members) })
}

func (a *Attempt) reapOrphans(members []proc.Info) {
	for _, member := range members {
		if _, own := a.children[member.PID]; member.Zombie && !own {
			proc.Reap(member.PID)
		}
	}
}
