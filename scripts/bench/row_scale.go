package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"handcar/store"
)

// busyHome has one job that holds every CPU, so that those queued stay queued.
func (b *bench) busyHome(finished, queued int) home {
	h := b.newHome()
	run(h.handcar("run", "--name", "done", "--", "true"))
	h.multiply("done", finished-1)
	run(h.handcar("run", "-d", "--cpus", "2", "--", "sleep", "1800"))
	run(h.handcar("run", "-d", "--name", "queued", "--", "true"))
	b.onClose(func() {
		h.update(func(tx *store.Tx) {
			for _, job := range must(tx.Jobs(store.Filter{Statuses: []store.Status{store.Queued}})) {
				check(tx.Delete(job))
			}
		})
	})
	h.multiply("queued", queued-1)
	return h
}

func scaleRow(b *bench) (table []comparison) {
	finished, queued := b.size(100_000, 1000), b.size(10_000, 100)
	large, small := b.busyHome(finished, queued), b.busyHome(90, 9)
	for _, command := range [][2]string{{"get", "done-50"}, {"list"}, {"run -d", "-- true"}} {
		args := strings.Fields(command[0] + " " + command[1])
		took := b.takeTurns(21, warmedUp(
			func() time.Duration { return timed(large.handcar(args...)) },
			func() time.Duration { return timed(small.handcar(args...)) },
		)...)
		work := fmt.Sprintf("`%s` with %s finished and %s queued jobs", command[0], humanize.Comma(int64(finished)), humanize.Comma(int64(queued)))
		table = append(table, comparison{work, took[0], "with 100 jobs", took[1], target{within: 1.5}})
	}
	return table
}
