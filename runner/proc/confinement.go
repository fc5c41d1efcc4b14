package proc

import (
	"crypto/sha256"
	"fmt"
	"os"
	"sync"
	"syscall"
)

// Confinement is a digest of what nice, taskset and ulimit have imposed on this process. Its
// children inherit all that, and without privileges cannot undo a niceness or raise a hard limit.
var Confinement = sync.OnceValue(func() string {
	// What this system does not have, or will not tell, counts as zero.
	var limits [16]syscall.Rlimit
	for resource := range limits {
		_ = syscall.Getrlimit(resource, &limits[resource])
	}
	niceness, _ := syscall.Getpriority(syscall.PRIO_PROCESS, 0)
	// A command that a job runs is inside that job's mounts, which other jobs must not inherit.
	mounts, _ := os.Readlink("/proc/self/ns/mnt")
	digest := sha256.Sum256(fmt.Append(nil, limits, niceness, affinity(), mounts))
	return fmt.Sprintf("%x", digest[:8])
})
