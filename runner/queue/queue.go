// Package queue decides which waiting job may start. It only decides: it reads and starts nothing.
//
// Jobs are offered in order of rank. One that fits may pass a blocked one while jobs ranked ahead of
// the blocked one still keep it waiting, or where it leaves that job room enough. So a blocked job
// waits at most for those ahead of it and for the jobs that had passed it by then.
package queue

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"handcar/spec"
)

// WholeGPU is one device, in thousandths.
const WholeGPU = 1000

// Host is what there is to give out.
type Host struct {
	MilliCPU, Memory int64
	// GPUs are the devices that no one else is using.
	GPUs []int
	// Exclusive are the devices that take one process at a time, so that a share takes all of one.
	Exclusive []int
}

// Job is a job as the queue sees it.
type Job struct {
	ID       spec.ID
	Priority int
	Serial   int64
	// MilliCPU and Memory are for the whole job.
	MilliCPU, Memory int64
	// Each of Nodes takes MilliGPU, from among VisibleGPUs.
	Nodes       int
	MilliGPU    int64
	VisibleGPUs []int
	// Given holds each node's devices, once the job has been placed.
	Given [][]int
}

func (j Job) ranksAheadOf(other Job) bool {
	return j.Priority > other.Priority || j.Priority == other.Priority && j.Serial < other.Serial
}

// Round is one pass over the queue.
type Round struct {
	Host    Host
	Running []Job
	blocked []Job
}

// Offer returns the job placed on the host, or else says what it waits for. A placed job counts once
// the caller has added it to Running. One that waits only because room is kept for another is given the devices it would take.
func (r *Round) Offer(job Job) (placed Job, waitsFor string) {
	// What is larger than the host would wait for ever.
	job.MilliCPU, job.Memory = min(job.MilliCPU, r.Host.MilliCPU), min(job.Memory, r.Host.Memory)
	given, short := r.Host.fit(job, r.Running)
	if waitsFor = short.describe(job); waitsFor == "" {
		job.Given = given
		waitsFor = r.keptFor(job)
	}
	if waitsFor != "" {
		r.blocked = append(r.blocked, job)
	}
	return job, waitsFor
}

// keptFor names the blocked job, if any, that this one must not pass. It promises no order: should
// a job of higher rank come to block that one again, this one may start first after all.
func (r *Round) keptFor(job Job) string {
	for _, blocked := range r.blocked {
		ahead, behind := []Job{}, []Job{job}
		for _, running := range r.Running {
			if running.ranksAheadOf(blocked) {
				ahead = append(ahead, running)
			} else {
				behind = append(behind, running)
			}
		}
		if _, short := r.Host.fit(blocked, ahead); short != (shortage{}) {
			continue
		}
		_, short := r.Host.fit(blocked, behind)
		if short.cpu || short.memory && job.Memory > 0 || short.gpu && job.usesAny(blocked.VisibleGPUs) {
			return fmt.Sprintf("room: what is free is being kept for %s", blocked.ID)
		}
	}
	return ""
}

func (j Job) usesAny(devices []int) bool {
	return slices.ContainsFunc(slices.Concat(j.Given...), func(device int) bool { return slices.Contains(devices, device) })
}

type shortage struct{ cpu, memory, gpu bool }

func (s shortage) describe(job Job) string {
	var parts []string
	if s.gpu {
		parts = append(parts, Count(job.MilliGPU*int64(job.Nodes), "GPU"))
	}
	if s.cpu {
		parts = append(parts, Count(job.MilliCPU, "CPU"))
	}
	if s.memory {
		parts = append(parts, humanize.IBytes(uint64(job.Memory))+" of memory")
	}
	return english.WordSeries(parts, "and")
}

// Count words an amount given in thousandths, such as "0.5 GPUs".
func Count(milli int64, unit string) string {
	text := strconv.FormatFloat(float64(milli)/1000, 'f', -1, 64) + " " + unit + "s"
	if milli == 1000 {
		return strings.TrimSuffix(text, "s")
	}
	return text
}

// fit places the job beside others, all of its nodes or none.
func (h Host) fit(job Job, others []Job) (given [][]int, short shortage) {
	cpu, memory := h.MilliCPU, h.Memory
	free := map[int]int64{}
	for _, device := range h.GPUs {
		free[device] = WholeGPU
	}
	for _, other := range others {
		cpu, memory = cpu-other.MilliCPU, memory-other.Memory
		for _, device := range slices.Concat(other.Given...) {
			free[device] -= h.share(other, device)
		}
	}
	given, enough := h.chooseGPUs(job, free)
	return given, shortage{job.MilliCPU > cpu, job.Memory > 0 && job.Memory > memory, !enough}
}

// share is how much of a device one of the job's nodes takes.
func (h Host) share(job Job, device int) int64 {
	if slices.Contains(h.Exclusive, device) {
		return WholeGPU
	}
	return min(job.MilliGPU, WholeGPU)
}

// chooseGPUs gives a share the fullest device that has room, which keeps whole ones free.
func (h Host) chooseGPUs(job Job, free map[int]int64) (given [][]int, enough bool) {
	if job.MilliGPU == 0 {
		return nil, true
	}
	given = make([][]int, job.Nodes)
	for node := range given {
		for range max(1, job.MilliGPU/WholeGPU) {
			best := -1
			for _, device := range job.VisibleGPUs {
				if free[device] >= h.share(job, device) && (best < 0 || free[device] < free[best]) {
					best = device
				}
			}
			if best < 0 {
				return nil, false
			}
			free[best] -= h.share(job, best)
			given[node] = append(given[node], best)
		}
	}
	return given, true
}

// Fits reports whether the job could ever have its GPUs, on a host where all that it sees are free.
func Fits(job Job) bool { return FitsWhereExclusive(job, nil) }

// FitsWhereExclusive is Fits on a host where these devices take one process at a time.
func FitsWhereExclusive(job Job, exclusive []int) bool {
	_, short := Host{GPUs: job.VisibleGPUs, Exclusive: exclusive}.fit(job, nil)
	return !short.gpu
}

// NeverFits says what a job waits for in vain, if the host no longer has the devices that it had at submit.
func NeverFits(job Job, devices []int) (waitsFor string) {
	job.VisibleGPUs = slices.DeleteFunc(slices.Clone(job.VisibleGPUs), func(device int) bool { return !slices.Contains(devices, device) })
	if Fits(job) {
		return ""
	}
	return fmt.Sprintf("%s, but the host now has %d that it may use, so it cannot start; check `handcar config` and the driver, or stop it",
		Count(job.MilliGPU*int64(job.Nodes), "GPU"), len(job.VisibleGPUs))
}
