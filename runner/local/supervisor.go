package local

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"handcar/runner/locks"
	"handcar/runner/proc"
	"handcar/spec"
	"handcar/store"
)

// idleSupervisor is a supervisor that has started and has no job yet. Its standard input is a socket, over
// which it gets the job's name and locks. It exits if that closes first.
type idleSupervisor struct {
	attemptID string
	process   *detached
	socket    *os.File
}

// mostLocks is how many descriptors one message may carry on Linux.
const mostLocks = 253

// prestartSupervisor starts a supervisor unless jobs are queued, in which case a new one would only wait too.
// The channel yields it once, and then nil.
func prestartSupervisor(home store.Home) <-chan *idleSupervisor {
	started := make(chan *idleSupervisor, 1)
	go func() {
		defer close(started)
		if queued, err := locks.Held(locks.Watcher(home)); !queued && err == nil {
			early, _ := startSupervisor(home, proc.Self()) // admission tries again, and reports the cause
			started <- early
		}
	}()
	return started
}

func (r *Runner) takePrestarted() *idleSupervisor {
	if r.prestarted == nil {
		return nil
	}
	return <-r.prestarted
}

// dismissPrestarted returns once an unused supervisor has gone, so that nothing touches the home afterwards.
func (r *Runner) dismissPrestarted() {
	if unused := r.takePrestarted(); unused != nil {
		_ = unused.process.Kill() // it may have gone already
		_ = unused.socket.Close()
		<-unused.process.gone
	}
}

func startSupervisor(home store.Home, program string) (*idleSupervisor, error) {
	ours, theirs, err := proc.SocketPair()
	if err != nil {
		return nil, err
	}
	s := &idleSupervisor{attemptID: rand.Text(), socket: ours}
	defer theirs.Close()
	cmd := service(program, home, superviseCommand, nil, s.attemptID)
	cmd.Stdin = theirs
	if s.process, err = startDetached(cmd, home.Log("handcar")); err != nil {
		return nil, errors.Join(err, s.socket.Close())
	}
	return s, nil
}

// assign hands over the job, with its attempt's lock and its claims. A lock holds while it is on its way.
func (s *idleSupervisor) assign(home store.Home, id spec.ID, claims []*os.File) error {
	defer s.socket.Close()
	lock, err := locks.Take(locks.Attempt(home, s.attemptID))
	if err != nil {
		return err
	}
	defer lock.Close()
	descriptors := []int{int(lock.Fd())}
	for _, claim := range claims {
		descriptors = append(descriptors, int(claim.Fd()))
	}
	if err := unix.Sendmsg(int(s.socket.Fd()), []byte(id.Namespace+"/"+id.Name), unix.UnixRights(descriptors...), nil, 0); err != nil {
		return errors.Join(err, os.Remove(lock.Name()))
	}
	return nil
}

// awaitAssignment is the other end of assign. It returns io.EOF when there will be no job.
func awaitAssignment(socket int) (id spec.ID, locks []int, err error) {
	name, control := make([]byte, 1024), make([]byte, unix.CmsgSpace(4*mostLocks))
	nameSize, controlSize, _, _, err := unix.Recvmsg(socket, name, control, 0)
	if err != nil {
		return id, nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	if err != nil || len(messages) == 0 {
		return id, nil, errors.Join(err, io.EOF)
	}
	locks, err = unix.ParseUnixRights(&messages[0])
	for _, fd := range locks {
		unix.CloseOnExec(fd)
	}
	id.Namespace, id.Name, _ = strings.Cut(string(name[:nameSize]), "/")
	return id, locks, err
}
