package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/load"

	"handcar/runner/proc"
)

const seconds = "s"

// figure is a measurement, of which less is better.
type figure struct {
	value float64
	unit  string
	runs  int
}

func (f figure) String() string {
	value, unit := f.value, f.unit
	if unit == seconds && value < 1 {
		value, unit = value*1000, "ms"
	}
	if f.runs == 0 {
		return rounded(value) + " " + unit
	}
	return fmt.Sprintf("%s %s (%d)", rounded(value), unit, f.runs)
}

// rounded gives three significant digits, and no exponent.
func rounded(value float64) string {
	return humanize.Commaf(must(strconv.ParseFloat(fmt.Sprintf("%.3g", value), 64)))
}

// target bounds Handcar's figure by the other's. The zero value asks for nothing.
type target struct{ faster, within float64 }

// level allows for the noise between two equal figures.
const level = 1.1

// comparison is one line of the table.
type comparison struct {
	work   string
	ours   figure
	other  string
	theirs figure
	target target
}

func (c comparison) verdict() (ratio, goal, met string) {
	share := c.ours.value / c.theirs.value
	ratio = rounded(share) + "x as much"
	if c.target.faster > 0 || c.target.within == 0 && share < 1 {
		ratio = rounded(1/share) + "x as fast"
	}
	yesNo := map[bool]string{true: "yes", false: "**no**"}
	switch {
	case c.target.faster > 0:
		goal, met = fmt.Sprintf("at least %gx", c.target.faster), yesNo[1/share >= c.target.faster]
	case c.target.within > 0:
		goal, met = fmt.Sprintf("at most %gx", c.target.within), yesNo[share <= c.target.within]
	}
	return ratio, goal, met
}

func printTable(table []comparison) {
	fmt.Print("\n| Work | Handcar (runs) | Beside | Its figure (runs) | Ratio | Target | Met |\n|---|---|---|---|---|---|---|\n")
	previous := ""
	for _, c := range table {
		work, ours := c.work, c.ours.String()
		if work == previous {
			work = ""
		}
		previous = c.work
		ratio, goal, met := c.verdict()
		fmt.Printf("| %s | %s | %s | %s | %s | %s | %s |\n", work, ours, c.other, c.theirs, ratio, goal, met)
	}
}

const pythonVersions = `
import platform
from importlib.metadata import version
print("Python", platform.python_version(), end="")
for name in "kubeflow", "uv", "huggingface_hub", "tensorboard":
    print(",", name, version(name), end="")
`

func (b *bench) describeMachine() string {
	file := must(os.Create(b.path("synced")))
	defer file.Close()
	var syncs []time.Duration
	for range 101 {
		must(file.Write(make([]byte, 4096)))
		start := time.Now()
		check(file.Sync())
		syncs = append(syncs, time.Since(start))
	}
	answer := func(program string, args ...string) string {
		return strings.TrimSpace(string(output(b.command(program, args...))))
	}
	text := fmt.Sprintf("%d cores of %s, %s of memory, %s/%s, %s. A 4 KiB append's fsync: %s. Load average at the start: %.1f.\n%s, %s.",
		runtime.NumCPU(), must(cpu.Info())[0].ModelName, humanize.IBytes(uint64(must(proc.HostMemory()))), runtime.GOOS, runtime.GOARCH,
		answer("findmnt", "--noheadings", "--first-only", "--output", "FSTYPE", "--target", b.root), median(syncs), must(load.Avg()).Load1,
		answer(b.peer("python"), "-c", pythonVersions), answer(b.peer("pueue"), "--version"))
	if b.quick {
		text += "\nThis is a quick run, on small inputs: its figures are no results."
	}
	return text
}
