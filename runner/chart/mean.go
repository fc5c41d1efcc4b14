package chart

import "math"

// Mean averages jobs, each given as the series of its attempts. It has a point wherever the job that
// went furthest has one. Another job counts there if it has points on both sides, by the straight
// line between them, so a job that ended sooner drops out. Mean returns nothing for jobs without points.
func Mean(run int, jobs [][]Series) []Series {
	var members []Series
	var furthest Series
	for _, attempts := range jobs {
		if len(attempts) == 0 {
			continue
		}
		member := joined(attempts)
		if members = append(members, member); furthest.x == nil || member.x[len(member.x)-1] > furthest.x[len(furthest.x)-1] {
			furthest = member
		}
	}
	if members == nil {
		return nil
	}
	length := len(furthest.x)
	mean := Series{
		Run: run, x: furthest.x, steps: furthest.steps, values: make([]float64, length),
		lows: make([]float64, length), highs: make([]float64, length), counts: make([]int, length),
	}
	for i := range length {
		mean.lows[i], mean.highs[i] = math.Inf(1), math.Inf(-1)
	}
	for _, member := range members {
		mean.add(member)
	}
	for i, count := range mean.counts {
		mean.values[i] /= float64(count)
	}
	mean.bandLows, mean.bandHighs = mean.lows, mean.highs
	return []Series{mean}
}

// joined is a job's history as it finally stands: a point replaces those that it goes back over.
func joined(attempts []Series) (s Series) {
	for _, attempt := range attempts {
		for i, x := range attempt.x {
			kept := len(s.x)
			for kept > 0 && s.x[kept-1] >= x {
				kept--
			}
			s.x, s.steps, s.values = append(s.x[:kept], x), append(s.steps[:kept], attempt.steps[i]), append(s.values[:kept], attempt.values[i])
		}
	}
	return s
}

// add sums the member's values into the series. The x of both only increase.
func (s *Series) add(member Series) {
	next := 0
	for i, x := range s.x {
		for next < len(member.x) && member.x[next] < x {
			next++
		}
		if next == len(member.x) || x < member.x[0] {
			continue
		}
		value := member.values[next]
		if member.x[next] > x {
			share := (x - member.x[next-1]) / (member.x[next] - member.x[next-1])
			value = (1-share)*member.values[next-1] + share*value
		}
		s.values[i], s.lows[i], s.highs[i] = s.values[i]+value, min(s.lows[i], value), max(s.highs[i], value)
		s.counts[i]++
	}
}
