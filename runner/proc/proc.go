// Package proc finds and signals the processes of one attempt, and no others.
//
// A live supervisor adopts its orphans, so on Linux its descendants are the attempt. After its
// death they are known by a variable in their environment, or by an identity that it recorded. A
// process ID counts only together with its boot and start time.
package proc

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"handcar/store"
	"handcar/store/files"
)

// MarkerName is the variable that holds the attempt's ID in each of its processes.
const MarkerName = "HANDCAR_ATTEMPT_ID"

// ServicePrefix begins the first argument of a supervisor, queue watcher or notifier. A job that calls Handcar
// may become the ancestor of one, which serves other jobs and must outlive it.
const ServicePrefix = "_serve-"

// Info is what the system says of a live process.
type Info struct {
	PID, Parent, Group int
	Started            uint64
	Zombie             bool
	// Name is the program's, or one that the process has given itself. Only Linux tells it.
	Name string
	// Root is the member's topmost ancestor among the members, or itself.
	Root int
}

// Identity returns what identifies the process for good.
func (p Info) Identity() store.Process {
	return store.Process{PID: p.PID, Boot: files.BootID(), Started: p.Started}
}

// Identify returns the identity of a child that has not been waited for.
func Identify(pid int) (store.Process, error) {
	info, err := inspect(pid)
	return info.Identity(), err
}

// Marker returns the ID of the attempt that the process belongs to, or "" if it shows none.
func Marker(pid int) string {
	for _, entry := range Environ(pid) {
		if id, found := strings.CutPrefix(entry, MarkerName+"="); found {
			return id
		}
	}
	return ""
}

// Exists reports whether a process with this ID can be seen from here.
func Exists(pid int) bool {
	_, err := inspect(pid)
	return err == nil
}

// Descriptors lists this process's open files. One of them was the listing's own, and is closed by now.
func Descriptors() ([]int, error) { return numbersIn("/dev/fd") }

// numbersIn reads only names. os.ReadDir also looks at each entry, which on macOS fails for a kqueue in /dev/fd.
func numbersIn(folder string) (numbers []int, err error) {
	dir, err := os.Open(folder)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	for _, name := range names {
		if number, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}

// Family is the processes of one attempt.
type Family struct {
	AttemptID string
	// Known processes belong whatever their environment says.
	Known []store.Process
	// Supervised is set in the attempt's own supervisor, after AdoptOrphans.
	Supervised bool

	strangers map[int]bool
}

// Members looks at every process and returns the attempt's, zombies included. The oldest come first,
// so that a parent hears of a stop from its own signal and not from its child's death.
func (f *Family) Members() ([]Info, error) {
	f.strangers = nil
	members, err := f.Sample()
	slices.SortFunc(members, func(a, b Info) int { return cmp.Or(cmp.Compare(a.Started, b.Started), a.PID-b.PID) })
	return members, err
}

// Sample is Members for a job that is only being measured. It skips the processes that were
// strangers last time, and so would miss one whose ID has been reused since.
func (f *Family) Sample() ([]Info, error) {
	pids, err := listPIDs()
	if err != nil {
		return nil, err
	}
	strangers := make(map[int]bool, len(pids))
	seen := map[int]Info{}
	for _, pid := range pids {
		if f.strangers[pid] {
			strangers[pid] = true
		} else if info, err := inspect(pid); err == nil {
			seen[pid] = info
		}
	}
	roots := map[int]int{}
	var members []Info
	for pid, info := range seen {
		if info.Root = f.rootOf(pid, seen, roots); info.Root != 0 {
			members = append(members, info)
		} else if _, parentSeen := seen[info.Parent]; (parentSeen || strangers[info.Parent] || info.Parent == 0) && info.Parent != os.Getpid() {
			strangers[pid] = true
		}
	}
	f.strangers = strangers
	return members, nil
}

// rootOf returns the topmost member at or above pid, or 0 when pid is no member.
func (f *Family) rootOf(pid int, seen map[int]Info, roots map[int]int) int {
	info, live := seen[pid]
	if root, done := roots[pid]; done || !live || pid == os.Getpid() {
		return root
	}
	roots[pid] = 0 // a scan is not one instant, so reused IDs could form a loop
	root := f.rootOf(info.Parent, seen, roots)
	if root == 0 && f.belongs(info) {
		root = pid
	}
	if root != 0 && !isService(pid) {
		roots[pid] = root
	}
	return roots[pid]
}

func (f *Family) belongs(info Info) bool {
	if f.Supervised && adoptsOrphans {
		// Steps have groups of their own; the supervisor's is shared only by tools that it calls.
		return info.Parent == os.Getpid() && info.Group != syscall.Getpgrp()
	}
	return slices.Contains(f.Known, info.Identity()) || Marker(info.PID) == f.AttemptID
}

func isService(pid int) bool {
	args := Arguments(pid)
	return len(args) > 1 && strings.HasPrefix(args[1], ServicePrefix)
}

// Signal sends sig to each live process, unless it has ended and its ID has passed to another. It
// returns how many it reached, which leaves out those of another user, as after sudo.
func Signal(members []Info, sig syscall.Signal) (reached int) {
	for _, member := range members {
		if member.Zombie {
			continue
		}
		// On Linux the handle stays with this process, so that the check below holds for the signal too.
		// A member may also have become a service since the scan, which saw it between fork and exec.
		process, err := os.FindProcess(member.PID)
		if err != nil {
			continue
		}
		if now, err := inspect(member.PID); err == nil && now.Started == member.Started && !isService(member.PID) && process.Signal(sig) == nil {
			reached++
		}
		_ = process.Release() // nothing is lost if it fails
	}
	return reached
}

// Kill ends every member, and reports whether all were gone within the time limit.
func (f *Family) Kill(limit time.Duration) (bool, error) {
	deadline, emptyScans := time.Now().Add(limit), 0
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		members, err := f.Members()
		if err != nil {
			return false, err
		}
		// A child with a cleared environment cannot be traced once its parent has been killed.
		for _, member := range members {
			if identity := member.Identity(); !slices.Contains(f.Known, identity) {
				f.Known = append(f.Known, identity)
			}
		}
		// One scan can miss the child of a process that forked and ended while it ran.
		if emptyScans++; Signal(members, syscall.SIGKILL) > 0 {
			emptyScans = 0
		}
		if emptyScans == 2 || emptyScans == 0 && time.Now().After(deadline) {
			return emptyScans > 0, nil
		}
		time.Sleep(pause)
	}
}

// Reap collects an adopted orphan that has ended.
func Reap(pid int) {
	_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil) // not being its parent is no fault
}

// Cost is what a process has used.
type Cost struct {
	// CPU includes that of the children it has waited for.
	CPU time.Duration
	// Memory leaves out mapped files, which the system can drop. It counts pages shared after a fork
	// in each process; see OwnMemory.
	Memory int64
}
