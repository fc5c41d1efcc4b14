package commands

import (
	"cmp"
	"context"
	"slices"

	"github.com/urfave/cli/v2"

	"handcar/store"
)

type eventsOptions struct {
	connectOptions
	jobs   selection
	format format
}

func eventsCommand(ios *streams) *cli.Command {
	opts := &eventsOptions{}
	return &cli.Command{
		Name: "events", Usage: "show a job's history, or that of the jobs with a label", ArgsUsage: "NAME | -l KEY=VALUE",
		Flags: []cli.Flag{opts.namespaceFlag(), opts.onFlag(), outputFlag(&opts.format), labelFilterFlag(&opts.jobs.labels), opts.clusterFlag()},
		Before: func(c *cli.Context) error {
			if c.IsSet("label") {
				return operands()(c)
			}
			opts.jobs.names = make([]string, 1)
			return operands(&opts.jobs.names[0])(c)
		},
		Action: action(ios, opts, runEvents),
	}
}

// jobEvent names its job only where it stands among the events of others.
type jobEvent struct {
	Job string `json:"job,omitempty"`
	store.Event
}

func runEvents(ctx context.Context, ios *streams, conn *connection, opts *eventsOptions) error {
	byLabel := !opts.jobs.byName()
	ids, err := opts.jobs.resolve(ctx, ios, conn, anyStatus)
	if err != nil {
		return err
	}
	jobs, err := readJobs(ctx, conn, ids)
	if err != nil {
		return err
	}
	all := []jobEvent{}
	// The oldest job comes first among events of the same time.
	for _, job := range slices.Backward(jobs) {
		events, err := conn.backend.Events(ctx, job)
		if err != nil {
			return err
		}
		for _, event := range events {
			all = append(all, jobEvent{when(byLabel, job.Name), event})
		}
	}
	if byLabel {
		slices.SortStableFunc(all, func(a, b jobEvent) int { return cmp.Compare(a.Time, b.Time) })
	}
	return ios.show(opts.format, all, func() { ios.printTable(eventsTable(all, byLabel)) })
}

func eventsTable(events []jobEvent, withJobs bool) *table {
	t := newTable()
	add := func(job string, cells ...string) {
		if withJobs {
			cells = slices.Insert(cells, 1, job)
		}
		t.add(cells...)
	}
	add("JOB", "TIME", "STATUS", "REASON", "MESSAGE")
	for _, event := range events {
		add(event.Job, event.Time.Time().Format("2006-01-02 15:04:05.000"), string(event.Status), event.Reason, event.Message)
	}
	return t
}
