package commands

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/runner/prepare"
	"handcar/spec"
	"handcar/store"
)

type sweepOptions struct {
	runOptions
	search    spec.SweepFlags
	sweepFile string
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
			"handcar sweep -f WANDB-SWEEP.yaml [flags]\nhandcar sweep list\nhandcar sweep rank|stop|retry|extend|delete NAME",
		Description: "Each parameter is added as --NAME=VALUE, unless an argument such as optim.lr={lr} places it.\n" +
			"Ctrl-C stops every trial. Ctrl-\\, or closing the terminal, leaves the sweep running.",
		Flags: slices.Concat([]cli.Flag{
			listFlag(&opts.search.Parameters, "param", "vary a parameter, as `NAME=VALUES`: A,B,C or LOW..HIGH or log:LOW..HIGH", "p"),
			textFlag(&opts.sweepFile, "file", "run the W&B sweep `FILE`, or - for standard input", "f"),
			textFlag(&opts.search.Minimize, "minimize", "the trial with the lowest `METRIC` wins"),
			textFlag(&opts.search.Maximize, "maximize", "the trial with the highest `METRIC` wins"),
			useFlag(&opts.search.Use, "last"),
			textFlag(&opts.search.Search, "search", "choose trials by `METHOD`: grid, random, or bayes, which learns from the results (default: grid, or random with --trials)"),
			textFlag(&opts.search.Trials, "trials", "try `N` settings, in place of the whole grid"),
			textFlag(&opts.search.Budget, "budget", "start trials for this `TIME`, such as 8h"),
			textFlag(&opts.search.Seed, "seed", "draw the settings from the seed `S` (default: a new one, which is recorded)"),
			switchFlag(&opts.search.StopEarly, "stop-early", "stop the trials that fall behind the others"),
			textFlag(&opts.search.FirstRung, "first-rung", "first judge a trial when it has reported the metric `N` times (default: 1/27 of a whole training)"),
			textFlag(&opts.search.Repeat, "repeat", "run each setting with each of `NAME=A,B,C`, such as a seed, and rank by the mean"),
			textFlag(&opts.search.KeepBest, "keep-best", "keep the outputs of only the best `N` trials"),
			textFlag(&opts.search.Parallel, "parallel", "run at most `N` trials at once (default: as many as fit; with bayes, a quarter of them)"),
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

func runSweep(ctx context.Context, ios *streams, conn *connection, opts *sweepOptions) error {
	read := opts.typedSweep
	if opts.sweepFile != "" {
		read = opts.wandbSweep
	}
	request, search, err := read(ios)
	if err != nil {
		return err
	}
	template := request.Bundle.Jobs[0]
	name := template.Name
	for tries := 0; name == ""; tries++ {
		name = template.GenerateName(tries)
		if _, err := conn.backend.Sweep(ctx, conn.id(name)); err == nil {
			name = ""
		}
	}
	if search == nil {
		search, err = spec.NewSweep(name, template, opts.search)
	} else {
		err = search.Complete(name, template, opts.search)
	}
	if err != nil {
		return err
	}
	ios.remarkEach(search.Notices)
	request.Bundle = spec.Bundle{Jobs: search.Jobs, Sweeps: []*spec.Sweep{search}}
	return submit(ctx, ios, conn, &opts.submitOptions, request)
}

// typedSweep returns a request for the job that the trials are made from. The flags alone define the sweep.
func (o *sweepOptions) typedSweep(ios *streams) (request prepare.Request, _ *spec.Sweep, err error) {
	if len(o.words) > 0 && (strings.HasSuffix(o.words[0], ".yaml") || strings.HasSuffix(o.words[0], ".yml")) {
		return request, nil, spec.Invalid("%q is not a Python script; for a W&B sweep file write `handcar sweep -f %[1]s`", o.words[0])
	}
	if len(o.search.Parameters) == 0 && len(o.words) > 0 && o.words[0] != endOfFlags {
		return request, nil, spec.Invalid("nothing to vary; give --param NAME=A,B before %q, or write `handcar sweep list`, or rank, stop, retry, extend "+
			"or delete with a sweep's name", o.words[0])
	}
	if request, err = o.submission(ios); err != nil {
		return request, nil, err
	}
	if i := slices.IndexFunc(o.words, func(word string) bool { return strings.HasSuffix(word, ".py") }); i >= 0 {
		source, _ := os.ReadFile(o.words[i]) // a missing script is reported when the job is prepared
		o.search.Hydra = spec.UsesHydra(source)
	}
	return request, nil, nil
}

// wandbSweep is typedSweep for a W&B file. As under `wandb agent`, the program starts in the current folder.
func (o *sweepOptions) wandbSweep(ios *streams) (request prepare.Request, search *spec.Sweep, err error) {
	if len(o.words) > 0 || o.search.NoArgs {
		return request, nil, spec.Invalid("a W&B sweep file holds its own program and arguments; with -f, give no script, command or --no-args")
	}
	if request, err = submissionFrom(ios, "", o.namespace); err != nil {
		return request, nil, err
	}
	input, source := ios.stdin, "standard input"
	if o.sweepFile != standardStream {
		if input, err = os.Open(o.sweepFile); err != nil {
			return request, nil, spec.Invalid("-f: %v", err)
		}
		defer input.Close()
		source = o.sweepFile
	}
	search, template, err := spec.ReadWandbSweep(input, source, request.Environ)
	if err != nil {
		return request, nil, err
	}
	request.Bundle.Jobs = []*spec.Manifest{template}
	return request, search, applyFlags(o.settings(), request)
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
		if search.Arguments == spec.AsOverrides {
			ios.remark("the script uses Hydra, so parameters are added as NAME=VALUE; for a key that its config lacks, write +NAME={NAME} after the script")
		}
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
