package runner

import (
	"context"

	"handcar/runner/archive"
	"handcar/runner/prepare"
	"handcar/spec"
	"handcar/store"
)

// Place is a backend as a command sees it, beside this machine's own home.
type Place interface {
	Backend
	// ForeignJob returns a job that lies in another machine's home, and what it was submitted as, or else store.ErrNotFound.
	ForeignJob(ctx context.Context, id spec.ID) (store.Job, *store.Submission, error)
	// PreviewRerun is a dry run of Rerun, for such a job.
	PreviewRerun(ctx context.Context, again prepare.Rerun) (Preview, error)
	// Pull records a finished one in this machine's home, with its outputs and all that a rerun needs. An empty name keeps its own.
	Pull(ctx context.Context, id spec.ID, into *store.Store, name string) (store.Job, archive.Exported, error)
	// Disconnect ends any connection. The jobs go on.
	Disconnect()
}

// WithoutHome is the Place of a backend that has no home but this machine's.
type WithoutHome struct{ Backend }

func (WithoutHome) ForeignJob(context.Context, spec.ID) (store.Job, *store.Submission, error) {
	return store.Job{}, nil, store.ErrNotFound
}

func (WithoutHome) PreviewRerun(context.Context, prepare.Rerun) (Preview, error) {
	return Preview{}, store.ErrNotFound
}

func (WithoutHome) Pull(_ context.Context, id spec.ID, _ *store.Store, _ string) (store.Job, archive.Exported, error) {
	return store.Job{}, archive.Exported{}, spec.Invalid("say where the job is, as in `handcar pull %s --on HOST`", id.Name)
}

func (WithoutHome) Disconnect() {}
