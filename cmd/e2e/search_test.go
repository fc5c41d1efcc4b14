package e2e

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/proc"
	"handcar/runner/sweep"
	"handcar/runner/sweep/optuna"
	"handcar/store"
)

// sharedSampler is fetched once for all tests, from the developer's package index.
var sharedSampler = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(filepath.Dir(binary), "sampler")
	_, err := optuna.Install(context.Background(), dir, os.Environ(), false, io.Discard)
	return dir, err
})

// withSampler makes the home one that has fetched Optuna before.
func (s *sandbox) withSampler() *sandbox {
	dir, err := sharedSampler()
	require.NoError(s.t, err)
	require.NoError(s.t, os.Symlink(dir, store.Home(s.home).Sampler()))
	return s
}

func (s *sandbox) ranking(name string) sweep.Ranking {
	return decode[sweep.Ranking](s, "sweep", "rank", name)
}

// valuesOf lists a parameter's values, by trial number.
func valuesOf(r sweep.Ranking, parameter string) (values []string) {
	for _, trial := range slices.SortedFunc(slices.Values(r.Trials), func(a, b sweep.Trial) int { return a.Number - b.Number }) {
		values = append(values, trial.Parameters[parameter])
	}
	return values
}

// bowl reports a loss that is lowest at x=30.
const bowl = `echo loss=$(( ($1 - 30) * ($1 - 30) ))`

func TestABayesianSearchLearnsOfflineAndASeedRepeatsItAcrossKillsAndExtensions(t *testing.T) {
	t.Parallel()
	s := newSandbox(t).withSampler()
	search := func(name string, flags ...string) {
		s.ok(slices.Concat([]string{"sweep", "--name", name, "--search", "bayes", "--seed", "3", "--parallel", "1", "--offline", "-p", "x=0..1000", "--minimize", "loss"},
			flags, []string{"--", "sh", "-c", bowl, "sh", "{x}"})...)
	}
	search("whole", "--trials", "24")
	whole := s.ranking("whole")
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(valuesOf(whole, "x")))), 24, "no setting is tried twice")
	var early, late []store.Value
	for _, trial := range whole.Trials {
		if trial.Number <= 10 {
			early = append(early, *trial.Value)
		} else {
			late = append(late, *trial.Value)
		}
	}
	assert.Less(t, 4*late[len(late)/2], early[len(early)/2], "chosen trials beat the first, random ones")

	search("broken", "--trials", "15", "-d")
	for _, trials := range []int{3, 8} {
		s.eventually("more trials have come", func() bool { return len(s.list("-l", "sweep=broken")) >= trials })
		for _, pid := range s.allPIDs() {
			if victim, err := os.FindProcess(pid); err == nil && s.kindOf(pid) == proc.ServicePrefix+"sweep" {
				_ = victim.Kill() // it may have finished
			}
		}
	}
	s.ok("wait", "--all")
	require.Len(t, s.list("-l", "sweep=broken"), 15)
	s.ok("sweep", "extend", "broken", "--trials", "9")
	assert.Equal(t, valuesOf(whole, "x"), valuesOf(s.ranking("broken"), "x"))
}

func TestOfflineABayesianSearchWithoutItsSamplerIsRefused(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	assert.Contains(t, s.exits(2, s.shellSweep("1..9", bowl, "--search", "bayes", "--trials", "3", "--offline")...).stderr, "needs Optuna")
	assert.Empty(t, s.list())
}

func TestAHopelessTrialIsStoppedEarlyAndIsNeitherAFailureNorAWinner(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	// Trial 9 loses at the second report. It has the lowest value of all by then, and exits with 0 when it is stopped.
	const script = `trap 'exit 0' TERM; echo $1 >weights; echo loss=1; echo loss=$1
		if test $1 = 9; then echo loss=0; until test -e "$OUTSIDE/go"; do sleep 0.05; done; fi; echo loss=$1; echo loss=$1`
	s.ok(s.shellSweep("5,9,2", script, "--stop-early", "--first-rung", "2", "--parallel", "1", "--keep-best", "1", "-d")...)
	s.ok("wait", "--all")
	assert.Regexp(t, `(?s)2 complete, 1 stopped early.*tune-2 +StoppedEarly .*at report 2 its loss was 9, in place 2 of 2.*Winner: tune-3`, s.ok("sweep", "rank", "tune", "--watch"))
	assert.Equal(t, "1:2 2:5 -:9", s.standings("--use", "last"))
	assert.Equal(t, store.ReasonStoppedEarly, s.get("tune-2").Reason)
	assert.Empty(t, s.ok("sweep", "retry", "--stopped", "-d", "tune"))
	for name, kept := range map[string]bool{"tune-1": false, "tune-2": false, "tune-3": true} {
		assert.Equal(t, kept, strings.Contains(s.ok("outputs", name), "weights"), name)
	}

	s.ok("resume", "tune-2")
	s.eventually("the resumed trial has passed the rung", func() bool { return strings.Count(s.curveOf("tune-2", "loss"), ":") == 6 })
	s.write(s.outside("go"), "go")
	s.await("tune-2", store.Complete)
}

func TestLaterTrialsComeFromTheFrozenTemplate(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("code", "old")
	s.write(s.outside("data/rows"), "-rows")
	s.setenv("SHELL_SETTING", "-then")
	s.ok("sweep", "--name", "tune", "-p", "x=1..99", "-p", "api_key=hunter2-hunter2", "--trials", "2", "--seed", "1", "--minimize", "loss", "--no-args", "--dataset", s.outside("data"),
		"--", "sh", "-c", `cat code $HANDCAR_DATASET/rows; echo $SHELL_SETTING ${#KUBEFLOW_TRAINER_OPT_API_KEY} loss={x}`)
	first := valuesOf(s.ranking("tune"), "x")
	require.NoError(t, os.RemoveAll(s.outside("data")))
	s.write("code", "new")
	s.setenv("SHELL_SETTING", "-now")
	s.ok("delete", "tune-1")
	s.ok("gc")
	s.ok("run", "--name", "tune-4", "--", "true")

	assert.Contains(t, s.exits(2, "sweep", "extend", "tune").stderr, "give --trials N")
	assert.Contains(t, s.exits(2, "sweep", "extend", "tune", "--trials", "98").stderr, "allow only 99")
	s.ok("sweep", "extend", "tune", "--trials", "2")
	ranking := s.ranking("tune")
	require.Len(t, ranking.Trials, 3)
	assert.NotContains(t, valuesOf(ranking, "x"), first[0], "a deleted trial is not run again")
	for _, trial := range ranking.Trials {
		assert.Equal(t, "old-rows-then 15 loss="+trial.Parameters["x"]+"\n", s.ok("logs", trial.Name))
		assert.Empty(t, s.get(trial.Name).Parent)
	}
	for _, name := range []string{"handcar.db", "handcar.db-wal"} {
		database, _ := os.ReadFile(filepath.Join(s.home, name))
		require.NotContains(t, string(database), "hunter2")
	}
}

func TestATimeBudgetEndsASweepAndLetsItsRunningTrialFinish(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok(s.shellSweep("0.0..1.0", `until test -e "$OUTSIDE/go"; do sleep 0.05; done; echo loss=$1`, "--budget", "0.3s", "--parallel", "1", "-d")...)
	s.eventually("the budget has run out", func() bool { return s.ranking("tune").Ended != "" })
	s.write(s.outside("go"), "go")
	assert.Regexp(t, `(?s)1 complete\n.*Winner: tune-0001.*its time budget ran out`, s.ok("sweep", "rank", "tune", "--watch"))
	assert.Contains(t, s.ok("sweep", "extend", "tune", "--trials", "2"), "3 trials at random")
	assert.Len(t, s.list("--status", "Complete"), 3)
}

func TestToStopOrDeleteASweepsTrialsByLabelEndsIt(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok(s.shellSweep("0.0..1.0", `exec sleep 600`, "--budget", "1h", "--parallel", "1", "-d")...)
	s.await("tune-0001", store.Running)
	s.ok("stop", "tune-0001")
	s.eventually("the sweep has gone on", func() bool { return len(s.list()) == 2 })
	s.ok("stop", "-l", "sweep=tune")
	assert.Contains(t, s.ok("sweep", "rank", "tune", "--watch"), "since it was stopped")
	assert.Len(t, s.list(), 2)

	s.ok("sweep", "extend", "tune", "-d")
	s.eventually("the sweep has gone on", func() bool { return len(s.list()) == 3 })
	s.ok("delete", "-l", "sweep=tune")
	s.exits(3, "sweep", "rank", "tune")
}

func TestRepeatsAreRankedByTheirMeanOnceAllAreComplete(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok(s.shellSweep("lucky,steady,fragile", `case $1$KUBEFLOW_TRAINER_OPT_SEED in
		lucky0) echo loss=1;; lucky1) echo loss=9;; steady0) echo loss=3;; steady1) echo loss=5;; fragile0) echo loss=0;; *) exit 1;; esac`, "--repeat", "seed=0,1")...)
	assert.Equal(t, "1:steady 1:steady 2:lucky 2:lucky -:fragile -:fragile", s.standings())
	assert.Contains(t, s.ok("sweep", "rank", "tune"), "Winner: tune-3 and its repeats, with a mean loss of 4 ± 1.4142 at x=steady\n")
	assert.Equal(t, "1 3 4 0", s.sheet("rank,loss,mean,seed", "sweep", "rank", "tune")[0])
}

func TestTheRepeatsOfASettingThatLostAreNotStarted(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok(s.shellSweep("1,9", `echo loss=$1; test $1 = 1 || exec sleep 600; echo loss=$1`, "--repeat", "seed=0,1", "--stop-early", "--budget", "1h", "--parallel", "1")...)
	assert.Equal(t, "1:1 1:1 -:9", s.standings())
	ranking := s.ranking("tune")
	assert.True(t, ranking.Finished)
	assert.Empty(t, ranking.Ended)
}

func TestASweepThatCannotSucceedEndsEarly(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	ran := s.exits(1, s.shellSweep("1..20", `echo '{"val_loss": 1}' >>$HANDCAR_METRICS`, "--parallel", "1")...)
	assert.Contains(t, ran.stdout, "The sweep failed, since tune-01 completed and never reported loss (it reported val_loss).")
	assert.Equal(t, map[store.Status]int{store.Complete: 1, store.Stopped: 19}, s.ranking("tune").Counts)

	s.write("train.py", "import argparse; argparse.ArgumentParser().parse_args()")
	ran = s.exits(1, "sweep", "--name", "crash", "-p", "lr=0.0..1.0", "--budget", "1h", "--parallel", "1", "--minimize", "loss", "train.py")
	assert.Contains(t, ran.stdout, "its first 5 trials failed before they reported anything")
	assert.Contains(t, ran.stderr, "as Hydra does, needs it after the script: lr={lr}")
}

func TestAWholeSweepTravelsAsOneArchive(t *testing.T) {
	t.Parallel()
	s, other := newSandbox(t), newSandbox(t)
	s.write("large", strings.Repeat("0123456789", 30_000))
	s.ok(s.shellSweep("3,1,2", `echo $1 >weights; test $1 != 2 -o -n "$MENDED" && echo loss=$1`)...)
	archive := s.outside("tune.tar")
	s.ok("export", "tune", "--outputs", "--to", archive)
	whole := s.read(archive)
	assert.Less(t, len(whole), 500_000, "the code travels once")

	other.write(other.outside("cut.tar"), whole[:len(whole)-8192])
	other.exits(2, "import", other.outside("cut.tar"))
	assert.Empty(t, other.list())
	assert.Equal(t, "tune\n", other.ok("import", archive))
	assert.Equal(t, "1:1 2:3 -:2", other.standings())
	assert.Equal(t, "1\n", other.ok("cp", "tune-2:weights", "/dev/stdout"))
	assert.Contains(t, other.exits(2, "import", archive).stderr, "is taken")
	assert.Contains(t, other.exits(2, "sweep", "extend", "tune", "--trials", "1").stderr, "was imported")

	other.ok("import", archive, "--name", "copy")
	other.setenv("MENDED", "yes")
	assert.Contains(t, other.ok("sweep", "retry", "copy"), "3 complete")
	assert.Equal(t, "1:1 2:3 -:2", other.standings())
}

func TestAWandbFileGivesItsTrialsArgumentsAndAConfig(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", `import os, sys
print(sys.argv[1:], os.environ["WANDB_MODE"])
print(open(os.environ["WANDB_SWEEP_PARAM_PATH"]).read(), end="")
print("acc=" + os.environ["KUBEFLOW_TRAINER_OPT_LR"])`)
	s.write("conf/sweep.yaml", `program: train.py
method: grid
metric: {name: acc, goal: maximize, target: 0.5}
parameters:
  lr: {values: [1e-5, 0.5, 0.75]}
  net: {parameters: {sizes: {value: [8, 8]}}}
`)
	s.ok("sweep", "-f", "conf/sweep.yaml", "--name", "tune", "--parallel", "1", "--budget", "1h")
	assert.Equal(t, `['--lr=1e-05', "--net={'sizes': [8, 8]}"] offline
{"lr": {"value": 1.0e-05}, "net": {"value": {"sizes": [8, 8]}}}
acc=1e-05
`, s.ok("logs", "tune-1"))
	assert.Equal(t, "tune-2 reached the target of 0.5", s.ranking("tune").Ended)
	assert.Contains(t, s.ok("rerun", "tune-1", "--set", "lr=2"), `{"lr": {"value": 2}, `)
}
