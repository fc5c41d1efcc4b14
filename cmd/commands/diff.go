package commands

import (
	"context"
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/runner/compare"
	"handcar/runner/logs"
	"handcar/store"
	"handcar/store/files"
)

// mostFilesShown bounds the data files that the readable form lists.
const mostFilesShown = 50

type diffOptions struct {
	connectOptions
	a, b   string
	format format
}

func diffCommand(ios *streams) *cli.Command {
	opts := &diffOptions{}
	return &cli.Command{
		Name: "diff", Usage: "show what differs between two jobs", ArgsUsage: "A B",
		Description: "It compares arguments, variables, settings, packages, data and model files, final metrics and code.",
		Flags:       []cli.Flag{opts.namespaceFlag(), opts.onFlag(), outputFlag(&opts.format)},
		Before:      operands(&opts.a, &opts.b),
		Action:      action(ios, opts, runDiff),
	}
}

func runDiff(ctx context.Context, ios *streams, conn *connection, opts *diffOptions) error {
	a, err := conn.job(ctx, opts.a)
	if err != nil {
		return err
	}
	b, err := conn.job(ctx, opts.b)
	if err != nil {
		return err
	}
	report, err := conn.backend.Compare(ctx, a, b)
	if err != nil {
		return err
	}
	return ios.show(opts.format, report, func() { printDiff(ios, report) })
}

// diffView prints a table for each kind of difference, with a column for each job.
type diffView struct {
	*streams
	a, b string
}

func printDiff(ios *streams, report compare.Report) {
	if ios.remarkEach(report.Notices); report.Same() {
		ios.remark("no differences; the shell's variables are not compared")
	}
	v := diffView{ios, reference(report.A), reference(report.B)}
	if command := report.Command; command != nil {
		t := newTable("COMMAND")
		t.add(v.a, quoteWords(*command.A))
		t.add(v.b, quoteWords(*command.B))
		v.print(t)
	}
	word := func(value string) string { return quoteWords([]string{value}) }
	plain := func(value string) string { return value }
	printChanges(v, "VARIABLE", report.Variables, word)
	printChanges(v, "SETTING", report.Settings, plain)
	printChanges(v, "PACKAGE", report.Packages, plain)
	v.printFiles("DATASET FILE", report.Dataset, mostFilesShown)
	v.printFiles("MODEL FILE", report.Model, mostFilesShown)
	v.printFiles("FILE FROM A JOB", report.Seeded, mostFilesShown)
	printChanges(v, "METRIC", report.Metrics, store.Value.String)
	v.printFiles("CODE", report.Code, len(report.Code))
	// In a pipe the patch stays exact, so that it applies.
	onTerminal := isTerminal(ios.stdout)
	for _, file := range report.Code {
		for line := range strings.Lines(file.Patch) {
			if onTerminal {
				line = logs.Printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")) + "\n"
			}
			ios.printf("%s", line)
		}
	}
}

func (v diffView) print(t *table) {
	v.printTable(t)
	v.printf("\n")
}

func cell[T any](value *T, word func(T) string) string {
	if value == nil {
		return "-"
	}
	return word(*value)
}

func printChanges[T any](v diffView, title string, changes []compare.Change[T], word func(T) string) {
	if len(changes) == 0 {
		return
	}
	t := newTable(title, v.a, v.b)
	for _, change := range changes {
		t.add(change.Name, cell(change.A, word), cell(change.B, word))
	}
	v.print(t)
}

func (v diffView) printFiles(title string, changed []compare.File, most int) {
	changes := make([]compare.Change[files.File], min(len(changed), most))
	for i := range changes {
		changes[i] = compare.Change[files.File]{Name: changed[i].Path, A: changed[i].A, B: changed[i].B}
	}
	printChanges(v, title, changes, func(file files.File) string {
		if file.Symlink != "" {
			return "link to " + file.Symlink
		}
		return listed(shortHash(file.SHA256), size(file.Size), when(file.Executable, "executable"))
	})
	if more := len(changed) - most; more > 0 {
		v.printf("and %d more, which -o json lists\n\n", more)
	}
}
