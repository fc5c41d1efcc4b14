package proc

import (
	"path/filepath"
	"slices"
)

// LoadsData reports whether a member feeds data to a PyTorch trainer above it. The death of such a
// process raises an exception in the trainer, wherever it is: even in the middle of saving a checkpoint.
func LoadsData(member Info, family []Info) bool {
	if member.Root == member.PID {
		return false
	}
	if namesProcesses {
		return member.Name == "pt_data_worker" || member.Name == "torch_shm_manag"
	}
	return isLeafWorker(member, family, Arguments)
}

// isLeafWorker is for a system where PyTorch cannot name its workers. It takes for one any child that
// Python's multiprocessing started, and that has not started such children itself, as a rank would have.
func isLeafWorker(member Info, family []Info, argumentsOf func(pid int) []string) bool {
	isWorker := func(p Info) bool {
		args := argumentsOf(p.PID)
		// A worker is spawned with this flag, or else forked, and then has its parent's arguments.
		return slices.Contains(args, "--multiprocessing-fork") || len(args) > 0 && slices.Equal(args, argumentsOf(p.Parent))
	}
	if args := argumentsOf(member.PID); len(args) > 0 && filepath.Base(args[0]) == "torch_shm_manager" {
		return true
	}
	return isWorker(member) && !slices.ContainsFunc(family, func(p Info) bool { return p.Parent == member.PID && isWorker(p) })
}
