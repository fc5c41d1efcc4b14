// Package metrics gathers what a job reports of itself: the files of its loggers (see formats), JSON
// lines, Kubeflow's status posts, and values picked out of its output. Nothing that a job reports can
// fail it; what cannot be read becomes a notice.
//
// A supervisor makes one Collector for an attempt, calls Follow before the job runs, and Finish once its
// processes have gone. The collector saves points by itself, and reads no faster than it can save them.
package metrics

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"handcar/runner/metrics/printed"
	"handcar/runner/metrics/source"
	"handcar/spec/secret"
	"handcar/store"
)

// Limits that keep a record small, far above real use.
const (
	maxNames      = 1000
	maxNameLength = 200
	maxLineLength = 1 << 20
	maxRemaining  = 10 * 365 * 24 * time.Hour
)

// Config says where one attempt of a job reports.
type Config struct {
	Job store.Job
	// Picks are the metrics to pick out of the output, each NAME or NAME=REGEX.
	Picks []string
	// Lines are files of JSON lines, which need not exist.
	Lines []string
	// Folders are searched for loggers' files that were written after Start.
	Folders []Folder
	Start   Start
	// End is set if a later attempt has begun already.
	End *End
	// Announcements returns the file in which a job lists more of its loggers' files, a path to a line. It need not exist.
	Announcements func(store.JobDir) string
	// LogStart is where the attempt begins in the first node's log.
	LogStart int64
	// PrintedAt is the time of printed values, where that is not the present.
	PrintedAt store.Time
	// Credentials are kept out of the record.
	Credentials secret.Masker
	// Update runs change in a transaction, with the job's record as it is there.
	Update func(change func(*store.Tx, *store.Job) error) error
}

// Start is when an attempt's training began, by this machine's clock and by that of its files, which
// is coarser and may be a server's.
type Start struct {
	Time     store.Time
	FileTime time.Time
}

// End is where an attempt's reports give way to those of the next.
type End struct {
	FileTime time.Time
	// Sizes are those that the files of lines had then, by path.
	Sizes map[string]int64
}

// Collector is safe for concurrent use.
type Collector struct {
	config Config
	reader store.Reader
	picker *printed.Picker
	// These are for the one goroutine that reads and saves.
	files         []*linesFile
	loggers       loggerFiles
	stop, stopped chan struct{}
	savedAt       time.Time
	// warnings is for the one goroutine that calls Notices.
	warnings map[string]string

	mutex sync.Mutex
	seriesTable
	hyperparameters hyperparameters
	images          []store.Image
	imageCount      int
	report          store.Reported
	// usage is saved along with anything else, but by itself only now and then.
	usage []store.History
	// fresh is set when there is something that has not been saved. full asks for a save at once.
	fresh bool
	full  chan struct{}
	// pace is the progress that an estimate of the end starts from. It is unused once the job gives its own.
	pace struct {
		percent float64
		at      store.Time
		unused  bool
	}
	// postsRepeat is set once the poster is known to send old values along with new ones.
	postsRepeat bool
	// relayTo is the file that takes the posts of a Relay.
	relayTo string
	complaints
}

// New returns a collector that carries on from what is stored of the job.
func New(r store.Reader, config Config) (*Collector, error) {
	c := &Collector{config: config, reader: r, full: make(chan struct{}, 1), report: config.Job.Reported, savedAt: time.Now(), warnings: map[string]string{}}
	c.report.ExpectedEnd, c.report.Read = 0, map[string]store.Cursor{}
	maps.Copy(c.report.Read, config.Job.Read)
	if config.LogStart > 0 {
		c.report.LogStarts, c.fresh = map[int]int64{config.Job.Attempt: config.LogStart}, true
		maps.Copy(c.report.LogStarts, config.Job.LogStarts)
	}
	if config.Announcements != nil {
		c.loggers.announced.list.Path = config.Announcements(r.Home.Job(config.Job.ID))
	}
	c.picker = printed.New(config.Picks, printedSink{c})
	for _, path := range config.Lines {
		c.files = append(c.files, c.followLines(path))
	}
	if err := c.loadStored(); err != nil {
		return nil, err
	}
	return c, nil
}

// Scanner returns a writer for the output of the job's process of this rank. columns gives its terminal's width.
func (c *Collector) Scanner(rank int, columns func() int) *printed.Scanner {
	return c.picker.Scanner(rank, columns)
}

// AddUsage takes samples of what the job uses.
func (c *Collector) AddUsage(samples []store.History) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.usage = append(c.usage, samples...)
}

// printedSink takes what is picked from the output.
type printedSink struct{ *Collector }

func (c printedSink) Add(run, name string, point store.Point) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	point.Time = c.config.PrintedAt
	c.add(fromOutput, source.Run{ID: run, Path: run}, []byte(name), point)
}

func (c printedSink) Drop(name string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if m := c.metrics[metricName([]byte(name))]; m != nil && m.precedence == printedValues {
		c.dropAll(m)
	}
}

// reading is one of the numbers that were reported together.
type reading struct {
	name  []byte
	value float64
}

// addReadings records what a JSON line or a post holds, of which some names are no metrics. It needs the mutex.
func (c *Collector) addReadings(run string, readings []reading, now store.Time) {
	point := store.Point{Step: source.NoStep, Time: now}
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
			c.add(fromJob, source.Run{ID: run, Path: run}, r.name, point)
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

// reject counts a line that could not be read. It needs the mutex. Its callers quote no part of the
// line, which could be half of a credential.
func (c *Collector) reject(format string, args ...any) {
	if c.badLines++; c.badLines == 1 {
		c.firstBadLine = fmt.Sprintf(format, args...)
	}
}
