package local

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"handcar/runner"
	"handcar/runner/gpu"
	"handcar/runner/host"
	"handcar/runner/proc"
	"handcar/runner/queue"
	"handcar/spec"
	"handcar/store"
)

// survey is the compute work on the host's GPUs at one moment.
type survey struct {
	gpu.Survey
	err error
}

func takeSurvey() *survey {
	taken, err := gpu.TakeSurvey(context.Background())
	return &survey{taken, err}
}

// admission is one pass over the queue.
type admission struct {
	*queueTx
	config host.Config
	round  queue.Round
	// devices is nil until a job has asked for a GPU.
	devices map[int]gpu.Device
	// gpuFault is why no GPU can be given out, and gpuObstacles why some cannot.
	gpuFault     error
	gpuObstacles []string
	waiting      []wait
	// preparing counts the supervisors that only prepare their jobs.
	preparing map[store.Preparation]int
	// forSlurm counts the jobs that are being prepared for Slurm.
	forSlurm int
	// yielded is set once the next job to start is another process's to start.
	yielded bool
}

// wait is why a job, and the rest of its group, was not admitted.
type wait struct {
	job             store.Job
	reason, message string
}

func activeFilter() store.Filter {
	return store.Filter{Statuses: []store.Status{store.Preparing, store.Running}}
}

// admit starts every queued job that may start, and says of the rest what they wait for.
func (c *queueTx) admit(config host.Config) error {
	next, err := c.FirstOfEachGroup()
	if err != nil {
		return err
	}
	if len(next) == 0 {
		if queued, err := c.AnyQueued(); err != nil || !queued {
			return err
		}
	}
	active, err := c.Jobs(activeFilter())
	if err != nil {
		return err
	}
	a := admission{queueTx: c, config: config, round: queue.Round{Host: queue.Host{MilliCPU: config.MilliCPU, Memory: config.Memory}}}
	a.preparing = map[store.Preparation]int{}
	for _, job := range active {
		if job.Slurm != nil {
			if !job.InSlurm() {
				a.forSlurm++
			}
			continue
		}
		if when := job.Control.Preparation; when != "" {
			a.preparing[when]++
			continue
		}
		running := inQueue(job)
		running.MilliCPU, running.Memory, running.Given = job.Control.MilliCPU, job.Control.Memory, make([][]int, job.Demand.Nodes)
		for _, device := range job.GPUs {
			running.Given[device.Node] = append(running.Given[device.Node], device.Index)
		}
		a.round.Running = append(a.round.Running, running)
	}
	considered := map[int64]bool{}
	// A pass that stops for a survey explains nothing: the pass after it knows better.
	for !c.needsSurvey {
		i := slices.IndexFunc(next, func(job store.Job) bool { return !considered[job.Serial] })
		if i < 0 || a.yielded {
			if err := a.explain(); err != nil {
				return err
			}
			return a.prepareAhead()
		}
		leftGroup, err := a.clearIfPrepared(next[i])
		if !leftGroup && err == nil {
			considered[next[i].Serial] = true
			leftGroup, err = a.consider(next[i])
		}
		if leftGroup && err == nil {
			next, err = c.FirstOfEachGroup()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *admission) explain() error {
	for _, w := range a.waiting {
		if err := a.ExplainWait(w.job, w.reason, w.message); err != nil {
			return err
		}
	}
	return nil
}

func inQueue(job store.Job) queue.Job {
	demand := job.Demand
	return queue.Job{
		ID: job.ID, Priority: job.Priority, Serial: job.Serial, MilliCPU: demand.MilliCPU, Memory: demand.Memory,
		Nodes: demand.Nodes, MilliGPU: demand.MilliGPU, VisibleGPUs: demand.VisibleGPUs,
	}
}

func (a *admission) consider(job store.Job) (started bool, err error) {
	if held, err := a.holdTrial(&job); held || err != nil {
		return false, err
	}
	hold := func(reason, format string, args ...any) (bool, error) {
		a.waiting = append(a.waiting, wait{job, reason, "waiting for " + fmt.Sprintf(format, args...)})
		return false, nil
	}
	// Each job in turn would only fail.
	if a.Home.DiskFull() {
		return hold(store.ReasonWaitingForRoom, "room on the disk that holds %s", a.Home)
	}
	if job.Slurm != nil {
		return a.considerForSlurm(job)
	}
	wanted := inQueue(job)
	if name := job.Runtime.Class; name != "" {
		class, err := a.Class(name)
		if errors.Is(err, store.ErrNotFound) {
			return hold(store.ReasonClassMissing, "RuntimeClass %s, which does not exist; apply it", name)
		}
		if err != nil {
			return false, err
		}
		wanted.MilliCPU += class.Overhead.MilliCPU * int64(wanted.Nodes)
		wanted.Memory += class.Overhead.Memory * int64(wanted.Nodes)
	}
	if wanted.MilliGPU > 0 {
		if a.findGPUs(); a.gpuFault != nil {
			return hold(store.ReasonWaitingForRoom, "a GPU: %v", a.gpuFault)
		}
		if wanted.VisibleGPUs == nil {
			wanted.VisibleGPUs = slices.Sorted(maps.Keys(a.devices))
		}
		if why := queue.NeverFits(wanted, slices.Sorted(maps.Keys(a.devices))); why != "" {
			return hold(store.ReasonTooFewGPUs, "%s", why)
		}
	}
	for {
		placed, waitsFor := a.round.Offer(wanted)
		// Whether a job may pass a blocked one also depends on which devices others use.
		if a.survey == nil && slices.ContainsFunc(slices.Concat(placed.Given...), func(index int) bool { return a.devices[index].UUID != "" }) {
			a.needsSurvey = true
			return false, nil
		}
		if waitsFor != "" && wanted.MilliGPU > 0 && len(a.gpuObstacles) > 0 {
			return hold(store.ReasonWaitingForRoom, "%s; %s (to run beside a process: handcar config set gpu-ignore NAME-OR-ID)", waitsFor, strings.Join(a.gpuObstacles, ", "))
		}
		if waitsFor != "" {
			return hold(store.ReasonWaitingForRoom, "%s", waitsFor)
		}
		if a.yielded = a.hasOwnWatcher(job); a.yielded {
			return hold(store.ReasonWaitingForRoom, "a supervisor with its submitter's niceness and limits to start")
		}
		if job.Unprepared && wanted.MilliGPU > 0 {
			if a.preparing[store.BeforeGPUs] >= a.mostBeforeGPUs() {
				return hold(store.ReasonWaitingForRoom, "the jobs ahead of it to prepare")
			}
			return a.prepare(&job, store.BeforeGPUs)
		}
		claims, all, err := a.claim(placed)
		if err == nil && all {
			if err = a.launch(&job, placed, claims); err == nil {
				a.round.Running = append(a.round.Running, placed)
			}
		}
		for _, claim := range claims {
			_ = claim.Close() // the supervisor has its own copies
		}
		if unstarted := new(startError); errors.As(err, &unstarted) {
			return hold(store.ReasonWaitingForRoom, "a supervisor to start: %v", unstarted.error)
		}
		if err != nil || all {
			return true, err
		}
	}
}

// startError is a fault of the host's, such as too many processes, which leaves the job queued.
type startError struct{ error }

func (a *admission) findGPUs() {
	if a.devices != nil {
		return
	}
	a.devices = map[int]gpu.Device{}
	inventory, err := gpu.Inventory(string(a.Home), a.config.GPUs)
	for _, device := range inventory {
		a.devices[device.Index] = device
		a.round.Host.GPUs = append(a.round.Host.GPUs, device.Index)
	}
	if a.gpuFault = err; a.survey == nil || err != nil {
		return
	}
	a.gpuFault = a.survey.err
	for _, device := range inventory {
		if a.survey.Exclusive(device) {
			a.round.Host.Exclusive = append(a.round.Host.Exclusive, device.Index)
		}
		runsOurs := slices.ContainsFunc(a.round.Running, func(job queue.Job) bool { return slices.Contains(slices.Concat(job.Given...), device.Index) })
		// In a container the driver's process IDs mean nothing, so what cannot be seen on a device of ours is ours.
		isOurs := func(pid int) bool { return !proc.Exists(pid) || proc.Marker(pid) != "" }
		if obstacle := a.survey.Obstacle(device, runsOurs, isOurs, a.config.GPUIgnore); obstacle != "" {
			a.passOver(device.Index, obstacle)
		}
	}
}

func (a *admission) passOver(index int, obstacle string) {
	a.round.Host.GPUs = slices.DeleteFunc(a.round.Host.GPUs, func(usable int) bool { return usable == index })
	a.gpuObstacles = append(a.gpuObstacles, obstacle)
}

// claim takes the job's devices from other users' Handcars, and passes over one that they hold.
func (a *admission) claim(placed queue.Job) (claims []*os.File, all bool, err error) {
	for _, index := range slices.Concat(placed.Given...) {
		claim, won, err := gpu.Claim(a.devices[index], string(a.Home))
		if err != nil {
			return claims, false, &startError{err}
		}
		if !won {
			a.passOver(index, fmt.Sprintf("GPU %d has a job of another Handcar home", index))
			return claims, false, nil
		}
		if claim != nil {
			claims = append(claims, claim)
		}
	}
	return claims, true, nil
}

// launch gives a supervisor the job and its lock before the commit. So there is no instant at which
// a job is admitted but has no supervisor; one whose admission is never committed finds that and exits.
func (a *admission) launch(job *store.Job, placed queue.Job, claims []*os.File) error {
	_ = a.Home.KeepReserve() // a full disk may have spent it; the job can run without
	if err := a.shareCores(job); err != nil {
		return err
	}
	supervisor := a.standbyFor(job.ID, claims)
	if supervisor == nil {
		var err error
		if supervisor, err = a.supervisorFor(job.ID, claims); err != nil {
			return &startError{err}
		}
	}
	a.handOver(job, supervisor)
	job.Control.MilliCPU, job.Control.Memory, job.Unprepared = placed.MilliCPU, placed.Memory, false
	job.Attempt++
	message := fmt.Sprintf("attempt %d admitted", job.Attempt)
	for node, indexes := range placed.Given {
		for _, index := range indexes {
			device := a.devices[index]
			job.GPUs = append(job.GPUs, store.GPU{Node: node, Index: index, UUID: device.UUID, Name: device.Name, Driver: device.Driver})
		}
	}
	if len(job.GPUs) > 0 {
		message += " on " + runner.DescribeGPUs(job.GPUs)
	}
	return a.Move(job, store.Preparing, store.ReasonAdmitted, message)
}

// handOver makes the record say that the supervisor has the job.
func (a *admission) handOver(job *store.Job, supervisor *idleSupervisor) {
	job.Control, job.Start = &store.Control{AttemptID: supervisor.attemptID}, store.Start{}
	job.SupervisorPID, job.FailedStep, job.GPUs = supervisor.process.Pid, "", nil
	if job.DeadlineSeconds > 0 && job.DeadlineAt == 0 && job.Slurm == nil {
		job.DeadlineAt = a.Now.Add(time.Duration(job.DeadlineSeconds * float64(time.Second)))
	}
	for i, step := range job.Steps {
		if step.Status != store.StepSucceeded || step.Name != spec.StepDataset && step.Name != spec.StepModel {
			job.Steps[i] = store.Step{Name: step.Name, Status: store.StepPending}
		}
	}
}

// supervisorFor gives the job to the supervisor that was started early, or failing that to a new one.
func (c *queueTx) supervisorFor(id spec.ID, claims []*os.File) (*idleSupervisor, error) {
	if early := c.runner.takePrestarted(); early != nil && early.assign(c.Home, id, claims) == nil {
		return early, nil
	}
	fresh, err := startSupervisor(c.Home, c.program())
	if err != nil {
		return nil, err
	}
	return fresh, fresh.assign(c.Home, id, claims)
}
