package attempt

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"syscall"

	"handcar/runner/terminal"
	"handcar/store"
	"handcar/store/files"
)

// Other processes reach a supervisor through named pipes in the job's private folder. Unlike
// sockets, those have no limit on the length of their path.
const (
	// A byte here says that the record or the window file has changed.
	wakePipe = "wake"
	keysPipe = "keys"
	// inputPipe exists when the submitter's input was piped.
	inputPipe = "input"
	// windowFile exists once a user's terminal has been attached, and holds its size.
	windowFile = "window"
)

// Wake makes the job's supervisor look at its record. Call it inside the transaction that changes
// the record: the supervisor waits for the commit, and so no request is ever made but not heard.
func Wake(dir store.JobDir) { send(dir.Private(wakePipe), []byte{0}) }

// SendKeys types into the trainer's terminal.
func SendKeys(dir store.JobDir, keys []byte) { send(dir.Private(keysPipe), keys) }

// send does nothing when no supervisor is listening.
func send(pipe string, data []byte) {
	if file, err := os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil {
		_, _ = file.Write(data)
		_ = file.Close()
	}
}

// ShowWindow says that a user's terminal of this size is attached to the job.
func ShowWindow(dir store.JobDir, size terminal.Size) error {
	defer Wake(dir)
	return files.SaveJSON(dir.Private(windowFile), size)
}

// PipeInput passes input on to a job that is being submitted, for as long as this process lives.
func PipeInput(dir store.JobDir, input io.Reader) error {
	path := dir.Private(inputPipe)
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return err
	}
	// This end is never closed: it keeps what was written until the trainer comes to read it.
	if _, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0); err != nil {
		return err
	}
	pipe, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err == nil {
		go func() {
			_, _ = io.Copy(pipe, input) // the trainer sees the end of input either way
			_ = pipe.Close()
		}()
	}
	return err
}

// ForgetConsole leaves the job's next attempt with no input, until someone attaches.
func ForgetConsole(dir store.JobDir) error {
	return errors.Join(os.RemoveAll(dir.Private(inputPipe)), os.RemoveAll(dir.Private(windowFile)))
}

// console is the supervisor's side of the above.
type console struct {
	keys *os.File
	// keyboard is the terminal that the trainer reads from, unless its input is piped.
	keyboard *terminal.Terminal
	// unattended holds until a user first attaches. Meanwhile every read finds the end of input.
	unattended bool
	// debuggerLock is set when keyboard is.
	debuggerLock *os.File
}

// openPipe opens for writing too, so that the pipe does not end with each sender.
func openPipe(path string) (*os.File, error) {
	if err := syscall.Mkfifo(path, 0o600); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, &fs.PathError{Op: "create", Path: path, Err: err}
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}

func (a *Attempt) listen() error {
	wake, err := openPipe(a.dir.Private(wakePipe))
	if err != nil {
		return err
	}
	go func() {
		buffer := make([]byte, 4096)
		for _, err := wake.Read(buffer); err == nil; _, err = wake.Read(buffer) {
			a.post(a.woken)
		}
	}()
	a.console.keys, err = openPipe(a.dir.Private(keysPipe))
	return err
}

func (a *Attempt) woken() {
	// A record that cannot be read holds no request that could have been written.
	_ = a.store.Update(store.Unsynced, func(tx *store.Tx) error {
		job, err := tx.Job(a.job.ID)
		if err != nil {
			return err
		}
		a.obey(job.Control)
		// A repair of the database puts back an earlier state of the record.
		a.dirty = a.dirty || job.Status != a.job.Status
		return a.noteBreakpoint(tx, job)
	})
	if size, attached := a.attachedWindow(); attached {
		for _, tty := range a.terminals {
			_ = tty.Resize(size) // the job does as well with the old size
		}
		if a.console.unattended {
			a.console.unattended = false
			_ = a.console.keyboard.DropInput()     // at worst the trainer sees one more end of input
			_ = a.console.debuggerLock.Truncate(0) // at worst a debugger drops keys that were typed ahead
			a.passKeys()
		}
	}
}

func (a *Attempt) attachedWindow() (size terminal.Size, attached bool) {
	attached = files.LoadJSON(a.dir.Private(windowFile), &size) == nil
	return size, attached
}

func (a *Attempt) window() terminal.Size {
	if size, attached := a.attachedWindow(); attached {
		return size
	}
	return a.config.Window
}

// input returns the standard input of the job's first process.
func (a *Attempt) input(tty *terminal.Terminal) (*os.File, error) {
	// Opening must not wait for a writer, who may have finished; reading must.
	fd, err := syscall.Open(a.dir.Private(inputPipe), syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		a.console.keyboard = tty
		return tty.Device, a.watchDebuggers()
	}
	if err == nil {
		err = syscall.SetNonblock(fd, false)
	}
	return os.NewFile(uintptr(fd), inputPipe), err
}

// serveInput is called once every process has started, so that none inherits the ignored signal.
func (a *Attempt) serveInput() {
	if a.console.keyboard == nil {
		return
	}
	// The supervisor is in the background of this terminal, and must still be able to clear its input.
	signal.Ignore(syscall.SIGTTOU)
	if _, attached := a.attachedWindow(); attached {
		a.passKeys()
		return
	}
	a.console.unattended = true
	a.keepInputEmpty()
}

func (a *Attempt) keepInputEmpty() {
	if !a.console.unattended {
		return
	}
	unlessAtPrompt(a.console.debuggerLock, func() {
		// Both are tried again at the next sample.
		_ = a.console.debuggerLock.Truncate(1)
		_ = a.console.keyboard.EndInput()
	})
}

func (a *Attempt) passKeys() {
	go func() { _ = a.console.keyboard.TypeFrom(a.console.keys) }() // it ends with the terminal
}
