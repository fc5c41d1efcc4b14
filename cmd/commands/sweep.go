package commands

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/urfave/cli/v2"

	"handcar/runner/sweep"
	"handcar/spec"
	"handcar/store"
)

type sweepOptions struct {
	runOptions
	search spec.SweepFlags
}

// connect starts no supervisor early, since a sweep's trials may all have to wait.
func (o *sweepOptions) connect(ios *streams) (*connection, error) {
	return o.connectOptions.connect(ios)
}

func sweepCommand(ios *streams) *cli.Command {
	opts := &sweepOptions{}
	start := action(ios, opts, runSweep)
	return &cli.Command{
		Name: "sweep", Usage: "run a job with many parameter values, and rank the trials",
		UsageText: "handcar sweep --param NAME=VALUES... --minimize METRIC [flags] SCRIPT.py [ARG...]\n" +
			"handcar sweep --param NAME=VALUES... --maximize METRIC [flags] -- COMMAND...\n" +
			"handcar sweep list\nhandcar sweep rank|stop|retry NAME",
		Description: "Each parameter is added as --NAME=VALUE, unless an argument such as optim.lr={lr} places it.\n" +
			"Ctrl-C stops every trial. Ctrl-\\, or closing the terminal, leaves them running.",
		Flags: slices.Concat([]cli.Flag{
			listFlag(&opts.search.Parameters, "param", "vary a parameter, as `NAME=VALUES`: A,B,C or LOW..HIGH or log:LOW..HIGH", "p"),
			textFlag(&opts.search.Minimize, "minimize", "the trial with the lowest `METRIC` wins"),
			textFlag(&opts.search.Maximize, "maximize", "the trial with the highest `METRIC` wins"),
			useFlag(&opts.search.Use, "last"),
			textFlag(&opts.search.Trials, "trials", "draw `N` trials at random, in place of the whole grid"),
			textFlag(&opts.search.Seed, "seed", "draw them from the seed `S` (default: a new one, which is recorded)"),
			textFlag(&opts.search.Parallel, "parallel", "run at most `N` trials at once (default: as many as fit)"),
			switchFlag(&opts.search.NoArgs, "no-args", "add no --NAME=VALUE; the job reads $KUBEFLOW_TRAINER_OPT_NAME or a {NAME}"),
			switchFlag(&opts.dryRun, "dry-run", "print the trials' manifests, and submit nothing"),
			switchFlag(&opts.detach, "detach", "print the sweep's name and return", "d"), outputFlag(&opts.format),
		}, without(opts.jobFlags(), "in-place", "prepare-only")),
		Before: operandsThen(&opts.words),
		Action: func(ctx *cli.Context) error {
			if verbs := sweepVerbs(ios); verbs.Command(ctx.Args().First()) != nil {
				return runVerb(verbs, ctx)
			}
			return start(ctx)
		},
	}
}

func useFlag(to *string, unless string) cli.Flag {
	return textFlag(to, "use", "rank by each trial's `last` value or its best (default: "+unless+")")
}

// sweepVerbOptions are those of sweep list, rank, stop and retry.
type sweepVerbOptions struct {
	connectOptions
	metric string
	picks  []string
	startOptions
	name, use      string
	watch, stopped bool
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
		Flags:  []cli.Flag{opts.namespaceFlag(), opts.onFlag(), durationFlag(&opts.grace, "grace", "allow `TIME` between SIGTERM and SIGKILL")},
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
	}}}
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

func runSweep(ctx context.Context, ios *streams, conn *connection, opts *sweepOptions) error {
	if len(opts.search.Parameters) == 0 && len(opts.words) > 0 && opts.words[0] != endOfFlags {
		return spec.Invalid("nothing to vary; give --param NAME=A,B before %q, or write `handcar sweep list`, or rank, stop or retry with a sweep's name; "+
			"`handcar delete -l sweep=NAME` deletes one", opts.words[0])
	}
	s, err := opts.submission(ios)
	if err != nil {
		return err
	}
	template := s.Bundle.Jobs[0]
	name := template.Name
	for tries := 0; name == ""; tries++ {
		name = template.GenerateName(tries)
		if _, err := conn.backend.Sweep(ctx, conn.id(name)); err == nil {
			name = ""
		}
	}
	search, err := spec.NewSweep(name, template, opts.search)
	if err != nil {
		return err
	}
	s.Bundle = spec.Bundle{Jobs: search.Jobs, Sweeps: []*spec.Sweep{search}}
	return submit(ctx, ios, conn, &opts.submitOptions, s)
}

// nameSweep makes --name the name of a file's sweep, and not of each of its trials.
func nameSweep(flags *spec.Flags, bundle spec.Bundle) error {
	name := flags.Name
	if name == "" || len(bundle.Sweeps) == 0 {
		return nil
	}
	if len(bundle.Sweeps[0].Jobs) < len(bundle.Jobs) {
		return spec.Invalid("--name %s cannot name all that the file holds; set each metadata.name there", name)
	}
	flags.Name = ""
	return bundle.Sweeps[0].Rename(name)
}

// announceSweeps prints the names, and unless detached stays until the trials have ended.
func (a *attachment) announceSweeps(ctx context.Context, opts startOptions, bundle spec.Bundle, jobs []store.Job) error {
	ios, conn := a.ios, a.conn
	var ids []spec.ID
	for _, search := range bundle.Sweeps {
		ids = append(ids, search.ID)
		first := slices.Index(bundle.Jobs, search.Jobs[0])
		ios.remark("submitted sweep %s: %s", reference(search.ID), describeSearch(*search))
		if err := (&narrator{backend: conn.backend, say: ios.remark}).tell(ctx, jobs[first]); err != nil {
			return err
		}
		if opts.format != formatJSON {
			ios.printf("%s\n", search.Name)
		}
	}
	if err := announce(ctx, ios, conn, opts.format, slices.DeleteFunc(jobs, func(job store.Job) bool {
		return slices.Contains(ids, spec.ID{Namespace: job.Namespace, Name: job.Labels[spec.SweepLabel]})
	})); err != nil {
		return err
	}
	return a.followSweeps(ctx, opts, ids)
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
