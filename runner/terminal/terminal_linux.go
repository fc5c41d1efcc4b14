package terminal

import "golang.org/x/sys/unix"

const (
	getModes         = unix.TCGETS
	setModes         = unix.TCSETS
	setModesAndFlush = unix.TCSETSF
	noKey            = 0
)
