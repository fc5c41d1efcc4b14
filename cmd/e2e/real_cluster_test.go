//go:build real

package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/initializer/hubtest"
	"handcar/initializer/seaweedtest"
	"handcar/spec"
	"handcar/store"
	"handcar/venv/indextest"
)

// lab is a user whose context "lab" has a namespace to itself, and whose machine has a mirror of its own.
type lab struct {
	*sandbox
	plane     *controlPlane
	namespace string
	mirror    *indextest.Index
}

const onLab = "--cluster=lab"

func TestRealCluster(t *testing.T) {
	t.Parallel()
	plane := startControlPlane(t)
	for name, test := range map[string]func(*testing.T, lab){
		"trains-with-code-lock-and-files": trainsWithCodeLockAndFiles,
		"torchrun-on-two-nodes":           torchrunOnTwoNodes,
		"rerun-takes-what-was-recorded":   rerunTakesWhatWasRecorded,
		"s3-and-a-function":               s3AndAFunction,
		"retries-then-fails":              retriesThenFails,
		"stop-and-deadline":               stopAndDeadline,
		"refusal-leaves-nothing":          refusalLeavesNothing,
		"runtime-copied-from-cluster":     runtimeCopiedFromCluster,
		"namesake-is-not-installed":       namesakeIsNotInstalled,
		"kubectl-takes-a-dry-run":         kubectlTakesADryRun,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newLab(t, plane))
		})
	}
	runBackendSuite(t, func(t *testing.T) backendUser { return backendUser{newLab(t, plane).sandbox, []string{onLab}} })
}

// newLab names the namespace after the test.
func newLab(t *testing.T, plane *controlPlane) lab {
	l := lab{newSandbox(t), plane, filepath.Base(t.Name()), indextest.Start(t)}
	plane.kubeconfig(l.sandbox, l.namespace)
	l.prependPath(indextest.UVDir(t))
	l.setenv("UV_DEFAULT_INDEX", l.mirror.URL)
	require.NoError(t, plane.call(http.MethodPost, "/api/v1/namespaces", map[string]any{"metadata": map[string]string{"name": l.namespace}}, nil))
	return l
}

func (l lab) kubectl(args ...string) string {
	l.t.Helper()
	r := l.finish(l.program(clusterTool(l.t, "kubectl"), args...))
	require.Zero(l.t, r.code, r.stderr)
	return r.stdout
}

func (l lab) objects() []string {
	return strings.Fields(l.kubectl("get", "trainjobs,trainingruntimes,configmaps,secrets,persistentvolumeclaims,jobsets,pods", "-o", "name"))
}

func (l lab) get(name string) store.Job { return decode[store.Job](l.sandbox, "get", onLab, name) }

func (l lab) publish(packages ...indextest.Package) {
	l.mirror.Add(packages...)
	l.plane.node.index.Add(packages...)
}

func (l lab) onVolume(job, path string) string {
	return l.read(l.plane.node.volume(l.namespace, "handcar-"+job), path)
}

const fitLine = `
import json, os, sys
import rate
from liner import fit
points = [tuple(map(float, line.split(","))) for line in open(os.environ["HANDCAR_DATASET"] + "/points.csv")]
weight = fit(points, json.load(open(os.environ["HANDCAR_MODEL"] + "/config.json"))["weight"], rate.VALUE)
open(sys.argv[1], "w").write(f"{weight:.3f}")
open("notes.txt", "w").write(os.environ["NOTE"])
print("weight", f"{weight:.3f}", "with", sorted(os.listdir(os.environ["HANDCAR_MODEL"])), "in", sorted(os.listdir(".")))
`

func trainsWithCodeLockAndFiles(t *testing.T, l lab) {
	const token, points = "hf_tokenOfThisTest", "1,3\n2,6\n3,9\n"
	l.publish(indextest.Package{Name: "rate", Version: "1.0", Files: map[string]string{"rate.py": "VALUE = 0.01"}})
	l.plane.node.index.Add(indextest.Package{Name: "rate", Version: "2.0", Files: map[string]string{"rate.py": "VALUE = 0"}})
	hub := hubtest.Start()
	defer hub.Close()
	hub.Commit("org/line", "v1", map[string]string{"config.json": `{"weight": 0}`, "chat_template.jinja": "t", "pytorch_model.bin": "w", "README.md": "r"})
	hub.MakePrivate("org/line", token)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == token {
			fmt.Fprint(w, points)
		}
	}))
	defer web.Close()
	l.write("pyproject.toml", "[project]\nname = 'liner'\nversion = '0.1'\ndependencies = ['rate']\n")
	l.write("src/liner/__init__.py", "def fit(points, w, rate):\n  for x, y in points * 200:\n    w -= rate * (w * x - y) * x\n  return w\n")
	l.write("train.py", fitLine)
	l.write(".env", "KEY="+token)

	run := l.exits(0, "run", onLab, "--name", "line", "-l", "team=a", "-e", "NOTE=$(HOME) $$", "-e", "HF_TOKEN="+token, "-e", "HF_ENDPOINT="+hub.URL,
		"--model", "hf://org/line@v1", "--ignore", "*.md",
		"--dataset", fmt.Sprintf("%s/points.csv#sha256=%x", strings.Replace(web.URL, "://", "://me:"+token+"@", 1), sha256.Sum256([]byte(points))),
		"train.py", "/workspace/output/weight")
	assert.Equal(t, "handcar: installing the lock (1 pinned) on Python "+l.pythonMinor()+"\n"+
		"weight 3.000 with ['chat_template.jinja', 'config.json', 'pytorch_model.bin'] in ['notes.txt', 'pyproject.toml', 'src', 'train.py']\n", run.stdout)
	assert.Contains(t, run.stderr, "outputs stay in the volume claim handcar-line")
	assert.Equal(t, "3.000", l.onVolume("line", "output/weight"))
	assert.Equal(t, "$(HOME) $$", l.onVolume("line", "code/notes.txt"))

	job := l.get("line")
	assert.Equal(t, spec.ID{Namespace: l.namespace, Name: "line"}, job.ID)
	assert.Equal(t, store.Complete, job.Status)
	assert.Equal(t, "python", job.Runtime.Name)
	for _, step := range []string{spec.StepDataset, spec.StepModel, "node-0"} {
		assert.Equal(t, new(0), job.Step(step).ExitCode, step)
	}
	assert.JSONEq(t, "["+l.ok("get", onLab, "line", "-o", "json")+"]", l.ok("list", onLab, "-l", "team=a", "--status", "Complete", "--runtime", "python", "-o", "json"))
	assert.Empty(t, l.list(onLab, "-l", "team=b"))
	assert.Empty(t, l.list("-A"), "jobs on this machine")
	l.ok("wait", onLab, "line", "--for", "Running")
	assert.Equal(t, run.stdout, l.ok("logs", onLab, "line"))
	assert.Contains(t, l.ok("logs", onLab, "line", "--step", spec.StepModel), "fetched the model: 3 in all")
	assert.Contains(t, l.ok("get", onLab, "line"), "/workspace/output")
	public := run.stderr + l.kubectl("get", "trainjobs,trainingruntimes,configmaps,jobsets,pods", "-o", "yaml")
	assert.NotContains(t, public, token)
	assert.NotContains(t, public, l.mirror.URL)

	// All is owned by the TrainJob, so that even kubectl's delete clears it.
	assert.Subset(t, l.objects(), []string{"secret/handcar-line", "persistentvolumeclaim/handcar-line"})
	l.kubectl("delete", "trainjob", "line")
	l.eventually("all its objects have gone", func() bool { return len(l.objects()) == 0 })
	l.exits(3, "get", onLab, "line")
}

func (l lab) pythonMinor() string {
	return strings.TrimSpace(l.finish(l.program(filepath.Join(pythonDir, "python3"), "-c", "import sys; print('%d.%d' % sys.version_info[:2])")).stdout)
}

func torchrunOnTwoNodes(t *testing.T, l lab) {
	require.NoError(t, os.CopyFS(l.dir, os.DirFS(filepath.Join(repository, "testdata/distributed"))))
	// The node's index has no torch: the job can only run on the image's own.
	versions := l.finish(l.program(filepath.Join(frameworksEnv(t), "bin", "python"), "-c",
		"from importlib.metadata import version as v; print(v('torch').split('+')[0], v('numpy'))"))
	installed := strings.Fields(versions.stdout)
	l.mirror.Add(indextest.Package{Name: "torch", Version: installed[0] + "+cpu"}, indextest.Package{Name: "numpy", Version: installed[1]})
	run := l.exits(0, "run", onLab, "--name", "sum", "--runtime", "torch-distributed", "--image", "example.test/torch", "--nodes", "2", "torch_ddp.py", "7", "--n")
	assert.Contains(t, run.stdout, "rank 0 of 2: result 21")
	assert.Contains(t, l.ok("logs", onLab, "sum", "--step", "node-1"), "rank 1 of 2: result 21")
	assert.Contains(t, run.stderr, "the nodes take their own build of torch")

	// A torchrun of the job's own, under a runtime with no policy, for a worker that has Python's flags.
	run = l.exits(0, "run", onLab, "--with", "torch", "--image", "example.test/torch", "--nodes", "2", "--",
		"torchrun", "--no-python", "--", "python", "-W", "ignore", "torch_ddp.py", "7")
	assert.Contains(t, run.stdout, "rank 0 of 2: result 21")
}

func rerunTakesWhatWasRecorded(t *testing.T, l lab) {
	l.publish(indextest.Package{Name: "drift", Version: "1.0"})
	hub := hubtest.Start()
	defer hub.Close()
	hub.Commit("org/net", "main", map[string]string{"best/model.safetensors": "old weights"})
	var content atomic.Value
	content.Store("old data")
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, content.Load()) }))
	defer web.Close()
	l.setenv("HF_ENDPOINT", hub.URL)
	l.write("train.py", "import drift, os\nprint('old code', drift.__version__, open(os.environ['HANDCAR_MODEL'] + '/model.safetensors').read())\n")
	first := l.ok("run", "--name", "first", "-e", "HF_ENDPOINT="+hub.URL, "--with", "drift", "--model", "hf://org/net/best", "--dataset", web.URL+"/data.txt", "train.py")
	require.Equal(t, "old code 1.0 old weights\n", first)

	l.write("train.py", "print('new code')")
	l.publish(indextest.Package{Name: "drift", Version: "2.0"})
	hub.Commit("org/net", "main", map[string]string{"best/model.safetensors": "new weights"})
	assert.Contains(t, l.ok("rerun", onLab, "first", "--name", "second"), first)
	assert.Equal(t, "first", l.get("second").Parent)

	content.Store("new data")
	assert.Contains(t, l.exits(1, "rerun", onLab, "first", "--name", "third").stderr, "the dataset is no longer what the recorded job had")
	third := l.get("third")
	assert.Equal(t, spec.StepDataset, third.FailedStep)
	assert.Equal(t, store.StepSkipped, third.Step("node-0").Status)
}

func s3AndAFunction(t *testing.T, l lab) {
	server := seaweedtest.Start(t)
	server.Put("corpus/part 1/a.txt", "some text")
	server.Put("corpus-old/b.txt", "a sibling")
	l.kubectl("create", "secret", "generic", "keys", "--from-literal=ACCESS_KEY_ID="+seaweedtest.AccessKey, "--from-literal=SECRET_ACCESS_KEY="+seaweedtest.SecretKey)
	l.write("helper.py", "WORD = 'read'")
	l.write("job.yaml", `
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: reader
  annotations:
    handcar.dev/function: |
      import glob, helper, os
      print(helper.WORD, "$(HANDCAR_JOB)", [open(p).read() for p in glob.glob(os.environ["HANDCAR_DATASET"] + "/**/*.txt", recursive=True)])
spec:
  runtimeRef: {name: python}
  trainer: {command: [python, function-reader.py]}
  initializer:
    dataset: {storageUri: "s3://bucket/corpus", secretRef: {name: keys}, env: [{name: ENDPOINT, value: "`+server.URL+`"}]}
`)
	assert.Equal(t, "read $(HANDCAR_JOB) ['some text']\n", l.ok("run", onLab, "-f", "job.yaml"))
	l.ok("delete", onLab, "reader")
	l.eventually("only the user's own Secret is left", func() bool { return slices.Equal(l.objects(), []string{"secret/keys"}) })
}

func retriesThenFails(t *testing.T, l lab) {
	l.write("train.py", "import os, sys\nprint(os.environ['HANDCAR_ATTEMPT'], sys.argv[1:], file=open('tries', 'a'))\nprint('giving up')\nsys.exit(7)\n")
	run := l.exits(7, "run", onLab, "--name", "flaky", "--retries", "1", "--resume-args", "--resume 'last one'", "train.py")
	assert.Contains(t, run.stderr, "node-0 exited with code 7\nLast lines of node-0:\n  giving up")
	assert.Equal(t, "1 []\n2 ['--resume', 'last one']\n", l.onVolume("flaky", "code/tries"))
	assert.Equal(t, 2, l.get("flaky").Attempt)
	l.ok("wait", onLab, "flaky", "--for", "Failed")
	l.exits(1, "wait", onLab, "flaky")
}

func stopAndDeadline(t *testing.T, l lab) {
	l.write("train.py", `
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(open("checkpoint", "w").write("saved") and 0))
print("ready")
time.sleep(3600)
`)
	l.ok("run", onLab, "-d", "--name", "hungry", "--gpus", "1", "train.py")
	l.ok("run", onLab, "-d", "--name", "late", "--gpus", "1", "--deadline", "1s", "train.py")
	attached := l.command("run", onLab, "--name", "long", "train.py")
	require.NoError(t, attached.Start())
	l.eventually("it trains", func() bool { return l.finish(l.command("logs", onLab, "long")).stdout == "ready\n" })
	l.exits(124, "wait", onLab, "long", "--timeout", "1ms")
	require.NoError(t, attached.Process.Signal(syscall.SIGINT))
	_ = attached.Wait()
	assert.Equal(t, 130, attached.ProcessState.ExitCode())
	assert.Equal(t, "long is Stopped\n", strings.TrimPrefix(l.ok("stop", onLab, "long"), l.namespace+"/"))
	assert.Equal(t, "saved", l.onVolume("long", "code/checkpoint"))
	l.ok("wait", onLab, "long", "--for", "Running")

	l.eventually("it says what it waits for", func() bool { return strings.Contains(l.get("hungry").Message, "Insufficient nvidia.com/gpu") })
	assert.Equal(t, store.Queued, l.get("hungry").Status)
	l.ok("stop", onLab, "hungry", "--grace", "0")
	l.exits(1, "wait", onLab, "hungry", "--for", "Running")
	assert.Equal(t, "DeadlineExceeded", decode[store.Job](l.sandbox, "wait", onLab, "late", "--for", "Failed").Reason)
	assert.Contains(t, l.objects(), "persistentvolumeclaim/handcar-late", "outputs outlive a deadline")
	assert.Len(t, l.list(onLab, "--status", "Stopped"), 2)

	l.ok("delete", onLab, "--all")
	l.eventually("all has gone", func() bool { return len(l.objects()) == 0 })
}

func refusalLeavesNothing(t *testing.T, l lab) {
	job := func(name, more string) string {
		return "---\n{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, metadata: {name: " + name + "}, spec: {suspend: true, runtimeRef: {name: python}, " +
			"trainer: {command: [python], env: [{name: A_TOKEN, value: abcdef123}]}" + more + "}}\n"
	}
	// Only Trainer's webhook knows that a manager needs a domain.
	l.write("jobs.yaml", job("good", "")+job("bad", ", runtimePatches: [{manager: me}]"))
	assert.Contains(t, l.exits(2, "run", onLab, "-d", "-f", "jobs.yaml").stderr, `admission webhook "validator.trainjob.trainer.kubeflow.org" denied`)
	l.eventually("nothing is left", func() bool { return len(l.objects()) == 0 })

	l.kubectl("create", "configmap", "handcar-mine", "--from-literal=a=b")
	assert.Contains(t, l.exits(2, "run", onLab, "--name", "mine", "--", "true").stderr, "already exists")
	assert.Contains(t, l.exits(2, "run", onLab, "-n", "absent", "--", "true").stderr, `namespaces "absent" not found`)
	assert.Equal(t, []string{"configmap/handcar-mine"}, l.objects())

	l.ok("run", onLab, "-d", "-f", l.write("one.yaml", job("once", "")))
	assert.Contains(t, l.exits(2, "run", onLab, "-d", "-f", "one.yaml").stderr, `the name "once" is taken`)
	assert.Equal(t, store.Suspended, l.get("once").Status)
	l.ok("stop", onLab, "once")
	l.kubectl("patch", "trainjob", "once", "--type=merge", "-p", `{"spec": {"suspend": false}}`)
	l.ok("wait", onLab, "once")
}

func runtimeCopiedFromCluster(t *testing.T, l lab) {
	l.kubectl("create", "-f", l.write(l.outside("runtime.yaml"), `
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata: {name: theirs}
spec:
  mlPolicy: {numNodes: 2, jax: {}}
  template:
    spec:
      replicatedJobs:
      - name: dataset-initializer
        template:
          metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer}}
          spec: {template: {spec: {containers: [{name: dataset-initializer, command: [python, prepare.py]}]}}}
      - name: node
        template:
          metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: node, image: "theirs:1"}]}}}
`))
	l.ok("apply", "-f", l.write(l.outside("copy.yaml"), l.kubectl("get", "clustertrainingruntime", "theirs", "-o", "yaml")))
	l.publish(indextest.Package{Name: "jax", Version: "1.0"})
	l.write("prepare.py", "import os\nopen(os.environ['HANDCAR_DATASET'] + '/made', 'w').write('prepared')")
	l.write("train.py", "import jax, os\nprint(open(os.environ['HANDCAR_DATASET'] + '/made').read(), os.environ['JAX_PROCESS_ID'], os.environ['JAX_NUM_PROCESSES'])")
	assert.Contains(t, l.ok("run", onLab, "--name", "own", "--runtime", "theirs", "train.py"), "prepared 0 2\n")
	assert.Equal(t, "prepared 1 2\n", l.ok("logs", onLab, "own", "--step", "node-1", "--tail", "1"))
}

func namesakeIsNotInstalled(t *testing.T, l lab) {
	l.mirror.Add(indextest.Package{Name: "inhouse", Version: "1.0"})
	l.plane.node.index.Add(indextest.Package{Name: "inhouse", Version: "1.0", Files: map[string]string{"inhouse.py": "# another's"}})
	assert.Contains(t, l.exits(1, "run", onLab, "--with", "inhouse", "--", "true").stdout, "DO NOT MATCH THE HASHES")
}

func kubectlTakesADryRun(t *testing.T, l lab) {
	l.write("train.py", "import os\nprint(os.environ['HANDCAR_JOB'], os.environ['MY_TOKEN'])")
	dry := l.exits(0, "run", onLab, "--dry-run", "--name", "byhand", "-e", "MY_TOKEN=typed-1234", "train.py")
	assert.Empty(t, l.objects())
	assert.Contains(t, dry.stderr, "kubectl create secret generic handcar-byhand -n "+l.namespace+" --from-literal=node.MY_TOKEN=...")
	manifests := l.write(l.outside("manifests.yaml"), dry.stdout)
	// The webhook may not have seen the runtime when kubectl sends the TrainJob.
	l.eventually("kubectl has applied them", func() bool {
		r := l.finish(l.program(clusterTool(t, "kubectl"), "apply", "--validate=strict", "-f", manifests))
		require.True(t, r.code == 0 || strings.Contains(r.stderr, `"handcar-byhand" not found`), r.stderr)
		return r.code == 0
	})
	l.kubectl("create", "secret", "generic", "handcar-byhand", "--from-literal=node.MY_TOKEN=given")
	assert.Equal(t, "byhand given\n", l.ok("logs", onLab, "-f", "byhand"))
	l.ok("delete", onLab, "byhand")
	l.eventually("only the user's own Secret is left", func() bool { return slices.Equal(l.objects(), []string{"secret/handcar-byhand"}) })
}
