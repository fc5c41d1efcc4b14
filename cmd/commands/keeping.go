package commands

import (
	"os"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/runner/doctor"
	"handcar/spec"
)

// keepingCommands compare, move and look after what jobs have left.
func keepingCommands() []*cli.Command {
	return []*cli.Command{diffCommand(), exportCommand(), importCommand(), gcCommand(), doctorCommand()}
}

func gcCommand() *cli.Command {
	return &cli.Command{
		Name: "gc", Usage: "show disk use, and remove what no recorded job needs",
		Description: "A job's outputs, logs, code and package lock go only with `handcar delete`.",
		Flags: []cli.Flag{
			switchFlag("dry-run", "show what would go, and remove nothing"),
			textFlag("older-than", "also remove environments, wheels, datasets and models that no job has used for `TIME`, such as 30d"),
			textFlag("max-size", "also remove those, longest unused first, until the home takes at most `SIZE`, such as 50GB"),
			outputFlag(),
		},
		Action: action(0, 0, (*call).gc),
	}
}

func (c *call) gc() (err error) {
	options := runner.GCOptions{DryRun: c.cli.Bool("dry-run")}
	// Taken as seconds or bytes, a forgotten unit would remove everything.
	if age, err := strconv.ParseFloat(c.cli.String("older-than"), 64); err == nil && age > 0 {
		return spec.Invalid("--older-than %v needs a unit, such as %[1]vd for days or %[1]vh for hours", age)
	}
	if bytes, err := strconv.ParseFloat(c.cli.String("max-size"), 64); err == nil && bytes > 0 && bytes < 100_000 {
		return spec.Invalid("--max-size %v needs a unit, such as %[1]vGB", bytes)
	}
	if options.OlderThan, err = c.duration("older-than"); err != nil {
		return err
	}
	if text := c.cli.String("max-size"); text != "" {
		limit, err := spec.ParseMemory(text)
		if err != nil {
			return spec.Invalid("--max-size: %q is not a size such as 500MB, 50GB or 1Ti", text)
		}
		options.MaxSize = &limit
	}
	report, err := c.runner.GC(options)
	if err != nil {
		return err
	}
	return c.show(report, func() {
		freed, now := "FREED", "now"
		if report.DryRun {
			freed, now = "WOULD FREE", "then"
		}
		t := newTable("KIND", "SIZE", freed)
		for _, use := range append(report.Kinds, runner.Use{Kind: "total", Bytes: report.Bytes, Freed: report.Freed}) {
			t.add(use.Kind, size(use.Bytes), size(use.Freed))
		}
		t.writeTo(c.out)
		_ = c.out.Flush() // the remarks come after the table; a failure shows again at the last flush
		if len(report.NeedNetwork) > 0 {
			remark("a rerun of these jobs %s needs the network: %s", now, references(report.NeedNetwork))
		}
		if len(report.NeedSource) > 0 {
			remark("these jobs %s cannot be rerun, unless the local files that they used are unchanged: %s", now, references(report.NeedSource))
		}
		remarkEach(report.Notices)
	})
}

func references(ids []spec.ID) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = reference(id)
	}
	return spec.Some(names)
}

func remarkEach(notices []string) {
	for _, notice := range notices {
		remark("%s", notice)
	}
}

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "check Python, uv, GPUs, the disk and every stored file",
		Description: "It exits with 1 if it finds a fault, and says how to mend each.",
		Flags:       []cli.Flag{outputFlag()},
		Action: action(0, 0, func(c *call) error {
			dir, err := os.Getwd()
			if err != nil {
				return err
			}
			findings := doctor.Examine(c.runner, dir, os.Environ())
			err = c.show(findings, func() {
				t := newTable("CHECK", "STATUS", "DETAIL")
				for _, finding := range findings {
					if t.add(finding.Check, string(finding.Verdict), finding.Detail); finding.Fix != "" {
						t.add("", "", "to mend: "+finding.Fix)
					}
				}
				t.writeTo(c.out)
			})
			if err == nil && slices.ContainsFunc(findings, func(finding doctor.Finding) bool { return finding.Verdict == doctor.Fault }) {
				return exitWith(exitFailed)
			}
			return err
		}),
	}
}
