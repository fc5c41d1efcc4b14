package main

import (
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// cost is what some work took, and the most memory that its command held, where that is known.
type cost struct {
	took   time.Duration
	memory int64
}

// A probe is one piece of work in a scene. Probes run in order, and may build on earlier ones.
type probe struct {
	work string
	// turns is 1 for work that cannot be done again.
	turns int
	do    func() cost
}

const once, thrice = 1, 3

// growthRow sets each scene at its usual size and at ten times that, and probes the two in turn. It
// prints a table of its own.
func growthRow(b *bench) []comparison {
	const factor = 10
	fmt.Print("\n| With | Work | Time | Against a tenth | Peak memory | Against a tenth |\n|---|---|---|---|---|---|\n")
	for _, scene := range scenes(b) {
		smallHome, largeHome := b.newHome(), b.newHome()
		small, large := scene.set(smallHome, scene.usual), scene.set(largeHome, factor*scene.usual)
		with := fmt.Sprintf(scene.what, humanize.Comma(int64(factor*scene.usual)))
		for i, p := range large {
			var tenth, whole cost
			took := b.takeTurns(p.turns,
				func() time.Duration { tenth = small[i].do(); return tenth.took },
				func() time.Duration { whole = p.do(); return whole.took },
			)
			memory := "|"
			if whole.memory > 0 {
				memory = fmt.Sprintf("%s | %s", humanize.Bytes(uint64(whole.memory)), growth(float64(whole.memory), float64(tenth.memory), factor))
			}
			fmt.Printf("| %s | %s | %s | %s | %s |\n", with, p.work, figure{value: took[1].value, unit: seconds}, growth(took[1].value, took[0].value, factor), memory)
			with = ""
		}
		smallHome.discard()
		largeHome.discard()
	}
	return nil
}

// growth marks a ratio that outruns the work.
func growth(whole, tenth, factor float64) string {
	text := fmt.Sprintf("%.1fx", whole/tenth)
	if whole/tenth > factor*level {
		return "**" + text + "**"
	}
	return text
}

// costOf goes through GNU time, since a direct child's peak would begin at this program's own.
func (b *bench) costOf(cmd *exec.Cmd) cost {
	report := b.path("peak")
	measured := b.command("time", append([]string{"--format", "%M", "--output", report}, cmd.Args...)...)
	measured.Env, measured.Dir, measured.Stdout = cmd.Env, cmd.Dir, cmd.Stdout
	took := timed(measured)
	return cost{took, 1024 * wholeNumber(must(os.ReadFile(report)))}
}

func wholeNumber(text []byte) int64 {
	return must(strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64))
}

func (h home) byCommand(work string, turns int, args ...string) probe {
	return probe{work, turns, func() cost { return h.costOf(h.handcar(args...)) }}
}

// byJob is for a command whose work is done by a supervisor, and whose own memory says nothing.
func (h home) byJob(work string, turns int, args ...string) probe {
	return probe{work, turns, func() cost { return cost{took: timed(h.handcar(args...))} }}
}

//go:embed sdk_call.py
var sdkCall string

// bySDK calls a method of the client, from a program in dir. The time leaves out Python's imports.
func (h home) bySDK(turns int, dir, method string, args ...string) probe {
	program := h.write(dir+"/sdk_call.py", sdkCall)
	return probe{"SDK: `" + method + "`", turns, func() cost {
		var printed strings.Builder
		cmd := h.withSDK(append([]string{program, method}, args...)...)
		cmd.Stdout = &printed
		whole := h.costOf(cmd)
		return cost{time.Duration(wholeNumber([]byte(printed.String()))), whole.memory}
	}}
}

// byPage returns the maker of probes that send one of the web page's requests, and read the answer.
func (h home) byPage() func(work string, turns int, request string) probe {
	address, token, _ := strings.Cut(h.servePage(), "/#token=")
	return func(work string, turns int, request string) probe {
		method, path, _ := strings.Cut(request, " ")
		return probe{"Page: " + work, turns, func() cost {
			ask := must(http.NewRequestWithContext(h.ctx, method, address+"/api/"+path, nil))
			ask.Header.Set("Authorization", "Bearer "+token)
			start := time.Now()
			answer, err := http.DefaultClient.Do(ask)
			check(err)
			defer answer.Body.Close()
			expect(answer.StatusCode == http.StatusOK, "%s: %s", request, answer.Status)
			must(io.Copy(io.Discard, answer.Body))
			return cost{took: time.Since(start)}
		}}
	}
}
