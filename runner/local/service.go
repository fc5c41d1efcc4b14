package local

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"handcar/runner/attempt"
	"handcar/runner/proc"
	"handcar/runner/slurm"
	"handcar/store"
)

// A service is Handcar started by Handcar, as: handcar COMMAND HOME LOCKS [ARG...]. It inherits LOCKS
// descriptors, from 3 on. On macOS, and after a migration, a running release starts a newer one this
// way, so these arguments and the assignment of a job must stay readable.
const (
	superviseCommand = proc.ServicePrefix + "job"
	standbyCommand   = proc.ServicePrefix + "standby"
	watchCommand     = proc.ServicePrefix + "queue"
	notifyCommand    = proc.ServicePrefix + "notify"
	sweepCommand     = proc.ServicePrefix + "sweep"
	firstLock        = 3
)

// RunInternal runs this process as a service or a step, if that is what args ask for.
func RunInternal(args []string) (exitCode int, internal bool) {
	if len(args) < 2 || !slices.Contains([]string{attempt.TaskCommand, slurm.BatchCommand, slurm.NodeCommand, superviseCommand, standbyCommand, watchCommand, notifyCommand, sweepCommand}, args[1]) {
		return 0, false
	}
	proc.NameSelf("handcar")
	if args[1] == attempt.TaskCommand {
		return attempt.RunTask(os.Stdin, os.Stderr), true
	}
	if err := serve(args[1], args[2:]); err != nil {
		fmt.Fprintf(os.Stderr, "%s %s: %v\n", store.Now().Time().Format("2006-01-02 15:04:05"), strings.Join(args[1:], " "), err)
		return 1, true
	}
	return 0, true
}

func serve(command string, args []string) error {
	switch {
	case command == slurm.BatchCommand && len(args) == 1:
		return slurm.RunBatch(slurm.Handover(args[0]))
	case command == slurm.NodeCommand && len(args) == 1:
		return attempt.RunNode(slurm.Handover(args[0]))
	case len(args) < 2 || command != notifyCommand && len(args) != 3:
		return errors.New("only Handcar itself starts this command")
	}
	locks, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	if err := settleDescriptors(locks); err != nil {
		return err
	}
	if command == notifyCommand {
		return deliver(os.Stdin)
	}
	r, err := Open(store.Home(args[0]))
	if err != nil {
		// A supervisor that was started early, and gets no job, leaves the fault to the command that started it.
		if command == superviseCommand {
			if _, _, unassigned := awaitAssignment(syscall.Stdin); errors.Is(unassigned, io.EOF) {
				return nil
			}
		}
		return err
	}
	defer r.Close()
	switch command {
	case watchCommand:
		return r.watchQueue(locks, args[2])
	case sweepCommand:
		return r.controlSweep(args[2])
	case standbyCommand:
		return r.standBy(args[2])
	}
	return r.supervise(args[2])
}

// settleDescriptors keeps the locks from children, and closes whatever else the submitter's shell
// passed down: a pipe held open here would keep its reader waiting for the whole job.
func settleDescriptors(locks int) error {
	open, err := proc.Descriptors()
	for _, fd := range open {
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		switch {
		case fd < firstLock || err != nil || flags&unix.FD_CLOEXEC != 0:
		case fd < firstLock+locks:
			unix.CloseOnExec(fd)
		default:
			_ = unix.Close(fd) // it is gone whatever close says
		}
	}
	return err
}

// release gives up locks that another process handed over.
func release(locks ...int) {
	for _, fd := range locks {
		_ = syscall.Close(fd) // it is gone whatever close says
	}
}

// program is what a service is started from: this very program, whatever has since happened to its
// file, unless a newer one has upgraded the database. Then only the file will do.
func (c *queueTx) program() string {
	if !c.Outdated() {
		return proc.Self()
	}
	file, _ := os.Executable() // with no path, the start fails and says so
	return file
}

func service(program string, home store.Home, command string, locks []*os.File, args ...string) *exec.Cmd {
	// With the marker, it would be taken for part of the job that happened to call Handcar.
	environ := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, proc.MarkerName+"=") })
	return &exec.Cmd{
		Path: program, Args: append([]string{"handcar", command, string(home), strconv.Itoa(len(locks))}, args...),
		Dir: "/", Env: append(environ, "HANDCAR_HOME="+home.Root()), ExtraFiles: locks,
	}
}

// detached is a process in a session of its own.
type detached struct {
	*os.Process
	gone chan struct{}
}

func startDetached(cmd *exec.Cmd, logPath string) (*detached, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	process := &detached{cmd.Process, make(chan struct{})}
	go func() {
		_ = cmd.Wait() // a long-lived starter would otherwise gather zombies
		close(process.gone)
	}()
	return process, nil
}
