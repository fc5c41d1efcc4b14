package attempt

import (
	_ "embed"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"handcar/store"
	"handcar/venv"
)

// A Python debugger holds a read lock on debuggerLock while it is at its prompt. The supervisor takes
// the write lock to type ends of input, so none reaches a prompt, and a breakpoint waits for keys.
// The file is not empty while such ends of input may be waiting in the terminal.
const debuggerLock = "debugger"

//go:embed py/debugger.py
var debuggerSource string

// debuggerHook makes the job's Python announce each debugger's prompt, once there is a lock to take.
func debuggerHook(dir store.JobDir) venv.Hook {
	return venv.Hook{Name: "_handcar_debugger", Source: debuggerSource, Watches: []string{"pdb"}, Args: []string{dir.Private(debuggerLock), dir.Private(wakePipe)}}
}

func (a *Attempt) watchDebuggers() (err error) {
	a.console.debuggerLock, err = os.OpenFile(a.dir.Private(debuggerLock), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	return err
}

// InterruptDebugger types Ctrl-C at a debugger's prompt, and reports whether the job is at one.
func InterruptDebugger(dir store.JobDir) bool {
	lock, err := os.Open(dir.Private(debuggerLock))
	if err != nil {
		return false
	}
	defer lock.Close()
	if !atPrompt(lock) {
		return false
	}
	const controlC = 3
	SendKeys(dir, []byte{controlC})
	return true
}

func atPrompt(lock *os.File) bool {
	holder := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(lock.Fd(), unix.F_GETLK, &holder) == nil && holder.Type == unix.F_RDLCK
}

// unlessAtPrompt calls do, and keeps debuggers from reaching their prompt meanwhile.
func unlessAtPrompt(lock *os.File, do func()) {
	if unix.FcntlFlock(lock.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}) != nil && atPrompt(lock) {
		return
	}
	do()
	_ = unix.FcntlFlock(lock.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_UNLCK}) // it fails only if locking did
}

// noteBreakpoint keeps the running job's reason true to whether a debugger is at its prompt.
func (a *Attempt) noteBreakpoint(tx *store.Tx, saved store.Job) error {
	if a.console.debuggerLock == nil || a.job.Status != store.Running {
		return nil
	}
	waiting := atPrompt(a.console.debuggerLock)
	if waiting == (a.job.Reason == store.ReasonBreakpoint) {
		return nil
	}
	a.job.Reason, a.job.Message = store.EventTraining, "training started"
	if waiting {
		a.job.Reason, a.job.Message = store.ReasonBreakpoint, fmt.Sprintf("at a breakpoint; `handcar attach %s` gives it the keyboard", a.job.ID)
	}
	if waiting && a.console.unattended {
		a.event(store.ReasonBreakpoint, "%s", a.job.Message)
	}
	// A job that is not yet Running in the record gets its reason with that status.
	if saved.Status != store.Running {
		return nil
	}
	saved.Reason, saved.Message = a.job.Reason, a.job.Message
	return tx.Save(saved)
}
