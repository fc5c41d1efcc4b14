package attempt

import (
	"fmt"
	"io"
	"maps"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"handcar/runner/launch"
	"handcar/runner/proc"
	"handcar/runner/terminal"
	"handcar/spec"
	"handcar/store"
)

func (a *Attempt) site() launch.Site {
	site := launch.Site{
		// A job that calls Handcar starts in another folder, where a relative home would be a new one.
		Environ: append(slices.Clone(a.config.Environ), "HANDCAR_HOME="+a.store.Home.Root()),
		Project: a.config.Code.Root, Code: a.codeDir(), Dir: a.job.WorkDir,
		Workspace: a.dir.Workspace(""), Scratch: a.dir.Private(""), Metrics: a.dir.Metrics(),
		Attempt: a.job.Attempt, HostCPUs: runtime.NumCPU(), Threads: a.job.Threads,
		SitePackages: a.overlay.Site,
		Path:         a.overlay.Path, Env: append(slices.Clone(a.overlay.Env), a.marker()),
	}
	if a.config.Job.Offline {
		site.Env = append(site.Env, "HF_HUB_OFFLINE=1", "UV_OFFLINE=1", "PIP_NO_INDEX=1")
	}
	if a.config.HostHasGPUs {
		site.GPUs = make([][]string, a.config.Job.Nodes)
		for _, device := range a.job.GPUs {
			site.GPUs[device.Node] = append(site.GPUs[device.Node], strconv.Itoa(device.Index))
		}
	}
	return site
}

func command(process launch.Process) *exec.Cmd {
	return &exec.Cmd{Path: process.Path, Args: process.Args, Env: process.Env, Dir: process.Dir}
}

// trainingStep runs every process of every node.
type trainingStep struct{}

func (trainingStep) start(a *Attempt, done func()) {
	if a.config.Job.PrepareOnly {
		a.end(Outcome{store.Complete, store.ReasonPrepared, "the environment and files are ready; training was not asked for"}, promptGrace)
		return
	}
	if a.job.Slurm != nil {
		a.handOver()
		return
	}
	reporting, err := a.collectMetrics()
	if !a.check(err) {
		return
	}
	if !a.check(a.writeWandbFiles()) {
		return
	}
	job := a.config.Job
	// Where no earlier attempt came as far as training, there is no checkpoint to resume from.
	if trained, err := a.hasTrained(); !a.check(err) {
		return
	} else if !trained {
		job.ResumeArgs = nil
	}
	processes, err := a.trainer(job, reporting)
	if err != nil {
		a.failStep(spec.NodeStep(0), err)
		return
	}
	if release := a.reserved.releasePort; release != nil {
		a.closers = append(a.closers, release)
	}
	a.chooseStart(processes)
	if a.startProcesses(processes, done); a.outcome == nil {
		a.job.Status, a.job.Reason, a.job.Message = store.Running, store.EventTraining, "training started"
		a.monitor.trainingStarted()
		a.serveInput()
		a.copyForNextRun()
	}
}

// startProcesses calls done when the last has ended.
func (a *Attempt) startProcesses(processes []launch.Process, done func()) {
	a.monitor.oomKills.note(time.Now(), proc.KernelOOMKills)
	for _, process := range processes {
		step, who := spec.NodeStep(process.Node), spec.NodeStep(process.Node)
		if len(processes) > 1 && processes[1].Node == processes[0].Node {
			who += fmt.Sprintf(" (rank %d)", process.Rank)
		}
		cmd := command(process)
		if !a.check(a.connect(cmd, step, process.Rank)) {
			return
		}
		a.startRank(step, process.Rank, cmd, func(ended exit) {
			if a.rankExited(step, who, ended); len(a.children) == 0 {
				done()
			}
		})
	}
}

// trainer lists the job's processes. reporting holds the variables that tell them where to report.
func (a *Attempt) trainer(job spec.Job, reporting []string) (processes []launch.Process, err error) {
	if launch.NeedsPort(job) && a.reserved.port == 0 {
		if a.reserved.port, a.reserved.releasePort, err = launch.ReservePort(); err != nil {
			return nil, err
		}
	}
	site := a.site()
	site.Env, site.Port = append(site.Env, reporting...), a.reserved.port
	return launch.Trainer(job, site)
}

// hasTrained reports whether an earlier attempt came as far as training.
func (a *Attempt) hasTrained() (bool, error) {
	if a.job.Attempt == 1 {
		return false, nil
	}
	events, err := a.store.Events(a.job)
	return slices.ContainsFunc(events, func(event store.Event) bool { return event.Status == store.Running }), err
}

// connect gives the process a terminal whose output goes to the step's log. The first process also
// gets the job's input.
func (a *Attempt) connect(cmd *exec.Cmd, step string, place int) error {
	log, err := a.openLog(step)
	if err != nil {
		return err
	}
	tty, err := a.openTerminal(place)
	if err != nil {
		return fmt.Errorf("open a terminal: %w", err)
	}
	a.terminals = append(a.terminals, tty)
	scanner, flush, err := a.scanner(place, tty)
	if err != nil {
		return err
	}
	drained := make(chan error, 1)
	go func() {
		err := tty.CopyTo(io.MultiWriter(log, scanner))
		flush()
		drained <- err
		if err != nil {
			a.post(func() { a.fail(step, store.ReasonSetupFailed, err.Error()) })
			_ = tty.CopyTo(io.Discard) // so that the process is not stuck in a write when asked to end
		}
	}()
	a.closers = append(a.closers, func() {
		_ = tty.Device.Close() // the last copy, unless a stranger was handed one
		select {
		case err := <-drained:
			if err != nil && a.outcome.Status == store.Complete {
				*a.outcome, a.job.FailedStep = Outcome{store.Failed, store.ReasonSetupFailed, err.Error()}, step
			}
		case <-time.After(10 * time.Second):
		}
	})
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = tty.Device, tty.Device, &syscall.SysProcAttr{Setsid: true}
	if place > 0 {
		return nil
	}
	if a.node != nil {
		return a.node.giveInput(cmd)
	}
	if cmd.SysProcAttr, err = tty.Control(); err != nil {
		return err
	}
	cmd.Stdin, err = a.input(tty)
	return err
}

// scanner gets a process's output, for the metrics in it.
func (a *Attempt) scanner(rank int, tty *terminal.Terminal) (scanner io.Writer, flush func(), err error) {
	if a.node != nil {
		return a.node.outputCopy(rank)
	}
	printed := a.metrics.Scanner(rank, func() int { return int(tty.Size().Columns) })
	return printed, printed.Flush, nil
}

// rankExited ends the node's step at its first failure, or else with its last process.
func (a *Attempt) rankExited(step, who string, ended exit) {
	switch {
	case a.job.Step(step).Status != store.StepRunning:
	case ended.code != 0:
		a.finishStep(step, store.StepFailed, &ended.code, ended.String())
		if ended.code == 128+int(syscall.SIGKILL) && proc.KernelOOMKills() > a.monitor.oomKills.older {
			a.fail(step, store.ReasonOOM, who+" was killed by the system, which had run out of memory")
		}
		a.fail(step, store.ReasonStepFailed, who+" "+ended.String())
	case !slices.Contains(slices.Collect(maps.Values(a.children)), step):
		a.finishStep(step, store.StepSucceeded, &ended.code, "")
	}
}
