package commands

import (
	"context"
	"fmt"
	"maps"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/runner/sweep"
	"handcar/spec"
	"handcar/store"
)

// sweepVerbOptions are those of sweep list, rank, stop, retry and extend.
type sweepVerbOptions struct {
	connectOptions
	metric string
	picks  []string
	startOptions
	name, use      string
	watch, stopped bool
	more           runner.Extension
	grace          *time.Duration
}

// sweepVerbs are no subcommands of sweep, whose first argument is otherwise the job's.
func sweepVerbs(ios *streams) *cli.App {
	opts := &sweepVerbOptions{}
	app := &cli.App{Name: "handcar sweep", HelpName: "handcar sweep", Writer: ios.stdout, ExitErrHandler: func(*cli.Context, error) {}, Commands: []*cli.Command{{
		Name: "list", Aliases: []string{"ls"}, Usage: "list sweeps, newest first",
		Flags:  []cli.Flag{opts.namespaceFlag(), opts.onFlag(), opts.allNamespacesFlag(), outputFlag(&opts.format)},
		Action: action(ios, opts, runSweepList),
	}, {
		Name: "rank", Usage: "rank a sweep's trials, best first", ArgsUsage: "NAME",
		Flags: []cli.Flag{
			opts.namespaceFlag(), opts.onFlag(), outputFlag(&opts.format, formatCSV, formatMarkdown), useFlag(&opts.use, "as submitted"), pickFlag(&opts.picks),
			textFlag(&opts.metric, "metric", "rank by the metric `NAME`, in the sweep's own direction"),
			switchFlag(&opts.watch, "watch", "keep the ranking up to date until the trials have ended", "w"),
		},
		Before: operands(&opts.name),
		Action: action(ios, opts, runSweepRank),
	}, {
		Name: "stop", Usage: "stop all of a sweep's trials", ArgsUsage: "NAME",
		Flags:  []cli.Flag{opts.namespaceFlag(), opts.onFlag(), graceFlag(&opts.grace)},
		Before: operands(&opts.name),
		Action: action(ios, opts, runSweepStop),
	}, {
		Name: "retry", Usage: "rerun a sweep's failed trials; each new job takes its trial's place", ArgsUsage: "NAME",
		Flags: []cli.Flag{
			opts.namespaceFlag(), opts.onFlag(), outputFlag(&opts.format), switchFlag(&opts.stopped, "stopped", "rerun the stopped ones too"),
			switchFlag(&opts.detach, "detach", "print the new jobs' names and return", "d"),
		},
		Before: operands(&opts.name),
		Action: action(ios, opts, runSweepRetry),
	}, {
		Name: "extend", Usage: "give a sweep more trials or time, or go on with one that was stopped", ArgsUsage: "NAME",
		Flags: []cli.Flag{
			opts.namespaceFlag(), opts.onFlag(), outputFlag(&opts.format),
			parsedFlag("trials", "try `N` more settings", func(text string) (err error) {
				if opts.more.Settings, err = strconv.Atoi(text); err != nil || opts.more.Settings < 1 || opts.more.Settings > spec.MaxTrials {
					return spec.Invalid("--trials: %q is not a whole number from 1 to %d", text, spec.MaxTrials)
				}
				return nil
			}),
			parsedFlag("budget", "start trials for this `TIME` from now, such as 8h", func(text string) (err error) {
				if opts.more.BudgetSeconds, err = spec.ParseBudget(text); err != nil {
					return spec.Invalid("--budget: %v", err)
				}
				return nil
			}),
			switchFlag(&opts.detach, "detach", "return at once", "d"),
		},
		Before: operands(&opts.name),
		Action: action(ios, opts, runSweepExtend),
	}, sweepDeleteCommand(ios)}}
	for _, verb := range app.Commands {
		applyConventions(verb)
	}
	return app
}

// runVerb hands on the flags that came before the verb, which takes or refuses them.
func runVerb(verbs *cli.App, ctx *cli.Context) error {
	words := []string{verbs.Name, ctx.Args().First()}
	for _, flag := range ctx.Command.Flags {
		if name := flag.Names()[0]; ctx.IsSet(name) {
			words = append(words, fmt.Sprintf("--%s=%v", name, ctx.Value(name)))
		}
	}
	return runApp(ctx.Context, verbs, append(words, ctx.Args().Tail()...))
}

func runSweepRank(ctx context.Context, ios *streams, conn *connection, opts *sweepVerbOptions) error {
	id := conn.id(opts.name)
	if opts.watch && (opts.metric != "" || len(opts.picks) > 0) {
		return spec.Invalid("--watch follows the sweep's own objective; give --metric or --pick without it")
	}
	if len(opts.picks) > 0 {
		if err := pickFromTrials(ctx, ios, conn, id, opts.picks); err != nil {
			return err
		}
	}
	if opts.watch {
		_, err := watchRanking(ctx, ios, conn, opts.format, id, opts.use, &atomic.Bool{})
		return err
	}
	ranking, err := sweep.RankBy(ctx, conn.backend, id, opts.metric, opts.use)
	if err != nil {
		return err
	}
	return printRanking(ios, opts.format, ranking)
}

func runSweepStop(ctx context.Context, ios *streams, conn *connection, opts *sweepVerbOptions) error {
	stopped, err := sweep.Stop(ctx, conn.backend, conn.id(opts.name), opts.grace)
	if err != nil {
		return err
	}
	if len(stopped) == 0 {
		ios.remark("every trial had ended already")
	}
	return printStatuses(ctx, ios, conn, stopped)
}

func runSweepRetry(ctx context.Context, ios *streams, conn *connection, opts *sweepVerbOptions) error {
	id, statuses := conn.id(opts.name), []store.Status{store.Failed}
	if opts.stopped {
		statuses = append(statuses, store.Stopped)
	}
	a := newAttachment(ios, conn, 0)
	jobs, err := sweep.Retry(ctx, conn.backend, id, os.Environ(), statuses...)
	for _, job := range jobs {
		if opts.format != formatJSON {
			ios.printf("%s\n", job.Name)
		}
	}
	if err != nil {
		return err
	}
	if len(jobs) == 0 {
		ios.remark("no trial has failed%s", when(!opts.stopped, "; --stopped reruns those that were stopped"))
	}
	return a.followSweeps(ctx, opts.startOptions, []spec.ID{id})
}

func runSweepExtend(ctx context.Context, ios *streams, conn *connection, opts *sweepVerbOptions) error {
	id, a := conn.id(opts.name), newAttachment(ios, conn, 0)
	if err := conn.backend.ExtendSweep(ctx, id, opts.more); err != nil {
		return err
	}
	extended, err := conn.backend.Sweep(ctx, id)
	if err != nil {
		return err
	}
	ios.remark("sweep %s is now %s", reference(id), describeSearch(extended.Sweep))
	return a.followSweeps(ctx, opts.startOptions, []spec.ID{id})
}

// endSweeps keeps the sweeps whose trials are all selected from submitting more, and returns those trials.
func (s selection) endSweeps(ctx context.Context, conn *connection) (trials []spec.ID, err error) {
	if err := s.validate(); err != nil || s.byName() || len(s.statuses) > 0 {
		return nil, err
	}
	growing, err := runner.GrowingSweeps(ctx, conn.backend, s.filter(conn))
	if err != nil {
		return nil, err
	}
	for _, id := range growing {
		all := sweep.Jobs(id)
		selected := store.Filter{Namespace: id.Namespace, Labels: maps.Clone(all.Labels)}
		maps.Copy(selected.Labels, s.labels)
		jobs, err := runner.Jobs(ctx, conn.backend, all)
		if err != nil {
			return nil, err
		}
		// A label that only some of the trials have does not stand for the sweep.
		if count, err := conn.backend.Count(ctx, selected); err != nil {
			return nil, err
		} else if count < len(jobs) {
			continue
		}
		if err := conn.backend.CountStop(ctx, id); err != nil {
			return nil, err
		}
		if err := conn.backend.EachJob(ctx, selected, func(job store.Job) error {
			trials = append(trials, job.ID)
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return trials, nil
}
