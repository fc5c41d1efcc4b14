package metrics

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"handcar/runner/metrics/printed"
	"handcar/spec"
)

// maxFilesNamed is how many loggers' files get a notice of their own.
const maxFilesNamed = 3

// complaints is what the job has reported in vain. It needs the collector's mutex.
type complaints struct {
	// badLines counts the lines and posts that could not be read, and firstBadLine describes the first.
	badLines     int
	firstBadLine string
	// These count values past the limit on names, values that came too fast, and loggers' files with a fault.
	overLimit, dropped, troubledFiles int
	remarks                           []string
}

func (c *Collector) remark(text string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !slices.Contains(c.remarks, text) {
		c.remarks = append(c.remarks, text)
	}
}

// isPrinted reports whether a metric has no better source than the output. It needs the mutex.
func (c *Collector) isPrinted(name string) bool {
	m := c.metrics[metricName([]byte(name))]
	return m == nil || m.precedence == printedValues
}

// doubts returns, by name, why a metric must not be ranked. It needs the mutex.
func (c *Collector) doubts(findings []printed.Finding) map[string]string {
	doubts := map[string]string{}
	maps.Copy(doubts, c.config.Job.Doubts)
	for name, m := range c.metrics {
		var names []string
		for _, s := range m.shown() {
			names = append(names, s.name)
		}
		if len(names) > 1 || len(names) == 1 && m.wasSplit && names[0] != name {
			doubts[name] = fmt.Sprintf("%q was reported by several runs, each of which has its own series: %s", name, spec.Some(names))
		} else if len(names) == 1 {
			delete(doubts, name)
		}
		for _, series := range names {
			if m.mixedWith != "" {
				doubts[series] = fmt.Sprintf("%q came from a file that job %s also logged to; give each job a folder of its own", series, m.mixedWith)
			}
		}
	}
	for _, f := range findings {
		if f.Doubt != "" && c.isPrinted(f.Name) {
			doubts[f.Name] = c.config.Credentials.Mask(f.Doubt)
		}
	}
	return doubts
}

// Notices returns what the user should know as things stand. A later call may leave out an earlier one's
// warning, if it has proved needless. ended says that the collector has finished.
func (c *Collector) Notices(ended bool) []string {
	findings := c.picker.Findings()
	c.mutex.Lock()
	notices, doubts, reported := slices.Clone(c.remarks), c.doubts(findings), slices.Collect(maps.Keys(c.byName))
	var missing []string
	for _, f := range findings {
		_, stored := c.stored[f.Name]
		switch isPrinted := c.isPrinted(f.Name); {
		case doubts[f.Name] != "" && ended:
			notices = append(notices, doubts[f.Name])
		case !isPrinted:
		case f.Lasting:
			notices = append(notices, f.Doubt)
		case !f.Seen && !stored:
			missing = append(missing, f.Name)
		case f.Remark != "" && ended:
			notices = append(notices, f.Remark)
		}
	}
	if ended {
		notices = append(notices, c.counts()...)
	}
	c.mutex.Unlock() // the picker's own is always taken first

	for _, name := range missing {
		if ended {
			hint, _ := c.picker.Hint(name, reported)
			notices = append(notices, strings.TrimSuffix(fmt.Sprintf("the metric %q never matched the job's output; %s", name, hint), "; "))
		} else if warning := c.earlyWarning(name, reported); warning != "" {
			notices = append(notices, warning)
		}
	}
	for i, notice := range notices {
		notices[i] = c.config.Credentials.Mask(notice)
	}
	return notices
}

// earlyWarning is empty until something near the missing name has been seen, and then stays the same.
func (c *Collector) earlyWarning(name string, reported []string) string {
	if c.warnings[name] == "" {
		if hint, near := c.picker.Hint(name, reported); near {
			c.warnings[name] = fmt.Sprintf("the metric %q has not matched so far; %s", name, hint)
		}
	}
	return c.warnings[name]
}

// counts needs the mutex.
func (c *Collector) counts() (notices []string) {
	say := func(holds bool, format string, args ...any) {
		if holds {
			notices = append(notices, fmt.Sprintf(format, args...))
		}
	}
	say(c.badLines > 0, "%s could not be read; the first: %s", english.Plural(c.badLines, "line of metrics", "lines of metrics"), c.firstBadLine)
	say(c.overLimit > 0, "%s left out: a job may have up to %d metrics, with names of 1 to %d bytes", english.Plural(c.overLimit, "value was", "values were"), maxNames, maxNameLength)
	say(c.dropped > 0, "%s faster than the database took them, and were left out", english.Plural(c.dropped, "value came", "values came"))
	say(c.troubledFiles > maxFilesNamed, "%d more of the loggers' files were not read whole", c.troubledFiles-maxFilesNamed)
	say(c.hyperparameters.overLimit, "some hyperparameters were left out: a job may have up to %d, with names of 1 to %d bytes", maxHyperparameters, maxNameLength)
	say(c.imageCount > maxImages, "only the first %d images are listed", maxImages)
	return notices
}
