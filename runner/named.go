package runner

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"handcar/spec"
	"handcar/store"
)

// Named reads jobs, and returns each with its own error. Where one read takes a round trip, the rest go side by side.
func Named(ctx context.Context, r Records, ids []spec.ID) ([]store.Job, []error) {
	const roundTrip, atOnce = 2 * time.Millisecond, 64
	jobs, errs := make([]store.Job, len(ids)), make([]error, len(ids))
	var group errgroup.Group
	group.SetLimit(atOnce)
	slowReads := 0
	for i, id := range ids {
		read := func() error {
			jobs[i], errs[i] = r.Job(ctx, id)
			return nil
		}
		// The first may only have waited for a connection.
		if slowReads == 2 {
			group.Go(read)
			continue
		}
		began := time.Now()
		if _ = read(); time.Since(began) > roundTrip {
			slowReads++
		} else {
			slowReads = 0
		}
	}
	_ = group.Wait() // errs has them
	return jobs, errs
}
