package commands

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"handcar/runner/attempt"
	"handcar/runner/logs"
	"handcar/spec"
	"handcar/store"
)

const (
	barRefresh = 100 * time.Millisecond
	// A step that is over by barDelay, such as a cached fetch, gets no bar.
	barDelay = 200 * time.Millisecond
)

// preparationBars shows a line for each step that is preparing the job, when there is a terminal.
type preparationBars struct {
	dir      store.JobDir
	progress *mpb.Progress
	// stop ends the bar of each step that has one.
	stop map[string]context.CancelFunc
}

func (p *preparationBars) update(job store.Job) {
	if job.Status != store.Preparing || !isTerminal(os.Stderr) {
		p.close()
		return
	}
	for _, step := range job.Steps {
		stop, shown := p.stop[step.Name]
		switch running := step.Status == store.StepRunning; {
		case shown && !running:
			stop()
		case !shown && running:
			if p.progress == nil {
				p.progress = mpb.New(mpb.WithOutput(os.Stderr), mpb.WithRefreshRate(barRefresh))
				p.stop = map[string]context.CancelFunc{}
			}
			p.stop[step.Name] = p.show(step.Name)
		}
	}
}

// show returns a function that returns once the bar is gone.
func (p *preparationBars) show(step string) context.CancelFunc {
	ctx, cancel := context.WithCancel(context.Background())
	gone, progress := make(chan struct{}), p.progress
	go func() {
		defer close(gone)
		var bar *mpb.Bar
		for pause := barDelay; ; pause = barRefresh {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				if bar != nil {
					bar.Abort(true)
				}
				return
			}
			if bar == nil {
				bar = p.newBar(progress, step)
			}
			if fetched, known := attempt.FetchProgress(p.dir, step); known {
				bar.SetTotal(fetched.TotalBytes, false)
				bar.SetCurrent(fetched.Bytes)
			}
		}
	}()
	return func() { cancel(); <-gone }
}

func (p *preparationBars) newBar(progress *mpb.Progress, step string) *mpb.Bar {
	name := mpb.PrependDecorators(decor.Name(step, decor.WC{W: len(spec.StepDataset) + 1, C: decor.DindentRight}))
	status := mpb.AppendDecorators(decor.Any(func(decor.Statistics) string {
		if fetched, known := attempt.FetchProgress(p.dir, step); known && fetched.TotalFiles > 0 {
			return fmt.Sprintf("%s of %s, %d of %d files", size(fetched.Bytes), size(fetched.TotalBytes), fetched.Files, fetched.TotalFiles)
		}
		return strings.TrimSpace(strings.Join(logs.LastLines(p.dir.Log(step), 1), ""))
	}))
	if step == spec.StepVenv {
		return progress.AddSpinner(0, name, status, mpb.BarWidth(1))
	}
	return progress.AddBar(0, name, status, mpb.BarWidth(26))
}

// remark prints above the bars.
func (p *preparationBars) remark(format string, args ...any) {
	if p.progress == nil {
		remark(format, args...)
		return
	}
	fmt.Fprintf(p.progress, "handcar: "+format+"\n", args...)
}

func (p *preparationBars) close() {
	if p.progress == nil {
		return
	}
	for _, stop := range p.stop {
		stop()
	}
	p.progress.Wait()
	p.progress, p.stop = nil, nil
}
