package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/sweep"
	"handcar/spec"
	"handcar/store"
)

// shellSweep is the sweep "tune" over a shell script, which finds its parameter x in $KUBEFLOW_TRAINER_OPT_X and in $1.
func (s *sandbox) shellSweep(values, script string, flags ...string) []string {
	return slices.Concat([]string{"sweep", "--name", "tune", "--param", "x=" + values, "--minimize", "loss", "-e", "OUTSIDE=" + s.root},
		flags, []string{"--", "sh", "-c", script, "sh", "{x}"})
}

// standings words a ranking as "rank:x", in order.
func (s *sandbox) standings(flags ...string) string {
	s.t.Helper()
	var words []string
	for _, trial := range decode[sweep.Ranking](s, append([]string{"sweep", "rank", "tune"}, flags...)...).Trials {
		rank := "-"
		if trial.Rank != nil {
			rank = fmt.Sprint(*trial.Rank)
		}
		words = append(words, rank+":"+trial.Parameters["x"])
	}
	return strings.Join(words, " ")
}

func TestASweepsNameLeadsToItsCommands(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok(s.shellSweep("1,2", "echo loss=$1")...)
	assert.Contains(t, s.exits(2, s.shellSweep("1,2", "true")...).stderr, "handcar sweep delete tune")
	for _, command := range []string{"get", "logs", "wait", "stop", "delete"} {
		assert.Contains(t, s.exits(3, command, "tune").stderr, "handcar sweep rank tune", command)
	}
	assert.NotContains(t, s.exits(3, "get", "other").stderr, "sweep")
}

func TestOnlyACompleteTrialWithAFiniteValueWins(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok(s.shellSweep("crash,nan,silent,slow,steady,dips,sinks", `case $1 in
		crash) echo loss=0; exit 1;; nan) echo loss=2.5; echo loss=nan;; silent) ;; slow) echo loss=0; exec sleep 600;;
		steady) echo loss=2;; dips) echo loss=1; echo loss=3;; sinks) echo loss=-inf;; esac`, "-d")...)
	s.eventually("only the slow trial is left", func() bool {
		return len(s.list("--status", "Complete,Failed")) == 6 && len(s.get("tune-4").Metrics) > 0
	})
	assert.Equal(t, "1:steady 2:dips -:crash -:nan -:silent -:slow -:sinks", s.standings())
	assert.Equal(t, "1:dips 2:steady 3:nan -:crash -:silent -:slow -:sinks", s.standings("--use", "best"))
	table := s.ok("sweep", "rank", "tune")
	for _, want := range []string{"each trial's last loss, lowest first", "it never reported loss", "NaN", "Best so far: tune-5, with loss 2 at x=steady"} {
		assert.Contains(t, table, want)
	}
	assert.Equal(t, "tune-4 is Stopped\n", s.ok("sweep", "stop", "tune"))
	assert.Regexp(t, `tune .* tune-5 +2 +5 complete, 1 failed, 1 stopped`, s.ok("sweep", "list"))

	assert.Empty(t, decode[[]sweep.Summary](s, "sweep", "-n", "other", "list"))
	s.exits(3, "sweep", "rank", "tune", "-n", "other")
	assert.Contains(t, s.exits(2, s.shellSweep("1..10", "true")...).stderr, `the sweep name "tune" is taken`)
	assert.Len(t, s.list(), 7)
	s.ok("delete", "-l", "sweep=tune")
	s.exits(3, "sweep", "rank", "tune")
}

func TestARerunReplacesAFailedTrialOnlyIfItDoesTheSameWork(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	ran := s.exits(1, s.shellSweep("1,2,3", `test -e "$OUTSIDE/mended" && echo loss=$1`)...)
	assert.Regexp(t, `(?s)^tune\nSweep tune: a grid of 3 trials; 3 failed.*No winner`, ran.stdout)
	s.write(s.outside("mended"), "yes")

	s.ok("rerun", "tune-3", "--name", "other-args", "--", "sh", "0")
	s.ok("rerun", "tune-3", "--name", "other-env", "-e", "SEED=5")
	s.ok("run", "--name", "labelled", "-l", "sweep=tune", "--metric", "loss", "--", "echo", "loss=0")
	assert.Equal(t, "-:1 -:2 -:3", s.standings())
	assert.Empty(t, s.get("other-args").Labels)

	s.ok("rerun", "tune-2", "--name", "more-time", "--deadline", "1h")
	assert.Equal(t, "1:2 -:1 -:3", s.standings())
	s.ok("rerun", "more-time", "--name", "once-more")
	assert.Equal(t, "more-time", decode[sweep.Ranking](s, "sweep", "rank", "tune").Winner.Name)

	assert.Regexp(t, `(?s)^tune-1-\w+\ntune-3-\w+\n.*Winner: tune-1-\w+, with loss 1 at x=1\n$`, s.ok("sweep", "retry", "tune"))
	assert.Equal(t, "1:1 2:2 3:3", s.standings())
	assert.Contains(t, s.exits(0, "sweep", "retry", "tune", "-d").stderr, "no trial has failed")
}

func TestSweepDeleteTakesEveryTrialAndNoOtherJobWithItsLabel(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("run", "--name", "before", "-l", "sweep=tune", "--", "true")
	s.exits(3, "sweep", "delete", "tune")
	s.exits(1, s.shellSweep("1,2", "false")...)
	s.exits(1, "rerun", "tune-2", "--name", "replacement")
	s.ok("run", "--name", "after", "-l", "sweep=tune", "--", "sh", "-c", "echo weights > final.pt")

	assert.Regexp(t, `^replacement would be .*\ntune-2 would be .*\ntune-1 would be .*\n$`, s.ok("sweep", "delete", "tune", "--dry-run"))
	assert.Len(t, s.list(), 5)
	assert.Equal(t, "replacement deleted\ntune-2 deleted\ntune-1 deleted\n", s.ok("sweep", "delete", "tune"))

	s.exits(3, "sweep", "rank", "tune")
	assert.Len(t, s.list(), 2)
	assert.Equal(t, "weights\n", s.ok("cp", "after:final.pt", "/dev/stdout"))
}

func TestSweepDeleteLeavesNoTrialOfASweepThatIsStillSubmitting(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok(s.shellSweep("0.0..1.0", "echo loss=$1", "-d", "--budget", "1h")...)
	s.eventually("some trials have run", func() bool { return len(s.list("--status", "Complete")) > 3 })

	s.ok("sweep", "delete", "tune")

	s.exits(3, "sweep", "rank", "tune")
	assert.Empty(t, s.list())
}

func TestAReportedObjectiveReplacesThePrintedOne(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok(s.shellSweep("0.1049", `echo loss=0.10; until test -e "$OUTSIDE/go"; do sleep 0.05; done
		echo "{\"loss\": $1}" >> "$HANDCAR_METRICS"; echo loss=0.10`, "-d", "--use", "best")...)
	s.eventually("the printed value is stored", func() bool { return len(s.get("tune-1").Metrics) > 0 })
	s.write(s.outside("go"), "go")
	assert.Equal(t, store.Value(0.1049), *decode[sweep.Ranking](s, "sweep", "rank", "tune", "--watch").Winner.Value)
	assert.Equal(t, "1:0.1049", s.curveOf("tune-1", "loss"))
	assert.Empty(t, s.get("tune-1").Notices)
}

func TestTrialsShareOneRevisionOfCodeModelAndData(t *testing.T) {
	t.Parallel()
	w := newWorkbench(t)
	w.publishModel("old-weights")
	data := w.write(w.outside("data/rows"), "old-rows")
	w.write("code", "old-code")
	w.ok(w.shellSweep("1..3", `until test -e "$OUTSIDE/go"; do sleep 0.05; done; echo '{"loss": 1}' >>"$HANDCAR_METRICS"; test $1 != 3 -o -e "$OUTSIDE/mended" &&
		cat code "$HANDCAR_MODEL/model.safetensors" "$HANDCAR_DATASET/rows"`,
		"-d", "--parallel", "1", "--model", "hf://org/tiny", "--dataset", w.outside("data"))...)
	w.await("tune-1", store.Running)
	w.eventually("the rest wait for their turn", func() bool { return strings.HasSuffix(w.get("tune-2").Message, "sweep tune runs 1 at a time") })
	w.ok("run", "--name", "bystander", "--", "true")

	requests := len(w.hub.Requests())
	w.publishModel("new-weights")
	w.write(data, "new-rows")
	w.write("code", "new-code")
	w.write(w.outside("go"), "go")
	w.await("tune-3", store.Failed)
	w.write(w.outside("mended"), "yes")
	again := strings.TrimSpace(w.ok("sweep", "retry", "tune", "-d"))
	w.await(again, store.Complete)
	for _, name := range []string{"tune-1", "tune-2", again} {
		assert.Equal(t, "old-codeold-weightsold-rows", w.ok("logs", name), name)
	}
	assert.Len(t, w.hub.Requests(), requests)
	assert.GreaterOrEqual(t, w.get("tune-2").StartedAt, w.get("tune-1").FinishedAt)
}

func TestAnOptimizationJobRunsAsASweep(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("opt.yaml", `apiVersion: trainer.kubeflow.org/v1alpha1
kind: OptimizationJob
metadata: {name: from-file}
spec:
  objectives: [{metric: acc, direction: Maximize}]
  searchAlgorithm: {grid: {}}
  numTrials: 3
  parallelTrials: 2
  parameters:
    - {name: x, searchSpace: {categorical: {choices: ["0.5", "0.75", "0.25"]}}}
    - {name: api_key, searchSpace: {categorical: {choices: [hunter2-hunter2]}}}
  trainJobTemplate:
    spec:
      runtimeRef: {name: python}
      trainer: {command: [echo, "acc=$(KUBEFLOW_TRAINER_OPT_X)"]}
`)
	assert.Contains(t, s.ok("run", "-f", "opt.yaml", "--name", "tune"), "Winner: tune-2, with acc 0.75")
	assert.Equal(t, "1:0.75 2:0.5 3:0.25", s.standings())
	stored := decode[sweep.Ranking](s, "sweep", "rank", "tune")
	assert.Equal(t, []any{spec.Grid, 2, []string{"0.5", "0.75", "0.25"}}, []any{stored.Algorithm, stored.Parallel, stored.Parameters[0].Choices})

	s.ok("apply", "-f", "opt.yaml")
	assert.Contains(t, s.ok("sweep", "rank", "from-file", "--watch"), "Winner: from-file-2")
	for _, name := range []string{"handcar.db", "handcar.db-wal"} {
		database, _ := os.ReadFile(s.home + "/" + name)
		require.NotContains(t, string(database), "hunter2")
	}
}

func TestControlCStopsEveryTrialAndLeavingStopsNone(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	w := s.inWindow(s.shellSweep("1..6", `echo loss=$1; exec sleep 600`)...)
	w.awaitText("2 queued, 4 running")
	w.press(controlBackslash)
	w.assertExit(0)
	assert.Len(t, s.list("--status", "Queued,Running"), 6)
	s.ok("sweep", "stop", "tune")

	w = s.inWindow("sweep", "retry", "--stopped", "tune")
	w.awaitText("2 queued, 4 running")
	w.press(controlC)
	w.assertExit(130)
	assert.Equal(t, map[store.Status]int{store.Stopped: 6}, decode[sweep.Ranking](s, "sweep", "rank", "tune").Counts)
}

func TestAPrintedObjectiveStaysOutOfARetriedTrial(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	const script = `[ $HANDCAR_ATTEMPT = 1 ] || echo loss=0.1; echo '{"loss": 0.14}' >>$HANDCAR_METRICS; [ $HANDCAR_ATTEMPT = 2 ]`
	assert.Contains(t, s.ok("sweep", "--param", "x=1", "--minimize", "loss", "--use", "best", "--retries", "1", "--no-args", "--", "sh", "-c", script), "with loss 0.14")
}

func TestAHeldSweepDoesNotHoldItsNamesakeInAnotherNamespace(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	flags := []string{"sweep", "-d", "--name", "tune", "--param", "x=1,2", "--minimize", "loss", "--no-args"}
	s.ok(append(flags, "--parallel", "1", "--", "sleep", "600")...)
	s.ok(append(flags, "-n", "other", "--", "echo", "loss=1")...)
	s.ok("wait", "--all", "-n", "other")
	assert.Equal(t, store.Queued, s.get("tune-2").Status)
}
