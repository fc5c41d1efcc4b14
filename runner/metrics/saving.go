package metrics

import (
	"maps"
	"slices"
	"strings"
	"time"

	"handcar/runner/metrics/printed"
	"handcar/store"
)

// Files are read on a timer: a watch would slow each of the job's writes. Points reach the database
// about once a second, since every save wakes all who watch.
const (
	busyReading  = 100 * time.Millisecond
	idleReading  = time.Second
	savingPoints = time.Second
	savingUsage  = 10 * time.Second
	// A search for loggers' files is followed by a pause restFactor times as long, and a look at them by
	// restPerFile for each. So however many files there are, this takes about a hundredth of one core.
	restFactor, longestRest, restPerFile = 100, 20 * time.Second, 500 * time.Microsecond
)

// Follow reads and saves in the background until Finish. It calls tick about once a second, which must not block.
func (c *Collector) Follow(tick func()) {
	c.stop, c.stopped = make(chan struct{}), make(chan struct{})
	go func() {
		defer close(c.stopped)
		ticked := time.Now()
		var nextSearch, nextLook time.Time
		for pause := busyReading; ; pause = min(2*pause, idleReading) {
			select {
			case <-time.After(pause):
			case <-c.full:
				_ = c.save(false) // what is not saved is tried again at the next turn, here and below
			case <-c.stop:
				return
			}
			if changed, _ := c.readLines(false); changed {
				pause = busyReading / 2
			}
			if time.Since(ticked) < savingPoints {
				continue
			}
			if ticked = time.Now(); ticked.After(nextSearch) {
				c.findLoggerFiles()
				nextSearch = ticked.Add(min(restFactor*time.Since(ticked), longestRest))
			}
			if ticked.After(nextLook) {
				_ = c.readLoggers(false)
				nextLook = ticked.Add(time.Duration(len(c.loggers.open)) * restPerFile)
			}
			_ = c.save(time.Since(c.savedAt) >= savingUsage)
			tick()
		}
	}()
}

// Finish reads every file to its end, and saves all. The job's processes and output must have ended.
func (c *Collector) Finish() error {
	if c.stop != nil {
		close(c.stop)
		<-c.stopped
	}
	if _, err := c.readLines(true); err != nil {
		return err
	}
	c.loggers.ended = true
	c.findLoggerFiles()
	if err := c.readLoggers(true); err != nil {
		return err
	}
	if err := c.doubtSharedFiles(); err != nil {
		return err
	}
	c.mutex.Lock()
	c.fresh, c.report.ExpectedEnd = c.fresh || c.report.ExpectedEnd != 0, 0
	c.mutex.Unlock()
	if err := c.save(true); err != nil || !c.needsSettling() {
		return err
	}
	if err := c.settle(); err != nil {
		return err
	}
	return c.save(true)
}

// drain reads until there is no more, and saves whenever memory holds enough. If that fails, the rest stays in its file.
func (c *Collector) drain(read func() (more bool)) error {
	for more := true; more; more = read() {
		c.mutex.Lock()
		full := c.unsavedCount >= saveAt
		c.mutex.Unlock()
		if !full {
			continue
		}
		if err := c.save(false); err != nil {
			return err
		}
	}
	return nil
}

func (c *Collector) readLines(final bool) (changed bool, err error) {
	for _, file := range c.files {
		grew, err := file.read(final)
		if changed = changed || grew; err != nil {
			return changed, err
		}
	}
	return changed, nil
}

func (c *Collector) readLoggers(final bool) error {
	for _, file := range c.loggers.open {
		if err := c.drain(func() bool { return file.read(file, final) }); err != nil {
			return err
		}
	}
	return nil
}

// save writes all that is new in one transaction, with how far the files of lines have been read. So
// after any crash each line is read exactly once. withUsage makes usage samples worth a transaction.
func (c *Collector) save(withUsage bool) error {
	findings := c.picker.Findings()
	c.mutex.Lock()
	doubts, units := c.doubts(findings), c.units(findings)
	recordChanges := c.fresh || !maps.Equal(doubts, c.report.Doubts) || !maps.Equal(units, c.report.Units)
	if !recordChanges && (!withUsage || len(c.usage) == 0) {
		c.mutex.Unlock()
		return nil
	}
	c.queueUnsaved()
	c.report.Doubts, c.report.Units, c.report.Hyperparameters = doubts, units, c.hyperparameters.over(c.config.Job.Hyperparameters)
	changes, count, report := slices.Clone(c.changes), c.unsavedCount, c.report
	report.Read, c.fresh = maps.Clone(report.Read), false
	c.mutex.Unlock()

	err := c.config.Update(func(tx *store.Tx, job *store.Job) error {
		for _, change := range changes {
			if err := change(tx, *job); err != nil {
				return err
			}
		}
		if !recordChanges { // samples alone wake no one
			return nil
		}
		job.Reported = report
		return saveLastValues(tx, job)
	})

	if err != nil && !recordChanges {
		return nil // the samples wait for the next save, and no job fails for want of them
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.fresh = c.fresh || err != nil; err == nil {
		c.changes, c.unsavedCount, c.savedAt = slices.Clone(c.changes[len(changes):]), c.unsavedCount-count, time.Now()
	}
	return err
}

// units returns those of the printed metrics, by name. It needs the mutex.
func (c *Collector) units(findings []printed.Finding) map[string]string {
	units := map[string]string{}
	maps.Copy(units, c.config.Job.Units)
	for _, f := range findings {
		if f.Unit != "" && c.isPrinted(f.Name) {
			units[f.Name] = c.config.Credentials.Mask(f.Unit)
		} else if f.Seen {
			delete(units, f.Name)
		}
	}
	return units
}

// saveLastValues brings the record's metrics up to date with the points, and saves it.
func saveLastValues(tx *store.Tx, job *store.Job) error {
	metrics, err := tx.Metrics(*job)
	if err != nil {
		return err
	}
	job.Metrics = map[string]store.Value{}
	for _, m := range metrics {
		if !strings.HasPrefix(m.Name, store.SystemPrefix) {
			job.Metrics[m.Name] = m.Last
		}
	}
	return tx.Save(*job)
}

// queueUnsaved moves points, samples and images into the list of changes. It needs the mutex.
func (c *Collector) queueUnsaved() {
	histories, images := c.usage, c.images
	c.usage, c.images = nil, nil
	for _, m := range c.metrics {
		for _, s := range m.series {
			if len(s.unsaved) > 0 {
				histories, s.unsaved = append(histories, store.History{Name: s.name, Points: s.unsaved, Source: s.from}), nil
			}
		}
	}
	if len(histories)+len(images) == 0 {
		return
	}
	c.changes = append(c.changes, func(tx *store.Tx, job store.Job) error {
		if err := tx.AddPoints(job, histories); err != nil {
			return err
		}
		return tx.AddImages(job, images)
	})
}
