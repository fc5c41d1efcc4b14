//go:build real

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/sweep"
	"handcar/store"
)

// unamended runs a script with Kubeflow's clients exactly as released, so that they post.
var unamended = []string{"--", "env", "-u", "HANDCAR_STATUS_FILE", "python"}

func TestRealSDKReportsEveryCallBehindAProxy(t *testing.T) {
	t.Parallel()
	s := newRealSandbox(t, "testdata/tuning")
	s.write("report.py", `from kubeflow.trainer import update_trainjob_status
print([update_trainjob_status(25 * i, 60, {"loss": 1 / i}) for i in (1, 2, 4)])`)
	proxy, proxied := behindProxy(t)
	run := append([]string{"run", "--with", "kubeflow==0.5.0"}, proxy...)

	assert.Equal(t, "[True, False, False]\n", s.ok(slices.Concat(run, []string{"--name", "posts"}, unamended, []string{"report.py"})...))
	assert.Equal(t, []any{25, "1:1"}, []any{*s.get("posts").Progress, s.curveOf("posts", "loss")})

	assert.Equal(t, "[True, True, True]\n", s.ok(slices.Concat(run, []string{"--name", "all", "report.py"})...))
	assert.Equal(t, []any{100, "1:1 2:0.5 3:0.25"}, []any{*s.get("all").Progress, s.curveOf("all", "loss")})
	assert.Zero(t, proxied.Load())
}

func TestRealTransformersTrainerShowsProgressAndLossBehindAProxy(t *testing.T) {
	t.Parallel()
	s := newRealSandbox(t, "testdata/tuning")
	proxy, proxied := behindProxy(t)
	s.ok(slices.Concat([]string{"run", "--name", "job", "--base-env", frameworksEnv(t), "--with", "transformers"}, proxy,
		[]string{"tiny_trainer.py", s.outside("state.json")})...)

	var state struct {
		Logs []map[string]store.Value `json:"log_history"`
	}
	require.NoError(t, json.Unmarshal([]byte(s.read(s.outside("state.json"))), &state))
	require.Len(t, state.Logs, 8)
	var want []string
	for _, log := range state.Logs[:6] {
		want = append(want, fmt.Sprintf("%s:%s", log["step"], log["loss"]))
	}
	job := s.get("job")
	assert.Equal(t, strings.Join(want, " "), s.curveOf("job", "loss"))
	assert.Equal(t, state.Logs[7]["eval_loss"], job.Metrics["eval_loss"])
	assert.Less(t, job.Metrics["eval_loss"], state.Logs[0]["loss"])
	assert.Regexp(t, `PROGRESS +loss +eval_loss .*\njob .* 100% `, s.ok("list"))
	assert.Zero(t, proxied.Load())
}

func TestRealSweepNamesTheBestOfTwelveModels(t *testing.T) {
	t.Parallel()
	s := newRealSandbox(t, "testdata/tuning")
	table := s.ok("sweep", "--name", "tune", "--param", "c=0.1,1,10", "--param", "gamma=1e-5,1e-4,1e-3,1e-2", "--maximize", "accuracy",
		"--base-env", frameworksEnv(t), "digits.py")
	ranking := decode[sweep.Ranking](s, "sweep", "rank", "tune")
	assert.Contains(t, table, "Winner: "+ranking.Winner.Name)
	require.Equal(t, map[store.Status]int{store.Complete: 12}, ranking.Counts)

	// scikit-learn's own search, outside Handcar.
	check := s.finish(s.program(frameworksEnv(t)+"/bin/python", "-B", "-c", `
from sklearn import datasets, model_selection, svm
grid, split = {"C": [0.1, 1, 10], "gamma": [1e-5, 1e-4, 1e-3, 1e-2]}, [(list(range(600)), list(range(600, 1797)))]
search = model_selection.GridSearchCV(svm.SVC(), grid, cv=split).fit(*datasets.load_digits(return_X_y=True))
print(search.best_index_ + 1, search.best_score_)`))
	assert.Equal(t, fmt.Sprintln(ranking.Winner.Number, ranking.Winner.Value), check.stdout, check.stderr)
	assert.Greater(t, *ranking.Winner.Value, *ranking.Trials[11].Value+0.5)
}
