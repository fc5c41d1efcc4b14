package slurm

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"handcar/runner/launch"
	"handcar/runner/proc"
	"handcar/spec"
	"handcar/store"
)

// promptGrace is for the other nodes, once one has failed.
const promptGrace = 5 * time.Second

// nodes is the batch process's view of the nodes that srun has started.
type nodes struct {
	*batch
	orders  *json.Encoder
	reports []NodeReport
	started bool
}

// train runs the job's nodes, and leaves in b.ending how that went.
func (b *batch) train() error {
	if err := b.keepEarlierOutputs(); err != nil {
		return err
	}
	job := b.config.Job
	first := Order{
		Run: b.run.Index, Attempt: b.attempt(), Marker: rand.Text(),
		Trained: b.plan.Trained || slices.ContainsFunc(b.earlier, func(run Run) bool { return run.Training }),
	}
	if launch.NeedsPort(job) {
		port, release, err := launch.ReservePort()
		if err != nil {
			return err
		}
		defer release()
		first.Port = port
	}
	if job.Nodes > 1 {
		first.Master = b.ownAddress()
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	// A node's process exits with 0 whatever became of the trainer, so a bad exit means that it was killed.
	// A site's defaults must not end the other nodes early, or pin a node's processes to one core.
	srun := tool(context.Background(), b.plan.Cluster, os.Environ(), "srun", fmt.Sprint("--nodes=", job.Nodes), fmt.Sprint("--ntasks=", job.Nodes),
		fmt.Sprint("--cpus-per-task=", CPUsPerNode(job)), "--kill-on-bad-exit=1", "--wait=0", "--cpu-bind=none", "--mpi=none", "--export=ALL", "--input=all",
		program, NodeCommand, string(b.Handover))
	srun.Stderr = os.Stderr
	input, err := srun.StdinPipe()
	if err != nil {
		return err
	}
	output, err := srun.StdoutPipe()
	if err != nil {
		return err
	}
	if err := srun.Start(); err != nil {
		return err
	}
	n := &nodes{batch: b, orders: json.NewEncoder(input), reports: make([]NodeReport, job.Nodes)}
	n.order(first)
	n.direct(output)
	_ = srun.Wait() // the reports say more, and srun has written its own complaints to the log
	n.settle()
	// Without cgroups, Slurm loses sight of the trainer of a node whose own process was killed.
	_, _ = (&proc.Family{AttemptID: first.Marker}).Kill(promptGrace)
	return nil
}

// ownAddress is the one by which Slurm reaches this node, which need not be its name.
func (b *batch) ownAddress() string {
	name := os.Getenv("SLURMD_NODENAME")
	answer, _ := ask(b.plan.Cluster, "sinfo", "--noheader", "--all", "--Node", "--nodes="+name, "--format=%o") // most names resolve too
	return append(strings.Fields(answer), name)[0]
}

func (n *nodes) order(order Order) { _ = n.orders.Encode(order) } // direct learns of it if srun has gone

func (n *nodes) stop(why Ending, grace time.Duration) {
	n.end(why)
	n.order(Order{Stop: &grace})
}

// direct returns when srun's output ends.
func (n *nodes) direct(output io.Reader) {
	reported := make(chan int)
	go func() {
		defer close(reported)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			if node, err := strconv.Atoi(lines.Text()); err == nil && node >= 0 && node < len(n.reports) {
				reported <- node
			} else {
				fmt.Println(lines.Text()) // a site's prolog wrote it
			}
		}
	}()
	job, timeUp, poll := n.config.Job, n.watchTime(), time.NewTicker(time.Second)
	defer poll.Stop()
	obeyed, looks := store.Time(-1), 0
	for {
		select {
		case node, open := <-reported:
			if !open {
				return
			}
			n.read(node)
			n.react()
			_ = n.save() // the next entry has all of this one
		case why := <-timeUp:
			n.stop(Ending{store.Failed, store.ReasonDeadline, why}, job.Grace)
		case <-poll.C:
			// A signal for the batch script alone, as from scancel --batch, has not reached the nodes by the second look.
			if len(n.terminated) > 0 && !n.signalled {
				if looks++; looks == 2 {
					n.stop(stopped, job.Grace)
				}
			}
			request, asked := n.StopAsked()
			// Slurm starts a job again when it has lost touch with its node, where this run may still live.
			if runs, _ := n.Runs(); (asked || len(runs) > n.run.Index+1) && request.At != obeyed {
				obeyed = request.At
				n.stop(stopped, *cmp.Or(request.Grace, &job.Grace))
			}
		}
	}
}

// read takes a node's latest report into the run.
func (n *nodes) read(node int) {
	// A node that has written nothing has nothing to add.
	if reports, _ := readRecords[NodeReport](n.reportFile(n.run.Index, node)); len(reports) > 0 {
		latest := reports[len(reports)-1]
		n.run.Events = append(n.run.Events, latest.Events[min(len(n.reports[node].Events), len(latest.Events)):]...)
		n.reports[node], n.signalled = latest, n.signalled || latest.Signalled
	}
	run := &n.run
	run.Steps, run.Peak = nil, store.Usage{}
	for _, report := range n.reports {
		if report.Step.Name != "" {
			run.Steps = append(run.Steps, report.Step)
		}
		run.Training = run.Training || report.Training
		run.Peak.CPUs, run.Peak.Memory = run.Peak.CPUs+report.Peak.CPUs, run.Peak.Memory+report.Peak.Memory
	}
}

// react starts the nodes once all are ready, and ends them once one has failed. Slurm's own SIGTERM reaches them all.
func (n *nodes) react() {
	if n.ending != nil || n.signalled || len(n.terminated) > 0 {
		return
	}
	for node, report := range n.reports {
		if report.Ending != nil && report.Ending.Status != store.Complete {
			n.run.FailedStep = spec.NodeStep(node)
			n.stop(*report.Ending, min(promptGrace, n.config.Job.Grace))
			return
		}
	}
	if !n.started && !slices.ContainsFunc(n.reports, func(report NodeReport) bool { return !report.Ready }) {
		n.started = true
		n.order(Order{})
	}
}

// settle is called when srun has gone. The run is Complete only if every node has said so.
func (n *nodes) settle() {
	for node := range n.reports {
		n.read(node)
	}
	n.react()
	for _, report := range n.reports {
		if !report.Done {
			n.end(Ending{store.Failed, store.ReasonSupervisorLost,
				fmt.Sprintf("Handcar's own process on a node was killed or could not start; see %s", Log(n.dir))})
		}
	}
	for _, report := range n.reports {
		if report.Done && report.Ending.Status != store.Complete {
			n.end(*report.Ending)
		}
	}
	n.end(Ending{store.Complete, store.ReasonCompleted, "every step exited with code 0"})
}
