package local

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"handcar/runner"
	"handcar/runner/logs"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// Logs copies a step's log to out, byte for byte. A step that has not started has an empty log.
func (r *Runner) Logs(ctx context.Context, id spec.ID, options runner.LogOptions, out io.Writer) error {
	job, err := r.Store.Job(id)
	if err != nil {
		return err
	}
	step := cmp.Or(options.Step, runner.DefaultStep(job))
	if err := runner.CheckStep(job, step); err != nil {
		return err
	}
	if options.Quoted {
		return r.quoteLog(job, step, options.LastBytes, out)
	}
	log := &logReader{path: r.Store.Home.Job(id).Log(step), step: step, part: options}
	defer func() { _ = log.file.Close() }() // it may never have been opened
	if !options.Follow || logIsWhole(job, step) {
		return log.copyTo(out)
	}
	if job, err = r.follow(ctx, id, step, log, out); err != nil {
		return err
	}
	if options.Step == "" && log.file == nil && runner.DefaultStep(job) != step {
		return r.Logs(ctx, id, runner.LogOptions{Tail: options.Tail}, out)
	}
	return nil
}

// logIsWhole waits for the job in the case of a node, whose terminal is read until the job's end.
func logIsWhole(job store.Job, name string) bool {
	step := job.Step(name)
	return job.Status.Settled() || step != nil && step.Status == store.StepSucceeded && !spec.IsNodeStep(name)
}

// follow copies the log as it grows, and returns the job as it was before the last copy.
func (r *Runner) follow(ctx context.Context, id spec.ID, step string, log *logReader, out io.Writer) (store.Job, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var last store.Job
	settled := make(chan error, 1)
	go func() {
		settled <- r.Watch(ctx, func() (done bool, err error) {
			last, err = r.Store.Job(id)
			return logIsWhole(last, step), err
		})
	}()
	// A quiet log is watched. A busy one is read on a timer, since a watch would wake us at each of its writes.
	var written <-chan struct{}
	unwatch, watching := func() {}, false
	defer func() { unwatch() }()
	for {
		before := log.copied
		if err := log.copyTo(out); err != nil {
			return store.Job{}, err
		}
		pause := pollInterval
		if log.copied > before {
			unwatch()
			written, unwatch, watching, pause = nil, func() {}, false, busyLogInterval
		} else if !watching {
			written, unwatch = r.watches.Watch(r.Store.Home.Job(id).Logs())
			watching = true
			continue // for what came just before the watch
		}
		select {
		case <-written:
		case <-time.After(pause):
		case err := <-settled:
			return last, errors.Join(log.copyTo(out), err)
		}
	}
}

const busyLogInterval = 10 * time.Millisecond

// logReader copies what a log has gained since the last call.
type logReader struct {
	path, step string
	part       runner.LogOptions
	file       *os.File
	copied     int64
}

func (l *logReader) copyTo(out io.Writer) error {
	if l.file == nil {
		// The tail is of what there was at the first look; all that comes later is new.
		part := l.part
		l.part = runner.LogOptions{Tail: runner.AllLines}
		file, err := os.Open(l.path)
		if err != nil {
			return files.UnlessMissing(err)
		}
		l.file = file
		offset, err := startOf(file, part)
		if err != nil {
			return err
		}
		if _, err := file.Seek(offset, io.SeekStart); err != nil {
			return err
		}
		if positioner, asks := out.(runner.LogPositioner); asks {
			positioner.StartsAt(l.step, offset)
		}
	}
	count, err := io.Copy(out, l.file)
	l.copied += count
	return err
}

func startOf(log *os.File, part runner.LogOptions) (int64, error) {
	switch {
	case part.LastBytes > 0:
		size, err := log.Seek(0, io.SeekEnd)
		return max(0, size-part.LastBytes), err
	case part.Tail != runner.AllLines:
		return logs.TailOffset(log, part.Tail)
	}
	return part.Offset, nil
}
