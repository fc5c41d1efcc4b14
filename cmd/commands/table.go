package commands

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-runewidth"

	"handcar/runner/logs"
	"handcar/store"
)

// table lines up rows of text. Cells may hold users' text, which is never let through as terminal codes.
type table struct {
	rows [][]string
}

func newTable(header ...string) *table {
	t := &table{}
	if len(header) > 0 {
		t.add(header...)
	}
	return t
}

func (t *table) add(cells ...string) {
	for i, cell := range cells {
		cells[i] = logs.Printable(cell)
	}
	t.rows = append(t.rows, cells)
}

// addIf adds a row of a name and its value, unless there is no value.
func (t *table) addIf(name, value string) {
	if value != "" {
		t.add(name, value)
	}
}

// tableStyle suits a table to where it is shown.
type tableStyle struct {
	// width is where rows are cut, or 0 for nowhere.
	width  int
	colour bool
}

func (t *table) write(out io.Writer, style tableStyle) {
	widths := map[int]int{}
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], runewidth.StringWidth(cell))
		}
	}
	for _, row := range t.rows {
		var line strings.Builder
		room := cmp.Or(style.width, math.MaxInt)
		for i := 0; i < len(row) && room > 0; i++ {
			cell := runewidth.Truncate(row[i], room, "…")
			padding := strings.Repeat(" ", widths[i]+2-runewidth.StringWidth(cell))
			if code := statusColour(cell); style.colour && code != 0 {
				cell = fmt.Sprintf("\x1b[%dm%s\x1b[0m", code, cell)
			}
			line.WriteString(cell + padding)
			room -= widths[i] + 2
		}
		fmt.Fprintln(out, strings.TrimRight(line.String(), " "))
	}
}

func statusColour(cell string) int {
	const red, green, yellow, cyan = 31, 32, 33, 36
	switch store.Status(cell) {
	case store.Failed:
		return red
	case store.Complete, store.Status(store.StepSucceeded):
		return green
	case store.Stopped, store.Suspended:
		return yellow
	case store.Preparing, store.Running:
		return cyan
	}
	return 0
}

// brief words a length of time with about three significant figures.
func brief(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", max(0, d.Milliseconds()))
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
}

// span is the time from start to end, or to now while there is no end.
func span(start, end store.Time) string {
	if start == 0 {
		return "-"
	}
	if end == 0 {
		end = store.Now()
	}
	return brief(end.Time().Sub(start.Time()))
}

// ranFor leaves out a suspended job, whose clock would run on.
func ranFor(job store.Job) string {
	if !job.Status.Active() && !job.Status.Finished() {
		return "-"
	}
	return span(job.StartedAt, job.FinishedAt)
}

func clock(t store.Time) string {
	if t == 0 {
		return ""
	}
	return t.Time().Format(time.DateTime)
}

func size(bytes int64) string { return humanize.Bytes(uint64(bytes)) }
