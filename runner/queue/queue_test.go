package queue

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/spec"
)

func TestMain(m *testing.M) {
	// A -rapid.seed on the command line is parsed later, and wins.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func fourOfEach() Host { return Host{MilliCPU: 4000, Memory: 4 << 30, GPUs: []int{0, 1, 2, 3}} }

func anyJob(t *rapid.T) Job {
	return rapid.Custom(func(t *rapid.T) Job {
		return Job{
			MilliCPU:    rapid.SampledFrom([]int64{250, 1000, 1000, 2000, 4000, 64000}).Draw(t, "cpu"),
			Memory:      rapid.SampledFrom([]int64{0, 0, 1 << 30, 3 << 30, 1 << 40}).Draw(t, "memory"),
			Nodes:       rapid.IntRange(1, 3).Draw(t, "nodes"),
			MilliGPU:    rapid.SampledFrom([]int64{0, 0, 300, 500, 1000, 2000, 4000}).Draw(t, "gpu"),
			VisibleGPUs: rapid.SampledFrom([][]int{{0, 1, 2, 3}, {0, 1, 2, 3}, {3, 1}, {2}}).Draw(t, "visible"),
		}
	}).Filter(Fits).Draw(t, "job")
}

// simulation runs a queue in ticks, and checks at each that nothing is given out twice.
type simulation struct {
	t                *rapid.T
	now              int
	waiting, running []Job
	started, ends    map[int64]int
	submitted        int64
}

const longestJob = 5

func newSimulation(t *rapid.T) *simulation {
	return &simulation{t: t, started: map[int64]int{}, ends: map[int64]int{}}
}

func (s *simulation) submit(job Job, priority int) Job {
	s.submitted++
	job.Serial, job.Priority, job.ID = s.submitted, priority, spec.ID{Name: fmt.Sprint(s.submitted)}
	place := slices.IndexFunc(s.waiting, job.ranksAheadOf)
	if place < 0 {
		place = len(s.waiting)
	}
	s.waiting = slices.Insert(s.waiting, place, job)
	return job
}

func (s *simulation) tick() {
	s.now++
	round := Round{Host: fourOfEach(), Running: slices.DeleteFunc(s.running, func(job Job) bool { return s.ends[job.Serial] <= s.now })}
	var still []Job
	for _, job := range s.waiting {
		if placed, waitsFor := round.Offer(job); waitsFor != "" {
			still = append(still, job)
		} else {
			round.Running = append(round.Running, placed)
			s.started[job.Serial], s.ends[job.Serial] = s.now, s.now+rapid.IntRange(1, longestJob).Draw(s.t, "duration")
		}
	}
	s.waiting, s.running = still, round.Running
	require.False(s.t, len(s.running) == 0 && len(s.waiting) > 0, "the host is idle while jobs wait")
	s.checkBooks()
}

func (s *simulation) checkBooks() {
	left, used := fourOfEach(), map[int]int64{}
	for _, job := range s.running {
		left.MilliCPU, left.Memory = left.MilliCPU-job.MilliCPU, left.Memory-job.Memory
		given := slices.Concat(job.Given...)
		require.Len(s.t, given, job.Nodes*int((job.MilliGPU+999)/1000))
		for _, device := range given {
			require.Contains(s.t, job.VisibleGPUs, device)
			used[device] += min(job.MilliGPU, WholeGPU)
			require.LessOrEqual(s.t, used[device], int64(WholeGPU))
		}
	}
	require.True(s.t, left.MilliCPU >= 0 && left.Memory >= 0, "overbooked: %+v", left)
}

func TestEveryJobRunsAndNothingIsOverbooked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSimulation(t)
		for range rapid.IntRange(1, 30).Draw(t, "jobs") {
			if s.submit(anyJob(t), rapid.IntRange(-1, 1).Draw(t, "priority")); rapid.Bool().Draw(t, "pause") {
				s.tick()
			}
		}
		for len(s.waiting) > 0 {
			s.tick()
		}
		require.Len(t, s.started, int(s.submitted))
	})
}

func TestNoStreamOfLaterJobsDelaysOneByMoreThanTheirLongest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSimulation(t)
		for range rapid.IntRange(1, 4).Draw(t, "ahead") {
			s.submit(anyJob(t), 0)
		}
		watched, later := s.submit(anyJob(t), 0), []Job{anyJob(t), anyJob(t), {MilliCPU: 250, Nodes: 1}}
		for s.started[watched.Serial] == 0 {
			require.Less(t, s.now, 100, "the job starves")
			for _, job := range later {
				s.submit(job, 0)
			}
			s.tick()
		}
		aheadEnded := 0
		for serial := int64(1); serial < watched.Serial; serial++ {
			if s.started[serial] == 0 {
				return // it even passed one of those
			}
			aheadEnded = max(aheadEnded, s.ends[serial])
		}
		require.LessOrEqual(t, s.started[watched.Serial], aheadEnded+longestJob)
	})
}

func TestJobPassesABlockedOneWhereItLeavesItRoom(t *testing.T) {
	all := fourOfEach().GPUs
	passer := Job{Serial: 2, MilliCPU: 1000, Nodes: 1, MilliGPU: 1000, Given: [][]int{{0}}}
	blocked := Job{ID: spec.ID{Name: "big"}, Serial: 1, MilliCPU: 2000, Nodes: 1, MilliGPU: 4000, VisibleGPUs: all}
	for expected, job := range map[string]Job{
		"": {MilliCPU: 1000},
		"room: what is free is being kept for big": {MilliCPU: 1000, MilliGPU: 500},
		"4 GPUs and 3.5 CPUs":                      {MilliCPU: 3500, MilliGPU: 4000},
		"4 CPUs":                                   {MilliCPU: 64000},
	} {
		round := Round{Host: fourOfEach(), Running: []Job{passer}}
		_, waitsFor := round.Offer(blocked)
		require.Equal(t, "4 GPUs", waitsFor)
		job.Serial, job.Nodes, job.VisibleGPUs = 3, 1, all
		_, waitsFor = round.Offer(job)
		assert.Equal(t, expected, waitsFor)
	}
}

func TestAJobWhoseDevicesHaveGoneIsToldSo(t *testing.T) {
	job := Job{Nodes: 1, MilliGPU: 2000, VisibleGPUs: []int{1, 2}}
	assert.Empty(t, NeverFits(job, []int{0, 1, 2}))
	assert.Contains(t, NeverFits(job, []int{0, 1}), "2 GPUs, but the host now has 1 that it may use, so it cannot start")
}
