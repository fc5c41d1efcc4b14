package main

import (
	"slices"
	"time"
)

// usualAllowance is so short that slow peers run once.
const usualAllowance = 12 * time.Second

// trial does the work once, and returns the part of its time that counts.
type trial func() time.Duration

// takeTurns runs the trials in rotation, up to so many times each, and returns their medians.
func (b *bench) takeTurns(turns int, trials ...trial) []figure {
	return b.takeTurnsWithin(usualAllowance, turns, trials...)
}

// takeTurnsWithin gives no more turns to a contender that has used its allowance.
func (b *bench) takeTurnsWithin(allowance time.Duration, turns int, trials ...trial) []figure {
	samples, spent := make([][]time.Duration, len(trials)), make([]time.Duration, len(trials))
	for range b.size(turns, max(1, min(turns/3, 2))) {
		for i, trial := range trials {
			if spent[i] < allowance {
				time.Sleep(50 * time.Millisecond) // what the last trial left running ends meanwhile
				took := trial()
				samples[i], spent[i] = append(samples[i], took), spent[i]+took
			}
		}
	}
	var figures []figure
	for _, times := range samples {
		figures = append(figures, median(times))
	}
	return figures
}

// warmedUp runs each trial once, to fill its caches.
func warmedUp(trials ...trial) []trial {
	for _, trial := range trials {
		trial()
	}
	return trials
}

func median(times []time.Duration) figure {
	times = slices.Sorted(slices.Values(times))
	n := len(times)
	return figure{value: (times[(n-1)/2] + times[n/2]).Seconds() / 2, unit: seconds, runs: n}
}
