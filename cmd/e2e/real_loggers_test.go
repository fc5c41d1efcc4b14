//go:build real

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image/png"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

// newLoggersSandbox has the programs of testdata/loggers, and keeps every logger offline.
func newLoggersSandbox(t *testing.T) *sandbox {
	s := newRealSandbox(t, "testdata/loggers")
	for _, setting := range strings.Fields(`WANDB_MODE=offline WANDB_ERROR_REPORTING=false MLFLOW_DISABLE_TELEMETRY=true
		MLFLOW_ALLOW_FILE_STORE=true HF_HUB_OFFLINE=1 DO_NOT_TRACK=true`) {
		name, value, _ := strings.Cut(setting, "=")
		s.setenv(name, value)
	}
	return s
}

// runLogged runs a program, which saves what the logger's own reader finds, and requires the same points of Handcar.
// The job may have more metrics only if it also reports in another way.
func (s *sandbox) runLogged(name string, flags []string, program string, args ...string) (job store.Job, compared int) {
	s.t.Helper()
	s.ok(slices.Concat([]string{"run", "--name", name, "--base-env", frameworksEnv(s.t)}, flags, []string{program, s.outside(name + ".json")}, args)...)
	var own map[string][]store.Point
	require.NoError(s.t, json.Unmarshal([]byte(s.read(s.outside(name+".json"))), &own))
	require.NotEmpty(s.t, own)
	job, got := s.get(name), decode[map[string][]store.Point](s, "metrics", name)
	words := func(points []store.Point) (text []string) {
		for _, point := range points {
			text = append(text, fmt.Sprint(point.Step, ":", point.Value))
		}
		return text
	}
	for metric, points := range own {
		assert.Equal(s.t, words(points), words(got[metric]), "%s of %s", metric, name)
		for _, point := range got[metric] {
			require.True(s.t, job.StartedAt <= point.Time && point.Time <= job.FinishedAt, "the time of %s in %s", metric, name)
		}
	}
	assert.NotContains(s.t, strings.Join(job.Notices, "\n"), " file ", name)
	return job, len(own)
}

func (s *sandbox) assertOneImage(name string, step int64, width int) {
	s.t.Helper()
	home, err := store.Open(store.Home(s.home))
	require.NoError(s.t, err)
	defer home.Close()
	job, err := home.Job(s.get(name).ID)
	require.NoError(s.t, err)
	images, err := home.Images(job, "sample")
	require.NoError(s.t, err)
	require.Len(s.t, images, 1)
	data, err := home.ReadImage(job, images[0].ID)
	require.NoError(s.t, err)
	picture, err := png.Decode(bytes.NewReader(data))
	require.NoError(s.t, err)
	assert.Equal(s.t, []any{step, width}, []any{images[0].Step, picture.Bounds().Dx()})
}

// The programs share a home, so that their packages are installed once.
func TestRealLoggersGiveTheSamePointsAsTheirOwnReaders(t *testing.T) {
	t.Parallel()
	s := newLoggersSandbox(t)
	exactly := func(name string, flags []string, program string, args ...string) store.Job {
		job, compared := s.runLogged(name, flags, program, args...)
		assert.Len(t, job.Metrics, compared, name)
		return job
	}

	assert.Equal(t, map[string]string{"lr": "0.01", "opt": "adam"}, exactly("torch", nil, "with_torch.py").Hyperparameters)
	s.assertOneImage("torch", 7, 400)

	assert.Equal(t, map[string]string{"lr": "0.01", "opt.name": "adam"}, exactly("wandb", nil, "with_wandb.py").Hyperparameters)
	s.assertOneImage("wandb", 1000, 4)

	assert.Equal(t, map[string]string{"lr": "0.01"}, exactly("online", nil, "as_online.py").Hyperparameters)

	// The bar shows each epoch's value many times.
	job := exactly("csv", []string{"--metric", "val/acc"}, "with_lightning.py", "csv")
	assert.Equal(t, map[string]string{"lr": "0.01", "opt.name": "sgd"}, job.Hyperparameters)
	assert.Len(t, strings.Fields(s.curveOf("csv", "val/acc")), 2)
	s.ok("run", "--name", "copier", "--from", "csv", "--", "cp", "-r", "table", "baseline")
	assert.Empty(t, s.get("copier").Metrics)
	assert.Empty(t, s.get("copier").Hyperparameters)
	s.ok("run", "--name", "bar", "--base-env", frameworksEnv(t), "--metric", "val/acc", "with_lightning.py")
	assert.Len(t, strings.Fields(s.curveOf("bar", "val/acc")), 2)
	assert.Len(t, exactly("three", nil, "with_lightning.py", "csv", "tensorboard", "wandb").Hyperparameters, 2)

	s.ok("run", "--name", "elsewhere", "--base-env", frameworksEnv(t), "elsewhere.py", s.outside("scratch"))
	assert.Equal(t, map[string]store.Value{"torch": 1, "x": 2, "table": 3, "wandb": 4}, s.get("elsewhere").Metrics)

	assert.Contains(t, exactly("keras", nil, "with_keras.py").Doubts["epoch_loss"], "validation/epoch_loss")

	job, _ = s.runLogged("transformers", nil, "with_transformers.py")
	assert.Equal(t, "0.01", job.Hyperparameters["learning_rate"])
	assert.Empty(t, job.Doubts)

	// The second job of each pair adds to the first one's store.
	for name, flags := range map[string][]string{"database": nil, "folder": {"-e", "MLFLOW_TRACKING_URI=mlruns"}} {
		assert.Equal(t, map[string]string{"lr": "0.01,0.1", "opt": "adam"}, exactly(name, flags, "with_mlflow.py").Hyperparameters)
		exactly(name+"-again", append(flags, "--from", name), "with_mlflow.py")
	}

	for name, uri := range map[string]string{"shared-database": "sqlite:///" + s.outside("runs.db"), "shared-folder": s.outside("runs")} {
		for _, name := range []string{name, name + "-again"} {
			assert.Len(t, exactly(name, []string{"-e", "MLFLOW_TRACKING_URI=" + uri}, "with_mlflow.py").Hyperparameters, 2)
		}
	}

	s.ok("run", "--name", "hydra", "--base-env", frameworksEnv(t), "--metric", "loss", "with_hydra.py", "--multirun", "+lr=1,4")
	assert.Equal(t, map[string]store.Value{"0/loss": 0.5, "1/loss": 2, "0/acc": 2, "1/acc": 8}, s.get("hydra").Metrics)
}

func TestRealTensorFlowLogsInASharedFolderAreEachJobsOwn(t *testing.T) {
	t.Parallel()
	s := newLoggersSandbox(t)
	s.write("requirements.txt", "tensorflow-cpu\ntensorboard\n")
	names := []string{"first", "second"}
	for _, name := range names {
		s.ok("run", "--detach", "--name", name, "with_tensorflow.py", s.outside("logs"), name)
	}
	s.ok(append([]string{"wait"}, names...)...)
	for _, name := range names {
		assert.ElementsMatch(t, []string{name, "epoch_loss", "epoch_learning_rate"}, slices.Collect(maps.Keys(s.get(name).Metrics)))
		assert.Len(t, strings.Fields(s.curveOf(name, "epoch_loss")), 3)
		assert.Empty(t, s.get(name).Doubts)
	}
}
