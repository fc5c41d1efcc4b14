package metrics

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"handcar/runner/metrics/source"
	"handcar/store"
)

// Sources of points besides loggers, which go by their own names.
const (
	fromOutput = "output"
	// fromJob is JSON lines and status posts.
	fromJob = "reported"
)

// precedence decides between sources that give the same name: the higher takes the place of the lower.
type precedence int

const (
	printedValues precedence = iota // they are rounded
	summaryValues
	loggedValues
	reportedValues // they were addressed to Handcar
)

func precedenceOf(from string, run source.Run) precedence {
	switch {
	case from == fromOutput:
		return printedValues
	case from == fromJob:
		return reportedValues
	case run.Summary:
		return summaryValues
	}
	return loggedValues
}

// metric is all that an attempt has reported under one name: a series for each run that did.
type metric struct {
	name       string
	precedence precedence
	series     []*series
	byRun      map[runKey]*series
	// wasSplit is set if an earlier attempt had several series of it.
	wasSplit bool
	// mixedWith names another job that wrote to the file which the metric came from.
	mixedWith string
}

type runKey struct{ from, id string }

// series is one curve.
type series struct {
	// name is what it is stored under.
	name string
	from string
	run  source.Run
	// pending is set for a second logger's series, until settle has seen whether it is a copy.
	pending     bool
	count       int
	first, last store.Point
	unsaved     []store.Point
}

// storedMetric is what the database held of a name when the collector began.
type storedMetric struct {
	last store.Point
	from string
}

// seriesTable needs the collector's mutex.
type seriesTable struct {
	metrics map[string]*metric
	byName  map[string]*series
	stored  map[string]storedMetric
	// pendingCount is how many pending series there have been.
	pendingCount int
	// changes are for the database, in order. The series' unsaved points come after them.
	changes []change
	// unsavedCount counts the points that are only in memory.
	unsavedCount int
}

type change func(*store.Tx, store.Job) error

// Reading pauses at saveAt unsaved points. Output and posts cannot wait, and are dropped from dropAt.
const saveAt, dropAt = 100_000, 2_000_000

func (c *Collector) loadStored() error {
	c.metrics, c.byName, c.stored = map[string]*metric{}, map[string]*series{}, map[string]storedMetric{}
	job := c.config.Job
	if len(job.Metrics) == 0 {
		return nil
	}
	metrics, err := c.reader.Metrics(job)
	if err != nil {
		return err
	}
	for _, m := range metrics {
		c.stored[m.Name] = storedMetric{from: m.Source}
	}
	return c.reader.EachRun(job, func(run store.History) error {
		c.stored[run.Name] = storedMetric{run.Points[len(run.Points)-1], c.stored[run.Name].from}
		return nil
	})
}

func (c *Collector) attempt() int32 { return int32(c.config.Job.Attempt) }

// add records a point of the metric that the job calls name.
func (c *Collector) add(from string, run source.Run, name []byte, point store.Point) {
	m := c.metrics[string(name)]
	if m == nil {
		if m = c.findMetric(name); m == nil {
			return
		}
	}
	switch precedence := precedenceOf(from, run); {
	case precedence < m.precedence:
		return
	case precedence > m.precedence:
		c.dropAll(m)
		m.precedence = precedence
	}
	if c.unsavedCount >= dropAt {
		c.dropped++
		return
	}
	s := m.byRun[runKey{from, run.ID}]
	if s == nil {
		if s = c.findSeries(m, from, run, point); s == nil {
			return
		}
		m.byRun[runKey{from, run.ID}] = s
	}
	c.append(s, point)
}

func (c *Collector) append(s *series, point store.Point) {
	if point.Attempt = c.attempt(); point.Time == 0 {
		point.Time = store.Now()
	}
	if point.Step == source.NoStep {
		if s.count == 0 {
			s.last = c.stored[s.name].last
			point.StartsOver = s.last.Attempt != point.Attempt && point.Attempt > 1
		}
		point.Step = s.last.Step + 1
	}
	if s.count++; s.count == 1 {
		s.first = point
	}
	s.last, s.unsaved, c.fresh = point, append(s.unsaved, point), true
	if c.unsavedCount++; c.unsavedCount == saveAt {
		select {
		case c.full <- struct{}{}:
		default:
		}
	}
}

// metricName keeps the job's names apart from Handcar's own.
func metricName(given []byte) string {
	name := strings.ToValidUTF8(string(given), "\uFFFD")
	if strings.HasPrefix(name, store.SystemPrefix) {
		return "job/" + name
	}
	return name
}

// findMetric returns nil past the limits.
func (c *Collector) findMetric(given []byte) *metric {
	name := metricName(given)
	if m := c.metrics[name]; m != nil {
		return m
	}
	if name == "" || len(name) > maxNameLength || !c.hasRoomFor(name) {
		c.overLimit++
		return nil
	}
	m := &metric{name: name, byRun: map[runKey]*series{}}
	if stored, found := c.stored[name]; found && stored.last.Attempt == c.attempt() {
		m.precedence = precedenceOf(stored.from, source.Run{})
	}
	if c.config.Job.Doubts[name] != "" {
		m.wasSplit = slices.ContainsFunc(slices.Collect(maps.Keys(c.stored)), func(other string) bool { return strings.HasSuffix(other, "/"+name) })
	}
	c.metrics[name] = m
	return m
}

// hasRoomFor always holds for a metric that was asked for, such as a sweep's objective.
func (c *Collector) hasRoomFor(name string) bool {
	limit := maxNames
	if _, known := c.stored[name]; known || c.picker.Picks(name) {
		limit *= 2
	}
	return max(len(c.byName), len(c.stored)) < limit
}

// findSeries returns the series that a run's first point goes to, or nil past the limits.
func (c *Collector) findSeries(m *metric, from string, run source.Run, first store.Point) *series {
	for _, s := range slices.Backward(m.series) {
		if s.isCarriedOnBy(from, run, first) {
			return s
		}
	}
	s := &series{from: from, run: run, pending: len(m.series) > 0 && m.series[0].from != from}
	if s.pending && c.pendingCount >= 3*maxNames || !s.pending && !c.hasRoomFor(m.name) {
		c.overLimit++
		return nil
	}
	if m.series = append(m.series, s); s.pending {
		c.pendingCount++
		s.name = fmt.Sprint(store.PendingPrefix, c.pendingCount)
	} else {
		c.nameSeries(m)
	}
	return s
}

// isCarriedOnBy reports whether run is the series' own, opened again: it came later, and goes on from the last step.
func (s *series) isCarriedOnBy(from string, run source.Run, first store.Point) bool {
	if from != s.from || run.Path != s.run.Path || run.Opened == 0 || run.Opened < s.last.Time {
		return false
	}
	// Two runs that each log one value give it the same step.
	return first.Step > s.last.Step || first.Step == s.last.Step && (s.first.Step < s.last.Step || first.Value == s.last.Value)
}

// shown returns the series that are not pending.
func (m *metric) shown() []*series {
	return slices.DeleteFunc(slices.Clone(m.series), func(s *series) bool { return s.pending })
}

// nameSeries gives a metric's only series its name, and each of several RUN/name.
func (c *Collector) nameSeries(m *metric) {
	shown := m.shown()
	names := []string{m.name}
	if len(shown) > 1 || m.wasSplit && shown[0].run.Path != "" {
		names = runLabels(c.config.Job, shown)
		for i := range names {
			names[i] = metricName([]byte(c.config.Credentials.Mask(names[i]) + "/" + m.name))
		}
	}
	for i, s := range shown {
		name := names[i]
		for n := 2; c.byName[name] != nil && c.byName[name] != s; n++ {
			name = fmt.Sprintf("%s#%d", names[i], n)
		}
		if old := s.name; old != name {
			delete(c.byName, old)
			if s.name, c.byName[name] = name, s; old != "" {
				c.changes = append(c.changes, func(tx *store.Tx, job store.Job) error { return tx.RenameMetric(job, old, name) })
			}
		}
	}
}

// dropAll takes back what the attempt has reported of a metric.
func (c *Collector) dropAll(m *metric) {
	if stored, found := c.stored[m.name]; found && stored.last.Attempt == c.attempt() {
		c.drop(&series{name: m.name})
		delete(c.stored, m.name)
	}
	for _, s := range m.series {
		c.drop(s)
	}
	m.series = nil
	clear(m.byRun)
}

func (c *Collector) drop(s *series) {
	name := s.name
	delete(c.byName, name)
	c.unsavedCount, c.fresh = c.unsavedCount-len(s.unsaved), true
	c.changes = append(c.changes, func(tx *store.Tx, job store.Job) error { return tx.DropPoints(job, name, int(c.attempt())) })
}
