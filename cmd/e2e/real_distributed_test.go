//go:build real

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
	"handcar/venv"
)

// assertRanksSummed checks a job of two ranks that ran a program of testdata/distributed. It must have
// installed nothing over its base environment.
func (s *sandbox) assertRanksSummed(name string, constant int) {
	s.t.Helper()
	job := s.await(name, store.Complete)
	var logs string
	for _, step := range job.Steps {
		if strings.HasPrefix(step.Name, "node-") {
			logs += s.ok("logs", name, "--step", step.Name)
		}
	}
	assert.ElementsMatch(s.t,
		[]string{fmt.Sprintf("rank 0 of 2: result %d", 3*constant), fmt.Sprintf("rank 1 of 2: result %d", 3*constant)},
		regexp.MustCompile(`rank \d+ of \d+: result \S+`).FindAllString(logs, -1), logs)

	var environment venv.Record
	require.NoError(s.t, json.Unmarshal(job.Environment, &environment))
	assert.Zero(s.t, environment.Packages, "packages installed over the base environment")
}

func TestRealFrameworksSumOverTwoRanks(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]string{
		"DDP":       "--runtime torch-distributed --nodes 2 torch_ddp.py",
		"DDP again": "--runtime torch-distributed --procs 2 torch_again.py",
		"Lightning": "--runtime torch-distributed lightning_ddp.py",
		"JAX":       "--runtime jax-distributed --nodes 2 jax_sum.py",
		"XGBoost":   "--runtime xgboost-distributed --nodes 2 xgboost_mean.py",
		"MPI":       "--runtime mpi-distributed --nodes 2 mpi_sum.py",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newRealSandbox(t, "testdata/distributed")
			s.ok(slices.Concat([]string{"run", "--name", "sum", "--base-env", frameworksEnv(t)}, strings.Fields(flags), []string{"7"})...)
			s.assertRanksSummed("sum", 7)
		})
	}
}

func TestRealTorchJobsAtOnceKeepTheirOwnSums(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]string{
		"script":     "--procs 2 torch_ddp.py",
		"torchrun":   "--procs 2 -- torchrun torch_ddp.py",
		"accelerate": "--procs 2 -- accelerate launch accelerate_sum.py",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newRealSandbox(t, "testdata/distributed")
			meeting := s.outside("meeting")
			require.NoError(t, os.Mkdir(meeting, 0o755))
			s.setenv("MEETING", meeting)
			constants := map[string]int{"first": 5, "second": 11}
			for job, constant := range constants {
				s.ok(slices.Concat([]string{"run", "-d", "--name", job, "--runtime", "torch-distributed", "--base-env", frameworksEnv(t)},
					strings.Fields(flags), []string{fmt.Sprint(constant)})...)
			}
			s.ok("wait", "first", "second")

			for job, constant := range constants {
				s.assertRanksSummed(job, constant)
			}
			assert.NotEqual(t, s.read(meeting, "first"), s.read(meeting, "second"), "the jobs' ports")
		})
	}
}
