package gc

import (
	"cmp"
	"slices"
	"time"
)

// A retention orders things by how readily they are given up.
type retention int

const (
	// unneeded always goes.
	unneeded retention = iota
	// fetchable and onlyCopy go only to meet a limit. The first can be downloaded or built again.
	fetchable
	onlyCopy
	// untouchable never goes.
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

// neededBy raises the item's retention to as. What an unfinished job needs is untouchable.
func (i *item) neededBy(job *Job, as retention) {
	if job.unfinished {
		as = untouchable
	}
	if i.retention = max(i.retention, as); job.used.After(i.used) {
		i.used = job.used
	}
}

// choose marks what is to go, and returns the size of the rest.
func choose(items []*item, options Options, now time.Time) (left int64) {
	slices.SortStableFunc(items, func(a, b *item) int { return cmp.Or(cmp.Compare(a.retention, b.retention), a.used.Compare(b.used)) })
	for _, item := range items {
		tooOld := options.OlderThan != nil && now.Sub(item.used) > *options.OlderThan
		if item.gone = item.retention == unneeded || item.retention != untouchable && tooOld; !item.gone {
			left += item.size
		}
	}
	for _, item := range items {
		if options.MaxSize != nil && left > *options.MaxSize && !item.gone && item.retention != untouchable {
			item.gone = true
			left -= item.size
		}
	}
	return left
}
