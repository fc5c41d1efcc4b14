package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"handcar/spec"
)

func coldRow(b *bench) []comparison {
	size := b.size(500e6, 5e6)
	b.serveModel(size)
	b.write("project/train.py", stamp+"import numpy, sklearn\n")
	var environments, slowestSteps []time.Duration
	took := b.takeTurns(3,
		func() time.Duration {
			removeTree(b.path("cache"))
			h := b.newHome()
			defer h.discard()
			whole := b.untilStamp(h.handcar("run", "--name", "cold", "--with", "numpy", "--with", "scikit-learn", "--model", "hf://org/model", "train.py"))
			job := h.get("cold")
			timeOf := func(name string) time.Duration {
				return job.Step(name).FinishedAt.Time().Sub(job.Step(name).StartedAt.Time())
			}
			environments = append(environments, timeOf(spec.StepVenv))
			slowestSteps = append(slowestSteps, max(timeOf(spec.StepVenv), timeOf(spec.StepModel)))
			return whole
		},
		func() time.Duration {
			removeTree(b.path("cache"))
			return b.kubeflowUntilStamp("train.py", "numpy", "scikit-learn")
		},
	)
	return []comparison{
		{"Cold environment: numpy and scikit-learn", median(environments), localBackend, took[1], target{faster: 5}},
		{
			fmt.Sprintf("Cold job with those and a %s model, to its first line", humanize.Bytes(uint64(size))),
			took[0], "its slowest step", median(slowestSteps), target{within: 1.15},
		},
	}
}
