package standby

import "golang.org/x/sys/unix"

// MemoryIsScarce reports whether the system warns of memory pressure.
func MemoryIsScarce() bool {
	const normal = 1
	level, err := unix.SysctlUint32("kern.memorystatus_vm_pressure_level")
	return err == nil && level > normal
}
