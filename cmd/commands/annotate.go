package commands

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/runner/logs"
	"handcar/runner/results"
	"handcar/spec"
	"handcar/store"
)

type annotateOptions struct {
	connectOptions
	name  string
	words []string
}

func labelCommand(ios *streams) *cli.Command {
	opts := &annotateOptions{}
	return &cli.Command{
		Name: "label", Usage: "set a job's labels, or remove one with KEY-", ArgsUsage: "NAME [KEY=VALUE...] [KEY-...]",
		Description: "With only the name, it prints the labels.",
		Flags:       []cli.Flag{opts.namespaceFlag(), opts.onFlag()},
		Before:      operandsThen(&opts.words, &opts.name),
		Action:      action(ios, opts, runLabel),
	}
}

func runLabel(ctx context.Context, ios *streams, conn *connection, opts *annotateOptions) error {
	if len(opts.words) == 0 {
		job, err := conn.job(ctx, opts.name)
		for _, key := range slices.Sorted(maps.Keys(job.Labels)) {
			ios.printf("%s=%s\n", key, job.Labels[key])
		}
		return err
	}
	change, given := store.Annotation{Labels: map[string]string{}}, map[string]bool{}
	for _, word := range opts.words {
		key, value, sets := strings.Cut(word, "=")
		if sets {
			change.Labels[key] = value
		} else if key = strings.TrimSuffix(word, "-"); key != word {
			change.Unlabels = append(change.Unlabels, key)
		} else {
			return spec.Invalid("%q is no change of a label; write KEY=VALUE to set one, or KEY- to remove one", word)
		}
		if given[key] {
			return spec.Invalid("the label %s is given twice", key)
		}
		given[key] = true
	}
	return conn.backend.Annotate(ctx, conn.id(opts.name), change)
}

func noteCommand(ios *streams) *cli.Command {
	opts := &annotateOptions{}
	return &cli.Command{
		Name: "note", Usage: "write a note on a job, or print it", ArgsUsage: "NAME [TEXT]",
		Description: `The text replaces the note, and "" removes it.`,
		Flags:       []cli.Flag{opts.namespaceFlag(), opts.onFlag()},
		Before:      operandsThen(&opts.words, &opts.name),
		Action:      action(ios, opts, runNote),
	}
}

func runNote(ctx context.Context, ios *streams, conn *connection, opts *annotateOptions) error {
	if len(opts.words) > 0 {
		return conn.backend.Annotate(ctx, conn.id(opts.name), store.Annotation{Note: new(strings.Join(opts.words, " "))})
	}
	job, err := conn.job(ctx, opts.name)
	for line := range strings.Lines(job.Note) {
		ios.printf("%s\n", logs.Printable(strings.TrimRight(line, "\r\n")))
	}
	return err
}

func paramsCommand(ios *streams) *cli.Command {
	opts := &showOptions{}
	return &cli.Command{
		Name: "params", Usage: "show a job's arguments and logged hyperparameters", ArgsUsage: "NAME",
		Flags:  []cli.Flag{opts.namespaceFlag(), opts.onFlag(), outputFlag(&opts.format)},
		Before: operands(&opts.name),
		Action: action(ios, opts, runParams),
	}
}

func runParams(ctx context.Context, ios *streams, conn *connection, opts *showOptions) error {
	job, err := conn.job(ctx, opts.name)
	if err != nil {
		return err
	}
	parameters := results.ParametersOf(job)
	return ios.show(opts.format, parameters, func() {
		t := newTable("PARAMETER", "VALUE")
		for _, name := range slices.Sorted(maps.Keys(parameters)) {
			t.add(name, parameters[name])
		}
		ios.printTable(t)
	})
}
