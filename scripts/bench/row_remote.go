package main

import (
	"fmt"
	"strings"
	"time"

	"handcar/runner/ssh/sshtest"
)

// remoteRow resubmits a project after a one-line edit, over a link with a round trip of 30 ms.
func remoteRow(b *bench) []comparison {
	b.writeWarmProject()
	count := b.size(5000, 200)
	for i := range count - 50 {
		b.write(fmt.Sprintf("project/src/part%d/module%d.py", i%100, i), strings.Repeat(fmt.Sprintf("value = %d\n", i), 100))
	}
	b.commitProject()
	laptop, _ := b.newHome().startWorkstation()

	edits := 0
	afterAnEdit := func(submit trial) trial {
		return func() time.Duration {
			edits++
			b.write("project/train.py", fmt.Sprintf("%simport tqdm, yaml\nedit = %d\n", stamp, edits))
			return submit()
		}
	}
	took := b.takeTurns(11, warmedUp(
		afterAnEdit(func() time.Duration { return b.untilStamp(laptop.handcar("run", "--on", sshtest.Name, "train.py")) }),
		afterAnEdit(func() time.Duration {
			return b.untilStamp(laptop.command("sh", "-c", `rsync -a --exclude .venv --exclude .git ./ $0:project/ && ssh $0 'cd project && uv run train.py'`, sshtest.Name))
		}),
	)...)
	work := fmt.Sprintf("An edited project of %d files on another machine, 30 ms away, to its first line", count)
	return []comparison{{work, took[0], "rsync, then ssh with `uv run`", took[1], target{faster: 2}}}
}
