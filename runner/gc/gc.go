// Package gc frees room in a home. Run removes what no job needs, and Prune removes jobs' outputs.
//
// Run measures everything that takes room (usage.go), gives each item a retention by the jobs that
// refer to it (pins.go, classify.go), and removes the items that the limits allow (retention.go). It
// holds the lock that keeps others from storing files, so no reference can appear meanwhile.
package gc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"

	"handcar/spec"
	"handcar/store"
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

// Run reports the home's disk use, and removes what the options allow. It never removes a recorded job's
// outputs, logs, code or package lock, nor anything that an unfinished job needs.
func Run(s *store.Store, options Options) (Report, error) {
	u := &diskUsage{Store: s, dryRun: options.DryRun, report: Report{
		DryRun: options.DryRun, NeedNetwork: []spec.ID{}, NeedSource: []spec.ID{}, Notices: []string{},
	}}
	// Walking folders is slow and needs no lock. Every submit waits for what follows it.
	if err := u.measure(); err != nil {
		return u.report, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	lock := flock.New(s.Home.Lock("files"))
	defer lock.Close()
	alone, err := lock.TryLockContext(ctx, 5*time.Millisecond)
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return u.report, err
	}
	if err := u.classify(); err != nil {
		return u.report, err
	}
	if u.report.Skipped = !alone; !alone {
		u.notice("nothing was removed: a job is preparing, or an import or export is under way; run gc again when that has ended")
		u.sumUp()
		return u.report, nil
	}
	err = u.collect(options)
	u.sumUp()
	return u.report, err
}

func (u *diskUsage) notice(format string, args ...any) {
	u.report.Notices = append(u.report.Notices, fmt.Sprintf(format, args...))
}

func (u *diskUsage) collect(options Options) error {
	left := choose(u.items, options, time.Now())
	if options.MaxSize != nil && left > *options.MaxSize {
		u.notice("%s remain: outputs, logs, code, locks and what unfinished jobs need go only with `handcar delete`", humanize.Bytes(uint64(left)))
	}
	if !u.dryRun {
		if err := u.unlinkInputs(); err != nil {
			return err
		}
	}
	var errs []error
	for _, item := range u.items {
		if item.gone && !u.dryRun {
			err := item.remove()
			if item.gone = err == nil; !errors.Is(err, venv.ErrBusy) {
				errs = append(errs, err)
			}
		}
	}
	if !u.dryRun {
		errs = append(errs, u.clearLocks())
	}
	u.reportAffectedJobs()
	return errors.Join(errs...)
}

func (u *diskUsage) isGone(sum string) bool { return u.stored[sum] != nil && u.stored[sum].gone }

func (u *diskUsage) sumUp() {
	report := &u.report
	for _, kind := range kindsOfUse() {
		use := Use{Kind: kind}
		for _, item := range u.items {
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
