package commands

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/dustin/go-humanize/english"

	"handcar/runner/logs"
	"handcar/runner/sweep"
	"handcar/spec"
	"handcar/store"
)

// followSweeps stays with the sweeps until their trials have ended, unless told to detach. It fails if one has no winner.
func (a *attachment) followSweeps(ctx context.Context, opts startOptions, ids []spec.ID) (result error) {
	if opts.detach && opts.format != formatJSON {
		return nil
	}
	var trials []store.Job
	for _, id := range ids {
		ranking, err := sweep.Rank(ctx, a.conn.backend, id, "")
		if err != nil {
			return err
		}
		if opts.detach {
			if err := a.ios.printJSON(ranking); err != nil {
				return err
			}
		}
		for _, trial := range ranking.Trials {
			trials = append(trials, trial.Job)
		}
	}
	if opts.detach {
		return nil
	}
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	go a.obeySignals(ctx, trials, leave)
	for _, id := range ids {
		ranking, err := watchRanking(ctx, a.ios, a.conn, opts.format, id, "", &a.interrupted)
		if left := new(leftRunning); errors.As(context.Cause(ctx), left) || errors.Is(err, syscall.EPIPE) {
			a.ios.remark("left sweep %s running; `handcar sweep rank --watch %[1]s` returns to it", reference(id))
			if left.signal == syscall.SIGTERM {
				return exitWith(128 + syscall.SIGTERM)
			}
			return nil
		}
		if err != nil {
			return err
		}
		if ranking.Winner == nil && ranking.Finished {
			result = cmp.Or(a.ios.out.Flush(), error(exitWith(exitFailed)))
			if i := slices.IndexFunc(ranking.Trials, func(trial sweep.Trial) bool { return trial.Status == store.Failed }); i >= 0 {
				a.ios.remark("%s", outcomeOf(ranking.Trials[i].Job))
				printLastLines(ctx, a.conn, a.ios.stderr, ranking.Trials[i].Job)
			}
		}
	}
	if a.interrupted.Load() {
		return exitWith(exitInterrupted)
	}
	return result
}

// watchRanking prints the ranking once no trial is queued or active. Until then it redraws the top
// of it on a terminal, and elsewhere remarks on each trial that ends.
func watchRanking(ctx context.Context, ios *streams, conn *connection, as format, id spec.ID, use string, interrupted *atomic.Bool) (ranking sweep.Ranking, err error) {
	redraw, drawn, told := isTerminal(ios.stdout) && as != formatJSON && !as.isSheet(), 0, map[string]bool{}
	err = conn.backend.Watch(ctx, func() (bool, error) {
		began := time.Now()
		if ranking, err = sweep.Rank(ctx, conn.backend, id, use); err != nil {
			return false, err
		}
		// Ctrl-C and its remark have moved the cursor.
		if drawn > 0 && !interrupted.Load() {
			ios.printf("\r\x1b[%dA\x1b[J", drawn)
		}
		if !slices.ContainsFunc(ranking.Trials, func(trial sweep.Trial) bool { return !trial.Status.Settled() }) {
			return true, nil
		}
		if redraw && !interrupted.Load() {
			var text bytes.Buffer
			writeRanking(&text, ios.fitted(), ranking, max(3, int(ios.windowSize().Rows)-8))
			drawn = bytes.Count(text.Bytes(), []byte("\n"))
			ios.printf("\x1b[?7l%s\x1b[?7h", text.Bytes()) // a line that wrapped would spoil the count
		}
		for _, trial := range ranking.Trials {
			if !redraw && trial.Status.Finished() && !told[trial.Name] {
				told[trial.Name] = true
				ios.remark("%s is %s (%d of %d)", trial.Name, trial.Status, len(told), len(ranking.Trials))
			}
		}
		// However many trials there are, watching them takes little from them.
		pause, err := max(100*time.Millisecond, min(10*time.Since(began), time.Second)), ios.out.Flush()
		time.Sleep(pause)
		return false, err
	})
	if err != nil {
		return ranking, err
	}
	return ranking, printRanking(ios, as, ranking)
}

func printRanking(ios *streams, as format, r sweep.Ranking) error {
	if as.isSheet() {
		return ios.printSheet(as, rankingSheet(r))
	}
	return ios.show(as, r, func() { writeRanking(ios.out, ios.fitted(), r, len(r.Trials)) })
}

func rankingSheet(r sweep.Ranking) *table {
	header := []string{"rank", "trial", "status", r.Objective.Metric}
	for _, p := range r.Parameters {
		header = append(header, p.Name)
	}
	t := newTable(append(header, "seconds")...)
	for _, trial := range r.Trials {
		t.add(append(trialCells(r, trial, "", store.Value.String), secondsOf(trial.Job))...)
	}
	return t
}

// trialCells returns a trial's rank, name, status, value and parameters. blank stands for a rank or value that it lacks.
func trialCells(r sweep.Ranking, trial sweep.Trial, blank string, figure func(store.Value) string) []string {
	cells := []string{blank, trial.Name, string(trial.Status), blank}
	if trial.Rank != nil {
		cells[0] = strconv.Itoa(*trial.Rank)
	}
	if trial.Value != nil {
		cells[3] = figure(*trial.Value)
	}
	for _, p := range r.Parameters {
		cells = append(cells, trial.Parameters[p.Name])
	}
	return cells
}

func writeRanking(out io.Writer, style tableStyle, r sweep.Ranking, rows int) {
	header, shown := []string{"RANK", "TRIAL", "STATUS", r.Objective.Metric}, slices.Clone(r.Trials)
	for _, p := range r.Parameters {
		header = append(header, p.Name)
	}
	// Where not all fit, what is running says more than the tail of the ranking.
	for i := len(shown) - 1; i > 0 && len(shown) > rows; i-- {
		if !shown[i].Status.Active() {
			shown = slices.Delete(shown, i, i+1)
		}
	}
	t, digits := newTable(append(header, "TOOK", "DETAIL")...), digitsToTellApart(r.Trials)
	for _, trial := range shown[:min(rows, len(shown))] {
		cells := trialCells(r, trial, "-", func(value store.Value) string { return figureWith(value, digits) })
		t.add(append(cells, ranFor(trial.Job), trialDetail(trial, r.Objective))...)
	}
	fmt.Fprintf(out, "Sweep %s: %s; %s\n", reference(r.ID), describeSearch(r.Sweep.Sweep), describeCounts(r.Summary))
	fmt.Fprintf(out, "Ranked by each trial's %s.\n\n", logs.Printable(describeObjective(r.Objective)))
	t.write(out, style)
	fmt.Fprintf(out, "\n%s\n", logs.Printable(describeWinner(r.Summary, digits)))
	// A trial that lacks the objective has been told what it did report.
	if i := slices.IndexFunc(r.Trials, func(t sweep.Trial) bool { return t.Status == store.Complete }); i >= 0 && r.Winner == nil && r.Doubt == "" {
		for _, notice := range r.Trials[i].Job.Notices {
			if strings.Contains(notice, strconv.Quote(r.Objective.Metric)) {
				fmt.Fprintf(out, "In %s, %s\n", r.Trials[i].Name, logs.Printable(notice))
			}
		}
	}
}

// digitsToTellApart keeps different values from looking like a tie.
func digitsToTellApart(trials []sweep.Trial) int {
	digits := 5
	for i := 1; i < len(trials) && trials[i].Rank != nil; i++ {
		for a, b := *trials[i-1].Value, *trials[i].Value; a != b && digits < 10 && figureWith(a, digits) == figureWith(b, digits); {
			digits++
		}
	}
	return digits
}

func trialDetail(trial sweep.Trial, objective spec.Objective) string {
	switch job := trial.Job; {
	case trial.Status == store.Running:
		return listed(progressOf(job), when(timeLeft(job) != "", timeLeft(job)+" left"))
	case trial.Status != store.Complete:
		return job.Message
	case trial.Doubt != "":
		return "its " + objective.Metric + " cannot be told"
	case trial.Value == nil:
		return "it never reported " + objective.Metric
	}
	return when(!trial.Value.Finite(), "its value is not finite")
}

func describeSearch(s spec.Sweep) string {
	trials := english.Plural(s.NumTrials, "trial", "")
	if s.Algorithm == spec.Random {
		return fmt.Sprintf("%s at random from seed %d", trials, *s.Seed)
	}
	return "a grid of " + trials + when(s.NumTrials < s.Combinations(), " (numTrials leaves out the rest of it)")
}

func describeObjective(o spec.Objective) string {
	end := "lowest"
	if o.Direction == spec.Maximize {
		end = "highest"
	}
	return fmt.Sprintf("%s %s, %s first", o.Use, o.Metric, end)
}

func describeCounts(s sweep.Summary) string {
	var parts []string
	for _, status := range store.Statuses() {
		parts = append(parts, when(s.Counts[status] > 0, fmt.Sprintf("%d %s", s.Counts[status], strings.ToLower(string(status)))))
	}
	return listed(parts...)
}

func describeWinner(s sweep.Summary, digits int) string {
	if s.Doubt != "" {
		return fmt.Sprintf("No winner: %s. `handcar sweep rank %s` takes --pick NAME=REGEX, which reads the logs again, and --metric NAME.", s.Doubt, reference(s.ID))
	}
	if s.Winner == nil {
		return fmt.Sprintf("No winner%s: no trial has completed with a finite %s.", when(!s.Finished, " yet"), s.Objective.Metric)
	}
	title := "Best so far"
	if s.Finished {
		title = "Winner"
	}
	return fmt.Sprintf("%s: %s, with %s %s at %s", title, s.Winner.Name, s.Objective.Metric, figureWith(*s.Winner.Value, digits), pairs(s.Winner.Parameters))
}

func runSweepList(ctx context.Context, ios *streams, conn *connection, opts *sweepVerbOptions) error {
	summaries, err := sweep.List(ctx, conn.backend, conn.scope)
	if err != nil {
		return err
	}
	return ios.show(opts.format, summaries, func() {
		if len(summaries) == 0 {
			ios.remark("there are no sweeps")
			return
		}
		t := newTable("NAME", "AGE", "RANKED BY", "BEST", "VALUE", "TRIALS")
		for _, s := range summaries {
			name, best, value := s.Name, "-", "-"
			if conn.scope == "" {
				name = s.Namespace + "/" + s.Name
			}
			if s.Winner != nil {
				best, value = s.Winner.Name, figure(*s.Winner.Value)
			}
			t.add(name, span(s.CreatedAt, 0), describeObjective(s.Objective), best, value, describeCounts(s))
		}
		ios.printFitted(t)
	})
}
