package commands

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"handcar/runner/logs"
	"handcar/runner/sweep"
	"handcar/spec"
	"handcar/store"
)

func printRanking(ios *streams, as format, r sweep.Ranking) error {
	if as.isSheet() {
		return ios.printSheet(as, rankingSheet(r))
	}
	return ios.show(as, r, func() { writeRanking(ios.out, ios.fitted(), ios.hints, r, len(r.Trials)) })
}

func rankingSheet(r sweep.Ranking) *table {
	t := newTable(slices.Concat([]string{"rank", "trial", "status"}, valueColumns(r), []string{"seconds"})...)
	for _, trial := range r.Trials {
		t.add(append(trialCells(r, trial, "", store.Value.String), secondsOf(trial.Job))...)
	}
	return t
}

func valueColumns(r sweep.Ranking) []string {
	header := []string{r.Objective.Metric}
	if r.Repeat != "" {
		header = append(header, "mean", "spread")
	}
	for _, p := range r.Parameters {
		header = append(header, p.Name)
	}
	return header
}

func trialStatus(trial sweep.Trial) string {
	if trial.StoppedEarly {
		return store.ReasonStoppedEarly
	}
	return string(trial.Status)
}

// trialCells returns a trial's rank, name, status, value and parameters. blank stands for a rank or value that it lacks.
func trialCells(r sweep.Ranking, trial sweep.Trial, blank string, figure func(store.Value) string) []string {
	cells := []string{blank, trial.Name, trialStatus(trial), blank}
	if trial.Rank != nil {
		cells[0] = strconv.Itoa(*trial.Rank)
	}
	if trial.Value != nil {
		cells[3] = figure(*trial.Value)
	}
	if trial.Mean != nil {
		cells = append(cells, figure(*trial.Mean), figure(*trial.Spread))
	} else if r.Repeat != "" {
		cells = append(cells, blank, blank)
	}
	for _, p := range r.Parameters {
		cells = append(cells, trial.Parameters[p.Name])
	}
	return cells
}

func writeRanking(out io.Writer, style tableStyle, hints hints, r sweep.Ranking, rows int) {
	header, shown := append([]string{"RANK", "TRIAL", "STATUS"}, valueColumns(r)...), slices.Clone(r.Trials)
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
	fmt.Fprintf(out, "%s\n\n", logs.Printable(describeOrder(r.Sweep.Sweep)))
	t.write(out, style)
	fmt.Fprintf(out, "\n%s\n", logs.Printable(hints.point(describeWinner(r.Summary, digits))))
	if r.Ended != "" {
		fmt.Fprintf(out, "The sweep %s, since %s.%s\n", map[bool]string{true: "failed", false: "ended"}[r.Failed], logs.Printable(r.Ended),
			when(r.ToCome > 0, hints.point(" `handcar sweep extend "+reference(r.ID)+"` goes on with it.")))
	}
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
		for a, b := *trials[i-1].Score(), *trials[i].Score(); a != b && digits < 10 && figureWith(a, digits) == figureWith(b, digits); {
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
		return strings.TrimPrefix(job.Message, "stopped early: ")
	case objective.Metric == "":
		return ""
	case trial.Doubt != "":
		return "its " + objective.Metric + " cannot be told"
	case trial.Value == nil:
		return "it never reported " + objective.Metric
	}
	return when(!trial.Value.Finite(), "its value is not finite")
}

func describeSearch(s spec.Sweep) string {
	count := s.NumTrials / s.Repeats()
	trials := english.Plural(count, map[bool]string{true: "trial", false: "setting"}[s.Repeat == ""], "")
	var search string
	switch limit := when(s.BudgetSeconds > 0 || s.NumTrials > spec.MaxTrials-s.Repeats(), "up to "); s.Algorithm {
	case spec.Random:
		search = fmt.Sprintf("%s%s at random from seed %d", limit, trials, *s.Seed)
	case spec.Bayes:
		search = fmt.Sprintf("%s%s by Bayesian search from seed %d", limit, trials, *s.Seed)
	default:
		search = "a grid of " + trials + when(count < s.Combinations(), " (which leaves out the rest of it)")
	}
	return listed(search, when(s.Repeat != "", fmt.Sprintf("each with %d values of %s", s.Repeats(), s.Repeat)),
		when(s.BudgetSeconds > 0, "started within "+time.Duration(s.BudgetSeconds*float64(time.Second)).String()), when(s.StopEarly != nil, "with early stopping"))
}

func describeOrder(s spec.Sweep) string {
	switch {
	case s.Objective.Metric == "":
		return "The sweep names no metric; `handcar sweep rank --metric NAME` ranks by one."
	case s.Repeat != "":
		return fmt.Sprintf("Ranked by the mean over %s of each trial's %s.", s.Repeat, describeObjective(s.Objective))
	}
	return fmt.Sprintf("Ranked by each trial's %s.", describeObjective(s.Objective))
}

func describeObjective(o spec.Objective) string {
	if o.Metric == "" {
		return "-"
	}
	end := "lowest"
	if o.Direction == spec.Maximize {
		end = "highest"
	}
	return fmt.Sprintf("%s %s, %s first", o.Use, o.Metric, end)
}

func describeCounts(s sweep.Summary) string {
	var parts []string
	for _, status := range store.Statuses() {
		count := s.Counts[status]
		if status == store.Stopped {
			count -= s.StoppedEarly
		}
		parts = append(parts, when(count > 0, fmt.Sprintf("%d %s", count, strings.ToLower(string(status)))))
	}
	return listed(append(parts, when(s.StoppedEarly > 0, fmt.Sprintf("%d stopped early", s.StoppedEarly)))...)
}

func describeWinner(s sweep.Summary, digits int) string {
	if s.Doubt != "" {
		return fmt.Sprintf("No winner: %s. `handcar sweep rank %s` takes --pick NAME=REGEX, which reads the logs again, and --metric NAME.", s.Doubt, reference(s.ID))
	}
	if s.Objective.Metric == "" {
		return "No trial is ranked."
	}
	if s.Winner == nil {
		return fmt.Sprintf("No winner%s: no trial has completed with a finite %s%s.", when(!s.Finished, " yet"), s.Objective.Metric, when(s.Repeat != "", " for every "+s.Repeat))
	}
	title := "Best so far"
	if s.Finished {
		title = "Winner"
	}
	if best := s.Winner; best.Mean != nil {
		setting := maps.Clone(best.Parameters)
		delete(setting, s.Repeat)
		return fmt.Sprintf("%s: %s and its repeats, with a mean %s of %s ± %s at %s", title, best.Name, s.Objective.Metric, figureWith(*best.Mean, digits), figure(*best.Spread), pairs(setting))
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
				best, value = s.Winner.Name, figure(*s.Winner.Score())
			}
			t.add(name, span(s.CreatedAt, 0), describeObjective(s.Objective), best, value, describeCounts(s))
		}
		ios.printFitted(t)
	})
}
