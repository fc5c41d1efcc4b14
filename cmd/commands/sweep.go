package commands

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/runner/sweep"
	"handcar/spec"
	"handcar/store"
)

func sweepCommand() *cli.Command {
	notForSweep := []string{"in-place", "prepare-only"}
	flags := slices.DeleteFunc(jobFlags(), func(flag cli.Flag) bool { return slices.Contains(notForSweep, flag.Names()[0]) })
	submit := action(0, anyNumber, (*call).sweep)
	return &cli.Command{
		Name: "sweep", Usage: "run a job with many parameter values, and rank the trials",
		UsageText: "handcar sweep --param NAME=VALUES... --minimize METRIC [flags] SCRIPT.py [ARG...]\n" +
			"handcar sweep --param NAME=VALUES... --maximize METRIC [flags] -- COMMAND...\n" +
			"handcar sweep list\nhandcar sweep rank|stop|retry NAME",
		Description: "Each parameter is added as --NAME=VALUE, unless an argument such as optim.lr={lr} places it.\n" +
			"Ctrl-C stops every trial. Ctrl-\\, or closing the terminal, leaves them running.",
		Flags: slices.Concat([]cli.Flag{
			listFlag("param", "vary a parameter, as `NAME=VALUES`: A,B,C or LOW..HIGH or log:LOW..HIGH", "p"),
			textFlag("minimize", "the trial with the lowest `METRIC` wins"),
			textFlag("maximize", "the trial with the highest `METRIC` wins"),
			useFlag("last"),
			textFlag("trials", "draw `N` trials at random, in place of the whole grid"),
			textFlag("seed", "draw them from the seed `S` (default: a new one, which is recorded)"),
			textFlag("parallel", "run at most `N` trials at once (default: as many as fit)"),
			switchFlag("no-args", "add no --NAME=VALUE; the job reads $KUBEFLOW_TRAINER_OPT_NAME or a {NAME}"),
			switchFlag("dry-run", "print the trials' manifests, and submit nothing"),
			switchFlag("detach", "print the sweep's name and return", "d"), outputFlag(),
		}, flags),
		Action: func(ctx *cli.Context) error {
			if verbs := sweepVerbs(); verbs.Command(ctx.Args().First()) != nil {
				return runVerb(verbs, ctx)
			}
			return submit(ctx)
		},
	}
}

func useFlag(unless string) cli.Flag {
	return textFlag("use", "rank by each trial's `last` value or its best (default: "+unless+")")
}

// sweepVerbs are no subcommands of sweep, whose first argument is otherwise the job's.
func sweepVerbs() *cli.App {
	app := &cli.App{Name: "handcar sweep", HelpName: "handcar sweep", ExitErrHandler: func(*cli.Context, error) {}, Commands: []*cli.Command{{
		Name: "list", Aliases: []string{"ls"}, Usage: "list sweeps, newest first",
		Flags:  []cli.Flag{namespaceFlag(), allNamespacesFlag(), outputFlag()},
		Action: action(0, 0, (*call).listSweeps),
	}, {
		Name: "rank", Usage: "rank a sweep's trials, best first", ArgsUsage: "NAME",
		Flags:  []cli.Flag{namespaceFlag(), outputFlag(), useFlag("as submitted"), switchFlag("watch", "keep the ranking up to date until the trials have ended", "w")},
		Action: action(1, 1, (*call).rankSweep),
	}, {
		Name: "stop", Usage: "stop all of a sweep's trials", ArgsUsage: "NAME",
		Flags:  []cli.Flag{namespaceFlag(), textFlag("grace", "allow `TIME` between SIGTERM and SIGKILL")},
		Action: action(1, 1, (*call).stopSweep),
	}, {
		Name: "retry", Usage: "rerun a sweep's failed trials; each new job takes its trial's place", ArgsUsage: "NAME",
		Flags: []cli.Flag{
			namespaceFlag(), outputFlag(), switchFlag("stopped", "rerun the stopped ones too"),
			switchFlag("detach", "print the new jobs' names and return", "d"),
		},
		Action: action(1, 1, (*call).retrySweep),
	}}}
	for _, verb := range app.Commands {
		settle(verb)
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
	words, err := arrange(verbs, append(words, ctx.Args().Tail()...))
	if err != nil {
		return err
	}
	return verbs.Run(words)
}

func (c *call) sweep() error {
	if !c.cli.IsSet("param") && c.cli.NArg() > 0 && c.cli.Args().First() != endOfFlags {
		return spec.Invalid("nothing to vary; give --param NAME=A,B before %q, or write `handcar sweep list`, or rank, stop or retry with a sweep's name; "+
			"`handcar delete -l sweep=NAME` deletes one", c.cli.Args().First())
	}
	s, err := c.submission()
	if err != nil {
		return err
	}
	template, f := s.Bundle.Jobs[0], c.cli
	name := template.Name
	for tries := 0; name == ""; tries++ {
		name = template.GenerateName(tries)
		if _, err := c.runner.Sweep(c.id(name)); err == nil {
			name = ""
		}
	}
	search, err := spec.NewSweep(name, template, spec.SweepFlags{
		Parameters: f.StringSlice("param"), Minimize: f.String("minimize"), Maximize: f.String("maximize"), Use: f.String("use"),
		Trials: f.String("trials"), Seed: f.String("seed"), Parallel: f.String("parallel"), NoArgs: f.Bool("no-args"),
	})
	if err != nil {
		return err
	}
	if s.Bundle = (spec.Bundle{Jobs: search.Jobs, Sweeps: []*spec.Sweep{search}}); f.Bool("dry-run") {
		return c.printManifests(s)
	}
	return c.startSweeps(s)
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

// startSweeps submits, prints the names, and unless detached stays until the trials have ended.
func (c *call) startSweeps(s runner.Submission) error {
	s.Console.Window = windowSize()
	a := c.newAttachment(0)
	jobs, err := c.runner.Submit(s)
	if err != nil {
		return err
	}
	var ids []spec.ID
	for _, search := range s.Bundle.Sweeps {
		ids = append(ids, search.ID)
		first := slices.Index(s.Bundle.Jobs, search.Jobs[0])
		remark("submitted sweep %s: %s", reference(search.ID), describeSearch(*search))
		if err := (&narrator{place: c.place, say: remark}).tell(jobs[first]); err != nil {
			return err
		}
		if !c.wantsJSON() {
			c.printf("%s\n", search.Name)
		}
	}
	if err := c.announce(slices.DeleteFunc(jobs, func(job store.Job) bool {
		return slices.Contains(ids, spec.ID{Namespace: job.Namespace, Name: job.Labels[spec.SweepLabel]})
	})); err != nil {
		return err
	}
	return a.toSweeps(ids)
}

func (c *call) rankSweep() error {
	id := c.id(c.cli.Args().First())
	if c.cli.Bool("watch") {
		_, err := c.watchRanking(c.cli.Context, id, &atomic.Bool{})
		return err
	}
	ranking, err := sweep.Rank(c.runner.Reader, id, c.cli.String("use"))
	if err != nil {
		return err
	}
	return c.printRanking(ranking)
}

func (c *call) stopSweep() error {
	grace, err := c.duration("grace")
	if err != nil {
		return err
	}
	stopped, err := c.runner.StopSweep(c.cli.Context, c.id(c.cli.Args().First()), grace)
	if err != nil {
		return err
	}
	if len(stopped) == 0 {
		remark("every trial had ended already")
	}
	return c.printStatuses(stopped)
}

func (c *call) retrySweep() error {
	id, statuses := c.id(c.cli.Args().First()), []store.Status{store.Failed}
	if c.cli.Bool("stopped") {
		statuses = append(statuses, store.Stopped)
	}
	s, err := submissionFrom("", "")
	if err != nil {
		return err
	}
	s.Console.Window = windowSize()
	a := c.newAttachment(0)
	jobs, err := c.runner.RetrySweep(id, s, statuses...)
	for _, job := range jobs {
		if !c.wantsJSON() {
			c.printf("%s\n", job.Name)
		}
	}
	if err != nil {
		return err
	}
	if len(jobs) == 0 {
		remark("no trial has failed%s", when(!c.cli.Bool("stopped"), "; --stopped reruns those that were stopped"))
	}
	return a.toSweeps([]spec.ID{id})
}
