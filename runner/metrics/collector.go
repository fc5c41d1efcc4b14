// Package metrics gathers what a job reports of itself: Kubeflow's status posts, JSON lines in a
// file, and values picked out of its output. Nothing that a job reports can fail it; what cannot be
// read is counted, for the record.
package metrics

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/dustin/go-humanize/english"

	"handcar/store"
)

// Limits that keep a record small, far above real use.
const (
	maxNames      = 1000
	maxNameLength = 200
	maxLineLength = 1 << 20
)

// noStep stands for a step that the job did not give. The point then follows its metric's last.
const noStep = -1 << 63

// Collector is safe for concurrent use.
type Collector struct {
	mutex  sync.Mutex
	series map[string]*series
	report store.Reported
	// fresh is set when there is something that Take has not yet returned.
	fresh   bool
	pickers []*picker
	// bad counts what could not be read, and firstBad describes the first of it.
	bad      int
	firstBad string
}

type series struct {
	last    store.Point
	pending []store.Point
}

// New returns a collector that picks the given metrics, each NAME or NAME=REGEX, out of the output.
// It continues from the last point of each metric of an earlier attempt.
func New(picks []string, earlier map[string]store.Point) *Collector {
	c := &Collector{series: map[string]*series{}}
	for name, last := range earlier {
		c.series[name] = &series{last: last}
	}
	for _, pick := range picks {
		c.pickers = append(c.pickers, newPicker(pick))
	}
	return c
}

// add needs the mutex.
func (c *Collector) add(name string, point store.Point) {
	s := c.series[name]
	if s == nil {
		if len(c.series) >= maxNames || len(name) > maxNameLength {
			c.reject(fmt.Sprintf("%.40q is past the limit of %d metrics with names of up to %d bytes", name, maxNames, maxNameLength))
			return
		}
		s = &series{}
		c.series[name] = s
	}
	if point.Step == noStep {
		point.Step = s.last.Step + 1
	}
	s.last, s.pending, c.fresh = point, append(s.pending, point), true
}

// reject needs the mutex.
func (c *Collector) reject(why string) {
	if c.bad++; c.bad == 1 {
		c.firstBad = why
	}
}

// Take returns the points that have come since the last call, and how the job now stands.
func (c *Collector) Take() (points []store.History, report store.Reported, fresh bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.fresh {
		return nil, report, false
	}
	report, c.fresh = c.report, false
	report.Metrics = make(map[string]store.Value, len(c.series))
	for _, name := range slices.Sorted(maps.Keys(c.series)) {
		s := c.series[name]
		if report.Metrics[name] = s.last.Value; len(s.pending) > 0 {
			points, s.pending = append(points, store.History{Name: name, Points: s.pending}), nil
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
	for _, p := range c.pickers {
		if c.series[p.name] == nil {
			complaints = append(complaints, fmt.Sprintf("the metric %q never matched the job's output", p.name))
		}
	}
	return complaints
}
