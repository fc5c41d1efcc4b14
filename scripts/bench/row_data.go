package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

// dataRow starts jobs in a project with much unchanged data: as this host allows, and with mounts turned off.
func dataRow(b *bench) []comparison {
	const fileSize = 40_000
	count, mounting, copying := b.size(50_000, 2500), b.newHome(), b.newHome()
	for i := range count {
		b.writeNoise(fmt.Sprintf("project/data/class%d/%d.jpg", i/100, i), fileSize)
	}
	b.write("project/.gitignore", "data/\n")
	b.write("project/train.py", stamp)
	b.commitProject()
	run(copying.handcar("config", "set", "mounts", "off"))
	// Each trial clears up after itself, untimed, so that the next finds the disk as it did.
	job := func(h home) trial {
		return func() time.Duration {
			defer run(h.handcar("delete", "job"))
			return b.untilStamp(h.handcar("run", "--name", "job", "train.py"))
		}
	}
	took := b.takeTurns(5, warmedUp(job(mounting), job(copying), func() time.Duration {
		defer removeTree(b.path("copy"))
		return timed(b.command("cp", "-r", ".", b.path("copy")))
	})...)
	work := fmt.Sprintf("A job in a project with %s in %s unchanged files, to its first line", humanize.Bytes(uint64(count*fileSize)), humanize.Comma(int64(count)))
	return []comparison{
		{work, took[0], "the limit", figure{1, seconds, 0}, target{within: 1}},
		{"The same without mounts", took[1], "`cp -r`", took[2], target{within: 1}},
	}
}
