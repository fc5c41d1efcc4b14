package venv

import "syscall"

// linkMode shares files between uv's cache and the environments. uv copies where it cannot link.
const linkMode = "hardlink"

// diesWithParent keeps an orphaned uv from holding its cache's locks against the next build.
func diesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
