package gc

import (
	"slices"
)

// reportAffectedJobs names the jobs whose rerun needs something that was removed.
func (u *diskUsage) reportAffectedJobs() {
	needNetwork, needSource := map[*Job]bool{}, map[*Job]bool{}
	lacks := func(sum string) bool { return u.stored[sum] == nil || u.stored[sum].gone }
	for _, pin := range u.pins {
		lost := slices.ContainsFunc(pin.Sums, u.isGone)
		incomplete := pin.Part == partWheels && slices.ContainsFunc(pin.Sums, lacks)
		for _, job := range pin.Jobs {
			switch {
			case pin.Part == partWheels:
				needNetwork[job] = needNetwork[job] || incomplete && u.lostEnvironment(job, lost)
			case lost && pin.remote:
				needNetwork[job] = true
			case lost:
				needSource[job] = true
			}
		}
	}
	for _, job := range u.jobs {
		if needNetwork[job] {
			u.report.NeedNetwork = append(u.report.NeedNetwork, job.ID)
		}
		if needSource[job] {
			u.report.NeedSource = append(u.report.NeedSource, job.ID)
		}
	}
}

// lostEnvironment reports whether the job is left without a ready environment, and has just lost that
// or something to build it from.
func (u *diskUsage) lostEnvironment(job *Job, lostWheels bool) bool {
	lost := lostWheels || slices.ContainsFunc(u.downloads, func(cache *item) bool { return cache.gone })
	for _, key := range job.environmentKeys() {
		if ready := u.ready[key]; ready != nil && !ready.gone {
			return false
		} else if ready != nil {
			lost = true
		}
	}
	return lost
}
