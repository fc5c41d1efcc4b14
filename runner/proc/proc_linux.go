package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const adoptsOrphans, namesProcesses = true, true

// AdoptOrphans makes this process the parent of each descendant whose own parent ends.
func AdoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// Childless reports, with no scan, that this process has no descendant. False proves nothing.
func Childless() bool {
	return errors.Is(unix.Waitid(unix.P_ALL, 0, nil, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD)
}

// Self is a path that runs this very program, even after its file has been replaced.
func Self() string { return "/proc/self/exe" }

// NameSelf undoes what starting from Self does to the name that ps shows.
func NameSelf(name string) {
	_ = os.WriteFile("/proc/self/comm", []byte(name), 0) // only cosmetic
}

func listPIDs() ([]int, error) { return numbersIn("/proc") }

// read returns nothing for a process that has ended or is another user's.
func read(pid int, name string) string {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
	return string(data)
}

// stat is /proc/PID/stat. Its second field, the name, may hold anything.
type stat struct {
	name string
	rest []string
}

func readStat(pid int) (stat, error) {
	text := read(pid, "stat")
	nameEnd := strings.LastIndexByte(text, ')')
	fields := strings.Fields(text[nameEnd+1:])
	if len(fields) < 24 {
		return stat{}, fmt.Errorf("process %d: %w", pid, os.ErrProcessDone)
	}
	return stat{text[strings.IndexByte(text, '(')+1 : nameEnd], fields}, nil
}

// field takes the numbering of proc_pid_stat(5).
func (s stat) field(number int) int64 {
	value, _ := strconv.ParseInt(s.rest[number-3], 10, 64)
	return value
}

func inspect(pid int) (Info, error) {
	s, err := readStat(pid)
	if err != nil {
		return Info{}, err
	}
	// A process whose first thread has ended shows as a zombie while its other threads run.
	zombie := (s.rest[0] == "Z" || s.rest[0] == "X") && s.field(20) <= 1
	return Info{PID: pid, Parent: int(s.field(4)), Group: int(s.field(5)), Started: uint64(s.field(22)), Zombie: zombie, Name: s.name}, nil
}

// Environ returns the variables that the process started with.
func Environ(pid int) []string { return readList(pid, "environ") }

// Arguments returns the process's command line.
func Arguments(pid int) []string { return readList(pid, "cmdline") }

// readList waits out an exec, during which a process shows no variables or arguments, or only some.
// It has memory then, but no address for its code yet.
func readList(pid int, name string) []string {
	const size, codeStart, patience = 23, 26, 1000
	text := read(pid, name)
	for tries := 0; !strings.HasSuffix(text, "\x00") && tries < patience; tries++ {
		s, err := readStat(pid)
		if text = read(pid, name); err != nil || s.field(size) == 0 || s.field(codeStart) != 0 {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return strings.Split(text, "\x00")
}

// CostOf returns what the process has used, or nothing if it has ended.
func CostOf(pid int) Cost {
	const tick = 10 * time.Millisecond // USER_HZ is 100 on every architecture that Go runs on
	s, err := readStat(pid)
	if err != nil {
		return Cost{}
	}
	return Cost{
		CPU:    time.Duration(s.field(14)+s.field(15)+s.field(16)+s.field(17)) * tick,
		Memory: 1024 * sumOf(read(pid, "status"), "RssAnon:", "RssShmem:"),
	}
}

// OwnMemory is Cost.Memory with each shared page divided among its users. It is slow to find.
func OwnMemory(pid int) int64 {
	if own := sumOf(read(pid, "smaps_rollup"), "Pss_Anon:", "Pss_Shmem:"); own > 0 {
		return 1024 * own
	}
	return CostOf(pid).Memory
}

// KernelOOMKills counts the processes that the kernel has killed for want of memory, on the whole host.
func KernelOOMKills() int64 {
	data, _ := os.ReadFile("/proc/vmstat") // unreadable counts as none
	return sumOf(string(data), "oom_kill")
}

// sumOf adds up the numbers that follow the given labels in a table from /proc.
func sumOf(table string, labels ...string) (sum int64) {
	for _, label := range labels {
		if _, rest, found := strings.Cut(table, "\n"+label); found {
			var value int64
			_, _ = fmt.Sscan(rest, &value) // a malformed entry counts as zero
			sum += value
		}
	}
	return sum
}

func affinity() (cpus unix.CPUSet) {
	_ = unix.SchedGetaffinity(0, &cpus) // it stays empty on a host with more CPUs than the set holds
	return cpus
}

// HostCPUs counts the CPUs of the host, or of a container's cpuset, whatever taskset left this process.
var HostCPUs = sync.OnceValue(func() int {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, all := affinity(), unix.CPUSet{}
	// The kernel narrows a request for all to those that may be had.
	if all.Fill(); own.Count() == 0 || unix.SchedSetaffinity(0, &all) != nil {
		return runtime.NumCPU()
	}
	all = affinity()
	_ = unix.SchedSetaffinity(0, &own) // it was allowed a moment ago
	return all.Count()
})

// HostMemory is the memory that this process's children may use: the host's, or a container's limit.
func HostMemory() (int64, error) {
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return 0, err
	}
	total := int64(info.Totalram) * int64(info.Unit)
	text, _ := os.ReadFile("/sys/fs/cgroup/memory.max") // absent outside a container, "max" without a limit
	if limit, err := strconv.ParseInt(string(bytes.TrimSpace(text)), 10, 64); err == nil {
		return min(total, limit), nil
	}
	return total, nil
}

// PeakMemory is the largest resident size of an ended child.
func PeakMemory(state *os.ProcessState) int64 {
	return 1024 * state.SysUsage().(*syscall.Rusage).Maxrss
}
