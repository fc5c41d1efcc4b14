// Package slurm trains jobs on a Slurm cluster, from its login node.
//
// Such a job is an ordinary job of the login node's home, which lies on the shared file system. Its supervisor
// prepares it there as usual, gives it to sbatch in place of starting the trainer, and exits. From then on the job
// needs nothing of the login node. On its first node, RunBatch starts one process a node through srun, keeps
// the time limit, asks for a requeue, and writes what happens into a journal (see Handover).
//
// Only the login node opens the database. It brings the record up to date from the journal and, for what
// no node can have written, from one paced query for all jobs (see Queue).
package slurm

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"sync"

	"handcar/runner/prepare"
	"handcar/store"
)

// Scheme begins a destination that is a cluster. Its login node follows, unless that is this machine.
const Scheme = "slurm://"

// Admit makes the job one for this cluster, unless Slurm would reject it.
func Admit(ctx context.Context, cluster store.SlurmCluster, j *prepare.Job) error {
	job := j.Config.Job
	options, err := sbatchOptions(job)
	if err != nil {
		return err
	}
	// Only the login node would see a mount.
	j.Config.NoMounts = true
	j.Record.Slurm, j.Record.Threads = &store.Slurm{Cluster: cluster}, CPUsPerNode(job)
	nodes := int64(job.Nodes)
	j.Record.Demand = store.Demand{Nodes: job.Nodes, MilliCPU: 1000 * nodes * int64(CPUsPerNode(job)), Memory: nodes * job.Resources.Memory, MilliGPU: job.Resources.MilliGPU}
	if job.PrepareOnly {
		return nil
	}
	j.Notice(notices(job)...)
	if err := checkOnce(ctx, cluster, options, j.Config.Environ); err != nil || j.Batch.DryRun {
		return err
	}
	return os.MkdirAll(j.Batch.Store.Home.Slurm(), 0o700)
}

// accepted holds the requests that Slurm has accepted from this process, so that a sweep's trials cost one query.
var accepted sync.Map

func checkOnce(ctx context.Context, cluster store.SlurmCluster, options, environ []string) error {
	key := sha256.Sum256(fmt.Appendf(nil, "%q", []any{cluster, options, environ}))
	if _, known := accepted.Load(key); known {
		return nil
	}
	if err := check(ctx, cluster, options, environ); err != nil {
		return err
	}
	accepted.Store(key, true)
	return nil
}
