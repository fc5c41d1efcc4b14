package commands

import (
	"context"

	"github.com/urfave/cli/v2"

	"handcar/runner/logs"
	"handcar/runner/sweep"
	"handcar/spec"
	"handcar/store"
)

func pickFlag(to *[]string) cli.Flag {
	return listFlag(to, "pick", "first pick `NAME` out of the log and keep it, as run's --metric would have; or give NAME=REGEX")
}

func pickFromLogs(ctx context.Context, ios *streams, conn *connection, picks []string, jobs ...store.Job) error {
	notices, err := conn.backend.PickMetrics(ctx, jobs, picks)
	for _, notice := range notices {
		ios.remark("%s", logs.Printable(notice))
	}
	return err
}

// pickFromTrials picks from each Complete trial, since only those are ranked.
func pickFromTrials(ctx context.Context, ios *streams, conn *connection, id spec.ID, picks []string) error {
	ranking, err := sweep.Rank(ctx, conn.backend, id, "")
	if err != nil {
		return err
	}
	if !ranking.Finished {
		return spec.Invalid("sweep %s has trials that have not ended, and they would be read the old way; wait for them, or `handcar sweep stop %[1]s`", reference(id))
	}
	var complete []store.Job
	for _, trial := range ranking.Trials {
		if trial.Status == store.Complete {
			complete = append(complete, trial.Job)
		}
	}
	return pickFromLogs(ctx, ios, conn, picks, complete...)
}
