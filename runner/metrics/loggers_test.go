package metrics

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	st "handcar/runner/metrics/source/sourcetest"
	"handcar/spec/secret"
	"handcar/store"
)

// writeEvents logs the values to TensorBoard, from a step, in a file that was opened so many seconds into the job.
func (j *testJob) writeEvents(folder string, opened float64, tag string, step int, values ...float32) (name string) {
	var events [][]byte
	for i, value := range values {
		events = append(events, st.Scalar(st.Since+opened+0.5, step+i, tag, value))
	}
	name = fmt.Sprint(folder, "/events.out.tfevents.", opened)
	j.write(name, st.EventFile(st.Since+opened, events...))
	return name
}

func TestABetterSourceTakesThePlaceOfAWorse(t *testing.T) {
	j := newJob(t)
	c := j.collector("loss", "acc")
	printLine(c, "loss=0.4 acc=0.7")
	assert.Equal(t, map[string]string{"loss": "1:0.4", "acc": "1:0.7"}, j.saved(c))
	j.writeEvents("runs", 1, "loss", 5, 0.375)
	assert.Equal(t, "5:0.375", j.saved(c)["loss"])
	j.write("metrics.jsonl", []byte(`{"step": 10, "loss": 0.4125}`))
	printLine(c, "loss=0.4 (0.5) acc=0.8")
	curves, notices := j.finish(c)
	assert.Equal(t, map[string]string{"loss": "10:0.4125", "acc": "1:0.7 2:0.8"}, curves)
	assert.Equal(t, map[string]store.Value{"loss": 0.4125, "acc": 0.8}, j.record().Metrics)
	assert.Empty(t, notices)
	assert.Empty(t, j.record().Doubts)
}

func TestAValueLoggedTwiceIsOnePoint(t *testing.T) {
	for table, want := range map[string]map[string]string{
		"1,0.1\n2,0.5\n":        {"loss": "1:0.10000000149011612 2:0.5"},
		"2,0.5\n":               {"loss": "1:0.10000000149011612 2:0.5"},
		"1,0.1\n2,0.5\n3,nan\n": {"loss": "1:0.1 2:0.5 3:NaN"},
		"1,7\n":                 {"tensorboard/loss": "1:0.10000000149011612 2:0.5", "lightning/loss": "1:7"},
	} {
		for _, tableFirst := range []bool{false, true} {
			j := newJob(t)
			c := j.collector()
			writes := []func(){func() { j.writeEvents("tb", 1, "loss", 1, 0.1, 0.5) }, func() { j.write("version_0/metrics.csv", []byte("step,loss\n"+table)) }}
			if tableFirst {
				writes[0], writes[1] = writes[1], writes[0]
			}
			for _, write := range writes {
				write()
				assert.Len(t, j.saved(c), 1)
			}
			curves, _ := j.finish(c)
			assert.Equal(t, want, curves)
			assert.Equal(t, len(want) > 1, j.record().Doubts["loss"] != "")
			all, err := j.AllMetrics(j.record())
			require.NoError(t, err)
			assert.Len(t, all, len(want))
		}
	}
}

func TestSeveralRunsAreSeparateSeries(t *testing.T) {
	type run struct {
		folder string
		step   int
		values []float32
	}
	for name, test := range map[string]struct {
		runs []run
		want map[string]string
	}{
		"Keras": {[]run{{"logs/train", 0, []float32{1}}, {"logs/validation", 0, []float32{1}}}, map[string]string{"train/m": "0:1", "validation/m": "0:1"}},
		"Keras twice": {
			[]run{{"a/train/tb", 0, []float32{1}}, {"a/val/tb", 0, []float32{2}}, {"b/train/tb", 0, []float32{3}}},
			map[string]string{"a/train/m": "0:1", "a/val/m": "0:2", "b/train/m": "0:3"},
		},
		"two places":        {[]run{{"workspace/output", 0, []float32{1}}, {"workspace/output/val", 0, []float32{2}}}, map[string]string{"output/m": "0:1", "output/val/m": "0:2"}},
		"one folder":        {[]run{{"runs", 0, []float32{1, 2}}, {"runs", 0, []float32{3}}}, map[string]string{"run-1/m": "0:1 1:2", "run-2/m": "0:3"}},
		"one value each":    {[]run{{"runs", 9, []float32{1}}, {"runs", 9, []float32{3}}}, map[string]string{"run-1/m": "9:1", "run-2/m": "9:3"}},
		"a reopened writer": {[]run{{"runs", 0, []float32{1}}, {"runs", 1, []float32{2}}, {"runs", 1, []float32{3}}}, map[string]string{"m": "0:1 1:2 1:3"}},
		"ranks that agree":  {[]run{{"runs", 0, []float32{1, 2}}, {"runs", 0, []float32{1, 2}}}, map[string]string{"m": "0:1 1:2"}},
	} {
		for _, live := range []bool{false, true} {
			j := newJob(t)
			c := j.collector("m")
			for i, run := range test.runs {
				if j.writeEvents(run.folder, float64(i), "m", run.step, run.values...); live {
					j.saved(c)
				}
			}
			curves, notices := j.finish(c)
			assert.Equal(t, test.want, curves, name)
			assert.Len(t, j.record().Metrics, len(test.want), name)
			assert.Equal(t, len(test.want) > 1, strings.Contains(strings.Join(notices, ""), "several runs"), name)
		}
	}
}

func TestAWriterThatTensorFlowReopensWithinASecondCarriesOn(t *testing.T) {
	j := newJob(t)
	for step := range 2 {
		j.write(fmt.Sprint("train/events.out.tfevents.", step), st.EventFile(st.Since+1, st.Scalar(st.Since+1.5, step, "m", 1)))
	}
	curves, _ := j.finish(j.collector())
	assert.Equal(t, map[string]string{"m": "0:1 1:1"}, curves)
}

func TestOnlyFilesThatTheJobWroteAreRead(t *testing.T) {
	j := newJob(t)
	old := time.Now().Add(-time.Hour)
	j.write("old/version_0/metrics.csv", []byte("step,m\n1,9\n"))
	require.NoError(t, os.Chtimes(j.path("old/version_0/metrics.csv"), old, old))
	j.writeEvents("downloaded", -50, "m", 1, 9)
	j.writeEvents("env/examples", 1, "m", 1, 9)
	j.write("env/pyvenv.cfg", nil)
	c := j.collector()
	j.writeEvents("tmp", 2, "m", 1, 0.5)
	j.saved(c)
	require.NoError(t, os.Rename(j.path("tmp"), j.path("final")))
	require.NoError(t, os.Symlink("final", j.path("latest")))
	curves, notices := j.finish(c)
	assert.Equal(t, map[string]string{"m": "1:0.5"}, curves)
	assert.Equal(t, []string{"the tensorboard file downloaded/events.out.tfevents.-50 was left out, since it was logged before the job began"}, notices)
}

func TestARetryCarriesOnTheSameSeries(t *testing.T) {
	j := newJob(t)
	c := j.collector("printed")
	j.writeEvents("version_0", 1, "loss", 1, 4, 3, 1)
	j.writeEvents("first/train", 2, "split", 1, 1)
	j.writeEvents("first/val", 3, "split", 1, 2)
	printLine(c, "printed=1")
	j.finish(c)

	j.attempt, j.start.Time = 2, j.start.Time.Add(10*time.Second)
	c = j.collector("printed")
	j.writeEvents("version_1", 11, "loss", 3, 2)
	j.writeEvents("second/train", 12, "split", 2, 3)
	printLine(c, "printed=5")
	curves, _ := j.finish(c)
	assert.Equal(t, map[string]string{"loss": "1:4 2:3 3:1 3:2", "printed": "1:1 2:5", "train/split": "1:1 2:3", "val/split": "1:2"}, curves)
	assert.Contains(t, j.record().Doubts, "split")
	metrics, err := j.Metrics(j.record())
	require.NoError(t, err)
	assert.Equal(t, []store.Metric{
		{Name: "loss", Last: 2, Bounds: store.Bounds{Lowest: 2, Highest: 4}, Source: "tensorboard"},
		{Name: "printed", Last: 5, Bounds: store.Bounds{Lowest: 5, Highest: 5}, Source: "output"},
	}, metrics[:2])
}

func TestSalvageKeepsEachLoggedValueOnce(t *testing.T) {
	j := newJob(t)
	c := j.collector("loss")
	printLine(c, "loss=9")
	j.writeEvents("tb", 1, "acc", 1, 1)
	j.write("version_0/metrics.csv", []byte("step,acc,loss\n1,1,\n"))
	j.saved(c)
	j.writeEvents("tb", 1, "acc", 1, 1, 2)
	j.write("version_0/metrics.csv", []byte("step,acc,loss\n1,1,\n2,2,0.5\n"))
	config := j.config()
	require.NoError(t, j.update(func(tx *store.Tx, job *store.Job) error { return Salvage(tx, job, config) }))
	assert.Equal(t, map[string]string{"acc": "1:1 2:2", "loss": "2:0.5"}, j.curves())
}

func TestReadingWaitsForTheDatabaseAndLosesNothing(t *testing.T) {
	j, values := newJob(t), make([]float32, 2*saveAt)
	c := j.collector()
	j.writeEvents("tb", 1, "m", 1, values...)
	j.refusal = errors.New("the disk is full")
	require.ErrorIs(t, c.Finish(), j.refusal)
	assert.Less(t, c.unsavedCount, saveAt*3/2)
	j.refusal = nil
	curves, _ := j.finish(c)
	assert.Equal(t, len(values), strings.Count(curves["m"], ":"))
}

func TestHyperparametersAreMergedAndHoldNoCredential(t *testing.T) {
	j := newJob(t)
	const known = "k3Jx9Qm2Zp7Lw4Vb"
	c := j.collector()
	c.config.Credentials.(*secret.Set).Add("KEY", known)
	j.write("version_0/hparams.yaml", []byte("lr: 0.1\nopt: {name: adam}\nwandb: {api_key: 7Fq2Lm9Xc4Vb8Nz1}\nnote: uses "+known))
	j.write("version_1/hparams.yaml", []byte("lr: 0.2\nopt: {name: adam}"))
	j.write("mlruns/0/0123456789abcdef0123456789abcdef/params/opt/name", []byte("adam"))
	j.finish(c)
	assert.Equal(t, map[string]string{"lr": "0.1,0.2", "opt/name": "adam", "wandb.api_key": secret.Withheld, "note": "uses " + secret.Withheld}, j.record().Hyperparameters)
}

func TestAnAnnouncedFileIsReadOnceWhereverItLies(t *testing.T) {
	j, shared, project := newJob(t), t.TempDir(), t.TempDir()
	link := t.TempDir() + "/link"
	require.NoError(t, os.Symlink(project, link))
	project, err := filepath.EvalSymlinks(project)
	require.NoError(t, err)
	config := j.config()
	config.Announcements = announcedIn
	config.Folders = append(config.Folders, Folder{Path: link, Rival: func(time.Time) string { return "other" }})
	c, err := New(j.Reader, config)
	require.NoError(t, err)

	own := []string{shared + "/version_0/metrics.csv", project + "/version_0/metrics.csv"}
	j.write("announced", []byte(strings.Join(slices.Concat(own, own), "\n")+"\n"))
	assert.Empty(t, j.saved(c))
	for i, path := range append(own, shared+"/version_1/metrics.csv") {
		st.Write(t, path, fmt.Appendf(nil, "step,m%d\n1,0.5\n", i))
	}
	curves, notices := j.finish(c)
	assert.Equal(t, map[string]string{"m0": "1:0.5", "m1": "1:0.5"}, curves)
	assert.Empty(t, notices)
}

func announcedIn(dir store.JobDir) string { return string(dir) + "/announced" }

func TestAFileThatTwoJobsWroteAtOnceIsInDoubt(t *testing.T) {
	j, shared := newJob(t), t.TempDir()+"/version_0/metrics.csv"
	j.write("announced", []byte(shared+"\n"))
	require.NoError(t, j.update(func(tx *store.Tx, job *store.Job) error {
		job.StartedAt, job.FinishedAt = j.start.Time, j.start.Time
		return tx.Save(*job)
	}))
	j.replace()
	j.write("announced", []byte(shared+"\n"))
	st.Write(t, shared, []byte("step,mixed\n1,0.5\n"))
	j.writeEvents("tb", 1, "own", 1, 1)
	config := j.config()
	config.Announcements = announcedIn
	c, err := New(j.Reader, config)
	require.NoError(t, err)
	_, notices := j.finish(c)
	assert.Len(t, notices, 1)
	assert.Contains(t, j.record().Doubts["mixed"], "job job-0 also logged to")
	assert.NotContains(t, j.record().Doubts, "own")
}
