package e2e

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

// curveOf words a metric's history as "step:value step:value".
func (s *sandbox) curveOf(job, metric string) string {
	s.t.Helper()
	var words []string
	for _, point := range decode[map[string][]store.Point](s, "metrics", job, metric)[metric] {
		words = append(words, fmt.Sprintf("%d:%s", point.Step, point.Value))
	}
	return strings.Join(words, " ")
}

// behindProxy returns the flags that give a job a proxy, which refuses and counts what it is sent.
func behindProxy(t *testing.T) (flags []string, requests *atomic.Int64) {
	requests = &atomic.Int64{}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusBadGateway)
	}))
	t.Cleanup(proxy.Close)
	return []string{"-e", "http_proxy=" + proxy.URL, "-e", "NO_PROXY=intranet.invalid"}, requests
}

const reportsThreeWays = `
import json, os, urllib.request
status = {"lastUpdatedTime": "2026-01-01T00:00:00Z", "progressPercentage": 40, "metrics": [{"name": "acc", "value": "0.75"}]}
token = open(os.environ["KUBEFLOW_TRAINER_SERVER_TOKEN"]).read()
urllib.request.urlopen(urllib.request.Request(
    os.environ["KUBEFLOW_TRAINER_SERVER_URL"], json.dumps({"trainerStatus": status}).encode(), {"Authorization": "Bearer " + token}))
assert "intranet.invalid" in os.environ["no_proxy"]
with open(os.environ["HANDCAR_METRICS"], "a") as file:
    for step, loss in enumerate([2, float("nan"), 1, 0.5]):
        print(json.dumps({"step": step, "loss": loss}), file=file)
    file.write('oops\n{"=cmd()\\u001b[2J": 1}')
print("val loss 0.25", end="")
`

func TestAJobReportsThreeWaysIntoOneTable(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", reportsThreeWays)
	flags, proxied := behindProxy(t)
	ran := s.exits(0, append(append([]string{"run", "--name", "job", "--metric", `val=val loss (\S+)`, "--metric", "absent"}, flags...), "train.py")...)
	assert.Contains(t, ran.stderr, "1 line of metrics could not be read; the first: line 5")
	assert.Contains(t, ran.stderr, `the metric "absent" never matched`)
	assert.Zero(t, proxied.Load())

	job := s.get("job")
	assert.Equal(t, 40, *job.Progress)
	assert.Equal(t, map[string]store.Value{"acc": 0.75, "loss": 0.5, "val": 0.25, "=cmd()\x1b[2J": 1}, job.Metrics)
	assert.Equal(t, "0:2 1:NaN 2:1 3:0.5", s.curveOf("job", "loss"))

	rows, err := csv.NewReader(strings.NewReader(s.ok("metrics", "job", "-o", "csv"))).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 8)
	assert.Equal(t, [][]string{{"'=cmd()\x1b[2J", "1", "1"}, {"loss", "1", "NaN"}}, [][]string{rows[1][:3], rows[4][:3]})

	chart := s.ok("metrics", "job")
	assert.Regexp(t, `(?s)^loss\n +2 ┤⠁.*0\.5 ┤.*└─+×─+\n +0 +step 3\n.*loss +0.5 +0.5 +2 +4 \(1 not finite\)`, chart)
	assert.NotContains(t, chart+s.ok("get", "job")+s.ok("list", "--metric", "=cmd()\x1b[2J"), "\x1b")
	assert.Contains(t, s.exits(3, "metrics", "job", "los").stderr, `did you mean "loss"?`)
}

func TestListShowsProgressAndSortsByAMetric(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	for name, line := range map[string]string{"good": `{"loss": 1, "acc": 0.9, "epoch": 3}`, "lost": `{"loss": NaN, "acc": NaN}`} {
		s.ok(s.shellJob(name, `echo "$LINE" > "$HANDCAR_METRICS"`, "-e", "LINE="+line)...)
	}
	s.submitShell("live", `echo '{"progress": 25, "remaining_seconds": 7200, "loss": 2, "acc": 0.5}' >> "$HANDCAR_METRICS"; exec sleep 600`)
	s.eventually("the job has reported", func() bool { return s.get("live").Progress != nil })

	assert.Regexp(t, `PROGRESS +LEFT +loss +acc +DETAIL\ngood .* 1 +0.9 .*\nlive .* 25% +1h5\dm +2 +0.5 .*\nlost .* NaN +NaN`, s.ok("list", "--sort", "loss"))
	assert.Equal(t, "live\ngood\nlost\n", s.ok("list", "--sort", "loss", "--desc", "-o", "name"))
	assert.Regexp(t, `TOOK +epoch +DETAIL\ngood .* 3 `, s.ok("list", "--metric", "epoch", "--search", "GOO"))
	assert.Contains(t, s.exits(0, "list", "--sort", "los").stderr, `none of these jobs has reported "los"; did you mean "loss"?`)
	assert.Regexp(t, `Progress: +25%, about 1h5\dm left\nMetrics: +loss=2, acc=0.5`, s.ok("get", "live"))
}

func TestUsageIsKeptApartFromTheJobsOwnMetrics(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.submitShell("job", `while :; do echo '{"loss": 1}' >> "$HANDCAR_METRICS"; sleep 0.2; done`)
	var usage map[string][]store.Point
	s.eventually("there are samples", func() bool {
		usage = decode[map[string][]store.Point](s, "metrics", "job", "--system")
		return len(usage) > 0
	})
	assert.Greater(t, usage[store.SystemMemory][0].Value, store.Value(1e5))
	assert.Contains(t, usage, store.SystemCPUs)
	assert.Equal(t, map[string]store.Value{"loss": 1}, s.get("job").Metrics)
	assert.NotContains(t, s.ok("metrics", "job", "-o", "json")+s.ok("metrics", "job", "-o", "csv"), store.SystemPrefix)
}

func TestLinesThatAKilledSupervisorLeftAreKeptOnce(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.submitShell("job", `echo "{\"loss\": $HANDCAR_ATTEMPT}" >> "$HANDCAR_METRICS"; test "$HANDCAR_ATTEMPT" = 2 || exec sleep 600`)
	s.eventually("the first line is stored", func() bool { return s.get("job").Metrics["loss"] == 1 })
	file := store.Home(s.home).Job(s.get("job").ID).Metrics()
	s.killSupervisor("job")
	s.write(file, s.read(file)+"{\"loss\": 1.5}\n")
	assert.Equal(t, store.Value(1.5), s.assertState("job", store.Failed, "SupervisorLost").Metrics["loss"])
	s.ok("resume", "job")
	s.await("job", store.Complete)
	assert.Equal(t, "1:1 2:1.5 3:2", s.curveOf("job", "loss"))
}

func TestKubeflowsClientIsAmendedToKeepEveryCall(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("kubeflow/trainer/backends/kubernetes/utils.py", "def update_trainjob_status(*args, **options): return False\n")
	s.write("train.py", `import importlib, importlib.metadata
importlib.invalidate_caches(), list(importlib.metadata.distributions())
from kubeflow.trainer.backends.kubernetes.utils import update_trainjob_status as update
print(update(50, metrics={"loss": "2", "phase": "warm-up"}), update(150, 0, {"loss": float("inf")}), update("half"))`)
	assert.Equal(t, "True True False\n", s.ok("run", "--name", "job", "train.py"))
	assert.Equal(t, []any{100, "1:2 2:Infinity"}, []any{*s.get("job").Progress, s.curveOf("job", "loss")})
}
