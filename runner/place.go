package runner

import (
	"context"
	"io"
	"time"

	"handcar/spec"
	"handcar/store"
)

// Place is where jobs run: this machine's Runner, or a cluster.
type Place interface {
	Job(spec.ID) (store.Job, error)
	Jobs(store.Filter) ([]store.Job, error)
	EachJob(filter store.Filter, visit func(store.Job) error) error
	Events(store.Job) ([]store.Event, error)
	Logs(ctx context.Context, id spec.ID, options LogOptions, out io.Writer) error
	Watch(ctx context.Context, look func() (done bool, err error)) error
	Halt(ctx context.Context, ids []spec.ID, to store.Status, grace *time.Duration) error
	Delete(ctx context.Context, ids []spec.ID, grace *time.Duration) error
}
