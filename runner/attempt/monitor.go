package attempt

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"handcar/runner/gpu"
	"handcar/runner/launch"
	"handcar/runner/proc"
	"handcar/runner/queue"
	"handcar/spec"
	"handcar/store"
)

// Samples come quickly at first, for short jobs, and then seldom enough to cost nothing to speak
// of. Under a memory limit they are quick again whenever memory grows. Asking the GPU driver is dear.
const (
	firstSample   = 100 * time.Millisecond
	slowestSample = 3 * time.Second
	limitedSample = time.Second
	slowestGPU    = 30 * time.Second
)

// monitor measures the attempt's processes.
type monitor struct {
	timer    *time.Timer
	interval time.Duration
	samples  int
	training time.Time

	sampledAt time.Time
	cpu       time.Duration
	nextGPU   time.Time
	// grewAt is when the job last came markedly nearer to its memory limit.
	grewAt   time.Time
	overlaps map[string]overlap
	oomKills trailingCount
	// graceEnds is set while the disk is full.
	graceEnds time.Time
	// usage is the latest that is known; savedPeak, the peak that others have been shown.
	usage, savedPeak store.Usage
}

// trailingCount holds what a counter was a minute or two ago. The kernel counts its kills for the
// whole host, so only a recent one can explain a process's death.
type trailingCount struct {
	older, newer int64
	newerAt      time.Time
}

func (t *trailingCount) note(now time.Time, count func() int64) {
	switch {
	case t.newerAt.IsZero():
		first := count()
		*t = trailingCount{first, first, now}
	case now.Sub(t.newerAt) >= time.Minute:
		*t = trailingCount{t.newer, count(), now}
	}
}

// overlap is by how much the sum over a node's processes overstates its memory.
type overlap struct {
	bytes     int64
	processes int
	until     time.Time
}

func (a *Attempt) startMonitor() {
	a.monitor.interval, a.monitor.overlaps = firstSample, map[string]overlap{}
	a.monitor.timer = time.AfterFunc(firstSample, func() { a.post(a.sample) })
}

func (m *monitor) trainingStarted() {
	m.training, m.interval = time.Now(), firstSample
	m.sampledAt, m.grewAt, m.nextGPU = m.training, m.training, m.training.Add(time.Second)
	m.timer.Reset(firstSample)
}

func (a *Attempt) sample() {
	m := &a.monitor
	m.samples++
	defer a.scheduleSample()
	a.keepRoom()
	members, err := a.family.Sample()
	if err != nil {
		return
	}
	a.reapOrphans(members)
	a.rememberUnmarked(members)
	if !m.training.IsZero() {
		m.oomKills.note(time.Now(), proc.KernelOOMKills)
		a.keepInputEmpty()
		a.watchFullDisk()
		a.measure(members)
		a.measureGPUs(members)
	}
}

func (a *Attempt) scheduleSample() {
	m := &a.monitor
	if m.interval = min(m.interval*3/2, slowestSample); a.config.Job.Resources.MemoryLimit > 0 {
		m.interval = max(firstSample, min(time.Since(m.grewAt)/10, limitedSample))
	}
	m.timer.Reset(m.interval)
}

// rememberUnmarked records the processes that have cleared their environment, since nothing else
// would tie them to the job if the supervisor died.
func (a *Attempt) rememberUnmarked(members []proc.Info) {
	seen := make(map[store.Process]bool, len(members))
	for _, member := range members {
		identity := member.Identity()
		seen[identity] = true
		if !member.Zombie && !slices.Contains(a.family.Known, identity) && proc.Marker(member.PID) != a.family.AttemptID {
			a.family.Known, a.dirty = append(a.family.Known, identity), true
		}
	}
	a.family.Known = slices.DeleteFunc(a.family.Known, func(known store.Process) bool { return !seen[known] && !proc.Exists(known.PID) })
}

func (a *Attempt) measure(members []proc.Info) {
	m := &a.monitor
	var cpu time.Duration
	nodes, memory := map[string][]proc.Info{}, map[string]int64{}
	for _, member := range members {
		// An orphan's node is no longer known.
		step, known := a.children[member.Root]
		if !known {
			step = spec.NodeStep(0)
		}
		cost := proc.CostOf(member.PID)
		cpu += cost.CPU
		nodes[step], memory[step] = append(nodes[step], member), memory[step]+cost.Memory
	}
	// CPU time is counted in ticks, which are too coarse for a short span.
	if span := time.Since(m.sampledAt); span > 300*time.Millisecond {
		m.usage.CPUs = coresUsed(cpu-m.cpu, span)
		m.sampledAt, m.cpu = time.Now(), cpu
	}
	job := a.config.Job
	limit := job.Resources.MemoryLimit * int64(job.Nodes/launch.NodeCount(job))
	before := m.usage.Memory
	m.usage.Memory = 0
	for step, used := range memory {
		if len(nodes[step]) > 1 {
			used = m.withoutOverlap(step, nodes[step], used, min(cmp.Or(limit, math.MaxInt64), a.job.Peak.Memory*21/20))
		}
		m.usage.Memory += used
		if limit > 0 && used > limit {
			a.fail(step, store.ReasonOOM, fmt.Sprintf("%s used %s of memory, over its limit of %s", step, humanize.IBytes(uint64(used)), humanize.IBytes(uint64(limit))))
			proc.Signal(nodes[step], syscall.SIGKILL)
		}
	}
	if m.usage.Memory-before > limit/50 {
		m.grewAt = time.Now()
	}
	a.notePeak(m.usage)
}

// withoutOverlap counts once the pages that a node's processes share. Finding those means walking every
// page, so an earlier finding serves for a while, unless the result would be above what matters.
func (m *monitor) withoutOverlap(step string, members []proc.Info, sum, matters int64) int64 {
	const restPerWork, longestRest = 500, 30 * time.Second
	known, began := m.overlaps[step], time.Now()
	if known.processes == len(members) && began.Before(known.until) && sum-known.bytes <= matters {
		return max(0, sum-known.bytes)
	}
	var exact int64
	for _, member := range members {
		exact += proc.OwnMemory(member.PID)
	}
	m.overlaps[step] = overlap{max(0, sum-exact), len(members), began.Add(min(restPerWork*time.Since(began), longestRest))}
	return exact
}

func coresUsed(cpu, span time.Duration) float64 {
	return math.Round(100*max(0, cpu.Seconds())/span.Seconds()) / 100
}

func (a *Attempt) measureGPUs(members []proc.Info) {
	m := &a.monitor
	devices := slices.DeleteFunc(slices.Clone(a.job.GPUs), func(device store.GPU) bool { return device.UUID == "" })
	if len(devices) == 0 || time.Now().Before(m.nextGPU) {
		return
	}
	m.nextGPU = time.Now().Add(min(time.Since(m.training), slowestGPU))
	exclusive := a.job.Demand.MilliGPU >= queue.WholeGPU
	go func() {
		// A driver that does not answer leaves a gap in the figures, and no more.
		processes, _ := gpu.Processes(context.Background())
		busy, _ := gpu.Utilization(context.Background())
		var memory int64
		for _, process := range processes {
			// In a container the driver gives the host's process IDs, so all work on a whole device counts.
			own := exclusive && !process.Small || slices.ContainsFunc(members, func(member proc.Info) bool { return member.PID == process.PID })
			if own && slices.ContainsFunc(devices, func(device store.GPU) bool { return device.UUID == process.UUID }) {
				memory += process.Memory
			}
		}
		percent := 0
		for _, device := range devices {
			percent += busy[device.UUID]
		}
		a.post(func() {
			m.usage.GPUMemory, m.usage.GPUPercent = memory, percent/len(devices)
			a.notePeak(m.usage)
		})
	}()
}

// noteFinalUsage gives figures to a job that ended before it was ever sampled.
func (a *Attempt) noteFinalUsage(state *os.ProcessState, lasted time.Duration) {
	if a.monitor.training.IsZero() || state == nil {
		return
	}
	usage := store.Usage{CPUs: coresUsed(state.UserTime()+state.SystemTime(), lasted)}
	if a.job.Peak.Memory == 0 {
		usage.Memory = proc.PeakMemory(state)
	}
	a.notePeak(usage)
}

// notePeak saves only a peak that has grown by a tenth: every save wakes all who watch.
func (a *Attempt) notePeak(now store.Usage) {
	peak, saved := &a.job.Peak, &a.monitor.savedPeak
	*peak = store.Usage{
		CPUs: max(peak.CPUs, now.CPUs), Memory: max(peak.Memory, now.Memory),
		GPUMemory: max(peak.GPUMemory, now.GPUMemory), GPUPercent: max(peak.GPUPercent, now.GPUPercent),
	}
	if peak.CPUs > saved.CPUs*1.1 || peak.Memory > saved.Memory*11/10 || peak.GPUMemory > saved.GPUMemory*11/10 || peak.GPUPercent > saved.GPUPercent*11/10 {
		*saved, a.dirty = *peak, true
	}
}
