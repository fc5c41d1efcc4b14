package runner

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"handcar/runner/attempt"
	"handcar/runner/proc"
	"handcar/spec"
	"handcar/store"
)

// A service is Handcar started by Handcar, as: handcar COMMAND HOME LOCKS [ARG...]. It inherits LOCKS
// descriptors, from 3 on.
const (
	superviseCommand = proc.ServicePrefix + "job"
	watchCommand     = proc.ServicePrefix + "queue"
	notifyCommand    = proc.ServicePrefix + "notify"
	firstLock        = 3
)

// RunInternal runs this process as a service or a step, if that is what args ask for.
func RunInternal(args []string) (exitCode int, internal bool) {
	if len(args) < 2 || !slices.Contains([]string{attempt.TaskCommand, superviseCommand, watchCommand, notifyCommand}, args[1]) {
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
	if len(args) < 2 || command == superviseCommand && len(args) != 5 || command == watchCommand && len(args) != 3 {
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
		return err
	}
	defer r.Close()
	if command == watchCommand {
		return r.watchQueue(locks, args[2])
	}
	return r.supervise(spec.ID{Namespace: args[2], Name: args[3]}, args[4], locks)
}

// settleDescriptors keeps the locks from children, and closes whatever else the submitter's shell
// passed down: a pipe held open here would keep its reader waiting for the whole job.
func settleDescriptors(locks int) error {
	open, err := os.ReadDir("/dev/fd")
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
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

// releaseLocks gives up the inherited locks from the one at first, counting from 0.
func releaseLocks(first, locks int) {
	for i := first; i < locks; i++ {
		_ = syscall.Close(firstLock + i) // it is gone whatever close says
	}
}

// startService runs this very program, whatever has since happened to its file, unless a newer one
// has upgraded the database: then only the file will do.
func (c *change) startService(command string, locks []*os.File, args ...string) (pid int, err error) {
	cmd := service(c.Home, command, locks, args...)
	if c.Outdated() {
		if cmd.Path, err = os.Executable(); err != nil {
			return 0, err
		}
	}
	if err := startDetached(cmd, c.Home.Log("handcar")); err != nil {
		return 0, err
	}
	return cmd.Process.Pid, nil
}

func service(home store.Home, command string, locks []*os.File, args ...string) *exec.Cmd {
	// With the marker, it would be taken for part of the job that happened to call Handcar.
	environ := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, proc.MarkerName+"=") })
	return &exec.Cmd{
		Path: proc.Self(), Args: append([]string{"handcar", command, string(home), strconv.Itoa(len(locks))}, args...),
		Dir: "/", Env: append(environ, "HANDCAR_HOME="+home.Root()), ExtraFiles: locks,
	}
}

func startDetached(cmd *exec.Cmd, logPath string) error {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // only so that a long-lived starter gathers no zombies
	return nil
}
