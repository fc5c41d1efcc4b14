package e2e

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/term"

	"handcar/store"
)

// window is a user's terminal, with one command running in it.
type window struct {
	s              *sandbox
	cmd            *exec.Cmd
	master, device *os.File
	modes          *term.State

	mutex sync.Mutex
	shown bytes.Buffer
}

func (s *sandbox) inWindow(args ...string) *window {
	s.t.Helper()
	master, device, err := pty.Open()
	require.NoError(s.t, err)
	require.NoError(s.t, pty.Setsize(master, &pty.Winsize{Rows: 30, Cols: 90}))
	// Only a file in non-blocking mode can be closed while it is being read.
	fd, err := syscall.Dup(int(master.Fd()))
	require.NoError(s.t, err)
	syscall.CloseOnExec(fd)
	require.NoError(s.t, syscall.SetNonblock(fd, true))
	require.NoError(s.t, master.Close())
	w := &window{s: s, cmd: s.command(args...), master: os.NewFile(uintptr(fd), "window"), device: device}
	s.t.Cleanup(func() { _, _ = w.master.Close(), device.Close() })
	w.modes = w.currentModes()
	w.cmd.Stdin, w.cmd.Stdout, w.cmd.Stderr = device, device, device
	w.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	s.inBackground(w.cmd)
	go func() { _, _ = io.Copy(w, struct{ io.Reader }{w.master}) }()
	return w
}

func (w *window) Write(data []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.shown.Write(data)
}

func (w *window) text() string {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.shown.String()
}

func (w *window) currentModes() *term.State {
	modes, err := term.GetState(int(w.device.Fd()))
	require.NoError(w.s.t, err)
	return modes
}

func (w *window) awaitText(text string) {
	w.s.t.Helper()
	w.s.eventually("the terminal shows "+text, func() bool { return strings.Contains(w.text(), text) })
}

func (w *window) press(keys string) {
	_, err := w.master.WriteString(keys)
	require.NoError(w.s.t, err)
}

// assertExit also checks that the terminal is left as it was found.
func (w *window) assertExit(code int) {
	w.s.t.Helper()
	_ = w.cmd.Wait()
	assert.Equal(w.s.t, code, w.cmd.ProcessState.ExitCode(), w.text())
	assert.Equal(w.s.t, w.modes, w.currentModes())
}

const controlC, controlBackslash, controlZ = "\x03", "\x1c", "\x1a"

func TestBreakpointWorksInAnAttachedRun(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", "loss = 21\nbreakpoint()\nprint('went on')")
	w := s.inWindow("run", "train.py")
	w.awaitText("(Pdb) ")
	w.press("p loss * 3\x7f2\r")
	w.awaitText("42\r\n")
	w.press("c\r")

	w.awaitText("went on\r\n")
	w.assertExit(0)
}

func TestWindowSizeReachesTheTrainer(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", `
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
print("%d by %d" % os.get_terminal_size(2))
signal.sigwait([signal.SIGWINCH])
print("%d by %d" % os.get_terminal_size(2))`)
	w := s.inWindow("run", "train.py")
	w.awaitText("90 by 30")
	require.NoError(t, pty.Setsize(w.device, &pty.Winsize{Rows: 50, Cols: 132}))

	w.awaitText("132 by 50")
	w.assertExit(0)
}

func TestControlCStopsTheJobAndASecondOneKillsIt(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	w := s.inWindow(s.shellJob("job", `trap 'echo asked' TERM; echo ready; while :; do sleep 600 & wait; done`, "--grace", "10m")...)
	w.awaitText("ready")
	w.press(controlC)
	w.awaitText("asked")
	w.press(controlC)

	w.assertExit(130)
	s.assertState("job", store.Stopped, "Stopped")
	assert.NotContains(t, w.text(), "database")
}

func TestControlCTakesAJobOutOfTheQueue(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.startHeld("other", "--cpus", "4")
	w := s.inWindow(s.shellJob("job", "true")...)
	w.awaitText("waiting for 1 CPU")
	w.press(controlC)

	w.assertExit(130)
	s.assertState("job", store.Stopped, "Stopped")
}

func TestControlBackslashLeavesTheJobForALaterAttach(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	w := s.inWindow(s.shellJob("job", `echo ready; read word; echo "got $word"; exit 4`)...)
	w.awaitText("ready")
	w.press(controlBackslash)
	w.assertExit(0)
	assert.Equal(t, store.Running, s.get("job").Status)

	again := s.inWindow("attach", "job")
	again.awaitText("ready")
	again.press("this\r")
	again.awaitText("got this")
	again.assertExit(4)
}

func TestControlZDoesNotFreezeTheTrainer(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	w := s.inWindow(s.shellJob("job", `echo ready; read word`)...)
	w.awaitText("ready")
	w.press(controlZ + "\r")
	w.assertExit(0)
}

func TestAttachGivesKeysToAJobThatWasSubmittedDetached(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.submitShell("job", `read word || echo empty; until read word; do sleep 0.05; done; echo "got $word"`)
	s.eventually("the job has found no input", func() bool { return s.ok("logs", "job") == "empty\n" })
	w := s.inWindow("attach", "job")
	w.awaitText("empty")
	w.press("this\r")

	w.awaitText("got this\r\n")
	w.assertExit(0)
}

func TestJobOutlivesItsTerminal(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	w := s.inWindow(s.shellJob("job", `echo before; until [ -e $OUTSIDE/go ]; do sleep 0.05; done; echo after`)...)
	w.awaitText("before")
	require.NoError(t, w.master.Close())
	_ = syscall.Kill(-w.cmd.Process.Pid, syscall.SIGHUP) // the hang-up may have ended it already
	assert.Error(t, w.cmd.Wait())
	s.write(s.outside("go"), "go")

	assert.Equal(t, "before\nafter\n", s.ok("logs", "-f", "job"))
	s.await("job", store.Complete)
}

func TestStalledReaderDoesNotStallTraining(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	cmd := s.command(s.shellJob("job", `head -c 3000000 /dev/zero; echo done >$OUTSIDE/done`)...)
	unread, err := cmd.StdoutPipe()
	require.NoError(t, err)
	s.inBackground(cmd)
	s.awaitFile(s.outside("done"))
	s.await("job", store.Complete)

	count, err := io.Copy(io.Discard, unread)
	require.NoError(t, err)
	assert.EqualValues(t, 3000000, count)
	assert.NoError(t, cmd.Wait())
}

func TestPipedInputArrivesWholeAndOtherwiseInputIsEmpty(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	large := strings.Repeat("a row\r\n\x00\x03\x04\xff", 30000)
	for _, input := range []string{"", "no newline", large} {
		cmd := s.command("run", "--", "cat")
		cmd.Stdin = strings.NewReader(input)
		r := s.finish(cmd)
		assert.True(t, r.code == 0 && r.stdout == input, "%d bytes in, %d out: %s", len(input), len(r.stdout), r.stderr)
	}

	s.write("ask.py", "import readline, sys\nprint(repr(sys.stdin.read()))\ninput()")
	r := s.exits(1, "run", "ask.py")
	assert.True(t, strings.HasPrefix(r.stdout, "''\n"), r.stdout)
	assert.Contains(t, r.stdout, "EOFError")
}
