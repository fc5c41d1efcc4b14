// Package standby keeps Python processes that have run a script's leading imports before its job starts.
//
// Such a process is the job's own command, started early: the same program, arguments, variables, folder
// and terminal. Nothing is patched afterwards, and it is used once. While it imports, a stand-in for the
// job's folder lies at the job's path, and py/observer.py notes what the imports look at. Check compares
// all that with the real job. At any difference the job starts cold.
//
// entries.go lists the supervisors that hold such processes, for those who have a job to give.
package standby

import (
	"bufio"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"handcar/runner/launch"
	"handcar/runner/proc"
	"handcar/runner/terminal"
	"handcar/spec"
)

var (
	//go:embed py/interpreter.py
	interpreterSource string
	//go:embed py/observer.py
	observerSource string
)

// mostProcesses bounds a group, since each process holds hundreds of megabytes.
const mostProcesses = 8

// How long an interpreter may take to start, to import, to check a job, and to end.
const (
	startLimit  = 3 * time.Second
	importLimit = 3 * time.Minute
	checkLimit  = 10 * time.Second
	exitLimit   = time.Second
)

// ErrNeedsGPUsVisible means that the imports load CUDA's driver and were not seen to use it. They are only
// of use to a job if they run again with its devices visible.
var ErrNeedsGPUsVisible = errors.New("the imports load the GPU's driver")

// Launch is all that a job's processes start with.
type Launch struct {
	Processes []launch.Process
	Window    terminal.Size
	// Piped says that the first process reads from a pipe, and not from its terminal.
	Piped bool
}

// Place is the stand-in for the job's folder.
type Place struct {
	// Job is that folder, Code the copy of the project in it, and Site its virtualenv's site-packages.
	Job, Code, Site string
	// HideGPUs keeps native code from finding the job's devices during the imports.
	HideGPUs bool
}

// Interpreter is one waiting process.
type Interpreter struct {
	Cmd *exec.Cmd
	// Terminal holds what the imports have printed.
	Terminal *terminal.Terminal
	// input feeds the process, if its input is piped.
	input   *os.File
	channel *os.File
	answers *bufio.Reader
}

// Group is the interpreters of one job, in rank order.
type Group struct {
	Interpreters []*Interpreter
	launch       Launch
}

// Start returns once every interpreter is about to import. The caller leads its session, and has no terminal.
func Start(l Launch, place Place) (*Group, error) {
	script, err := scriptOf(l.Processes, place)
	if err != nil {
		return nil, err
	}
	// A Python that failed to load the hook would run the script, so that is away until all have loaded it.
	if err := os.Rename(script, script+".withheld"); err != nil {
		return nil, errors.New("the script is not among the project's code")
	}
	hook := filepath.Join(place.Site, "_handcar_standby.pth")
	call := fmt.Sprintf("%s\nstand_by(%+q, %+q, %+q, %d)", interpreterSource, observerSource, place.Job, script, map[bool]int{true: 1}[place.HideGPUs])
	if err := os.WriteFile(hook, fmt.Appendf(nil, "import os; os.getppid() == %d and exec(%+q, {})\n", os.Getpid(), call), 0o644); err != nil {
		return nil, err
	}
	g := &Group{launch: l}
	for _, process := range l.Processes {
		if err == nil {
			err = g.start(process)
		}
	}
	if err == nil {
		err = g.expect("loaded", startLimit)
	}
	if err = errors.Join(err, os.Remove(hook)); err == nil {
		err = os.Rename(script+".withheld", script)
	}
	if err == nil {
		err = g.tell()
	}
	if err != nil {
		g.Kill()
		return nil, err
	}
	return g, nil
}

// scriptOf refuses all but the job's own Python on a script in the project.
func scriptOf(processes []launch.Process, place Place) (string, error) {
	if len(processes) > mostProcesses {
		return "", fmt.Errorf("the job has more than %d processes", mostProcesses)
	}
	first := processes[0]
	script, isScript := launch.PythonScript(first.Args)
	if !filepath.IsAbs(script) {
		script = filepath.Join(first.Dir, script)
	}
	if !isScript || !strings.HasPrefix(first.Path, place.Job+"/") || !strings.HasPrefix(script, place.Code+"/") {
		return "", errors.New("the command is not the job's Python on a script in the project")
	}
	// A link could lead to the user's own file.
	if real, err := filepath.EvalSymlinks(script); err != nil || real != script {
		return "", errors.New("the script is a link, or is not among the project's code")
	}
	return script, nil
}

func (g *Group) start(process launch.Process) (err error) {
	i := &Interpreter{Cmd: &exec.Cmd{Path: process.Path, Args: process.Args, Env: process.Env, Dir: process.Dir}}
	if i.Terminal, err = terminal.Open(g.launch.Window); err != nil {
		return err
	}
	g.Interpreters = append(g.Interpreters, i)
	ours, theirs, err := proc.SocketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	if i.channel, err = withDeadlines(ours); err != nil {
		return err
	}
	cmd, device := i.Cmd, i.Terminal.Device
	i.answers, cmd.ExtraFiles = bufio.NewReader(i.channel), []*os.File{theirs}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = device, device, &syscall.SysProcAttr{Setsid: true}
	if process.Rank > 0 {
		return cmd.Start()
	}
	if cmd.SysProcAttr, err = i.Terminal.Control(); err != nil {
		return err
	}
	if cmd.Stdin = device; g.launch.Piped {
		var input *os.File
		if input, i.input, err = os.Pipe(); err != nil {
			return err
		}
		defer input.Close()
		cmd.Stdin = input
	}
	return cmd.Start()
}

// withDeadlines trades a socket for one that Go's poller knows.
func withDeadlines(socket *os.File) (*os.File, error) {
	defer socket.Close()
	fd, err := unix.FcntlInt(socket.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), socket.Name()), err
}

// tell has each interpreter take its next step.
func (g *Group) tell() error {
	for _, i := range g.Interpreters {
		if _, err := i.channel.Write([]byte{0}); err != nil {
			return errEnded
		}
	}
	return nil
}

var errEnded = errors.New("the waiting interpreter has ended")

// expect returns an interpreter's reason, if one answers otherwise.
func (g *Group) expect(answer string, limit time.Duration) error {
	deadline := time.Now().Add(limit)
	for _, i := range g.Interpreters {
		_ = i.channel.SetReadDeadline(deadline) // the read fails too
		line, err := i.answers.ReadString('\n')
		switch line = strings.TrimSuffix(line, "\n"); {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return errors.New("the waiting interpreter did not answer in time")
		case err != nil:
			return errEnded
		case line == "unhide":
			return ErrNeedsGPUsVisible
		case line != answer:
			return Refusal(strings.TrimPrefix(line, "cold "))
		}
	}
	return nil
}

// Refusal is an interpreter's own reason why the job must start cold.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// AwaitImports yields how the imports ended. The stand-in may then go. Until then, only Kill may be called.
func (g *Group) AwaitImports() <-chan error {
	imported := make(chan error, 1)
	go func() { imported <- g.expect("ready", importLimit) }()
	return imported
}

// HasEnded reports whether one of the interpreters, which were ready, has been killed.
func (g *Group) HasEnded() bool {
	return slices.ContainsFunc(g.Interpreters, func(i *Interpreter) bool {
		_ = i.channel.SetReadDeadline(time.Now().Add(time.Millisecond)) // the read fails too
		_, err := i.answers.Peek(1)
		return !errors.Is(err, os.ErrDeadlineExceeded)
	})
}

// Check returns nil only if the interpreters are what a cold start of the job would become. The job's
// own folder is in place by now.
func (g *Group) Check(l Launch) error {
	if err := g.launch.difference(l); err != nil {
		return err
	}
	if err := g.tell(); err != nil {
		return err
	}
	return g.expect("ready", checkLimit)
}

func (l Launch) difference(other Launch) error {
	switch {
	case l.Window != other.Window:
		return errors.New("the terminal has another size")
	case l.Piped != other.Piped:
		return errors.New("the input is of another kind")
	case len(l.Processes) != len(other.Processes):
		return errors.New("the job has another number of processes")
	}
	for rank, was := range l.Processes {
		is := other.Processes[rank]
		if was.Path != is.Path || was.Dir != is.Dir || was.Node != is.Node || !slices.Equal(was.Args, is.Args) {
			return errors.New("the command has changed")
		}
		before, now := spec.ParseEnviron(was.Env), spec.ParseEnviron(is.Env)
		for _, name := range slices.Concat(slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(now))) {
			old, had := before[name]
			if value, has := now[name]; value != old || has != had {
				return fmt.Errorf("the variable %s has changed", name)
			}
		}
	}
	return nil
}

// Release lets the process run its script. From here on it is the caller's child like any other.
// input is the job's, which goes to the process if it reads from a pipe.
func (i *Interpreter) Release(input io.Reader) {
	if i.input != nil {
		go func() {
			_, _ = io.Copy(i.input, input) // the process sees the end of input either way
			_ = i.input.Close()
		}()
	}
	_, _ = i.channel.Write([]byte{0}) // if it has ended, waiting for it says how
	_ = i.channel.Close()
}

// Dismiss ends interpreters that are not importing, and lets them remove their temporary files.
func (g *Group) Dismiss() { g.end(exitLimit) }

// Kill ends them at once.
func (g *Group) Kill() { g.end(0) }

// end leaves the caller with no terminal again. Nothing is lost where a close or a kill fails.
func (g *Group) end(grace time.Duration) {
	for _, i := range g.Interpreters {
		_, _ = i.channel.Close(), i.input.Close()
	}
	for _, i := range g.Interpreters {
		if process := i.Cmd.Process; process != nil {
			timer := time.AfterFunc(grace, func() { _ = process.Kill() })
			_ = i.Cmd.Wait()
			timer.Stop()
		}
		_ = i.Terminal.Close()
	}
}
