// Package source is what a reader of a logger's files implements, with the parts that readers share.
// To read another logger, write a Format and add it to the list in package metrics.
//
// A reader only reads, and never waits for the job. It holds a bounded part of a file at a time, and
// after damage goes on with what is whole.
package source

import (
	"errors"
	"math"

	"handcar/store"
)

// Format is one kind of file that a logger writes.
type Format struct {
	// Logger names the tool, such as tensorboard.
	Logger string
	// Matches reports whether the logger gives a file this path.
	Matches func(path string) bool
	// Open returns a reader that leaves out what was logged before since, when the job began.
	Open func(path string, since store.Time) Reader
	// Pooled is set if one file takes the runs of every program that logs in its folder.
	Pooled bool
	// Undated is set if nothing in the file says when it was logged.
	Undated bool
	// HasImages is set if its reader finds images.
	HasImages bool
}

// Reader follows one file.
type Reader interface {
	// Read passes on a bounded part of what is new, and reports whether there may be more. final says
	// that the writer has gone. An error completes a sentence about the file, and reading may go on after it.
	Read(to Sink, final bool) (more bool, err error)
}

// Pool is a Reader of a file that holds many runs.
type Pool interface {
	// Claim says that the job logs to this run. From then on, only claimed runs are read.
	Claim(runID string)
}

// Sink takes what readers find. It copies the names that it keeps.
type Sink interface {
	Scalar(run Run, name []byte, point store.Point)
	Hyperparameter(run Run, name, value string)
	Image(run Run, image store.Image)
}

// Run is what a logger keeps apart, such as one SummaryWriter or one wandb.init.
type Run struct {
	// ID differs between any two runs of a logger.
	ID string
	// Path is the run's folder or name. Where runs share a metric, the parts that differ name their series.
	Path string
	// Opened is set for a run that may carry on an earlier one with the same Path, as a reopened writer does.
	Opened store.Time
	// Summary marks final values, which count only for a metric that has no history.
	Summary bool
}

// NoStep stands for a step that the job did not give. The point then follows its series' last.
const NoStep = math.MinInt64

// Limits on what is read into memory.
const (
	ChunkSize = 256 << 10
	MaxRecord = 64 << 20
)

// What readers commonly find wrong with a file.
var (
	ErrDamaged = errors.New("is damaged; what is whole was read")
	ErrCut     = errors.New("is cut short; what is whole was read")
	ErrOlder   = errors.New("was left out, since it was logged before the job began")
)

// Seconds converts seconds since 1970. What is no such time gives zero.
func Seconds(seconds float64) store.Time {
	if !(seconds > 0 && seconds < 1e11) {
		return 0
	}
	return store.Time(math.Round(seconds * 1e6))
}

// Dating tells the job's own values from those in a file that it only copied, downloaded or added to.
type Dating struct {
	// Since is when the job began.
	Since      store.Time
	own, older bool
}

// Owns reports whether a value, or the run that holds it, is dated after the job began. Either is
// enough, since a script may resume an old run or give a value any time that it likes.
func (d *Dating) Owns(runBegan, logged store.Time) bool {
	latest := max(runBegan, logged)
	owned := latest == 0 || latest >= d.Since
	d.own, d.older = d.own || owned, d.older || !owned
	return owned
}

// Verdict returns ErrOlder if there were values and none was the job's own.
func (d *Dating) Verdict() error {
	if d.older && !d.own {
		return ErrOlder
	}
	return nil
}
