package gpu

import (
	"os"
	"syscall"
)

// F_OFD_SETLK and F_OFD_GETLK of <sys/fcntl.h>.
const (
	setLock = 90
	getLock = 92
)

func bootID() (string, error) { return syscall.Sysctl("kern.bootsessionuuid") }

// protectFromCleaning does nothing: here a BSD lock would look like a claim on every byte.
func protectFromCleaning(*os.File) {}
