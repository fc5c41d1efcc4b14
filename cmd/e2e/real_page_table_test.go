//go:build real

package e2e

import (
	"fmt"

	"github.com/stretchr/testify/assert"
)

func (v *visitor) groupsResultsOverSeeds() {
	for _, run := range [][2]int{{1, 0}, {1, 2}, {5, 0}, {5, 2}} {
		rate, seed := run[0], run[1]
		// The loss is lowest at the second of three steps.
		lossAt := func(step int) float64 { return float64(rate+seed) + []float64{9, -0.5, 0}[step-1] }
		v.reports(fmt.Sprintf("study/r%d-s%d", rate, seed), 3, lossAt, fmt.Sprint("--rate=", rate), fmt.Sprint("--seed=", seed), "--same=1")
	}
	v.visit("#/jobs?namespace=study")
	v.until(`$$("th .sort").map((title) => title.textContent).join() === "loss,rate,seed,Size" && /KiB/.test(text("tbody"))`)
	v.fill("input.where", "seed=2")
	v.lists("study/r5-s2 study/r1-s2")
	v.click("button", "rate")
	v.lists("study/r1-s2 study/r5-s2")
	v.click("button", "Columns")
	v.clickOn(`[aria-label="Lowest loss"]`)
	v.click("button", "Close")
	v.sees("table", "lowest loss", "2.500", "6.500")

	v.fill("input.where", "")
	v.click("option", "Group over seed")
	v.sees("table", "and 1 more", "± 1.4 (2)", "1.500", "5.500")
	v.until(`$$("tbody tr").length === 2`)
	v.must(v.browser.Reload())
	v.clickOn(`[aria-label="Choose all on this page"]`)
	v.click("a", "Compare 4 jobs")
	v.sees(".legend", "rate=1 × 2", "rate=5 × 2")
	v.until(`$$("[data-key=loss] .band").length === 2`)
	v.pointAt("[data-key=loss] .overlay", 0.99, 0.5)
	v.sees(".tip", "step 3", "mean of 2 · 1 to 3", "mean of 2 · 5 to 7")
}

func (v *visitor) labelsAJob() {
	v.visit("#/job/default/second")
	v.click("button", "Labels and note")
	v.fill("[name=labels]", "keep")
	v.click("button", "Save")
	v.sees("dialog", "write KEY=VALUE")
	v.ok("label", "second", "meanwhile=1")
	v.fill("[name=labels]", "keep=yes\n")
	v.fill("[name=note]", markup)
	v.click("button", "Save")
	v.sees(".remark", markup)
	assert.Equal(v.t, map[string]string{"keep": "yes", "meanwhile": "1"}, v.get("second").Labels)
	v.click("a", "keep=yes")
	v.lists("second")
	v.sees("tbody", markup)
}
