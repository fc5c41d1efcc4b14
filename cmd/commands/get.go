package commands

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"handcar/initializer"
	"handcar/runner"
	"handcar/runner/project"
	"handcar/runner/provenance"
	"handcar/runner/queue"
	"handcar/spec"
	"handcar/store"
	"handcar/venv"
)

// showOptions serve each command that takes no more than a name and a format.
type showOptions struct {
	connectOptions
	name   string
	format format
}

func getCommand(ios *streams) *cli.Command {
	opts := &showOptions{}
	return &cli.Command{
		Name: "get", Usage: "show one job", ArgsUsage: "NAME",
		Flags:  []cli.Flag{opts.namespaceFlag(), opts.onFlag(), outputFlag(&opts.format), opts.clusterFlag()},
		Before: operands(&opts.name),
		Action: action(ios, opts, runGet),
	}
}

func runGet(ctx context.Context, ios *streams, conn *connection, opts *showOptions) error {
	job, err := conn.job(ctx, opts.name)
	if err != nil {
		return err
	}
	if opts.format == formatJSON {
		return ios.printJSON(job)
	}
	return describeJob(ctx, ios, conn, job)
}

func describeJob(ctx context.Context, ios *streams, conn *connection, job store.Job) error {
	pinned, err := provenance.Of(job)
	if err != nil {
		return err
	}
	t := newTable()
	t.add("Name:", job.Name)
	t.add("Namespace:", job.Namespace)
	t.add("Status:", string(job.Status))
	t.add("Reason:", job.Reason+": "+ios.hints.point(job.Message))
	t.addIf("Progress:", listed(progressOf(job), when(timeLeft(job) != "", "about "+timeLeft(job)+" left")))
	t.addIf("Metrics:", describeMetrics(job))
	t.add("Runtime:", fmt.Sprintf("%s (%s)", job.Runtime.Name, job.Runtime.Kind))
	t.addIf("Runtime class:", job.Runtime.Class)
	t.add("Command:", quoteWords(job.Command))
	t.addIf("Variables:", pairs(job.Env))
	t.addIf("Labels:", pairs(job.Labels))
	t.addIf("Note:", job.Note)
	t.add("Created:", clock(job.CreatedAt))
	t.addIf("Started:", clock(job.StartedAt))
	if job.FinishedAt != 0 {
		t.add("Finished:", clock(job.FinishedAt)+", after "+ranFor(job))
	}
	t.addIf("Deadline:", clock(job.DeadlineAt))
	if job.Attempt > 1 {
		t.add("Attempt:", strconv.Itoa(job.Attempt))
	}
	t.add("Resources:", describeDemand(job.Demand))
	if slurm := job.Slurm; slurm != nil {
		t.addIf("Slurm job:", slurm.ID+when(slurm.Nodes != "", " on "+slurm.Nodes))
	}
	t.addIf("Threads:", when(job.Threads > 0, strconv.Itoa(job.Threads)))
	t.addIf("Start:", listed(job.Start.Kind, job.Start.Why))
	t.addIf("GPUs:", runner.DescribeGPUs(job.GPUs))
	t.addIf("Peak use:", describeUsage(job.Peak))
	t.add("Code:", describeCode(pinned.Code))
	t.addIf("Environment:", describeEnvironment(pinned.Environment))
	t.addIf("Dataset:", describeFetch(pinned.Dataset))
	t.addIf("Model:", describeFetch(pinned.Model))
	t.addIf("Rerun of:", job.Parent)
	for _, input := range job.Inputs {
		t.add("Input:", fmt.Sprintf("%s (%s)", strings.TrimSuffix(reference(input.Job)+"/"+input.Path, "/"), input.As))
	}
	t.add("Work folder:", job.WorkDir)
	t.add("Output folder:", job.OutputDir)
	for _, notice := range job.Notices {
		t.add("Notice:", notice)
	}
	ios.printTable(t)

	steps := newTable("STEP", "STATUS", "EXIT", "TOOK", "DETAIL")
	for _, step := range job.Steps {
		code := "-"
		if step.ExitCode != nil {
			code = strconv.Itoa(*step.ExitCode)
		}
		steps.add(step.Name, string(step.Status), code, span(step.StartedAt, step.FinishedAt), step.Message)
	}
	ios.printf("\n")
	ios.printTable(steps)
	if job.Status == store.Failed && job.FailedStep != "" {
		ios.printf("\n")
		printLastLines(ctx, conn, ios.out, job)
	}
	return nil
}

func describeMetrics(job store.Job) string {
	const shown = 8
	names := metricsOf(job.Metrics)
	var parts []string
	for _, name := range names[:min(len(names), shown)] {
		parts = append(parts, name+"="+figure(job.Metrics[name]))
	}
	return listed(append(parts, when(len(names) > shown, fmt.Sprintf("and %d more", len(names)-shown)))...)
}

// quoteWords shows where each word of a command begins and ends.
func quoteWords(words []string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, " \t\n\"'") {
			quoted[i] = strconv.Quote(word)
		}
	}
	return strings.Join(quoted, " ")
}

func pairs(values map[string]string) string {
	var words []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		words = append(words, key+"="+values[key])
	}
	return quoteWords(words)
}

// listed joins the parts that are not empty.
func listed(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

// when returns text if the condition holds, and otherwise nothing.
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func memorySize(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func describeDemand(d store.Demand) string {
	return listed(english.Plural(d.Nodes, "node", ""), queue.Count(d.MilliCPU, "CPU"),
		when(d.Memory > 0, memorySize(d.Memory)+" of memory"), when(d.MilliGPU > 0, queue.Count(d.MilliGPU*int64(d.Nodes), "GPU")))
}

func describeUsage(u store.Usage) string {
	return listed(when(u.Memory > 0, fmt.Sprintf("%.1f CPUs, %s of memory", u.CPUs, memorySize(u.Memory))),
		when(u.GPUMemory > 0 || u.GPUPercent > 0, fmt.Sprintf("%d%% of the GPU, %s of its memory", u.GPUPercent, memorySize(u.GPUMemory))))
}

func shortHash(hash string) string { return hash[:min(len(hash), 12)] }

func describeCode(code project.Snapshot) string {
	return listed(code.Root, english.Plural(code.Files, "file", ""), when(code.Commit != "", "commit "+shortHash(code.Commit)),
		when(code.Commit != "" && code.Dirty, "with uncommitted changes"), when(code.InPlace, "run in place"))
}

func describeEnvironment(env *venv.Record) string {
	if env == nil {
		return ""
	}
	return listed("Python "+env.PythonVersion, when(env.Source != "", english.Plural(env.Packages, "package", "")+" from "+env.Source),
		when(env.BaseEnv != "", "over "+env.BaseEnv), when(env.BaseEnv == "" && len(env.Conda) > 0, "over "+english.Plural(len(env.Conda), "conda package", "")),
		when(len(env.Installed) > 0, "the job installed "+spec.Some(env.Installed)), when(env.Torch != "", "torch for "+env.Torch))
}

func describeFetch(record *initializer.Record) string {
	if record == nil {
		return ""
	}
	return listed(record.URI, when(record.Revision != "", "revision "+shortHash(record.Revision)),
		english.Plural(record.Files, "file", ""), size(record.Bytes), when(record.Path != "", "used in place"))
}
