package proc

import (
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/unix"
)

// Orphans go to launchd here, so even a live supervisor knows them by their environment.
const adoptsOrphans = false

// A process cannot give itself a name here.
const namesProcesses = false

// AdoptOrphans has nothing to ask of this system.
func AdoptOrphans() error { return nil }

// Childless cannot tell without a scan.
func Childless() bool { return false }

// Self is the path of this program.
func Self() string {
	path, _ := os.Executable() // starting "" reports the failure
	return path
}

// NameSelf has nothing to undo here.
func NameSelf(string) {}

func listPIDs() ([]int, error) {
	all, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	pids := make([]int, len(all))
	for i := range all {
		pids[i] = int(all[i].Proc.P_pid)
	}
	return pids, err
}

func inspect(pid int) (Info, error) {
	const zombie = 5 // SZOMB
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return Info{}, err
	}
	return Info{
		PID: pid, Parent: int(info.Eproc.Ppid), Group: int(info.Eproc.Pgid),
		Started: uint64(info.Proc.P_starttime.Nano()), Zombie: info.Proc.P_stat == zombie,
	}, nil
}

// Environ yields the arguments too, which does no harm to a search for one variable.
// The system withholds the variables of its protected programs, so those are known only by their ancestors.
func Environ(pid int) []string {
	data, _ := unix.SysctlRaw("kern.procargs2", pid) // nothing for another user's process
	return strings.Split(string(data), "\x00")
}

// Arguments returns the process's command line.
func Arguments(pid int) []string {
	args, _ := (&process.Process{Pid: int32(pid)}).CmdlineSlice() // nothing for another user's process
	return args
}

// CostOf returns what the process has used, or nothing if it has ended.
func CostOf(pid int) (cost Cost) {
	p := &process.Process{Pid: int32(pid)}
	if times, err := p.Times(); err == nil {
		cost.CPU = time.Duration((times.User + times.System) * float64(time.Second))
	}
	if memory, err := p.MemoryInfo(); err == nil {
		cost.Memory = int64(memory.RSS)
	}
	return cost
}

// OwnMemory is the resident size, since this system does not say how pages are shared.
func OwnMemory(pid int) int64 { return CostOf(pid).Memory }

// KernelOOMKills is not counted by this system.
func KernelOOMKills() int64 { return 0 }

// affinity cannot be set on this system.
func affinity() any { return nil }

// HostCPUs counts the host's CPUs.
func HostCPUs() int { return runtime.NumCPU() }

// HostMemory is the size of the host's memory.
func HostMemory() (int64, error) {
	size, err := unix.SysctlUint64("hw.memsize")
	return int64(size), err
}

// PeakMemory is the largest resident size of an ended child.
func PeakMemory(state *os.ProcessState) int64 { return state.SysUsage().(*syscall.Rusage).Maxrss }
