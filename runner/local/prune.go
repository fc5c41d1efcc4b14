package local

import (
	"context"

	"handcar/runner/gc"
	"handcar/spec"
)

// Prune implements runner.Control.
func (r *Runner) Prune(_ context.Context, ids []spec.ID, options gc.PruneOptions) ([]gc.Pruned, error) {
	return gc.Prune(r.Store, ids, options)
}
