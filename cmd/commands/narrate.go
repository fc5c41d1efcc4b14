package commands

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"handcar/runner"
	"handcar/runner/logs"
	"handcar/runner/outputs"
	"handcar/spec"
	"handcar/store"
)

// narrator passes on those of a job's events that someone watching it wants to hear.
type narrator struct {
	backend runner.Records
	say     func(format string, args ...any)
	// told is a set, since a cluster's events come out of order and expire.
	told map[store.Event]bool
	// waitingFor is the last thing that the job was said to wait for.
	waitingFor string
}

func (n *narrator) skipPast(ctx context.Context, job store.Job) error {
	_, err := n.news(ctx, job)
	return err
}

// news returns the events that no earlier call has.
func (n *narrator) news(ctx context.Context, job store.Job) ([]store.Event, error) {
	events, err := n.backend.Events(ctx, job)
	if n.told == nil {
		n.told = map[store.Event]bool{}
	}
	events = slices.DeleteFunc(events, func(event store.Event) bool { return n.told[event] })
	for _, event := range events {
		n.told[event] = true
	}
	return events, err
}

func (n *narrator) tell(ctx context.Context, job store.Job) error {
	events, err := n.news(ctx, job)
	if err != nil {
		return err
	}
	for _, event := range events {
		switch event.Reason {
		case store.ReasonAdmitted:
			if len(job.GPUs) > 0 {
				n.say("using %s", runner.DescribeGPUs(job.GPUs))
			}
		case store.EventNotice, store.ReasonBreakpoint, store.EventStepSucceeded, store.EventKilled, store.EventRequirements, store.ReasonRetrying, store.EventWarning:
			n.say("%s", logs.Printable(event.Message))
		}
	}
	if job.Status == store.Queued && job.Message != n.waitingFor {
		n.say("job %s is queued, %s", reference(job.ID), job.Message)
		n.waitingFor = job.Message
	}
	return nil
}

// reportEnd says how an attached job ended, and names what it wrote.
func reportEnd(ctx context.Context, ios *streams, conn *connection, job store.Job) {
	if ios.merged() && runner.EndsMidLine(ctx, conn.backend, job.ID) {
		fmt.Fprintln(ios.stderr)
	}
	if job.Status == store.Complete {
		ios.remark("job %s is Complete after %s", reference(job.ID), ranFor(job))
	} else {
		ios.remark("%s", outcomeOf(job))
	}
	// What node 0 wrote is on the screen already, unless it went elsewhere.
	if job.FailedStep != spec.NodeStep(0) || !ios.merged() {
		printLastLines(ctx, conn, ios.stderr, job)
	}
	hintAtPackages(ctx, ios, conn, job)
	written, err := conn.backend.Outputs(ctx, job)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		ios.remark("could not list its outputs: %v", err)
	}
	if len(written) == 0 {
		return
	}
	const named = 5
	var names []string
	var total int64
	for _, file := range written {
		total += file.Size
		if len(names) < named {
			names = append(names, logs.Printable(file.Path))
		}
	}
	if len(written) > named {
		names = append(names, fmt.Sprintf("%d more", len(written)-named))
	}
	ios.remark("outputs (%s): %s", size(total), english.WordSeries(names, "and"))
	var folders []string
	for _, place := range [][2]string{{outputs.InOutputDir, job.OutputDir}, {outputs.InWorkDir, job.WorkDir}} {
		if slices.ContainsFunc(written, func(file outputs.File) bool { return file.Kind == place[0] }) {
			folders = append(folders, place[1])
		}
	}
	ios.remark("fetch them with `%s DEST`%s", conn.command("cp", reference(job.ID)), when(len(folders) > 0, ", or find them in "+strings.Join(folders, " and ")))
}

// hintAtPackages names no package: a module's name is often not its package's, and may be a stranger's.
func hintAtPackages(ctx context.Context, ios *streams, conn *connection, job store.Job) {
	if job.FailedStep != "" && slices.ContainsFunc(runner.LastLines(ctx, conn.backend, job.ID, job.FailedStep, 3), func(line string) bool { return strings.Contains(line, "ModuleNotFoundError: ") }) {
		ios.remark("a job has only the packages that it asks for; add one with `handcar rerun %s --with PACKAGE`, "+
			"list it in the project's requirements, or run over an existing environment with --base-env DIR", reference(job.ID))
	}
}

func outcomeOf(job store.Job) string {
	status := string(job.Status)
	if job.Reason != status {
		status += " (" + job.Reason + ")"
	}
	return fmt.Sprintf("job %s is %s: %s", reference(job.ID), status, logs.Printable(job.Message))
}

// printLastLines shows the end of the log of the step that failed.
func printLastLines(ctx context.Context, conn *connection, out io.Writer, job store.Job) {
	const count = 12
	if job.Status != store.Failed || job.FailedStep == "" {
		return
	}
	lines := runner.LastLines(ctx, conn.backend, job.ID, job.FailedStep, count)
	// A step that Handcar runs itself ends its log with the cause, which the job's message has given.
	if last := len(lines) - 1; last >= 0 {
		if _, cause, _ := strings.Cut(lines[last], ": "); cause != "" && strings.HasSuffix(job.Message, ": "+cause) {
			lines = lines[:last]
		}
	}
	if len(lines) > 0 {
		fmt.Fprintf(out, "Last lines of %s:\n  %s\n", job.FailedStep, strings.Join(lines, "\n  "))
	}
}
