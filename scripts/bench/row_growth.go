package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"
)

// cost is what a command took, and the most memory that it held.
type cost struct {
	took   time.Duration
	memory int64
}

// costOf goes through GNU time, since a direct child's peak would begin at this program's own.
func (b *bench) costOf(cmd *exec.Cmd) cost {
	report := b.path("peak")
	measured := b.command("time", append([]string{"--format", "%M", "--output", report}, cmd.Args...)...)
	measured.Env = cmd.Env
	took := timed(measured)
	return cost{took, 1024 * must(strconv.ParseInt(strings.TrimSpace(string(must(os.ReadFile(report)))), 10, 64))}
}

type namedCost struct {
	work string
	cost
}

// growthRow does each piece of work once at its usual size, and once at ten times that.
func growthRow(b *bench) (table []comparison) {
	const factor = 10
	for _, kind := range []struct {
		usual   int
		measure func(b *bench, h home, size int) []namedCost
	}{{b.size(10000, 100), growDataset}, {b.size(2000, 100), growProject}, {b.size(100, 5), growSweep}, {b.size(7, 1), growWaiters}} {
		small, large := kind.measure(b, b.newHome(), kind.usual), kind.measure(b, b.newHome(), factor*kind.usual)
		for i, grown := range large {
			work, tenth := fmt.Sprintf(grown.work, humanize.Comma(int64(factor*kind.usual))), small[i]
			table = append(table, comparison{work, figure{grown.took.Seconds(), seconds, 1}, "a tenth of it", figure{tenth.took.Seconds(), seconds, 1}, target{within: factor * level}})
			if grown.memory > 0 {
				table = append(table, comparison{work, figure{float64(grown.memory) / 1e6, "MB", 1}, "a tenth of it", figure{float64(tenth.memory) / 1e6, "MB", 1}, target{within: factor}})
			}
		}
	}
	return table
}

// timeOf is for a command whose work is done by a supervisor, and whose own memory says nothing.
func timeOf(cmd *exec.Cmd) cost { return cost{took: timed(cmd)} }

func growDataset(b *bench, h home, files int) []namedCost {
	data, archive := b.writeFiles(fmt.Sprint("data", files), files), b.path(fmt.Sprint(files, ".tar"))
	return []namedCost{
		{"First job on a dataset of %s files", timeOf(h.handcar("run", "--name", "first", "--dataset", data, "--", "true"))},
		{"Next job on those %s files", timeOf(h.handcar("run", "--name", "next", "--dataset", data, "--", "true"))},
		{"`export` with %s files", b.costOf(h.handcar("export", "first", "--to", archive))},
		{"`import` with %s files", b.costOf(b.newHome().handcar("import", archive))},
		{"`gc` with %s files", b.costOf(h.handcar("gc"))},
		{"`doctor` with %s files", b.costOf(h.handcar("doctor"))},
	}
}

func growProject(b *bench, h home, files int) []namedCost {
	project := b.writeFiles(fmt.Sprint("code", files), files)
	return []namedCost{
		{"First job in a project of %s files", b.costOf(h.handcar("run", "--name", "first", "--project", project, "--", "true"))},
		{"`rerun` with %s files", timeOf(h.handcar("rerun", "first", "--name", "next"))},
		{"`diff` with %s files", timeOf(h.handcar("diff", "first", "next"))},
		{"`delete` with %s files", timeOf(h.handcar("delete", "next"))},
	}
}

func growSweep(b *bench, h home, trials int) []namedCost {
	return []namedCost{
		{"A sweep of %s trials, to its end", b.costOf(h.handcar("sweep", "--name", "grid", "--param", fmt.Sprint("x=1..", trials), "--minimize", "loss", "--", "echo", "loss={x}"))},
		{"`sweep rank` of %s trials", timeOf(h.handcar("sweep", "rank", "grid"))},
	}
}

func growWaiters(_ *bench, h home, waiters int) []namedCost {
	run(h.handcar("run", "-d", "--name", "awaited", "--suspend", "--", "true"))
	var group errgroup.Group
	for range waiters {
		cmd := h.handcar("wait", "awaited")
		check(cmd.Start())
		group.Go(cmd.Wait)
	}
	time.Sleep(time.Second) // for them to begin waiting
	start := time.Now()
	run(h.handcar("resume", "awaited"))
	check(group.Wait())
	return []namedCost{{"A job awaited by %s commands, until the last returns", cost{took: time.Since(start)}}}
}
