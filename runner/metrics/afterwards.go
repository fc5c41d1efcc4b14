package metrics

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"handcar/spec"
	"handcar/spec/secret"
	"handcar/store"
)

// PickFromLog picks metrics out of the log of a job's first node, in place of any that were picked under
// those names before, and saves the job. columns is the width of the terminal that the job had. It
// returns notices. If a metric cannot be picked it returns a spec.InputError, and tx must be rolled back.
func PickFromLog(tx *store.Tx, job *store.Job, picks []string, columns int, credentials secret.Masker) (notices []string, err error) {
	if err := spec.CheckPicks(picks); err != nil {
		return nil, err
	}
	if !job.Status.Settled() {
		return nil, spec.Invalid("job %s is %s, and its log is not complete; `handcar wait` for it first", job.Name, job.Status)
	}
	if err := dropPicked(tx, job, picks); err != nil {
		return nil, err
	}
	log, err := os.Open(tx.Home.Job(job.ID).Log(spec.NodeStep(0)))
	if errors.Is(err, os.ErrNotExist) {
		return nil, spec.Invalid("job %s never began to train, so it has no log to pick from", job.Name)
	}
	if err != nil {
		return nil, err
	}
	defer log.Close()

	var c *Collector
	attempts := append([]int{1}, slices.Sorted(maps.Keys(job.LogStarts))...)
	for i, attempt := range attempts {
		start, end := job.LogStarts[attempt], int64(math.MaxInt64)
		if i+1 < len(attempts) {
			end = job.LogStarts[attempts[i+1]]
		}
		config := Config{
			Job: *job, Picks: picks, Credentials: credentials, PrintedAt: cmp.Or(job.FinishedAt, job.StartedAt),
			Update: func(change func(*store.Tx, *store.Job) error) error { return change(tx, job) },
		}
		config.Job.Attempt = attempt
		if c, err = New(tx.Reader, config); err != nil {
			return nil, err
		}
		if err := c.scan(io.NewSectionReader(log, start, max(0, end-start)), columns); err != nil {
			return nil, err
		}
	}
	notices = c.Notices(true)
	for _, f := range c.picker.Findings() {
		if _, picked := job.Metrics[f.Name]; f.Doubt != "" || !picked && job.Doubts[f.Name] == "" {
			return nil, spec.Invalid("nothing was picked from the log of job %s: %s", job.Name, strings.ReplaceAll(strings.Join(notices, "; "), "--metric ", "--pick "))
		}
	}
	return notices, nil
}

// dropPicked refuses a name whose points could not be had again from the log.
func dropPicked(tx *store.Tx, job *store.Job, picks []string) error {
	stored, err := tx.Metrics(*job)
	if err != nil {
		return err
	}
	for _, pick := range picks {
		name, _, _ := strings.Cut(pick, "=")
		for _, m := range stored {
			run, ofRun := strings.CutSuffix(m.Name, "/"+name)
			ofRun = ofRun && job.Doubts[name] != "" && m.Source == fromOutput && strings.Trim(run, "0123456789") == ""
			if m.Name != name && !ofRun {
				continue
			}
			if m.Source != fromOutput {
				return spec.Invalid("job %s already has %q, which its log may not give back; pick under another name, with NAME=REGEX", job.Name, name)
			}
			if err := tx.DropPoints(*job, m.Name, 0); err != nil {
				return err
			}
		}
		delete(job.Doubts, name)
	}
	return saveLastValues(tx, job)
}

func (c *Collector) scan(log io.Reader, columns int) error {
	scanner := c.Scanner(0, func() int { return columns })
	var readErr error
	if err := c.drain(func() bool {
		_, readErr = io.CopyN(scanner, log, readBytes)
		return readErr == nil
	}); err != nil {
		return err
	}
	if !errors.Is(readErr, io.EOF) {
		return readErr
	}
	scanner.Flush()
	return c.Finish()
}
