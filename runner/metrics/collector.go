// Package metrics gathers what a job reports of itself: Kubeflow's status posts, JSON lines in a
// file, and values picked out of its output. Nothing that a job reports can fail it; what cannot be
// read is counted, for the record.
package metrics

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"

	"handcar/store"
)

// Limits that keep a record small, far above real use.
const (
	maxNames      = 1000
	maxNameLength = 200
	maxLineLength = 1 << 20
	maxRemaining  = 10 * 365 * 24 * time.Hour
)

// noStep stands for a step that the job did not give. The point then follows its metric's last.
const noStep = math.MinInt64

// Collector is safe for concurrent use.
type Collector struct {
	mutex  sync.Mutex
	series map[string]*series
	report store.Reported
	// fresh is set when there is something that Take has not yet returned.
	fresh   bool
	pickers []*picker
	// pace is the progress that an estimate of the end starts from. It is unused once the job gives its own.
	pace struct {
		percent float64
		at      store.Time
		unused  bool
	}
	// postsRepeat is set once the poster is known to send old values along with new ones.
	postsRepeat bool
	rewritten   bool
	// bad counts what could not be read, and firstBad describes the first of it.
	bad      int
	firstBad string
}

type series struct {
	last    store.Point
	pending []store.Point
	// reported is set once a value has come by file or post. Printed ones would then repeat those, rounded.
	reported bool
	// printedFor is set while all that is kept was printed in this attempt, and so may be replaced.
	printedFor *picker
	replaces   bool
}

// Continue returns a collector that carries on from what is stored of the job. It picks the given
// metrics, each NAME or NAME=REGEX, out of the output.
func Continue(r store.Reader, job store.Job, picks []string) (*Collector, error) {
	c := &Collector{series: map[string]*series{}, report: store.Reported{Read: map[string]store.Cursor{}}}
	maps.Copy(c.report.Read, job.Read)
	for _, pick := range picks {
		c.pickers = append(c.pickers, newPicker(pick))
	}
	if len(job.Metrics) == 0 {
		return c, nil
	}
	return c, r.EachRun(job, func(run store.History) error {
		reported := slices.Contains(job.NotPicked, run.Name)
		c.series[run.Name] = &series{last: run.Points[len(run.Points)-1], reported: reported}
		return nil
	}, slices.Collect(maps.Keys(job.Metrics))...)
}

// reading is one of the numbers that were reported together.
type reading struct {
	name  []byte
	value float64
}

// addAll records readings, of which some names are no metrics. It needs the mutex.
func (c *Collector) addAll(readings []reading, now store.Time) {
	point := store.Point{Step: noStep, Time: now}
	if i := slices.IndexFunc(readings, func(r reading) bool { return string(r.name) == "step" && math.Abs(r.value) < 1<<62 }); i >= 0 {
		point.Step = int64(readings[i].value)
		readings = slices.Delete(readings, i, i+1)
	}
	for _, r := range readings {
		switch point.Value = store.Value(r.value); {
		case string(r.name) == "progress" && r.value >= 0 && r.value <= 100:
			c.setProgress(r.value, now)
		case string(r.name) == "remaining_seconds" && r.value >= 0:
			c.setEnd(r.value, now)
			c.pace.unused = true
		default:
			if s := c.seriesOf(r.name); s != nil {
				if s.printedFor != nil {
					*s = series{replaces: true}
				}
				s.reported, s.printedFor = true, nil
				c.add(s, point)
			}
		}
	}
}

func (c *Collector) setProgress(percent float64, now store.Time) {
	c.report.Progress, c.fresh = new(int(percent)), true
	switch pace := &c.pace; {
	case pace.unused:
	case pace.at == 0 || percent < pace.percent:
		pace.percent, pace.at, c.report.ExpectedEnd = percent, now, 0
	case percent > pace.percent:
		c.setEnd(now.Time().Sub(pace.at.Time()).Seconds()*(100-percent)/(percent-pace.percent), now)
	}
}

func (c *Collector) setEnd(seconds float64, now store.Time) {
	c.report.ExpectedEnd, c.fresh = now.Add(time.Duration(min(seconds, maxRemaining.Seconds())*float64(time.Second))), true
}

// add needs the mutex.
func (c *Collector) add(s *series, point store.Point) {
	if point.Step == noStep {
		point.Step = s.last.Step + 1
	}
	s.last, s.pending, c.fresh = point, append(s.pending, point), true
}

// seriesOf needs the mutex, and returns nil past the limits.
func (c *Collector) seriesOf(given []byte) *series {
	if s := c.series[string(given)]; s != nil {
		return s
	}
	name := strings.ToValidUTF8(string(given), "\uFFFD")
	if strings.HasPrefix(name, store.SystemPrefix) {
		name = "job/" + name
	}
	if c.series[name] == nil {
		if len(c.series) >= maxNames || name == "" || len(name) > maxNameLength {
			c.reject("a job may have up to %d metrics, with names of 1 to %d bytes", maxNames, maxNameLength)
			return nil
		}
		c.series[name] = &series{}
	}
	return c.series[name]
}

// reject needs the mutex. Its callers quote no part of a line, which could be half of a credential.
func (c *Collector) reject(format string, args ...any) {
	if c.bad++; c.bad == 1 {
		c.firstBad = fmt.Sprintf(format, args...)
	}
}

// Take returns the points that have come since the last call, and how the job stands with them.
func (c *Collector) Take() (points []store.History, report store.Reported, fresh bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.fresh {
		return nil, report, false
	}
	report, c.fresh = c.report, false
	report.Read, report.Metrics = maps.Clone(report.Read), make(map[string]store.Value, len(c.series))
	for _, p := range c.pickers {
		if s := c.series[string(p.name)]; s != nil && s.reported {
			report.NotPicked = append(report.NotPicked, string(p.name))
		}
	}
	for name, s := range c.series {
		if report.Metrics[name] = s.last.Value; len(s.pending) > 0 {
			points = append(points, store.History{Name: name, Points: s.pending, Replaces: s.replaces})
			s.pending, s.replaces = make([]store.Point, 0, len(s.pending)*5/4), false
		}
	}
	return points, report, true
}

// Complaints says what the job reported in vain, and which metrics it never reported.
func (c *Collector) Complaints() (complaints []string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.bad > 0 {
		complaints = append(complaints, fmt.Sprintf("%s could not be read; the first: %s", english.Plural(c.bad, "line of metrics", "lines of metrics"), c.firstBad))
	}
	if c.rewritten {
		complaints = append(complaints, `$HANDCAR_METRICS was written over, so values before the last may be missing; open it with "a" to keep them all`)
	}
	for _, p := range c.pickers {
		if p.place == math.MaxInt && c.series[string(p.name)] == nil {
			complaints = append(complaints, fmt.Sprintf("the metric %q never matched the job's output", p.name))
		}
	}
	return complaints
}
