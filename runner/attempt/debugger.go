package attempt

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"handcar/store"
)

// A Python debugger holds a read lock on debuggerLock while it is at its prompt. The supervisor takes
// the write lock to type ends of input, so none reaches a prompt, and a breakpoint waits for keys.
// The file is not empty while such ends of input may be waiting in the terminal.
const debuggerLock = "debugger"

//go:embed py/debugger.py
var debuggerSource string

// debuggerHook runs at every start of the job's Python, and loads py/debugger.py only with pdb.
const debuggerHook = `import sys; sys.meta_path.insert(0, type("HandcarDebugger", (), {"find_spec": lambda self, name, path=None, target=None: ` +
	`__import__("_handcar_debugger") and None if name == "pdb" else None})())` + "\n"

// watchDebuggers makes the job's Python announce each debugger's prompt.
func (a *Attempt) watchDebuggers() (err error) {
	if a.console.debuggerLock, err = os.OpenFile(a.dir.Private(debuggerLock), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
		return err
	}
	return a.installDebuggerHook()
}

func (a *Attempt) installDebuggerHook() error {
	lock, site := a.dir.Private(debuggerLock), a.overlay.Site
	module := fmt.Appendf(nil, "%s\n\nwatch(%+q, %+q)\n", debuggerSource, lock, a.dir.Private(wakePipe))
	return errors.Join(
		os.WriteFile(filepath.Join(site, "_handcar_debugger.py"), module, 0o644),
		os.WriteFile(filepath.Join(site, "_handcar_debugger.pth"), []byte(debuggerHook), 0o644),
	)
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
