package main

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// logPoints does nothing but log, which is the worst case: real training leaves more time between points.
const logPoints = `import json, os, sys
with open(os.environ["HANDCAR_METRICS"] if sys.argv[2] == "read" else "unread.jsonl", "a", buffering=1) as file:
    for step in range(int(sys.argv[1])):
        file.write(json.dumps({"step": step, "loss": 1 / (step + 1)}) + "\n")
`

// logScalars does the same through TensorBoard's writer. Outside the job's folder, and without the variable by which
// it would tell Handcar of its file, nothing reads what it writes.
const logScalars = `import os, sys
if os.path.isabs(sys.argv[2]):
    del os.environ["HANDCAR_STATUS_FILE"]
import tensorboardX
with tensorboardX.SummaryWriter(sys.argv[2]) as writer:
    for step in range(int(sys.argv[1])):
        writer.add_scalar("loss", 1 / (step + 1), step)
`

func (h home) expectLosses(job string, points int) {
	stored := bytes.Count(output(h.handcar("metrics", job, "-o", "csv")), []byte("\nloss,"))
	expect(stored == points, "job %s has %d points, not %d", job, stored, points)
}

// noteCosts ends a script by noting the time, and the nanoseconds of CPU that its supervisor has used.
const noteCosts = `import glob, time
used = sum(int(open(file).read().split()[0]) for file in glob.glob(f"/proc/{os.getppid()}/task/*/schedstat"))
with open(sys.argv[3], "w") as file:
    print(time.time_ns(), used, file=file)
`

// eventFileCost takes many turns, and also counts Handcar's own time, since the writer's varies by far more than the target.
func eventFileCost(b *bench) []comparison {
	h, points := b.newHome(), b.size(1e5, 2e3)
	b.write("project/scalars.py", logScalars+noteCosts)
	own := map[string][]time.Duration{}
	logging := func(name, folder string) trial {
		run(h.handcar("run", "--name", name, "--with", "tensorboardX", "--", "true"))
		return func() time.Duration {
			run(h.handcar("delete", name))
			removeTree(b.path("elsewhere"))
			took := timed(h.handcar("run", "--name", name, "--with", "tensorboardX", "scalars.py", strconv.Itoa(points), folder, b.path("costs")))
			var ended, used int64
			must(fmt.Sscan(string(must(os.ReadFile(b.path("costs")))), &ended, &used))
			own[name] = append(own[name], time.Duration(used)+time.Since(time.Unix(0, ended)))
			return took
		}
	}
	took := b.takeTurnsWithin(3*time.Minute, 21, logging("read", "runs"), logging("unread", b.path("elsewhere")))
	h.expectLosses("read", points)
	h.expectLosses("unread", 0)
	reading := median(own["read"])
	reading.value -= median(own["unread"]).value
	return []comparison{
		{
			fmt.Sprintf("A job that only logs %s scalars to TensorBoard", humanize.Comma(int64(points))), took[0],
			"the same to a folder that nothing reads", took[1], target{within: 1.03},
		},
		{"Handcar's own time for reading those", reading, "the job without it", took[1], target{within: 0.03}},
	}
}

func metricsRow(b *bench) []comparison {
	h, points := b.newHome(), b.size(1e6, 1e4)
	b.write("project/log.py", logPoints)
	logging := func(name string) trial {
		run(h.handcar("run", "--name", name, "--", "true"))
		return func() time.Duration {
			run(h.handcar("delete", name))
			return timed(h.handcar("run", "--name", name, "log.py", strconv.Itoa(points), name))
		}
	}
	count := humanize.Comma(int64(points))
	took := b.takeTurns(5, logging("read"), logging("unread"))
	h.expectLosses("read", points)
	h.expectLosses("unread", 0)
	second := figure{value: 1, unit: seconds}
	chart := b.takeTurns(9, func() time.Duration { return timed(h.handcar("metrics", "read")) })
	return append(eventFileCost(b),
		comparison{fmt.Sprintf("A job that only logs %s points", count), took[0], "the same lines to a file that nothing reads", took[1], target{within: 1.05}},
		comparison{fmt.Sprintf("`metrics` charts %s points", count), chart[0], "one second", second, target{within: 1}},
	)
}
