package attempt

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"handcar/runner/launch"
	"handcar/runner/layout"
	"handcar/runner/metrics"
	"handcar/runner/proc"
	"handcar/runner/slurm"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// computeNode supervises one node of a Slurm job. Its store has the folders but no database, so it reports to the batch process.
type computeNode struct {
	*Attempt
	handover slurm.Handover
	plan     slurm.Plan
	index    int
	first    slurm.Order
	report   slurm.NodeReport
	// released is set when every node is ready.
	released bool
}

// RunNode is the life of the process that srun starts on each node.
func RunNode(handover slurm.Handover) (err error) {
	n := &computeNode{Attempt: &Attempt{inbox: make(chan func(), 16), children: map[int]string{}}, handover: handover}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGPIPE)
	if n.plan, n.config, err = handover.Open(); err != nil {
		return err
	}
	if n.index, err = strconv.Atoi(os.Getenv("SLURM_PROCID")); err != nil {
		return fmt.Errorf("only srun starts this command: %w", err)
	}
	orders, heard := slurm.ReadOrders(os.Stdin), false
	if n.first, heard = <-orders; !heard {
		return errors.New("srun passed on no input")
	}
	syscall.Umask(n.config.Umask)
	n.store = &store.Store{Reader: store.Reader{Home: n.plan.Home}, Files: n.plan.Home.Files()}
	n.dir, n.node = n.plan.Home.Job(n.plan.ID), n
	n.job = store.Job{ID: n.plan.ID, Control: &store.Control{}, Steps: []store.Step{{Name: spec.NodeStep(n.index), Status: store.StepPending}}}
	n.family = proc.Family{AttemptID: n.first.Marker, Supervised: true}
	n.folder, n.redactor = layout.Open(layout.NewHost(n.store.Files, false), n.dir), spec.NewRedactor(n.config.Job, n.config.Environ)
	go n.obeyOrders(orders)
	go func() {
		for received := range signals {
			if received == syscall.SIGTERM {
				n.post(n.terminated)
			}
		}
	}()
	n.startMonitor()
	if n.check(proc.AdoptOrphans()) {
		n.train()
	}
	n.end(Outcome{store.Complete, store.ReasonCompleted, "every step exited with code 0"}, promptGrace)
	n.clearProcesses()
	for _, release := range n.closers {
		release()
	}
	// Over a network file system, other hosts see all of the log only now.
	if err := files.Sync(n.dir.Log(spec.NodeStep(n.index))); err != nil && n.outcome.Status == store.Complete {
		*n.outcome = Outcome{store.Failed, store.ReasonSetupFailed, "the log could not be put on disk: " + err.Error()}
	}
	// A trainer may end of Slurm's signal before this process has seen its own.
	for len(n.inbox) > 0 {
		(<-n.inbox)()
	}
	n.report.Done, n.report.Signalled = true, n.report.Signalled || len(signals) > 0
	return n.sendReport()
}

func (n *computeNode) obeyOrders(orders <-chan slurm.Order) {
	stop := func(grace time.Duration) {
		n.post(func() { n.end(Outcome{store.Stopped, store.ReasonStopped, "the node was told to end"}, grace) })
	}
	for order := range orders {
		if order.Stop != nil {
			stop(*order.Stop)
		} else {
			n.post(func() { n.released = true })
		}
	}
	stop(n.config.Job.Grace)
}

// terminated sends no signal of its own: Slurm has sent one to every process, and a second could cut a checkpoint short.
func (n *computeNode) terminated() {
	if n.report.Signalled {
		return
	}
	members, _ := n.family.Members() // those that are missed are only told again
	for _, member := range members {
		n.asked = append(n.asked, member.Identity())
	}
	n.report.Signalled, n.dirty = true, true
	n.end(Outcome{store.Stopped, store.ReasonCancelled, "Slurm told the node to end"}, n.config.Job.Grace)
}

func (n *computeNode) train() {
	site := n.site()
	reporting, err := n.serveStatus(metrics.Relay(statusFile(n.dir)), n.handover.Path(fmt.Sprint("status-token-", n.index)))
	if !n.check(err) {
		return
	}
	site.Env = append(site.Env, reporting...)
	job := n.config.Job
	if !n.first.Trained {
		job.ResumeArgs = nil
	}
	processes, err := launch.Trainer(job, site)
	if err != nil {
		n.failStep(spec.NodeStep(n.index), err)
		return
	}
	n.report.Ready = true
	n.check(n.sendReport())
	if n.await(func() bool { return n.released || n.outcome != nil }); n.outcome != nil {
		return
	}
	ended := false
	if n.startProcesses(processes, func() { ended = true }); n.outcome == nil {
		n.report.Training = true
		n.monitor.trainingStarted()
	}
	n.await(func() bool { return ended || n.outcome != nil })
}

// site adds to the login node's plan what Slurm has given this node.
func (n *computeNode) site() launch.Site {
	site, job := n.plan.Site, n.config.Job
	site.Environ = slices.Concat(slurm.Inherited(n.config.Environ), os.Environ(), site.Environ)
	site.Env = append(site.Env, n.marker())
	site.Attempt, site.Port, site.HostCPUs = n.first.Attempt, n.first.Port, job.Nodes*slurm.CPUsPerNode(job)
	site.Master, site.Node = n.first.Master, n.index
	// Some releases of Slurm write this word for none.
	if devices := cmp.Or(os.Getenv("CUDA_VISIBLE_DEVICES"), "NoDevFiles"); devices != "NoDevFiles" {
		site.GPUs = slices.Repeat([][]string{strings.Split(devices, ",")}, job.Nodes)
	}
	return site
}

// giveInput joins the job's first process to the submitter's input. A run that follows a requeue has none.
func (n *computeNode) giveInput(cmd *exec.Cmd) error {
	if !n.hasPipedInput() || n.first.Run > 0 {
		return nil
	}
	from, to, err := os.Pipe()
	if err != nil {
		return err
	}
	cmd.Stdin = from
	go func() {
		_ = n.handover.TakeInput(to) // the trainer sees the end of input either way
		_ = to.Close()
	}()
	return nil
}

// outputCopy gets what a rank prints, for the follower to pick metrics from.
func (n *computeNode) outputCopy(rank int) (output io.Writer, flush func(), err error) {
	if len(n.config.Job.Metrics) == 0 {
		return io.Discard, func() {}, nil
	}
	file, err := os.OpenFile(n.handover.Output(n.first.Run, rank), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return file, func() { _ = file.Close() }, err // the log, on the same disk, reports a failure
}

// sendReport is the node's way to save.
func (n *computeNode) sendReport() error {
	report := &n.report
	report.Step, report.Peak, report.Events, report.Ending = n.job.Steps[0], n.job.Peak, n.unsaved, (*slurm.Ending)(n.outcome)
	err := n.handover.Report(n.first.Run, n.index, *report, os.Stdout)
	n.dirty = err != nil
	return err
}
