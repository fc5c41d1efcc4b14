package main

import (
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

func idleRow(b *bench) []comparison {
	h := b.newHome()
	run(h.handcar("run", "-d", "--name", "quiet", "--", "sleep", "300"))
	run(h.handcar("wait", "quiet", "--for", "Running"))
	supervisor := must(process.NewProcess(int32(h.get("quiet").SupervisorPID)))
	cpuSeconds := func() float64 {
		times := must(supervisor.Times())
		return times.User + times.System
	}
	// The kernel counts CPU time in hundredths of a second, so the watch has to be long.
	watch := time.Duration(b.size(20, 2)) * time.Second
	time.Sleep(time.Second)
	before := cpuSeconds()
	time.Sleep(watch)
	percent := 100 * (cpuSeconds() - before) / watch.Seconds()
	resident := float64(must(supervisor.MemoryInfo()).RSS) / 1e6

	const work = "A supervisor beside a quiet job"
	return []comparison{
		{work, figure{resident, "MB resident", 1}, "the limit", figure{25, "MB", 0}, target{within: 1}},
		{work, figure{percent, "% of a core", 1}, "the limit", figure{0.2, "%", 0}, target{within: 1}},
	}
}
