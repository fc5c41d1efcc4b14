// Package terminal gives a trainer a pty that passes its output on unchanged, and lends it the
// user's keyboard.
package terminal

import (
	"bytes"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// Size is a window's size in characters.
type Size struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// SizeOf returns the size of the first file that is a terminal, or one that suits progress bars.
func SizeOf(files ...*os.File) Size {
	for _, file := range files {
		if size, err := pty.GetsizeFull(file); err == nil && size.Rows > 0 && size.Cols > 0 {
			return Size{size.Rows, size.Cols}
		}
	}
	return Size{24, 100}
}

// Terminal is the pty of one process of a job.
type Terminal struct {
	master *os.File
	// Device is the end that the process gets.
	Device *os.File
}

// Open returns a terminal that does not translate newlines, and in which no key freezes the job: there
// is no shell to continue it after a Ctrl-Z, and whoever pressed Ctrl-S may have left.
func Open(size Size) (*Terminal, error) {
	master, device, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer master.Close()
	defer device.Close()
	t := &Terminal{}
	if t.master, err = unpolled(master); err != nil {
		return nil, err
	}
	if t.Device, err = unpolled(device); err != nil {
		return nil, errors.Join(err, t.master.Close())
	}
	_, err = adjust(device, setModes, func(modes *unix.Termios) {
		modes.Oflag &^= unix.OPOST
		modes.Iflag = modes.Iflag&^unix.IXON | unix.IUTF8
		modes.Cc[unix.VSUSP] = noKey
	})
	return t, errors.Join(err, t.Resize(size))
}

// unpolled returns a blocking copy that Go's poller does not know. The poller would otherwise wake a
// second thread at every line, and take the core from the trainer.
func unpolled(file *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}

// Size can be asked while the last output is read, after Device has been closed.
func (t *Terminal) Size() Size { return SizeOf(t.master) }

// Resize sets the window size, which signals the programs in the foreground.
func (t *Terminal) Resize(size Size) error {
	return pty.Setsize(t.master, &pty.Winsize{Rows: size.Rows, Cols: size.Columns})
}

// Control makes this the controlling terminal of the calling session leader, and returns the
// attributes that start a child in its foreground. Were the child the leader, its exit would hang
// up on its own children while they save a checkpoint.
func (t *Terminal) Control() (*syscall.SysProcAttr, error) {
	fd := int(t.Device.Fd())
	return &syscall.SysProcAttr{Foreground: true, Ctty: fd}, unix.IoctlSetInt(fd, unix.TIOCSCTTY, 0)
}

// CopyTo writes the terminal's output to log until every copy of Device is closed.
func (t *Terminal) CopyTo(log io.Writer) error {
	// The wrappers also keep io.Copy from trying to splice, which a pty does not do.
	_, err := io.Copy(struct{ io.Writer }{log}, &gatherer{master: t.master})
	if failure := new(os.PathError); errors.As(err, &failure) && failure.Op == "read" {
		return nil // Linux reports the end as EIO
	}
	return err
}

// gatherer lets lines collect after a short read, since waking for each one slows their writer.
type gatherer struct {
	master *os.File
	short  bool
}

func (g *gatherer) Read(into []byte) (int, error) {
	// A pty holds only a few kilobytes, so its writer would stall during time.Sleep's least millisecond.
	const few, pause = 1024, 100 * time.Microsecond
	if g.short {
		_, _ = unix.Select(0, nil, nil, nil, new(unix.NsecToTimeval(pause.Nanoseconds()))) // a signal only cuts it short
	}
	n, err := g.master.Read(into)
	g.short = n < few
	return n, err
}

// TypeFrom passes keys to the process as they come.
func (t *Terminal) TypeFrom(keys io.Reader) error {
	_, err := io.Copy(struct{ io.Writer }{t.master}, struct{ io.Reader }{keys})
	return err
}

// DropInput discards keys that have not been read.
func (t *Terminal) DropInput() error {
	_, err := adjust(t.Device, setModesAndFlush, func(*unix.Termios) {})
	return err
}

// EndInput makes the next reads find the end of input, as they would in /dev/null.
func (t *Terminal) EndInput() error {
	const controlD, reads = 4, 512
	return errors.Join(t.DropInput(), t.TypeFrom(bytes.NewReader(bytes.Repeat([]byte{controlD}, reads))))
}

// InForeground reports whether file is a terminal whose keys this process may read.
func InForeground(file *os.File) bool {
	group, err := unix.IoctlGetInt(int(file.Fd()), unix.TIOCGPGRP)
	// A terminal that is not this process's controlling one has no job control to obey.
	if err != nil {
		_, err = unix.IoctlGetTermios(int(file.Fd()), getModes)
		return err == nil
	}
	return group == syscall.Getpgrp()
}

// PassKeys leaves echo and line editing on the user's terminal to the job's. Ctrl-C and Ctrl-\ still
// signal this process; Ctrl-Z does nothing, since it would leave the shell with these modes.
func PassKeys(file *os.File) (restore func(), err error) {
	before, err := adjust(file, setModes, func(modes *unix.Termios) {
		modes.Lflag &^= unix.ICANON | unix.ECHO | unix.IEXTEN
		modes.Iflag &^= unix.ICRNL
		modes.Cc[unix.VMIN], modes.Cc[unix.VTIME], modes.Cc[unix.VSUSP] = 1, 0, noKey
	})
	return func() { _ = unix.IoctlSetTermios(int(file.Fd()), setModes, &before) }, err // a closed terminal needs no restoring
}

func adjust(file *os.File, request uint, change func(*unix.Termios)) (before unix.Termios, err error) {
	modes, err := unix.IoctlGetTermios(int(file.Fd()), getModes)
	if err != nil {
		return before, err
	}
	before = *modes
	change(modes)
	return before, unix.IoctlSetTermios(int(file.Fd()), request, modes)
}

// Close hangs up, which also frees the session that this terminal controls.
func (t *Terminal) Close() error { return errors.Join(t.Device.Close(), t.master.Close()) }
