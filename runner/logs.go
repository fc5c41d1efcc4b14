package runner

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"handcar/runner/logs"
	"handcar/spec"
	"handcar/spec/secret"
	"handcar/store"
)

// AllLines asks Logs for the whole log.
const AllLines = -1

// LogOptions chooses a log, and how much of it.
type LogOptions struct {
	// Step defaults to node-0, or to the step that failed.
	Step string
	// Tail is a number of lines, or AllLines.
	Tail int
	// LastBytes, if set, replaces Tail on a backend that can count bytes. One line can be gigabytes long.
	LastBytes int64
	// Offset is the byte at which a whole log is taken up, on a backend that tells a LogPositioner.
	Offset int64
	// Follow goes on until the job has ended or is suspended, or a step that prepares it has succeeded.
	Follow bool
	// Quoted asks, with LastBytes, for plain text without the job's credentials. Only the job's own machine knows them all.
	Quoted bool
}

// LogPositioner is a writer that wants to know, before its first byte, where in which log that lies.
type LogPositioner interface {
	StartsAt(step string, offset int64)
}

// DefaultStep is the step whose log says most about the job.
func DefaultStep(job store.Job) string { return cmp.Or(job.FailedStep, spec.NodeStep(0)) }

// CheckStep returns store.ErrNotFound, with the steps that there are, for one that the job lacks.
func CheckStep(job store.Job, name string) error {
	if job.Step(name) != nil {
		return nil
	}
	var names []string
	for _, step := range job.Steps {
		names = append(names, step.Name)
	}
	return fmt.Errorf("step %q %w in job %s, which has %s", name, store.ErrNotFound, job.Name, strings.Join(names, ", "))
}

// LastLines returns up to count of the last lines of a step's log, for Handcar to quote: as plain text, without
// credentials and without blank ones. A log that cannot be read has none.
func LastLines(ctx context.Context, b Records, id spec.ID, step string, count int) []string {
	text := strings.Join(logs.PlainLines(logEnd(ctx, b, id, LogOptions{Step: step, Tail: count, LastBytes: 16 << 10, Quoted: true})), "\n")
	if text == "" {
		return nil
	}
	var known secret.Set
	known.AddEnviron(os.Environ())
	lines := strings.Split(known.Mask(text), "\n")
	return lines[max(0, len(lines)-count):]
}

// EndsMidLine reports whether the last line of the first node's log has no newline yet.
func EndsMidLine(ctx context.Context, b Records, id spec.ID) bool {
	end := logEnd(ctx, b, id, LogOptions{Step: spec.NodeStep(0), Tail: 1, LastBytes: 1})
	return end != "" && !strings.HasSuffix(end, "\n")
}

func logEnd(ctx context.Context, b Records, id spec.ID, options LogOptions) string {
	var text strings.Builder
	_ = b.Logs(ctx, id, options, &text) // `handcar logs` says why not
	return text.String()
}
