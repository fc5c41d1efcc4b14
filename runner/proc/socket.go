package proc

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// SocketPair returns two connected sockets, which no child inherits unless it is given one.
func SocketPair() (ours, theirs *os.File, err error) {
	// No other goroutine may fork before both ends are marked.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	unix.CloseOnExec(ends[0])
	unix.CloseOnExec(ends[1])
	return os.NewFile(uintptr(ends[0]), "socket"), os.NewFile(uintptr(ends[1]), "socket"), nil
}
