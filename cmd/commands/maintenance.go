package commands

import (
	"context"
	"os"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"

	"handcar/runner/doctor"
	"handcar/runner/gc"
	"handcar/runner/local"
	"handcar/spec"
	"handcar/store"
)

type gcOptions struct {
	connectOptions
	gc     gc.Options
	format format
}

func gcCommand(ios *streams) *cli.Command {
	opts := &gcOptions{}
	return &cli.Command{
		Name: "gc", Usage: "show disk use, and remove what no recorded job needs",
		Description: "A job's outputs, logs, code and package lock go only with `handcar delete`, or its outputs alone with `handcar prune`.",
		Flags: []cli.Flag{
			switchFlag(&opts.gc.DryRun, "dry-run", "show what would go, and remove nothing"),
			parsedFlag("older-than", "also remove environments, wheels, datasets and models that no job has used for `TIME`, such as 30d", opts.parseAge),
			parsedFlag("max-size", "also remove those, longest unused first, until the home takes at most `SIZE`, such as 50GB", opts.parseSize),
			outputFlag(&opts.format),
		},
		Action: action(ios, opts, runGC),
	}
}

// parseAge insists on a unit: taken as seconds, a bare number would remove everything.
func (o *gcOptions) parseAge(text string) (err error) {
	if age, err := strconv.ParseFloat(text, 64); err == nil && age > 0 {
		return spec.Invalid("--older-than %v needs a unit, such as %[1]vd for days or %[1]vh for hours", age)
	}
	o.gc.OlderThan, err = parseDuration("older-than", text)
	return err
}

// parseSize insists on a unit for a small number: taken as bytes, it would remove everything.
func (o *gcOptions) parseSize(text string) error {
	if bytes, err := strconv.ParseFloat(text, 64); err == nil && bytes > 0 && bytes < 100_000 {
		return spec.Invalid("--max-size %v needs a unit, such as %[1]vGB", bytes)
	}
	limit, err := spec.ParseMemory(text)
	if err != nil {
		return spec.Invalid("--max-size: %q is not a size such as 500MB, 50GB or 1Ti", text)
	}
	o.gc.MaxSize = &limit
	return nil
}

func runGC(_ context.Context, ios *streams, conn *connection, opts *gcOptions) error {
	report, err := gc.Run(conn.local.Store, opts.gc)
	if err != nil {
		return err
	}
	return ios.show(opts.format, report, func() {
		freed, now := "FREED", "now"
		if report.DryRun {
			freed, now = "WOULD FREE", "then"
		}
		t := newTable("KIND", "SIZE", freed)
		for _, use := range append(report.Kinds, gc.Use{Kind: "total", Bytes: report.Bytes, Freed: report.Freed}) {
			t.add(use.Kind, size(use.Bytes), size(use.Freed))
		}
		ios.printTable(t)
		_ = ios.out.Flush() // the remarks come after the table; a failure shows again at the last flush
		if len(report.NeedNetwork) > 0 {
			ios.remark("a rerun of these jobs %s needs the network: %s", now, references(report.NeedNetwork))
		}
		if len(report.NeedSource) > 0 {
			ios.remark("these jobs %s cannot be rerun, unless the local files that they used are unchanged: %s", now, references(report.NeedSource))
		}
		ios.remarkEach(report.Notices)
	})
}

func references(ids []spec.ID) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = reference(id)
	}
	return spec.Some(names)
}

type doctorOptions struct {
	connectOptions
	format  format
	repairs store.Repairs
}

// connect repairs the database first, since a damaged one cannot be opened.
func (o *doctorOptions) connect(ios *streams) (*connection, error) {
	return o.connectWith(ios, func(home store.Home) (_ *local.Runner, err error) {
		if o.repairs, err = local.Repair(home); err != nil {
			return nil, err
		}
		return local.Open(home)
	}, false)
}

func doctorCommand(ios *streams) *cli.Command {
	opts := &doctorOptions{}
	return &cli.Command{
		Name: "doctor", Usage: "check Python, uv, GPUs, the disk and every stored file, and repair the database",
		Description: "It exits with 1 if it finds a fault, and says how to mend each. A damaged or lost database is rebuilt from the backups in the jobs' folders.",
		Flags:       []cli.Flag{outputFlag(&opts.format)},
		Action:      action(ios, opts, runDoctor),
	}
}

func runDoctor(_ context.Context, ios *streams, conn *connection, opts *doctorOptions) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	findings := doctor.Examine(conn.local.Store, opts.repairs, dir, os.Environ())
	err = ios.show(opts.format, findings, func() {
		t := newTable("CHECK", "STATUS", "DETAIL")
		for _, finding := range findings {
			if t.add(finding.Check, string(finding.Verdict), finding.Detail); finding.Fix != "" {
				t.add("", "", "to mend: "+finding.Fix)
			}
		}
		ios.printTable(t)
	})
	if err == nil && slices.ContainsFunc(findings, func(finding doctor.Finding) bool { return finding.Verdict == doctor.Fault }) {
		return exitWith(exitFailed)
	}
	return err
}
