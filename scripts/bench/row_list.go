package main

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

func countJobs(listing []byte) int {
	var jobs []json.RawMessage
	check(json.Unmarshal(listing, &jobs))
	return len(jobs)
}

func listRow(b *bench) []comparison {
	jobs, h, p := b.size(2000, 100), b.newHome(), b.startPueue()
	run(h.handcar("run", "--name", "done", "--", "true"))
	h.multiply("done", jobs-1)
	run(p.client("add", "true"))
	p.drain()
	p.multiply(jobs)

	var state struct{ Tasks map[string]json.RawMessage }
	check(json.Unmarshal(output(p.client("status", "--json")), &state))
	listed := countJobs(output(h.handcar("list", "-o", "json")))
	expect(listed == jobs && len(state.Tasks) == jobs, "of %d jobs, Handcar lists %d and pueue %d", jobs, listed, len(state.Tasks))

	took := b.takeTurns(21,
		func() time.Duration { return timed(h.handcar("list", "-o", "json")) },
		func() time.Duration { return timed(p.client("status", "--json")) },
	)
	return []comparison{{fmt.Sprintf("`list -o json` of %s jobs", humanize.Comma(int64(jobs))), took[0], "pueue", took[1], target{faster: 2}}}
}
