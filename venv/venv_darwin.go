package venv

import "syscall"

// linkMode shares blocks between uv's cache and the environments. uv copies where it cannot clone.
const linkMode = "clone"

// diesWithParent has no means here. An orphaned uv writes only into its abandoned folder.
func diesWithParent() *syscall.SysProcAttr { return nil }
