package e2e

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/assert"

	"handcar/runner/proc"
	"handcar/runner/sweep"
	"handcar/spec"
)

// chaosSweep is an adaptive sweep whose trials keep the same account as the other jobs.
const chaosSweep = "adaptive"

func (c *chaos) submitSweep(trials int) {
	c.ok("sweep", "-d", "--name", chaosSweep, "--search", "bayes", "--stop-early", "--keep-best", "2", "--trials", fmt.Sprint(trials), "--seed", fmt.Sprint(c.seed),
		"--parallel", "2", "--priority", "1", "--gpus", "0", "-p", "x=0.0..1.0", "--minimize", "loss", "--no-args", "--",
		"python", "-IS", "train.py", c.root, "search", "0", "0", "0")
}

// killController gives the sweep another trial whenever it has no controller to kill.
func (c *chaos) killController() {
	c.killAny(proc.ServicePrefix+"sweep", func() {
		if r := c.ranking(chaosSweep); r.Finished {
			c.submitBait("nothing") // it stores the project again, which gc may have taken from a finished sweep
			c.answered("sweep", "extend", "-d", chaosSweep, "--trials", "2")
		}
	})
}

// assertSweepIsWhole requires one job for each trial, each with a setting of its own.
func (c *chaos) assertSweepIsWhole(atLeast int) {
	r := decode[sweep.Ranking](c.sandbox, "sweep", "rank", chaosSweep, "--watch")
	assert.True(c.t, r.Finished && r.Ended == "" && r.NumTrials >= atLeast, "%+v", r.Summary)
	assert.Len(c.t, c.list("-l", spec.SweepLabel+"="+chaosSweep), r.NumTrials)
	assert.Len(c.t, slices.Compact(slices.Sorted(slices.Values(valuesOf(r, "x")))), r.NumTrials)
}
