package slurm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"handcar/spec"
	"handcar/store"
)

// watchTime says when the trainer must be told to end, and why. Slurm's own signal at the limit would leave it only
// the cluster's KillWait, and sbatch --signal may come a minute early.
func (b *batch) watchTime() <-chan string {
	job, timeUp := b.config.Job, make(chan string, 2)
	if job.Deadline > 0 {
		time.AfterFunc(job.Deadline, func() { timeUp <- fmt.Sprintf("the job passed its deadline of %s", job.Deadline) })
	}
	go func() {
		// The limit is read again when it is near, since an administrator may have raised it.
		for ahead := time.Duration(0); ; {
			answer, err := ask(b.plan.Cluster, "squeue", "--noheader", "--jobs="+b.slurmID, "--format=%L")
			left, limited := parseTime(strings.TrimSpace(answer))
			switch {
			case err != nil && ahead == 0:
				time.Sleep(longestPause)
				continue
			case err == nil && !limited:
				return
			case ahead == 0:
				ahead = max(time.Second, min(timeToEnd(job), left/2))
			}
			if left-ahead <= 2*time.Second {
				timeUp <- "the job reached Slurm's time limit"
				return
			}
			time.Sleep(left - ahead)
		}
	}()
	return timeUp
}

// parseTime reads [DAYS-][HOURS:]MINUTES:SECONDS. Words, such as UNLIMITED, are no time.
func parseTime(text string) (total time.Duration, isTime bool) {
	units := []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
	parts := strings.Split(strings.Replace(text, "-", ":", 1), ":")
	if len(parts) < 2 || len(parts) > len(units) {
		return 0, false
	}
	for i, part := range parts {
		count, err := strconv.Atoi(part)
		if err != nil {
			return 0, false
		}
		total += time.Duration(count) * units[len(units)-len(parts)+i]
	}
	return total, true
}

// whyInterrupted asks now, since the controller forgets a job minutes after its end. running says that Slurm
// has so far only warned the job, and would not requeue one that ends by itself.
func (b *batch) whyInterrupted(lost bool) (why Ending, running bool) {
	answer, _ := ask(b.plan.Cluster, "squeue", "--noheader", "--states=all", "--jobs="+b.slurmID, "--Format=State:32,PreemptTime:32,Reason:64") // with none, the cause stays unknown
	fields := append(strings.Fields(answer), "", "", "")
	state, preemptedAt, reason := fields[0], fields[1], fields[2]
	switch {
	case strings.ContainsAny(preemptedAt, "0123456789"):
		why = Ending{store.Failed, store.ReasonPreempted, "the job was preempted"}
	case reason == "TimeLimit", state == "RUNNING" && !lost && slices.ContainsFunc(b.config.Job.Slurm, warnsByTerm):
		why = Ending{store.Failed, store.ReasonDeadline, "the job reached Slurm's time limit"}
	case reason == "NodeDown":
		why = Ending{store.Failed, store.ReasonNodeFailure, "one of the job's nodes failed"}
	default:
		why = Ending{store.Stopped, store.ReasonCancelled, "Slurm told the job to end, as scancel does"}
	}
	return why, state == "RUNNING"
}

// warnsByTerm reports whether an option, as in signal=B:TERM@60, asks for SIGTERM ahead of the time limit.
func warnsByTerm(option string) bool {
	_, value, _ := strings.Cut(option, "=")
	signal, _, _ := strings.Cut(value[strings.LastIndex(value, ":")+1:], "@")
	return spec.SettingName(option) == "signal" && slices.Contains([]string{"TERM", "SIGTERM", "15"}, strings.ToUpper(signal))
}
