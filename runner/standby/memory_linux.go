package standby

import (
	"fmt"
	"os"
	"strings"

	"handcar/runner/proc"
)

// MemoryIsScarce reports whether less than a tenth of the host's memory, or of a container's, is to be had.
func MemoryIsScarce() bool {
	total, err := proc.HostMemory()
	available := 1024 * number("/proc/meminfo", "MemAvailable:")
	if limit := number("/sys/fs/cgroup/memory.max", ""); limit > 0 {
		const stat = "/sys/fs/cgroup/memory.stat"
		available = min(available, limit-number(stat, "anon ")-number(stat, "shmem "))
	}
	return err != nil || available < total/10
}

// number is the one that follows the label at the start of a line, or 0.
func number(file, label string) (value int64) {
	text, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut("\n"+string(text), "\n"+label)
	_, _ = fmt.Sscan(rest, &value)
	return value
}
