package commands

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"handcar/runner"
	"handcar/runner/terminal"
	"handcar/spec"
	"handcar/store"
)

const (
	barRefresh = 100 * time.Millisecond
	// A step that is over by barDelay, such as a cached fetch, gets no bar.
	barDelay = 200 * time.Millisecond
	// rateWindow is how far back the speed of a download is measured.
	rateWindow = 5 * time.Second
)

// preparationBars shows a line for each step that is preparing the job, when there is a terminal.
//
// The cursor rests on a blank line above the bars. So whatever else reaches the terminal, such as the
// remark after a Ctrl-C, lands there, and is never erased with them.
type preparationBars struct {
	ios     *streams
	ctx     context.Context
	backend runner.Backend
	job     spec.ID

	mutex   sync.Mutex
	running []store.Step
	// redraw is set while any step runs, and drawn while bars are on the screen.
	redraw *time.Timer
	drawn  bool
	recent map[string][]fetchedBy
}

type fetchedBy struct {
	time  time.Time
	bytes int64
}

func (p *preparationBars) update(job store.Job) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.running = nil
	for _, step := range job.Steps {
		if job.Status == store.Preparing && step.Status == store.StepRunning {
			p.running = append(p.running, step)
		}
	}
	if len(p.running) == 0 {
		p.paint("")
	} else if p.redraw == nil && isTerminal(p.ios.stderr) {
		p.redraw, p.recent = time.AfterFunc(barDelay, p.draw), map[string][]fetchedBy{}
	}
}

func (p *preparationBars) close() { p.update(store.Job{}) }

// remark prints above the bars.
func (p *preparationBars) remark(format string, args ...any) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.paint("")
	p.ios.remark(format, args...)
}

func (p *preparationBars) draw() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.running) == 0 {
		p.redraw = nil
		return
	}
	p.redraw.Reset(barRefresh)
	// In the background, the screen is the shell's.
	if !terminal.InForeground(p.ios.stderr) {
		p.drawn = false
		return
	}
	t := newTable()
	for _, step := range p.running {
		t.add(step.Name, p.describe(step))
	}
	var lines strings.Builder
	t.write(&lines, tableStyle{width: widthOf(p.ios.stderr)})
	p.paint(lines.String())
}

// paint replaces the bars with these lines, in one write.
func (p *preparationBars) paint(lines string) {
	const eraseBelow, upBy = "\x1b[J", "\r\x1b[%dA"
	if lines != "" {
		fmt.Fprintf(p.ios.stderr, eraseBelow+"\n%s"+upBy, strings.TrimSuffix(lines, "\n"), strings.Count(lines, "\n"))
	} else if p.drawn {
		fmt.Fprint(p.ios.stderr, eraseBelow)
	}
	p.drawn = lines != ""
}

// describe shows a step's bytes while some are missing, and otherwise the last thing that it said.
func (p *preparationBars) describe(step store.Step) string {
	const width = 16
	fetched, _ := p.backend.FetchProgress(p.ctx, p.job, step.Name)
	left := fetched.TotalBytes - fetched.Bytes
	if left <= 0 {
		return listed(span(step.StartedAt, 0), when(fetched.Bytes > 0, size(fetched.Bytes)),
			strings.TrimSpace(strings.Join(runner.LastLines(p.ctx, p.backend, p.job, step.Name, 1), "")))
	}
	filled := int(width * fetched.Bytes / fetched.TotalBytes)
	text := fmt.Sprintf("[%-*s] %s of %s", width, strings.Repeat("=", filled)+">", size(fetched.Bytes), size(fetched.TotalBytes))
	if rate := p.rate(step.Name, fetched.Bytes); rate > 0 {
		text += fmt.Sprintf(", %s/s, %s left", size(rate), brief(time.Duration(1+left/rate)*time.Second))
	}
	return listed(text, when(fetched.TotalFiles > 1, fmt.Sprintf("%d of %d files", fetched.Files, fetched.TotalFiles)))
}

// rate is in bytes a second, and 0 until there is enough to go by.
func (p *preparationBars) rate(step string, bytes int64) int64 {
	recent := append(p.recent[step], fetchedBy{time.Now(), bytes})
	for time.Since(recent[0].time) > rateWindow && len(recent) > 1 {
		recent = recent[1:]
	}
	p.recent[step] = recent
	if elapsed := time.Since(recent[0].time); elapsed > time.Second/2 {
		return int64(float64(bytes-recent[0].bytes) / elapsed.Seconds())
	}
	return 0
}
