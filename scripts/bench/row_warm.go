package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// writeWarmProject makes a git repository of 50 files whose train.py needs two small packages.
func (b *bench) writeWarmProject() (packages []string) {
	b.write("project/pyproject.toml", "[project]\nname = 'warm'\nversion = '1'\nrequires-python = '>=3.12'\ndependencies = ['pyyaml', 'tqdm']\n")
	b.write("project/train.py", stamp+"import tqdm, yaml\n")
	for i := range 47 {
		b.write(fmt.Sprintf("project/lib/part%d/module%d.py", i%5, i), strings.Repeat(fmt.Sprintf("value = %d\n", i), 300))
	}
	run(b.command(b.peer("uv"), "sync"))
	b.commitProject()
	return []string{"pyyaml", "tqdm"}
}

func warmRow(b *bench) []comparison {
	packages, h, p := b.writeWarmProject(), b.newHome(), b.startPueue()
	took := b.takeTurns(31, warmedUp(
		func() time.Duration { return b.untilStamp(h.handcar("run", "train.py")) },
		func() time.Duration { return b.kubeflowUntilStamp("train.py", packages...) },
		func() time.Duration {
			time.Sleep(rand.N(300 * time.Millisecond)) // the daemon starts tasks on a timer of that period
			start := time.Now()
			run(p.client("add", "uv run train.py"))
			time.Sleep(400 * time.Millisecond) // asking sooner would compete with the task
			p.drain()
			run(p.client("clean"))
			return b.stamped().Sub(start)
		},
		func() time.Duration { return b.untilStamp(b.command(b.peer("uv"), "run", "train.py")) },
	)...)
	const work = "Warm job with packages, to its first line"
	return []comparison{
		{work, took[0], localBackend, took[1], target{faster: 60}},
		{work, took[0], "pueue with `uv run`", took[2], target{faster: 4}},
		{work, took[0], "`uv run`", took[3], target{within: 1.3}},
	}
}
