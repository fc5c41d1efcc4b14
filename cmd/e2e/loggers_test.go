package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	st "handcar/runner/metrics/source/sourcetest"
	"handcar/runner/sweep"
	"handcar/store"
)

// logsTable is shell text that begins a table of Lightning's, with one value of val/loss and the hyperparameter lr.
func logsTable(value string) string {
	return `mkdir -p logs/version_1; echo "lr: 0.1" > logs/version_1/hparams.yaml; printf "step,val/loss\n4,` + value + `\n" > logs/version_1/metrics.csv; `
}

func TestALoggersFilesAreReadLiveAndTravelInAnExport(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("logs/version_0/metrics.csv", "step,val/loss,old\n1,9,9\n")
	s.submitShell("job", logsTable("0.5")+`until test -e "$OUTSIDE/go"; do sleep 0.05; done; printf '5,0.25\n6,0.1' >> logs/version_1/metrics.csv`)
	s.eventually("the first value is stored", func() bool { return s.get("job").Metrics["val/loss"] == 0.5 })
	s.write(s.outside("go"), "go")
	job := s.await("job", store.Complete)
	assert.Contains(t, job.Notices, "the lightning file logs/version_1/metrics.csv is cut short; what is whole was read")

	s.ok("export", "job", "--to", s.outside("job.tar"))
	s.ok("import", s.outside("job.tar"), "--name", "copy")
	for _, name := range []string{"job", "copy"} {
		assert.Equal(t, map[string]store.Value{"val/loss": 0.25}, s.get(name).Metrics)
		assert.Equal(t, map[string]string{"lr": "0.1"}, s.get(name).Hyperparameters)
		assert.Equal(t, "4:0.5 5:0.25", s.curveOf(name, "val/loss"))
	}
	s.ok("run", "--name", "next", "--from", "job", "--", "true")
	assert.Empty(t, s.get("next").Metrics)
}

func TestWhatWasLoggedAfterASupervisorDiedIsKeptOnce(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.submitShell("job", logsTable("0.5")+`exec sleep 600`)
	s.eventually("the first value is stored", func() bool { return len(s.get("job").Metrics) > 0 })
	table := s.get("job").WorkDir + "/logs/version_1/metrics.csv"
	s.killSupervisor("job")
	s.write(table, s.read(table)+"5,0.25\n")
	s.assertState("job", store.Failed, "SupervisorLost")
	assert.Equal(t, "4:0.5 5:0.25", s.curveOf("job", "val/loss"))
}

func TestAJobInPlaceTakesNoFileThatAnotherMayHaveWritten(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok(s.shellJob("alone", logsTable("0.75"), "--in-place")...)
	assert.Equal(t, "4:0.75", s.curveOf("alone", "val/loss"))

	s.submitShell("idle", `until test -e "$OUTSIDE/go"; do sleep 0.05; done`, "--in-place", "--cpus", "0.1")
	s.await("idle", store.Running)
	s.ok(s.shellJob("busy", logsTable("0.5"), "--in-place", "--cpus", "0.1")...)
	s.write(s.outside("go"), "go")
	job := s.await("idle", store.Complete)
	assert.Empty(t, job.Metrics)
	assert.Contains(t, job.Notices, "the lightning file logs/version_1/metrics.csv was left out, since job busy ran in the same folder and may have written it")
}

func TestALoggedObjectiveBeatsThePrintedOne(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("sweep", "--name", "tune", "--param", "x=2,1", "--minimize", "val/loss", "--", "sh", "-c", logsTable("0.100{x}")+"echo val/loss=0.10")
	winner := decode[sweep.Ranking](s, "sweep", "rank", "tune").Winner
	assert.Equal(t, []any{"tune-2", store.Value(0.1001)}, []any{winner.Name, *winner.Value})
}

func TestASweepInDoubtRanksNothingUntilTheUserChooses(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	ran := s.exits(1, s.shellSweep("1,2", `echo "loss: $((3 - $1)).000 ( $1.500)"; echo "size=$((9 - $1))"`)...)
	assert.Contains(t, ran.stdout, `No winner: in tune-1, "loss" fits more than one series`)
	assert.Contains(t, ran.stdout, `--metric 'loss=^loss: +\S+? +\( *(\S+)'`)
	assert.Equal(t, "-:1 -:2", s.standings())

	assert.Contains(t, s.ok("sweep", "rank", "tune", "--pick", `loss=^loss: +\S+? +\( *(\S+)`), "Winner: tune-1, with loss 1.5")
	assert.Contains(t, s.exits(2, "sweep", "rank", "tune", "--pick", `loss=loss: (2\S+)`).stderr, "nothing was picked from the log of job tune-2")
	assert.Equal(t, "1:1.5", s.curveOf("tune-1", "loss"), "a pick that fails for one trial changes none")
	assert.Contains(t, s.ok("sweep", "rank", "tune", "--pick", "size", "--metric", "size"), "Winner: tune-2, with size 7")
}

func TestOneTrialInDoubtLeavesASweepWithoutAWinner(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	ran := s.exits(1, s.shellSweep("1,2", `printf '\r[00:01, loss=%s]' $1; test $1 = 1 || printf '\r[00:02, lr=1, loss=0.'`)...)
	assert.Contains(t, ran.stdout, "was cut off at the edge of the terminal")
	assert.Equal(t, "-:1 -:2", s.standings())
}

func TestTrialsThatPrintDifferentUnitsAreNotRanked(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	ran := s.exits(1, s.shellSweep("1,2", `test $1 = 1 && echo loss=900 MB || echo loss=1.2 GB`)...)
	assert.Contains(t, ran.stdout, "print it in one unit")
	assert.Equal(t, "-:1 -:2", s.standings())
}

func TestTheBestValueOfACrashedAttemptDoesNotWin(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok(s.shellSweep("1,2", `test $1$HANDCAR_ATTEMPT != 21 || { echo loss=0.01 other=0.01; exit 1; }; echo loss=$1 other=$1`, "--use", "best", "--retries", "1")...)
	assert.Equal(t, "1:1 2:2", s.standings())
	assert.Equal(t, "1:0.01 2:2", s.curveOf("tune-2", "loss"))
	assert.Contains(t, s.ok("sweep", "rank", "tune", "--pick", "other", "--metric", "other"), "Winner: tune-1", "nor when it is picked afterwards")
}

func TestAnEarlyWarningLeavesTheRecordOnceTheMetricMatches(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.submitShell("job", `echo train_loss=2; until test -e "$OUTSIDE/go"; do sleep 0.05; done; echo loss=1`, "--metric", "loss")
	s.eventually("there is a warning", func() bool { return len(s.get("job").Notices) == 1 })
	s.write(s.outside("go"), "go")
	assert.Empty(t, s.await("job", store.Complete).Notices)
}

func TestAMetricThatDoesNotMatchIsSaidEarlyAndCanBePickedAfterwards(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.submitShell("job", `echo "iter 0: loss 4.41, acc=0.5"; echo '{"f1": 1}' >> "$HANDCAR_METRICS"; until test -e "$OUTSIDE/go"; do sleep 0.05; done`, "--metric", "loss", "--metric", "accuracy")
	s.eventually("both are warned of", func() bool { return len(s.get("job").Notices) == 2 })
	require.Equal(t, []string{
		`the metric "loss" has not matched so far; no = or : follows the name, so try --metric 'loss=: +loss +(\S+)'`,
		`the metric "accuracy" has not matched so far; it does report acc`,
	}, s.get("job").Notices)
	assert.Contains(t, s.exits(2, "metrics", "job", "--pick", "acc").stderr, "its log is not complete")
	s.write(s.outside("go"), "go")
	s.await("job", store.Complete)

	s.ok("metrics", "job", "--pick", `loss=: +loss +(\S+)`, "--pick", "acc")
	assert.Equal(t, map[string]store.Value{"loss": 4.41, "acc": 0.5, "f1": 1}, s.get("job").Metrics)
	assert.Contains(t, s.exits(2, "metrics", "job", "--pick", `f1=acc=(\S+)`).stderr, "pick under another name")
	assert.Contains(t, s.exits(2, "metrics", "job", "--pick", "f2=(").stderr, "error parsing regexp")
}

func TestLoggedImagesTravelWithTheOutputs(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	later := float64(time.Now().Add(time.Hour).Unix())
	s.write("prepared", string(st.EventFile(later, st.Event(later, 7, "sample", 4, st.Message(4, "the picture")))))
	s.ok(s.shellJob("job", "mkdir runs; cat prepared > runs/events.out.tfevents.1")...)
	s.ok("export", "job", "--outputs", "--to", s.outside("job.tar"))
	s.ok("import", s.outside("job.tar"), "--name", "copy")

	home, err := store.Open(store.Home(s.home))
	require.NoError(t, err)
	defer home.Close()
	job, err := home.Job(s.get("copy").ID)
	require.NoError(t, err)
	images, err := home.Images(job, "sample")
	require.NoError(t, err)
	require.Len(t, images, 1)
	picture, err := home.ReadImage(job, images[0].ID)
	require.NoError(t, err)
	assert.Equal(t, []any{int64(7), "the picture"}, []any{images[0].Step, string(picture)})
}
