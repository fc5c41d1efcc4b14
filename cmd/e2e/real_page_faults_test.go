//go:build real

package e2e

import (
	"os/exec"
	"strings"
	"syscall"

	"github.com/stretchr/testify/assert"

	"handcar/store"
)

func (v *visitor) pastesACommandIntoAShell() {
	words := []string{"true", "$HOME", "a;b", "layers=[1,2]", "it's", `"q"`, "two  spaces", "", "*", "~", "!!", "#", "=x", "`id`", "a\nb\t'c'\\", "{a,b}", "é"}
	v.ok(append([]string{"run", "--name", "quoted", "--gpus", "0", "--"}, words...)...)
	v.visit("#/job/default/quoted")
	v.sees(".command", "true")
	copied := v.value(`(getSelection().selectAllChildren($(".command code")), String(getSelection()))`).(string)
	pasted, err := exec.Command("bash", "-c", `printf '%s\0' `+copied).Output()
	v.must(err)
	assert.Equal(v.t, strings.Join(words, "\x00")+"\x00", string(pasted))
	v.value(`getSelection().empty()`)
}

func (v *visitor) readsNestedBars() {
	v.write("bars.py", `
for epoch in range(7):
    print("\r\x1b[Kepoch", epoch)
    print("\router bar" + "\n\rinner bar\x1b[A" * 2000, end="")
`)
	v.ok("run", "--name", "bars", "--gpus", "0", "bars.py")
	v.visit("#/job/default/bars?tab=log")
	v.sees(".lines", "epoch 0", "epoch 6", "inner bar")
}

func (v *visitor) isNotFooledByAJobOfTheSameName() {
	replace := func(word string) {
		v.ok("delete", "twin", "--grace", "0")
		v.submitShell("twin", "echo "+word+"; touch "+word+".txt; sleep 600", "--gpus", "0")
	}
	v.submitShell("twin", "echo former; sleep 600", "--gpus", "0")
	v.visit("#/job/default/twin?tab=log")
	v.sees(".lines", "former")
	// While the tab is hidden, the page does not see the instant at which there is no such job.
	v.whileHidden(func() { replace("middle") })
	v.until(`text(".lines") === "middle"`)
	v.sees("main", "has been deleted. This is another of the same name")

	v.click("nav/a", "Outputs")
	v.sees("tbody", "middle.txt")
	v.click("button", "Stop")
	v.until(`window.confirmStop = $("dialog .danger")`)
	replace("latest")
	v.until(`!$("dialog") && text("tbody").includes("latest.txt") && !text("tbody").includes("middle.txt")`)
	// This stands for a click that comes before the page has heard of the change.
	v.value(`confirmStop.click()`)
	v.until(`confirmStop.closest("dialog").textContent.includes("another has taken its name")`)
	assert.Equal(v.t, store.Running, v.get("twin").Status)
	v.ok("delete", "twin", "--grace", "0")
	v.sees("main", `Job "twin" not found`)
	v.click("main//a", "See all jobs")
	v.sees("tbody", "first")
	v.consoleIsClean("404", "409")
}

func (v *visitor) catchesUpAfterBeingHidden() {
	v.exits(1, v.shellJob("again", "echo attempt $HANDCAR_ATTEMPT; touch attempt-$HANDCAR_ATTEMPT; exit 1", "--gpus", "0")...)
	resume := func() {
		v.ok("resume", "again")
		v.await("again", store.Failed)
	}
	v.visit("#/job/default/again?tab=log")
	v.sees(".lines", "attempt 1")
	v.whileHidden(resume)
	v.sees(".lines", "attempt 2")
	v.click("nav/a", "Outputs")
	v.sees("tbody", "attempt-2")
	v.whileHidden(resume)
	v.sees("tbody", "attempt-3")
}

func (v *visitor) isToldWhenThePageIsStale() {
	release := v.startHeld("watched", "--gpus", "0")
	v.visit("#/job/default/watched?tab=provenance")
	v.sees(".page-head", "Running")
	// A suspended server is to the browser what a stalled SSH forward is: the connection stays open, and silent.
	v.must(v.server.Signal(syscall.SIGSTOP))
	v.sees("#trouble", "stale", "does not answer", "SSH forward")
	v.must(v.server.Signal(syscall.SIGCONT))
	release()
	v.until(`text("#trouble") === "" && text(".page-head .status") === "Complete"`)

	v.stopServer()
	v.sees("#trouble", "does not answer")
	v.sees("main", "watched", "Admitted")
	v.startServer()
	v.fill("input.link", v.link)
	v.eventually("the page has moved to the new server", func() bool {
		var address string
		return v.browser.Eval(`location.href`, &address) == nil && address == v.address+"#/job/default/watched?tab=provenance"
	})
	v.until(`text("#trouble") === "" && text("main").includes("Admitted")`)
}
