package e2e

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"

	"handcar/runner/proc"
	"handcar/runner/sweep"
	"handcar/spec"
	"handcar/store"
)

// chaosSweep is an adaptive sweep whose trials keep the same account as the other jobs.
const chaosSweep = "adaptive"

func (c *chaos) submitSweep(trials int) {
	c.ok("sweep", "-d", "--name", chaosSweep, "--search", "bayes", "--stop-early", "--keep-best", "2", "--trials", fmt.Sprint(trials), "--seed", fmt.Sprint(c.seed),
		"--parallel", "2", "--priority", "1", "--gpus", "0", "-p", "x=0.0..1.0", "--minimize", "loss", "--no-args", "--",
		"python", "-IS", "train.py", c.root, "search", "0", "0", "0")
}

func (c *chaos) keepSweepGoing() {
	if r := c.ranking(chaosSweep); r.Finished {
		c.submitBait("nothing") // it stores the project again, which gc may have taken from a finished sweep
		c.answered("sweep", "extend", "-d", chaosSweep, "--trials", "2")
	}
}

func (c *chaos) killController() { c.killAny(proc.ServicePrefix+"sweep", c.keepSweepGoing) }

// killTrial kills trials' supervisors until one was neither done nor about to be stopped.
func (c *chaos) killTrial() {
	c.eventually("a trial is restarted", func() bool {
		c.keepSweepGoing()
		for _, job := range c.list("-l", spec.SweepLabel+"="+chaosSweep, "--status", "Running") {
			if before := c.restartsOf(job.Name); c.killIf(job.SupervisorPID, "_serve-job") {
				return c.restartsOf(job.Name) > before
			}
		}
		return false
	})
}

// assertSweepIsWhole requires one job for each trial, each with a setting of its own and a result.
func (c *chaos) assertSweepIsWhole(atLeast int) {
	r := decode[sweep.Ranking](c.sandbox, "sweep", "rank", chaosSweep, "--watch")
	assert.True(c.t, r.Finished && r.Ended == "" && r.NumTrials >= atLeast, "%+v", r.Summary)
	assert.Len(c.t, c.list("-l", spec.SweepLabel+"="+chaosSweep), r.NumTrials)
	assert.Len(c.t, slices.Compact(slices.Sorted(slices.Values(valuesOf(r, "x")))), r.NumTrials)
	restarts := 0
	for _, trial := range r.Trials {
		// The killer may pick one trial more often than a sweep puts up with.
		n := c.restartsOf(trial.Name)
		assert.True(c.t, trial.Status == store.Complete || trial.StoppedEarly || n == 3, "%s was lost after %d restarts", trial.Name, n)
		restarts += n
	}
	c.t.Logf("%d trials, %d restarts", r.NumTrials, restarts)
}

func (s *sandbox) restartsOf(name string) int {
	return strings.Count(s.ok("events", name), store.ReasonRestarting)
}

// withoutRestarts takes out of a trial's account the attempts that were cut short, and no more of them than its record admits to.
func (c *chaos) withoutRestarts(name, happened string) string {
	for range c.restartsOf(name) {
		if _, later, again := strings.Cut(happened, ", began"); again {
			happened = "began" + later
		}
	}
	return happened
}
