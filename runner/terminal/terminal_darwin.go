package terminal

import "golang.org/x/sys/unix"

const (
	getModes         = unix.TIOCGETA
	setModes         = unix.TIOCSETA
	setModesAndFlush = unix.TIOCSETAF
	noKey            = 0xff
)
