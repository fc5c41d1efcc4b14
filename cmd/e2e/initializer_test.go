package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/initializer/hubtest"
	"handcar/runner/attempt"
	"handcar/store"
)

// holdFiles makes the Hub keep back each file whose name has one of these endings.
func holdFiles(hub *hubtest.Hub, endings ...string) {
	hub.SetFault(func(r hubtest.Request) hubtest.Fault {
		return hubtest.Fault{Hang: slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(r.URL.Path, ending) })}
	})
}

func TestInitializersRunBesideTheBuildAndASecondRunFetchesNothing(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	hub, index := s.serveHub(), s.serveIndex()
	_, resumeIndex := index.Stall()
	resumeHub := make(chan struct{})
	hub.SetFault(func(hubtest.Request) hubtest.Fault {
		select {
		case <-resumeHub:
		case <-t.Context().Done():
		}
		return hubtest.Fault{}
	})
	s.write("train.py", `import alpha, sys; print(alpha.__version__, *(open(path).read() for path in sys.argv[1:]))`)
	job := []string{"--with", "alpha", "--model", "hf://org/model", "--dataset", "hf://org/data",
		"train.py", "/workspace/model/model.safetensors", "/workspace/dataset/train.txt"}
	s.ok(append([]string{"run", "-d", "--name", "first"}, job...)...)

	preparing := s.awaitStepRunning("first", "venv", "dataset-initializer", "model-initializer")
	assert.Equal(t, store.Preparing, preparing.Status)
	assert.Equal(t, store.StepPending, preparing.Step("node-0").Status)
	processes := map[int]bool{preparing.SupervisorPID: true}
	for _, step := range preparing.Steps[:3] {
		require.NoError(t, syscall.Kill(step.PID, 0))
		processes[step.PID] = true
	}
	assert.Len(t, processes, 4)
	resumeIndex()
	close(resumeHub)

	first := s.await("first", store.Complete)
	assert.Equal(t, "1.0 weights samples\n", s.ok("logs", "first"))
	for _, step := range first.Steps[:3] {
		assert.Equal(t, new(0), step.ExitCode)
		assert.LessOrEqual(t, step.FinishedAt, first.Step("node-0").StartedAt)
	}
	assert.Regexp(t, `Model: +hf://org/model, revision [0-9a-f]{12}, 2 files`, s.ok("get", "first"))

	requests := index.Requests()
	hub.Reset()
	second := s.exits(0, append([]string{"run", "--name", "second"}, job...)...)
	assert.Equal(t, "1.0 weights samples\n", second.stdout)
	assert.Equal(t, 2, strings.Count(second.stderr, "nothing downloaded"))
	assert.Equal(t, requests, index.Requests())
	require.NotEmpty(t, hub.Requests(), "a branch is checked on every run")
	for _, request := range hub.Requests() {
		assert.True(t, strings.HasPrefix(request.URL.Path, "/api/"), request.URL)
	}

	hub.Close()
	index.Stop()
	unreachable := s.exits(0, append([]string{"run"}, job...)...)
	assert.Equal(t, "1.0 weights samples\n", unreachable.stdout)
	assert.Contains(t, unreachable.stderr, "cached")
}

func TestWebAndLocalSourcesAreFreshOnEveryRun(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	web := httptest.NewServer(http.FileServer(http.Dir(s.outside("site"))))
	defer web.Close()
	s.write(s.outside("site/weights.pt"), "weights ")
	pinned := func(content string) string {
		return fmt.Sprintf("%s/weights.pt#sha256=%x", web.URL, sha256.Sum256([]byte(content)))
	}
	run := func(model, dataset string) []string {
		return []string{"run", "--model", model, "--dataset", dataset, "--", "cat", "/workspace/model/weights.pt", "/workspace/dataset/train.txt"}
	}
	data := s.write(s.outside("data/train.txt"), "first")
	assert.Equal(t, "weights first", s.ok(run(web.URL+"/weights.pt", "../data")...))
	s.write(data, "later")
	assert.Equal(t, "weights later", s.ok(run(pinned("weights "), "file://"+data)...))

	wrong := s.exits(1, run(pinned("other"), data)...)
	assert.Empty(t, wrong.stdout)
	assert.Contains(t, wrong.stderr, "model-initializer failed")
}

func TestARuntimesOwnInitializerRunsInTheVirtualenvBeforeTraining(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serveIndex()
	s.write("prepare.py", `import alpha, os, sys
if os.environ["STORAGE_URI"] == "db://broken":
    sys.exit("no such table")
open(os.environ["HANDCAR_DATASET"] + "/rows", "w").write(os.environ["STORAGE_URI"] + " " + alpha.__version__)`)
	s.piped(runtimeYAML("ClusterTrainingRuntime", "name: own, annotations: {handcar.dev/packages: alpha}",
		stepYAML("dataset-initializer", "command: [python, prepare.py]"), stepYAML("node", "")), "apply", "-f", "-")

	assert.Equal(t, "db://table 1.0", s.ok("run", "--runtime", "own", "--dataset", "db://table", "--", "cat", "/workspace/dataset/rows"))
	broken := s.exits(1, "run", "--runtime", "own", "--dataset", "db://broken", "--", "echo", "trained")
	assert.Empty(t, broken.stdout)
	assert.Contains(t, broken.stderr, "dataset-initializer exited with code 1\nLast lines of dataset-initializer:\n  no such table\n")
}

func TestAFailedInitializerSaysWhyAndTrainingNeverStarts(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	holdFiles(s.serveHub(), "train.txt")
	r := s.exits(1, "run", "--name", "job", "--model", "hf://org/missing", "--dataset", "hf://org/data", "--", "echo", "trained")
	assert.Empty(t, r.stdout)
	assert.Equal(t, 1, strings.Count(r.stderr, "check the name"), r.stderr)

	job := s.get("job")
	assert.Equal(t, []string{"StepFailed", "model-initializer"}, []string{job.Reason, job.FailedStep})
	assert.Contains(t, job.Message, "hf://org/missing")
	assert.Equal(t, new(1), job.Step("model-initializer").ExitCode)
	assert.Equal(t, store.StepSkipped, job.Step("dataset-initializer").Status)
	assert.Equal(t, store.StepSkipped, job.Step("node-0").Status)
	assert.Contains(t, s.ok("logs", "job"), "hf://org/missing")
}

func TestAModelWithoutSafetensorsGetsItsWeightsOrFails(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serveHub().Commit("org/old", "main", map[string]string{"config.json": "{}", "pytorch_model.bin": "pickled"})
	assert.Equal(t, "pickled", s.ok("run", "--model", "hf://org/old", "--", "cat", "/workspace/model/pytorch_model.bin"))
	assert.Contains(t, s.exits(1, "run", "--model", "hf://org/old", "--ignore", "*.bin", "--", "true").stderr, "*.bin")
}

func TestAKilledFetchIsNeverTakenForWhole(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	hub := s.serveHub()
	hub.Commit("datasets/org/data", "main", map[string]string{"1.txt": "1", "2.txt": "2", "3.txt": "3"})
	job := []string{"--dataset", "hf://org/data", "--", "sh", "-c", "cat /workspace/dataset/*"}
	holdFiles(hub, "2.txt", "3.txt")
	s.ok(append([]string{"run", "-d", "--name", "killed"}, job...)...)
	fetching := s.awaitStepRunning("killed", "dataset-initializer")
	s.eventually("one file has arrived", func() bool {
		progress, _ := attempt.FetchProgress(store.Home(s.home).Job(fetching.ID), "dataset-initializer")
		return progress.Files == 1
	})
	require.NoError(t, syscall.Kill(fetching.Step("dataset-initializer").PID, syscall.SIGKILL))
	assert.Contains(t, s.await("killed", store.Failed).Message, "SIGKILL")

	// So long a wait ends the retries at once.
	hub.SetFault(func(hubtest.Request) hubtest.Fault {
		return hubtest.Fault{Status: http.StatusServiceUnavailable, Header: http.Header{"Retry-After": {"86400"}}}
	})
	down := s.exits(1, append([]string{"run"}, job...)...)
	assert.Empty(t, down.stdout)
	assert.Contains(t, down.stderr, "503")
	hub.SetFault(nil)
	assert.Equal(t, "123", s.ok(append([]string{"run"}, job...)...))
}

func TestAJobThatWaitsForAnothersFetchTakesOverWhenThatIsKilled(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	hub := s.serveHub()
	job := []string{"--model", "hf://org/model", "--", "cat", "/workspace/model/model.safetensors"}
	holdFiles(hub, ".safetensors")
	s.ok(append([]string{"run", "-d", "--name", "holder"}, job...)...)
	holder := s.awaitStepRunning("holder", "model-initializer")
	s.eventually("the weights are asked for", func() bool {
		return slices.ContainsFunc(hub.Requests(), func(r hubtest.Request) bool { return strings.HasSuffix(r.URL.Path, ".safetensors") })
	})
	s.ok(append([]string{"run", "-d", "--name", "waiter"}, job...)...)
	s.awaitLogged("waiter", "model-initializer", "waiting for another job that is fetching hf://org/model")
	hub.SetFault(nil)
	require.NoError(t, syscall.Kill(holder.Step("model-initializer").PID, syscall.SIGKILL))
	assert.Equal(t, "weights", s.ok("logs", "-f", "waiter"))
}

func TestAWriteIntoCachedFilesNeverReachesTheNextJob(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serveIndex()
	original := s.write(s.outside("data/train.txt"), "samples")
	s.write("spoil.py", `import alpha, os, sys
path = {"package": alpha.__file__, "dataset": os.environ["HANDCAR_DATASET"] + "/train.txt"}[sys.argv[1]]
print("cloned" if sys.argv[1] == "dataset" and os.stat(path).st_nlink == 1 else "shared")
open(path, "a").write("\n__version__ = 'spoilt'")`)
	s.write("read.py", `import alpha, os; print(alpha.__version__, open(os.environ["HANDCAR_DATASET"] + "/train.txt").read())`)
	run := []string{"run", "--with", "alpha", "--dataset", original}
	for _, target := range []string{"package", "dataset"} {
		output := s.finish(s.command(append(run, "--name", target, "spoil.py", target)...)).stdout
		switch job := s.get(target); {
		case output == "cloned\n":
			assert.Equal(t, store.Complete, job.Status)
		case os.Geteuid() == 0:
			assert.Equal(t, []any{store.Failed, "InputModified"}, []any{job.Status, job.Reason})
		default:
			assert.Contains(t, output, "PermissionError")
		}
		assert.Equal(t, "1.0 samples\n", s.ok(append(run, "read.py")...))
	}
	assert.Equal(t, "samples", s.read(original))
}
