// Package gc reports what takes room in a home, and removes what no job needs.
package gc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"

	"handcar/runner/attempt"
	"handcar/runner/locks"
	"handcar/runner/outputs"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// lockTimeout is how long gc waits for submits, imports and preparing jobs, which may take hours.
const lockTimeout = 3 * time.Second

// Options says how much to remove. With neither limit, only what no recorded job needs goes.
type Options struct {
	// OlderThan also removes what only jobs that ended longer ago have used.
	OlderThan *time.Duration
	// MaxSize also removes what finished jobs have used, until the whole home is no larger.
	MaxSize *int64
	DryRun  bool
}

// Report says what the home held and what went, or in a dry run would go.
type Report struct {
	DryRun bool  `json:"dryRun"`
	Kinds  []Use `json:"kinds"`
	Bytes  int64 `json:"bytes"`
	Freed  int64 `json:"freed"`
	// Skipped is set when others were storing files, so that nothing could be removed.
	Skipped bool `json:"skipped"`
	// NeedNetwork have lost files that a rerun fetches again. NeedSource have lost frozen local files
	// or another job's outputs.
	NeedNetwork []spec.ID `json:"needNetwork"`
	NeedSource  []spec.ID `json:"needSource"`
	Notices     []string  `json:"notices"`
}

// Use is the disk that one kind of thing takes.
type Use struct {
	Kind  string `json:"kind"`
	Bytes int64  `json:"bytes"`
	Freed int64  `json:"freed"`
}

// A retention orders things by how readily they are given up.
type retention int

const (
	unneeded retention = iota
	fetchable
	onlyCopy
	untouchable
)

// An item is something that takes room.
type item struct {
	kind      string
	size      int64
	retention retention
	// used is when a job last used it.
	used   time.Time
	remove func() error
	gone   bool
}

func (i *item) neededBy(job *jobUse, as retention) {
	if !job.Status.Finished() {
		as = untouchable
	}
	if i.retention = max(i.retention, as); job.used.After(i.used) {
		i.used = job.used
	}
}

// Run reports the home's disk use, and removes what the options allow. It never removes a recorded job's
// outputs, logs, code or package lock, nor anything that an unfinished job needs.
func Run(s *store.Store, options Options) (Report, error) {
	c := &diskUsage{Store: s, dryRun: options.DryRun, report: Report{
		DryRun: options.DryRun, NeedNetwork: []spec.ID{}, NeedSource: []spec.ID{}, Notices: []string{},
	}}
	// Walking folders is slow and needs no lock. Every submit waits for what follows it.
	if err := c.measure(); err != nil {
		return c.report, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	lock := flock.New(s.Home.Lock("files"))
	defer lock.Close()
	alone, err := lock.TryLockContext(ctx, 5*time.Millisecond)
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return c.report, err
	}
	if err := c.classify(); err != nil {
		return c.report, err
	}
	if c.report.Skipped = !alone; !alone {
		c.notice("nothing was removed: a job is preparing, or an import or export is under way; run gc again when that has ended")
		c.sumUp()
		return c.report, nil
	}
	err = c.collect(options)
	c.sumUp()
	return c.report, err
}

func (c *diskUsage) notice(format string, args ...any) {
	c.report.Notices = append(c.report.Notices, fmt.Sprintf(format, args...))
}

func (c *diskUsage) collect(options Options) error {
	left := c.choose(options)
	if options.MaxSize != nil && left > *options.MaxSize {
		c.notice("%s remain: outputs, logs, code, locks and what unfinished jobs need go only with `handcar delete`", humanize.Bytes(uint64(left)))
	}
	if !c.dryRun {
		if err := c.unlinkInputs(); err != nil {
			return err
		}
	}
	var errs []error
	for _, item := range c.items {
		if item.gone && !c.dryRun {
			err := item.remove()
			if item.gone = err == nil; !errors.Is(err, venv.ErrBusy) {
				errs = append(errs, err)
			}
		}
	}
	if !c.dryRun {
		errs = append(errs, c.clearLocks())
	}
	c.affectedJobs()
	return errors.Join(errs...)
}

// choose marks what is to go, and returns the size of the rest.
func (c *diskUsage) choose(options Options) (left int64) {
	slices.SortStableFunc(c.items, func(a, b *item) int { return cmp.Or(cmp.Compare(a.retention, b.retention), a.used.Compare(b.used)) })
	for _, item := range c.items {
		tooOld := options.OlderThan != nil && time.Since(item.used) > *options.OlderThan
		if item.gone = item.retention == unneeded || item.retention != untouchable && tooOld; !item.gone {
			left += item.size
		}
	}
	for _, item := range c.items {
		if options.MaxSize != nil && left > *options.MaxSize && !item.gone && item.retention != untouchable {
			item.gone = true
			left -= item.size
		}
	}
	return left
}

func (c *diskUsage) isGone(sum string) bool { return c.stored[sum] != nil && c.stored[sum].gone }

// unlinkInputs takes the files that are to go out of finished jobs' dataset and model folders too,
// whose links and clones would otherwise keep every byte.
func (c *diskUsage) unlinkInputs() error {
	for _, pin := range c.pins {
		if pin.Part != provenance.PartDataset && pin.Part != provenance.PartModel || !slices.ContainsFunc(pin.Sums, c.isGone) {
			continue
		}
		tree, err := c.Files.Tree(pin.list)
		if err != nil {
			return err
		}
		tree = slices.DeleteFunc(tree, func(file files.File) bool { return !c.isGone(file.SHA256) })
		for _, job := range pin.Jobs {
			if err := c.unlink(job.Job, pin.Part, tree); err != nil {
				return fmt.Errorf("job %s: %w", job.ID, err)
			}
		}
	}
	return nil
}

func (c *diskUsage) unlink(job store.Job, part string, tree files.Tree) error {
	dir, step := c.Home.Job(job.ID), job.Step(map[string]string{provenance.PartDataset: spec.StepDataset, provenance.PartModel: spec.StepModel}[part])
	if step == nil {
		return nil
	}
	written, err := outputs.Of(c.Home, job)
	if err = cmp.Or(err, attempt.ForgetFetch(dir, step.Name)); err != nil {
		return err
	}
	isOutput := map[string]bool{}
	for _, file := range written {
		target, _ := filepath.EvalSymlinks(file.Location) // it was listed just now
		isOutput[target] = true
	}
	for _, file := range tree {
		path := filepath.Join(dir.Workspace(part), file.Path)
		// What the job rewrote is its own, and a folder that it replaced by a link leads to the user's.
		info, err := os.Lstat(path)
		if err != nil || info.Size() != file.Size || info.ModTime().After(step.FinishedAt.Time()) || isOutput[path] {
			continue
		}
		if real, err := filepath.EvalSymlinks(path); err == nil && real == path {
			_ = os.Remove(path) // in a folder that the job made read-only, it stays
		}
	}
	return nil
}

// clearLocks works inside a transaction, since an admitter takes an attempt's lock before it commits.
func (c *diskUsage) clearLocks() error {
	return c.Update(store.Unsynced, func(tx *store.Tx) error {
		entries, err := os.ReadDir(filepath.Dir(locks.Attempt(tx.Home, "")))
		for _, lock := range entries {
			if isAttempt, _ := filepath.Match(filepath.Base(locks.Attempt(tx.Home, "*")), lock.Name()); isAttempt {
				if held, probeErr := locks.Held(tx.Home.Lock(lock.Name())); probeErr == nil && !held {
					err = errors.Join(err, os.RemoveAll(tx.Home.Lock(lock.Name())))
				}
			}
		}
		return err
	})
}

// affectedJobs says which jobs' reruns are the worse for what went.
func (c *diskUsage) affectedJobs() {
	needNetwork, needSource := map[*Pinner]bool{}, map[*Pinner]bool{}
	lacks := func(sum string) bool { return c.stored[sum] == nil || c.stored[sum].gone }
	for _, pin := range c.pins {
		lost := slices.ContainsFunc(pin.Sums, c.isGone)
		incomplete := pin.Part == partWheels && slices.ContainsFunc(pin.Sums, lacks)
		for _, job := range pin.Jobs {
			switch {
			case pin.Part == partWheels:
				needNetwork[job] = needNetwork[job] || incomplete && c.lostEnvironment(job, lost)
			case lost && pin.remote:
				needNetwork[job] = true
			case lost:
				needSource[job] = true
			}
		}
	}
	for _, job := range c.jobs {
		if needNetwork[job.Pinner] {
			c.report.NeedNetwork = append(c.report.NeedNetwork, job.ID)
		}
		if needSource[job.Pinner] {
			c.report.NeedSource = append(c.report.NeedSource, job.ID)
		}
	}
}

// lostEnvironment reports whether the job is left without a ready environment, and has just lost that
// or something to build it from.
func (c *diskUsage) lostEnvironment(job *Pinner, lostWheels bool) bool {
	lost := lostWheels || slices.ContainsFunc(c.downloads, func(cache *item) bool { return cache.gone })
	for _, key := range job.environmentKeys() {
		if ready := c.ready[key]; ready != nil && !ready.gone {
			return false
		} else if ready != nil {
			lost = true
		}
	}
	return lost
}

func (c *diskUsage) sumUp() {
	report := &c.report
	for _, kind := range kindsOfUse() {
		use := Use{Kind: kind}
		for _, item := range c.items {
			if item.kind == kind {
				use.Bytes += item.size
			}
			if item.kind == kind && item.gone {
				use.Freed += item.size
			}
		}
		report.Kinds, report.Bytes, report.Freed = append(report.Kinds, use), report.Bytes+use.Bytes, report.Freed+use.Freed
	}
}
