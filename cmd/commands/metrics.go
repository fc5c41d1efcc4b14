package commands

import (
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"handcar/runner/logs"
	"handcar/spec"
	"handcar/store"
)

// unaskedCharts is how many metrics get a chart when none is named.
const unaskedCharts = 2

type metricsOptions struct {
	connectOptions
	name    string
	metrics []string
	picks   []string
	system  bool
	format  format
}

func metricsCommand(ios *streams) *cli.Command {
	opts := &metricsOptions{}
	return &cli.Command{
		Name: "metrics", Usage: "chart or print what a job has reported", ArgsUsage: "NAME [METRIC...]",
		Flags:  []cli.Flag{opts.namespaceFlag(), opts.onFlag(), outputFlag(&opts.format, formatCSV), pickFlag(&opts.picks), switchFlag(&opts.system, "system", "show the job's use of CPU, memory and GPU")},
		Before: operandsThen(&opts.metrics, &opts.name),
		Action: action(ios, opts, runMetrics),
	}
}

func runMetrics(ctx context.Context, ios *streams, conn *connection, opts *metricsOptions) error {
	job, err := conn.job(ctx, opts.name)
	if err != nil {
		return err
	}
	if len(opts.picks) > 0 {
		if err := pickFromLogs(ctx, ios, conn, opts.picks, job); err != nil {
			return err
		}
		if job, err = conn.job(ctx, opts.name); err != nil {
			return err
		}
	}
	known, err := conn.backend.MetricNames(ctx, job)
	if err != nil {
		return err
	}
	names := slices.Clone(opts.metrics)
	for _, name := range names {
		if doubt := job.Doubts[name]; doubt != "" && !slices.Contains(known, name) {
			return fmt.Errorf("metric %q %w in job %s: %s", name, store.ErrNotFound, job.Name, logs.Printable(doubt))
		}
		if !slices.Contains(known, name) {
			return fmt.Errorf("metric %q %w in job %s%s", name, store.ErrNotFound, job.Name, when(len(known) > 0, "; "+logs.Printable(spec.Suggest(name, known))))
		}
	}
	if opts.system {
		names = append(names, slices.DeleteFunc(known, func(name string) bool { return !strings.HasPrefix(name, store.SystemPrefix) })...)
	}
	charts := len(names)
	if charts == 0 && !opts.system {
		names, charts = metricsOf(job.Metrics), unaskedCharts
	}
	for _, name := range slices.Sorted(maps.Keys(job.Doubts)) {
		if slices.Contains(names, name) || len(names) == 0 {
			ios.remark("%s", logs.Printable(job.Doubts[name]))
		}
	}
	switch sorted := slices.Compact(slices.Sorted(slices.Values(names))); opts.format {
	case formatCSV:
		return printPointsCSV(ctx, ios, conn, job, sorted)
	case formatJSON:
		return printPointsJSON(ctx, ios, conn, job, sorted)
	}
	return printCharts(ctx, ios, conn, opts, job, names, charts)
}

// printPointsJSON streams, so that memory does not grow with the history.
func printPointsJSON(ctx context.Context, ios *streams, conn *connection, job store.Job, names []string) error {
	ios.printf("{")
	for i, name := range names {
		key, _ := json.Marshal(name) // any string will do
		ios.printf("%s%s:[", when(i > 0, ",\n"), key)
		separator := ""
		if err := conn.backend.EachRun(ctx, job, func(run store.History) error {
			for _, point := range run.Points {
				value, _ := point.Value.MarshalJSON() // neither fails
				at, _ := point.Time.MarshalJSON()
				ios.printf(`%s{"step":%d,"value":%s,"time":%s,"attempt":%d}`, separator, point.Step, value, at, point.Attempt)
				separator = ","
			}
			return nil
		}, name); err != nil {
			return err
		}
		ios.printf("]")
	}
	ios.printf("}\n")
	return nil
}

func printPointsCSV(ctx context.Context, ios *streams, conn *connection, job store.Job, names []string) error {
	out := csv.NewWriter(ios.out)
	defer out.Flush()
	if err := out.Write([]string{"metric", "step", "value", "time"}); err != nil || len(names) == 0 {
		return err
	}
	return conn.backend.EachRun(ctx, job, func(run store.History) error {
		for _, point := range run.Points {
			at, _ := point.Time.MarshalJSON() // it never fails
			if err := out.Write([]string{cellText(run.Name), strconv.FormatInt(point.Step, 10), point.Value.String(), strings.Trim(string(at), `"`)}); err != nil {
				return err
			}
		}
		return nil
	}, names...)
}

// printCharts draws the first of the metrics, and sums up all of them.
func printCharts(ctx context.Context, ios *streams, conn *connection, opts *metricsOptions, job store.Job, names []string, charts int) error {
	if len(names) == 0 && opts.system {
		ios.remark("job %s has no samples of its usage; they begin a second or two into training", reference(job.ID))
		return nil
	}
	if len(names) == 0 {
		ios.remark("job %s has reported no metrics; `handcar metrics %[1]s --pick loss` picks one out of its log", reference(job.ID))
		return nil
	}
	t, drawn := newTable("METRIC", "LAST", "LOWEST", "HIGHEST", "POINTS"), 0
	width := min(cmp.Or(int(ios.windowSize().Columns), 80), 120)
	for _, name := range names {
		curve, err := conn.backend.Curve(ctx, job, name, 8*width)
		if err != nil {
			return err
		}
		if curve.Count == 0 {
			continue
		}
		if drawn < charts && curve.Count > 1 && curve.Lowest.Finite() {
			ios.printf("%s\n%s\n", logs.Printable(name), chart(curve, width))
			drawn++
		}
		t.add(name, figure(curve.Points[len(curve.Points)-1].Value), figure(curve.Lowest), figure(curve.Highest),
			strconv.Itoa(curve.Count)+when(curve.NotFinite > 0, fmt.Sprintf(" (%d not finite)", curve.NotFinite)))
	}
	ios.printTable(t)
	return nil
}

// metricsOf lists the metrics among some jobs' values, those likeliest to matter first.
func metricsOf(jobs ...map[string]store.Value) []string {
	counts := map[string]int{}
	for _, values := range jobs {
		for name := range values {
			counts[name]++
		}
	}
	dullness := func(name string) int {
		has := func(parts ...string) bool {
			return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(strings.ToLower(name), part) })
		}
		switch {
		case name == "loss":
			return 0
		case has("step", "epoch", "time", "second", "flos", "learning_rate") || name == "lr":
			return 4
		case has("acc", "f1", "auc", "score", "reward", "loss") && name != "train_loss":
			return 1
		}
		return 3
	}
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(dullness(a)-dullness(b), counts[b]-counts[a], strings.Compare(a, b))
	})
}

// figure shortens a value for a table.
func figure(value store.Value) string { return figureWith(value, 5) }

func figureWith(value store.Value, digits int) string {
	if size := math.Abs(float64(value)); !value.Finite() || size >= math.Pow10(digits) && size < 1e12 {
		return store.Value(math.Round(float64(value))).String()
	}
	return strconv.FormatFloat(float64(value), 'g', digits, 64)
}

func progressOf(job store.Job) string {
	if job.Progress == nil {
		return ""
	}
	return strconv.Itoa(*job.Progress) + "%"
}

// timeLeft is empty for a job that has made no estimate, or has outrun it.
func timeLeft(job store.Job) string {
	left := time.Until(job.ExpectedEnd.Time())
	return when(job.Status == store.Running && left > 0, brief(left))
}
