package gpu

import (
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	setLock = unix.F_OFD_SETLK
	getLock = unix.F_OFD_GETLK
)

func bootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}

// protectFromCleaning keeps systemd-tmpfiles, which spares files under a BSD lock, from removing
// the claim of a long job. The claim itself holds without this lock.
func protectFromCleaning(file *os.File) {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
}
