//go:build real

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"image"
	"image/png"
	"math"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/assert"

	"handcar/store"
)

// reports runs a job, in a namespace if its name has one, that reports a loss at each step from 1. The job
// ignores its arguments.
func (v *visitor) reports(name string, steps int, lossAt func(step int) float64, args ...string) {
	var lines strings.Builder
	for step := 1; step <= steps; step++ {
		fmt.Fprintf(&lines, `{"step": %d, "loss": %v}`+"\n", step, lossAt(step))
	}
	namespace := "default"
	if before, after, found := strings.Cut(name, "/"); found {
		namespace, name = before, after
	}
	v.write("report.py", "import os\nopen(os.environ['HANDCAR_METRICS'], 'a').write(open(os.environ['LINES_FILE']).read())\n")
	source := v.write(v.outside("lines"), lines.String())
	v.ok(append([]string{"run", "-n", namespace, "--name", name, "--gpus", "0", "-e", "LINES_FILE=" + source, "report.py"}, args...)...)
}

const noisyRuns = "#/compare?job=default/spiky&job=default/calm&job=default/diverged"

func (v *visitor) readsExactValues() {
	noisy := func(step int) float64 { return 1 + math.Sin(float64(step))/10 }
	v.reports("spiky", 20_000, func(step int) float64 { return noisy(step) + map[int]float64{10_001: 7.123456789 - noisy(step)}[step] })
	v.reports("calm", 20_000, func(step int) float64 { return map[bool]float64{true: 0.99996, false: noisy(3 * step)}[step == 10_001] })
	v.reports("diverged", 2000, func(step int) float64 {
		return map[bool]float64{true: math.Pow(10, float64(step)*29/1000), false: math.NaN()}[step <= 1000]
	})
	v.visit(noisyRuns)
	v.sees("[data-key=loss]", "Outliers lie beyond the axis", "diverged: NaN at step 1,001")
	assert.Less(v.t, v.value(`Math.max(...$$("[data-key=loss] .upward").map((tick) => Number(tick.textContent)))`), 4.0)
	v.pointAt("[data-key=loss] .overlay", 0.505, 0.05)
	v.sees(".tip", "step 10,001", "7.123456789", "0.99996", "1 run with no value here")
	v.until(`$(".tip .pointed").textContent.includes("spiky") && $$(".mark").length === 1`)

	v.ok("sweep", "--name", "close", "--gpus", "0", "--param", "x=0.99996,0.99999", "--maximize", "acc", "--", "sh", "-c", `echo '{"acc": {x}}' >>$HANDCAR_METRICS`)
	v.visit("#/sweep/default/close")
	v.until(`$$("tbody b").map((cell) => cell.textContent).join() === "0.99999,0.99996"`)
}

func (v *visitor) restoresAViewFromItsAddress() {
	v.visit(noisyRuns)
	v.clickOn(`[aria-label="Show diverged"]`)
	v.fill("[type=range]", "0.9")
	v.until(`$$("[data-key=loss] .raw").length === 2`)
	v.click("figure[@data-key='loss']//button", "Log scale")
	v.until(`$('[data-key=loss] [aria-pressed=true]')`)
	v.value(`$("[data-key=loss] .plot").focus()`)
	v.press("+")
	v.sees("[data-key=loss]", "Reset zoom")
	const chart = `text("[data-key=loss]") + $$("[data-key=loss] path").map((path) => path.getAttribute("d")).join()`
	before := v.value(chart)
	v.must(v.browser.Reload())
	v.sees("[data-key=loss]", "Reset zoom")
	assert.Equal(v.t, before, v.value(chart))
	v.sees(".board", "0.90")

	v.click("button", "Time")
	v.until(`$$("[data-key=loss] .across").every((tick) => tick.textContent.endsWith("s")) && !text("[data-key=loss]").includes("Reset zoom")`)

	v.visit("#/jobs")
	v.sees("tbody", "first")
	position := v.value(`(scrollTo(0, 150), scrollY)`)
	assert.Positive(v.t, position)
	v.clickOn("tbody a.name")
	v.sees(".tabs", "Overview")
	v.must(v.browser.Back())
	v.until(fmt.Sprintf(`$("tbody") && scrollY === %v`, position))
}

func (v *visitor) tellsComparedJobsApart() {
	one := func(int) float64 { return 1 }
	v.reports("alice/base", 3, one, "--amp", "--lr", "1")
	v.reports("bob/base", 3, one, "--lr", "1")
	v.reports("doomed", 3, one, "--lr", "1")
	v.visit("#/compare?job=alice/base&job=default/doomed&job=bob/base")
	v.sees(".sides thead", "alice/base", "doomed", "bob/base")
	v.ok("delete", "doomed")
	v.sees("main", "Compare 2 jobs", "Deleted, and left out: doomed")
	v.until(`$$("[data-key=loss] .curve").length === 2 && $$(".sides th").length === 3`)
	assert.Equal(v.t, []any{"--amp", "--amp"}, v.value(`$$("[data-key=Command] :is(mark, del)").map((word) => word.textContent)`))
	v.consoleIsClean("404", "409")

	v.visit("#/jobs?search=bob/base")
	v.lists("bob/base")
}

func (v *visitor) readsLongNamesInANarrowWindow() {
	const name, path = "a-sweep-with-as-long-a-name-as-people-give-to-their-sweeps", "/mnt/shared/datasets/vision/imagenet/preprocessed/train-split-"
	v.ok("sweep", "--name", name, "--gpus", "0", "--param", "data="+path+"a,"+path+"b", "--param", "init="+path+"c", "--param", "output="+path+"d",
		"--minimize", "validation/loss", "--no-args", "--", "sh", "-c", `echo '{"validation/loss": 1}' >>$HANDCAR_METRICS`)
	v.must(v.browser.Resize(1024, 800))
	v.visit("#/sweep/default/" + name)
	v.lists(name + "-1 " + name + "-2")
	assert.Empty(v.t, v.value(`$$("tbody :is(a.name, b, .status)").filter((shown) => {
		const [box, cell] = [shown, shown.closest("td")].map((element) => element.getBoundingClientRect());
		return box.right > Math.min(cell.right, innerWidth) || (shown.matches(".status") && box.height > 25);
	}).map((cut) => cut.textContent)`))
	v.must(v.browser.Resize(1280, 900))
}

func (v *visitor) tellsAttemptsApart() {
	const script = `for step in 1 2 3; do echo "{\"step\": $step, \"loss\": $HANDCAR_ATTEMPT.$step}"; done >>$HANDCAR_METRICS; [ $HANDCAR_ATTEMPT = 2 ]`
	v.ok("run", "--name", "retried", "--gpus", "0", "--retries", "1", "--", "sh", "-c", script)
	v.visit("#/job/default/retried")
	v.until(`$$("[data-key=loss] .line").length === 2 && $$("[data-key=loss] .earlier").length === 1`)
	v.pointAt("[data-key=loss] .overlay", 0.5, 0.9)
	v.sees(".tip", "step 2", "attempt 2", "2.2")
	v.sees(".tip .pointed", "attempt 1", "1.2")
}

func (v *visitor) stepsThroughLoggedImages() {
	job := v.get("retried")
	records, err := store.Open(store.Home(v.home))
	v.must(err)
	defer records.Close()
	// An image is as many pixels wide as its step.
	for _, step := range []int{10, 20} {
		var picture bytes.Buffer
		v.must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, step, 1))))
		file := v.write(filepath.Join(job.OutputDir, fmt.Sprint(step)), picture.String())
		extent := store.Extent{File: file, Size: int64(picture.Len()), Checksum: crc32.ChecksumIEEE(picture.Bytes())}
		v.must(records.Update(store.Synced, func(tx *store.Tx) error {
			stored, err := tx.Job(job.ID)
			return errors.Join(err, tx.AddImages(stored, []store.Image{{Name: "samples", Step: int64(step), Caption: markup, Extent: extent}}))
		}))
	}
	v.must(v.browser.Reload())
	v.until(`$(".images img")?.naturalWidth === 20`)
	v.sees(".images", "samples", "step 20", markup)
	v.fill(".images [type=range]", "0")
	v.until(`$(".images img").naturalWidth === 10`)
	v.must(v.browser.Reload())
	v.sees(".images", "step 10")
	v.clickOn(".picture")
	v.until(`$("dialog img")?.naturalWidth === 10`)
	v.click("button", "Close")
}
