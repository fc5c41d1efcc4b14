package main

import (
	"bufio"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"handcar/cmd/web/browsertest"
	"handcar/store"
)

// startPage starts `handcar ui`, and returns its link.
func (h home) startPage() (link string, stop func()) {
	server := h.handcar("ui")
	printed := must(server.StdoutPipe())
	check(server.Start())
	return strings.TrimSpace(must(bufio.NewReader(printed).ReadString('\n'))), func() {
		// An interrupted benchmark has ended it already.
		_ = server.Process.Signal(os.Interrupt)
		_ = server.Wait()
	}
}

// servePage is startPage until the row ends.
func (h home) servePage() string {
	link, stop := h.startPage()
	h.onClose(stop)
	return link
}

// awaitFrame returns with the first frame that the browser paints once the condition holds.
func awaitFrame(browser *browsertest.Browser, condition string) {
	check(browser.Await(condition))
	check(browser.Eval(`new Promise((done) => requestAnimationFrame(() => setTimeout(done)))`, nil))
}

func pageRow(b *bench) []comparison {
	jobs, points, h := b.size(100_000, 1000), b.size(1_000_000, 10_000), b.newHome()
	run(h.handcar("run", "--name", "done", "--", "true"))
	h.multiply("done", jobs-1)
	loss := store.History{Name: "loss"}
	for step := range int64(points) {
		loss.Points = append(loss.Points, store.Point{Step: step, Value: store.Value(10/math.Log(float64(step+9)) + math.Sin(float64(step))/20)})
	}
	h.update(func(tx *store.Tx) { check(tx.AddPoints(must(tx.Job(jobID("done"))), []store.History{loss})) })

	link, browser := h.servePage(), must(browsertest.Start(browsertest.Chromium, b.mkdir("browser")))
	b.onClose(browser.Close)
	check(browser.Open(link))
	address, _, _ := strings.Cut(link, "#")
	// A trial loads the whole page anew, and ends with the first frame that shows the result.
	opening := func(view, shown string) trial {
		return func() time.Duration {
			check(browser.Open("about:blank"))
			start := time.Now()
			check(browser.Open(address + view))
			awaitFrame(browser, shown)
			return time.Since(start)
		}
	}
	allJobs, allPoints := humanize.Comma(int64(jobs)), humanize.Comma(int64(points))
	took := b.takeTurns(11,
		opening("#/jobs", fmt.Sprintf(`text(".pager").includes("of %s")`, allJobs)),
		opening("#/jobs?search=done-77&sort=loss", `text("tbody").includes("done-77")`),
		opening("#/job/default/done", `$("[data-key=loss] path.curve")`),
	)
	var table []comparison
	for i, work := range []string{"Web page: open the table of " + allJobs + " jobs", "The same, searched and sorted by a metric", "Web page: open a chart of " + allPoints + " points"} {
		table = append(table, comparison{work, took[i], "the limit", figure{value: 1, unit: seconds}, target{within: 1}})
	}
	return table
}
