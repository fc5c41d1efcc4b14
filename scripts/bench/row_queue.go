package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"time"
)

func queueRow(b *bench) []comparison {
	jobs, h, p := b.size(100, 6), b.newHome(), b.startPueue()
	b.setenv("TS_SOCKET="+b.path("spooler"), "TS_SLOTS=2")
	check(b.command("tsp").Run()) // starts the server
	b.onClose(func() { run(b.command("tsp", "-K")) })
	run(h.handcar("run", "--", "true"))
	submitAll := func(submit func() *exec.Cmd) (start time.Time) {
		start = time.Now()
		for range jobs {
			check(submit().Run()) // with no pipe, which task-spooler's client would hold until its job ends
		}
		return start
	}
	took := b.takeTurns(5,
		func() time.Duration {
			start := submitAll(func() *exec.Cmd { return h.handcar("run", "-d", "--", "true") })
			run(h.handcar("wait", "--all"))
			return time.Since(start)
		},
		func() time.Duration {
			run(p.client("clean"))
			start := submitAll(func() *exec.Cmd { return p.client("add", "true") })
			return p.drain().Sub(start)
		},
		func() time.Duration {
			run(b.command("tsp", "-C"))
			start := submitAll(func() *exec.Cmd { return b.command("tsp", "true") })
			b.await("task-spooler's jobs have ended", time.Millisecond, func() bool {
				return bytes.Count(output(b.command("tsp", "-l")), []byte(" finished ")) == jobs
			})
			return time.Since(start)
		},
	)
	unfinished := output(h.handcar("list", "--status", "Queued,Preparing,Running,Failed,Stopped", "-o", "json"))
	expect(countJobs(unfinished) == 0, "not all jobs are Complete: %s", unfinished)
	work := fmt.Sprintf("%d jobs of `true`, two at a time", jobs)
	return []comparison{{work, took[0], "pueue", took[1], target{faster: 15}}, {work, took[0], "task-spooler", took[2], target{}}}
}
