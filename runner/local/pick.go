package local

import (
	"context"
	"fmt"

	"handcar/runner/metrics"
	"handcar/runner/prepare"
	"handcar/runner/scrub"
	"handcar/store"
)

// PickMetrics implements runner.Backend.
func (r *Runner) PickMetrics(_ context.Context, jobs []store.Job, picks []string) (notices []string, err error) {
	err = r.Store.Update(store.Synced, func(tx *store.Tx) error {
		for _, seen := range jobs {
			job, err := tx.Job(seen.ID)
			if err != nil {
				return err
			}
			if job.Serial != seen.Serial {
				return fmt.Errorf("job %q %w: another has taken its name", job.Name, store.ErrNotFound)
			}
			config, _ := prepare.ReadRunConfig(r.Store.Home.Job(job.ID)) // an imported job's terminal has no known width
			said, err := metrics.PickFromLog(tx, &job, picks, int(config.Window.Columns), scrub.For(r.Store.Home, job))
			if err != nil {
				return err
			}
			for _, notice := range said {
				notices = append(notices, job.Name+": "+notice)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return notices, nil
}
