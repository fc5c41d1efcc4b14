//go:build real

package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/initializer"
	"handcar/spec"
)

// printedNumber is the pattern's first group, as a number.
func printedNumber(t *testing.T, output, pattern string) float64 {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(output)
	require.NotNil(t, match, "no %s in:\n%s", pattern, output)
	number, err := strconv.ParseFloat(match[1], 64)
	require.NoError(t, err)
	return number
}

func TestRealDemoLearnsAndItsSecondRunFetchesNothing(t *testing.T) {
	t.Parallel()
	s := newRealSandbox(t, "examples/demo")
	downloaded := func(name string) int64 {
		var model initializer.Record
		require.NoError(t, json.Unmarshal(s.get(name).Model, &model))
		return model.Downloaded
	}
	first := s.ok("run", "--name", "first", "-f", "job.yaml")
	assert.Greater(t, printedNumber(t, first, `right for (\d+)%`), 75.0)
	assert.FileExists(t, filepath.Join(s.get("first").OutputDir, "head.npy"))
	assert.Greater(t, downloaded("first"), int64(80e6))

	assert.Equal(t, first, s.ok("run", "--name", "second", "-f", "job.yaml"))
	second := s.get("second")
	assert.Equal(t, "cached", second.Step(spec.StepVenv).Message)
	assert.Zero(t, downloaded("second"))
}

func TestRealDDPExampleFitsItsLine(t *testing.T) {
	t.Parallel()
	s := newRealSandbox(t, "examples/ddp")
	output := s.ok("run", "--runtime", "torch-distributed", "--procs", "2", "--base-env", frameworksEnv(t), "train.py")
	assert.Contains(t, output, "2 ranks fitted y = 3.00x -1.00")
}

// fileStates maps each path under dir to what a write would change.
func fileStates(t *testing.T, dir string) map[string]string {
	states := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			states[path] = fmt.Sprint(info.Mode(), info.Size(), info.ModTime())
		}
		return err
	}))
	return states
}

func TestRealFineTuneLowersTheLossAndLeavesItsBaseEnvironmentUnchanged(t *testing.T) {
	t.Parallel()
	s, base := newRealSandbox(t, "examples/finetune"), frameworksEnv(t)
	before := fileStates(t, base)
	output := s.ok("run", "--name", "tune", "--base-env", base, "--cpus", "2",
		"--model", "hf://distilbert/distilgpt2", "--dataset", "data", "train.py", "--steps", "5")
	assert.Less(t, printedNumber(t, output, `(\S+) after`), printedNumber(t, output, `(\S+) before`)-0.5)
	assert.FileExists(t, filepath.Join(s.get("tune").OutputDir, "model.safetensors"))
	assert.NotContains(t, s.ok("logs", "tune", "--step", spec.StepVenv), "torch==")
	assert.Contains(t, s.ok("run", "--dry-run", "-f", "job.yaml"), "hf://distilbert/distilgpt2")

	own := s.ok("run", "--name", "pip", "--base-env", base, "--", "sh", "-c",
		`pip install --quiet --force-reinstall --no-deps tqdm && python -c "import tqdm; print(tqdm.__file__)"`)
	assert.Contains(t, own, s.home, "a job's pip installs into the job")

	after := fileStates(t, base)
	var changed []string
	for path, state := range after {
		if before[path] != state {
			changed = append(changed, path)
		}
	}
	assert.Empty(t, changed)
	assert.Equal(t, len(before), len(after))
}
