package commands

import (
	"context"

	"handcar/spec"
	"handcar/store"
)

// selection is the jobs that a command acts on: those that are named, or else those that the flags match.
type selection struct {
	names    []string
	all      bool
	labels   map[string]string
	statuses []store.Status
}

func (s selection) byName() bool { return len(s.names) > 0 }

func (s selection) validate() error {
	if byFlags := s.all || len(s.labels) > 0 || len(s.statuses) > 0; byFlags == s.byName() {
		return spec.Invalid("name the jobs, or select them with --all or -l, but not both")
	}
	return nil
}

func (s selection) filter(conn *connection) store.Filter {
	return store.Filter{Namespace: conn.scope, Labels: s.labels, Statuses: s.statuses}
}

// resolve returns the jobs that are named, or those that the flags match within narrow.
func (s selection) resolve(ctx context.Context, ios *streams, conn *connection, narrow func(store.Filter) store.Filter) (ids []spec.ID, err error) {
	if err := s.validate(); err != nil || s.byName() {
		return conn.ids(s.names), err
	}
	err = conn.backend.EachJob(ctx, narrow(s.filter(conn)), func(job store.Job) error {
		ids = append(ids, job.ID)
		return nil
	})
	if err == nil && len(ids) == 0 {
		ios.remark("no jobs match")
	}
	return ids, err
}

// anyStatus narrows nothing.
func anyStatus(filter store.Filter) store.Filter { return filter }
