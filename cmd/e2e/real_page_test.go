//go:build real

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/cmd/web/browsertest"
	"handcar/runner/gpu/gputest"
	"handcar/store"
)

// markup would leave its mark if the page ever took it for anything but text.
const markup = `<img src=x onerror="window.marked=1"><script>window.marked=1</script>`

const pageTrainer = `
import argparse, base64, json, os, time
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--note", default="")
parser.add_argument("--gate")
args = parser.parse_args()
metrics = open(os.environ["HANDCAR_METRICS"], "a", buffering=1)
for step in range(1, 31):
    loss = float("nan") if args.lr == 9 and step > 20 else args.lr + 1 / step
    print(json.dumps({"step": step, "loss": loss, args.note or "other": step}), file=metrics)
for line in range(3000):
    print("line", line)
print(f"\033[31m{args.note}\033[0m \033]8;;javascript:window.marked=1\033\\link\033]8;;\033\\")
print(" 10%|#  |\r 50%|## |", end="", flush=True)
while args.gate and not os.path.exists(args.gate):
    time.sleep(0.05)
print("\r100%|###|")
print(json.dumps({"step": 31, "loss": loss}), file=metrics)
for name in "report.html", "plot.svg", args.note.replace("/", "") or "plain":
    open(name, "w").write(args.note)
open("dot.gif", "wb").write(base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"))
raise SystemExit(args.note if args.lr == 0 else 0)
`

// Browsers are heavy, so each goes through every part in one session, and one after the other.
func TestRealBrowsersUseEveryViewOfThePage(t *testing.T) {
	t.Parallel()
	for _, engine := range []browsertest.Engine{browsertest.Chromium, browsertest.Firefox} {
		t.Run(string(engine), func(t *testing.T) {
			gpus := gputest.New(t, 2)
			s := sandboxOn(t, gpus)
			s.limit = 10 * patience
			gpus.Busy(1, os.Getpid(), 2<<30)
			gpus.SetUtilization(1, 71)
			s.write("train.py", pageTrainer)
			v := newVisitor(s, engine)
			for _, part := range []func(){
				v.getsIn, v.followsAJob, v.readsOutputs, v.searchesAndCompares, v.ranksASweep, v.stopsAndReruns,
				v.readsExactValues, v.restoresAViewFromItsAddress, v.tellsComparedJobsApart, v.tellsAttemptsApart, v.stepsThroughLoggedImages,
				v.groupsResultsOverSeeds, v.labelsAJob, v.readsLongNamesInANarrowWindow,
				v.pastesACommandIntoAShell, v.readsNestedBars, v.isNotFooledByAJobOfTheSameName, v.catchesUpAfterBeingHidden,
			} {
				part()
				assert.Nil(t, v.value(`window.marked ?? null`))
				v.until(`text("#trouble") === ""`)
				v.consoleIsClean("409") // a job may change between two requests
			}
			v.isToldWhenThePageIsStale()
		})
	}
}

func (v *visitor) getsIn() {
	v.visit("")
	v.sees("main", "This page needs its token")
	v.must(v.browser.Open(v.link))
	v.sees("main", "No jobs yet")
	assert.Equal(v.t, v.address+"#/jobs", v.value(`location.href`))
	assert.Empty(v.t, v.value(`document.cookie`))
	v.click("nav/a", "Sweeps")
	v.sees("main", "No sweeps yet")

	const background = `getComputedStyle(document.documentElement).backgroundColor`
	v.click("button", "Theme: system")
	light := v.value(background)
	v.click("button", "Theme: light")
	assert.NotEqual(v.t, light, v.value(background))

	v.consoleIsClean("401")
}

func (v *visitor) followsAJob() {
	v.visit("#/jobs")
	v.sees("main", "No jobs yet")
	gate := v.outside("gate")
	v.ok("run", "-d", "--name", "first", "--gpus", "0", "-e", "NOTE="+markup, "train.py", "--lr", "9", "--gate", gate, "--note", markup)
	v.sees("tbody", "first", "Running", "NaN")
	v.sees("thead", markup)
	v.press("j" + browsertest.Enter)

	v.sees(".timeline", "venv", "Succeeded", "node-0", "Running")
	v.sees("[data-key=loss]", "NaN at step 21, and 9 more")
	v.sees(".charts", markup)
	v.value(`$(".charts.small").scrollIntoView()`)
	v.until(`$('[data-key="system/memory_bytes"] .curve')`)
	v.value(`$("[data-key=loss] .plot").focus()`)
	v.press(strings.Repeat(browsertest.ArrowLeft, 13))
	v.sees(".tip", "step 10", "9.1")
	v.press("+")
	v.until(`$("[data-key=loss] .dots")?.getAttribute("d").match(/M/g).length === 13 && !$("[data-key=loss] .gap")`)
	v.click("button", "Reset zoom")
	v.until(`$("[data-key=loss] .gap")`)

	v.click("nav/a", "Log")
	v.sees(".lines", "line 2999", markup+" link", " 50%|## |")
	assert.Equal(v.t, []any{1000.0, 0.0, true, true}, v.value(`[$$(".lines div").length, $$(".lines :not(div, span)").length, $(".jump").hidden,
		getComputedStyle($(".lines span")).color !== getComputedStyle($(".lines")).color]`))
	v.value(`getSelection().selectAllChildren($$(".lines div").at(-3))`)
	v.write(gate, "open")
	v.sees(".page-head", "Complete")
	v.until(`text(".lines").endsWith("link\n100%|###|")`)
	assert.Equal(v.t, []any{"line 2999", "Log"}, v.value(`[String(getSelection()).trim(), document.activeElement.textContent]`))

	v.click("nav/a", "Provenance")
	v.sees("main", "NOTE="+markup, v.dir, "Python", "Admitted")
}

func (v *visitor) readsOutputs() {
	v.click("nav/a", "Outputs")
	v.sees("tbody", strings.ReplaceAll(markup, "/", ""))
	for _, name := range []string{"plot.svg", "report.html"} {
		v.click("button", name)
		v.sees("dialog pre", markup)
		v.click("button", "Download")
		assert.Equal(v.t, markup, v.awaitFile(filepath.Join(v.browser.Downloads, name)))
		v.press(browsertest.Escape)
		v.until(`!$("dialog")`)
	}
	v.click("button", "dot.gif")
	v.until(`$("dialog img")?.naturalWidth === 1`)
	v.click("button", "Close")

	v.click("button", "report.html")
	v.sees("dialog pre", markup)
	v.must(os.Remove(filepath.Join(v.get("first").WorkDir, "report.html")))
	v.click("button", "Download")
	v.sees("dialog [role=alert]", "not found")
	v.click("button", "Close")
	v.consoleIsClean("404")
}

func (v *visitor) searchesAndCompares() {
	v.write("train.py", "# "+markup+pageTrainer)
	v.ok("run", "--name", "second", "--gpus", "0", "-l", "data=v2", "train.py", "--lr", "2")
	v.exits(1, "run", "--name", "third", "--gpus", "0", "train.py", "--lr", "0", "--note", markup)
	v.visit("#/job/default/third")
	v.sees(".note.bad", "node-0 exited with code 1", markup)

	v.click("nav/a", "Jobs")
	v.lists("third second first")
	v.sees("tbody", "node-0 exited with code 1: "+markup)
	v.click("button", "loss")
	v.until(`$("[aria-sort=ascending]")`)
	v.click("button", "loss")
	v.lists("second third first")
	v.click("button", "Failed")
	v.lists("third")
	v.press("/data=v2")
	v.sees("main", "No jobs match")
	v.click("button", "All")
	v.lists("second")
	v.press("jx")
	v.visit("#/jobs?search=fir")
	v.lists("first")
	v.press("jxc")

	v.until(`$$("[data-key=loss] .curve").length === 2`)
	v.sees("main", "Compare 2 jobs", "2.033", "NaN", "$NOTE", markup)
	v.must(v.browser.Click("//summary"))
	v.sees(".removed", "-# "+markup)
}

func (v *visitor) ranksASweep() {
	v.ok("sweep", "-d", "--name", "search", "--gpus", "0", "--param", "lr=9,0,2,1", "--minimize", "loss", "train.py")
	v.click("nav/a", "Sweeps")
	v.sees("tbody", "3 complete · 1 failed", "search-4", "lr=1")
	v.click("a", "search")
	v.lists("search-4 search-3 search-1 search-2")
	v.sees(".strip", "Winner", "search-4")
	v.until(`$$(".curve").length === 4 && $$('[data-key="by lr"] .dot').length === 2`)
	assert.Contains(v.t, v.value(`$(".dot.best").href`), "search-4")
	v.click("button", "Best value")
	v.sees("table", "loss (best)", "9.050")
	v.click("button", "Rerun failed")
	v.click("dialog//button", "Rerun failed")
	v.until(`!$("dialog") && $$("tbody tr").length === 4 && !$("tr[data-key=search-2]")`)
	v.sees(".page-head", "3 complete · 1 failed")
}

func (v *visitor) stopsAndReruns() {
	v.submitShell("holder", `trap 'until [ -e $OUTSIDE/saved ]; do sleep 0.05; done; exit 1' TERM; echo ready; sleep 600 & wait`, "--gpus", "1", "--grace", "10m")
	v.awaitLogged("holder", "node-0", "ready")
	v.startHeld("later", "--gpus", "1")
	v.startHeld("paused", "--gpus", "1")
	v.startHeld("urgent", "--gpus", "1", "--priority", "5", "--after", "paused")
	v.ok("suspend", "paused")
	v.click("nav/a", "Queue")
	v.lists("holder urgent later paused")
	v.sees("section .tiles", "GPU 0", "holder", "In use by other work", "71% busy", "2.0 GiB of")
	v.sees("main", "paused is suspended, and must be resumed first", "handcar resume paused")
	assert.NotContains(v.t, v.value(`text("main")`), "Turn", "urgent stands first, and will start last")

	v.click("td/a", "holder")
	v.click("button", "Stop")
	v.click("dialog//button", "Stop")
	v.sees(".page-head .status", "Stopping")
	v.write(v.outside("saved"), "")
	v.until(`!$("dialog") && text(".page-head .status") === "Stopped"`)
	v.sees(".timeline [data-key=node-0]", "Stopped")
	assert.Equal(v.t, store.Stopped, v.get("holder").Status)
	v.ok("stop", "later", "--grace", "0")

	v.visit("#/job/default/second")
	v.sees("h1", "second")
	v.click("button", "Rerun")
	v.click("dialog//button", "Rerun")
	v.sees(".strip", "Rerun of")
	assert.Equal(v.t, "second", v.get(v.value(`text("h1")`).(string)).Parent)
}
