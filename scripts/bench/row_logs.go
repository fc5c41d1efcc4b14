package main

import (
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
)

func logsRow(b *bench) (table []comparison) {
	h := b.newHome()
	const script = "print.py"
	// timePrinting leaves the job that printed so many bytes, in lines of 100.
	timePrinting := func(name string, size, linesAtOnce int, moreTrials ...trial) (work string, took []figure) {
		b.write("project/"+script, fmt.Sprintf("text = ('x' * 99 + '\\n') * %d\nfor _ in range(%d):\n    print(text, end='')\n", linesAtOnce, size/100/linesAtOnce))
		logged := func(took time.Duration, log string) time.Duration {
			expect(must(os.Stat(log)).Size() >= int64(size), "%s has fewer than %d bytes", log, size)
			return took
		}
		run(h.handcar("run", "--name", name, "--", "true"))
		return "A job that prints " + humanize.Bytes(uint64(size)), b.takeTurns(9, append([]trial{
			func() time.Duration {
				run(h.handcar("delete", name))
				return logged(timed(h.handcar("run", "--name", name, script)), h.job(name).Log("node-0"))
			},
			func() time.Duration {
				log := b.write("typescript", "")
				return logged(timed(b.command("script", "--quiet", "--return", "--command", "python "+script, log)), log)
			},
		}, moreTrials...)...)
	}

	work, took := timePrinting("medium", b.size(10e6, 1e5), 1, func() time.Duration {
		submitted, ended := b.underKubeflow(script)
		return ended.Sub(submitted)
	})
	table = append(table, comparison{work, took[0], "`script`", took[1], target{within: 1.1}}, comparison{work, took[0], localBackend, took[2], target{}})
	large := b.size(1e9, 1e7)
	work, took = timePrinting("large", large, 1000)
	table = append(table, comparison{work, took[0], "`script`", took[1], target{within: 1.1}})

	run(h.handcar("run", "--name", "small", "--", "python", "-c", `print(("x" * 99 + "\n") * 10, end="")`))
	took = b.takeTurns(21, warmedUp(
		func() time.Duration { return timed(h.handcar("logs", "large", "--tail", "10")) },
		func() time.Duration { return timed(h.handcar("logs", "small", "--tail", "10")) },
	)...)
	return append(table, comparison{"`logs --tail` on " + humanize.Bytes(uint64(large)), took[0], "on 1 kB", took[1], target{within: level}})
}
