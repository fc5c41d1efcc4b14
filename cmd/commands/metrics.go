package commands

import (
	"encoding/csv"
	"fmt"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/store"
)

func metricsCommand() *cli.Command {
	return &cli.Command{
		Name: "metrics", Usage: "chart or print what a job has reported", ArgsUsage: "NAME [METRIC...]",
		Flags:  []cli.Flag{namespaceFlag(), outputFlag("csv")},
		Action: action(1, anyNumber, (*call).metrics),
	}
}

func (c *call) metrics() error {
	job, err := c.job()
	if err != nil {
		return err
	}
	names := c.cli.Args().Tail()
	for _, name := range names {
		if _, reported := job.Metrics[name]; !reported {
			return fmt.Errorf("metric %q %w in job %s", name, store.ErrNotFound, job.Name)
		}
	}
	if c.cli.String("output") == "csv" {
		return c.printPointsCSV(job, names)
	}
	histories, err := c.runner.Histories(job, names...)
	if err != nil {
		return err
	}
	byName := map[string][]store.Point{}
	for _, history := range histories {
		byName[history.Name] = history.Points
	}
	return c.jsonEncoder().Encode(byName)
}

func (c *call) printPointsCSV(job store.Job, names []string) error {
	out := csv.NewWriter(c.out)
	defer out.Flush()
	if err := out.Write([]string{"metric", "step", "value", "time"}); err != nil {
		return err
	}
	return c.runner.EachRun(job, func(run store.History) error {
		// A spreadsheet would run a name that begins like a formula.
		if strings.IndexAny(run.Name, "=+-@\t\r") == 0 {
			run.Name = "'" + run.Name
		}
		for _, point := range run.Points {
			when := point.Time.Time().UTC().Format("2006-01-02T15:04:05.000000Z")
			if err := out.Write([]string{run.Name, strconv.FormatInt(point.Step, 10), point.Value.String(), when}); err != nil {
				return err
			}
		}
		return nil
	}, names...)
}
