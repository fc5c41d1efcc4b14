package local

import (
	"context"

	"handcar/runner"
	"handcar/runner/prepare"
	"handcar/runner/slurm"
	"handcar/spec"
	"handcar/store"
)

// SlurmBackend is the Runner of a login node, whose new jobs train on the cluster.
type SlurmBackend struct{ *Runner }

// Info implements runner.Backend.
func (b SlurmBackend) Info() runner.Info {
	return runner.Info{Namespace: spec.DefaultNamespace, Flags: "--on " + slurm.Scheme}
}

// Admit implements prepare.Target.
func (b SlurmBackend) Admit(ctx context.Context, job *prepare.Job) error {
	cluster, err := slurm.FindCluster()
	if err != nil {
		return err
	}
	return slurm.Admit(ctx, cluster, job)
}

// Submit implements runner.Control. No Python can be started ahead on a node that is not known yet.
func (b SlurmBackend) Submit(ctx context.Context, batch *prepare.Batch, console runner.Console) ([]store.Job, error) {
	return b.Runner.Submit(ctx, batch, runner.Console{Window: console.Window, Input: console.Input, Log: console.Log})
}

// Rerun implements runner.Control.
func (b SlurmBackend) Rerun(ctx context.Context, again prepare.Rerun, environ []string) ([]store.Job, error) {
	return runner.Submit(ctx, b.Store, b, prepare.Request{Rerun: &again, Environ: environ}, runner.Console{})
}
