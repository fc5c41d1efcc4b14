package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"handcar/venv/indextest"
)

// newClusterSandbox has a context "far" in namespace "team", whose server is the handler.
func newClusterSandbox(t *testing.T, server http.HandlerFunc) *sandbox {
	s, api := newSandbox(t), httptest.NewServer(server)
	t.Cleanup(api.Close)
	s.setenv("KUBECONFIG", s.write(s.outside("kubeconfig"), `
clusters: [{name: far, cluster: {server: "`+api.URL+`"}}]
contexts: [{name: far, context: {cluster: far, namespace: team}}]
`))
	s.write("train.py", "print('hello')\n")
	return s
}

func newUnconnectedSandbox(t *testing.T) *sandbox {
	return newClusterSandbox(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the cluster was asked for %s", r.URL) })
}

// shipped is what a dry run prints.
type shipped struct {
	result
	job     trainer.TrainJob
	runtime trainer.TrainingRuntime
	code    corev1.ConfigMap
	claim   corev1.PersistentVolumeClaim
}

func (s *sandbox) dryRun(command string, args ...string) (got shipped) {
	s.t.Helper()
	got.result = s.exits(0, slices.Concat([]string{command, "--cluster", "far", "--dry-run"}, args)...)
	for document := range strings.SplitSeq(got.stdout, "\n---\n") {
		var head struct{ Kind string }
		require.NoError(s.t, yaml.Unmarshal([]byte(document), &head))
		into := map[string]any{"TrainJob": &got.job, "TrainingRuntime": &got.runtime, "ConfigMap": &got.code, "PersistentVolumeClaim": &got.claim}[head.Kind]
		require.NotNil(s.t, into, head.Kind)
		require.NoError(s.t, yaml.UnmarshalStrict([]byte(document), into))
	}
	return got
}

func (got shipped) node() corev1.PodSpec {
	steps := got.runtime.Spec.Template.Spec.ReplicatedJobs
	return steps[len(steps)-1].Template.Spec.Template.Spec
}

func (got shipped) variable(name string) corev1.EnvVar {
	env := got.job.Spec.Trainer.Env
	if i := slices.IndexFunc(env, func(v corev1.EnvVar) bool { return v.Name == name }); i >= 0 {
		return env[i]
	}
	return corev1.EnvVar{}
}

func (got shipped) files(t *testing.T) (names []string) {
	plain, err := gzip.NewReader(bytes.NewReader(got.code.BinaryData["code.tar.gz"]))
	require.NoError(t, err)
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if err == io.EOF {
			return names
		}
		require.NoError(t, err)
		names = append(names, header.Name)
	}
}

func TestClusterDryRunCarriesTheJobAndNoCredential(t *testing.T) {
	t.Parallel()
	s := newUnconnectedSandbox(t)
	require.Zero(t, s.finish(s.program("git", "init", "-q")).code)
	s.write(".gitignore", "scratch/\n")
	s.write("scratch/notes.txt", "ignored")
	s.write(".env", "A=from-dotenv-1")
	s.setenv("HF_TOKEN", "from-the-shell-2")
	s.setenv("PLAIN", "from-the-shell-3")
	got := s.dryRun("run", "--name", "tune", "-e", "MY_TOKEN=declared-4", "-e", "LIB=/workspace/model", "--model", "hf://org/net@v2",
		"--dataset", "https://me:in-a-url-5@example.test/a.csv", "--nodes", "2", "--gpus", "2", "--memory", "8Gi", "--deadline", "1h", "--retries", "3",
		"--grace", "5s", "--storage", "1Ti", "--storage-class", "shared", s.dir+"/train.py", "--key=declared-4", "$(X)")

	for _, hidden := range []string{"from-dotenv-1", "from-the-shell-2", "from-the-shell-3", "declared-4", "in-a-url-5"} {
		assert.NotContains(t, got.stdout+got.stderr, hidden)
	}
	assert.ElementsMatch(t, []string{".gitignore", "scratch/", "train.py"}, got.files(t))
	assert.Contains(t, got.stderr, "stay on this machine: .env, scratch/notes.txt")
	assert.Contains(t, got.stderr, "the model is fetched without HF_TOKEN")
	assert.Equal(t, []string{"python", "/workspace/code/train.py", "$(HANDCAR_WORD_2)", "$$(X)"}, got.job.Spec.Trainer.Args)
	assert.Equal(t, "/workspace/model", got.variable("LIB").Value)
	assert.Equal(t, "handcar-tune", got.variable("MY_TOKEN").ValueFrom.SecretKeyRef.Name)
	assert.Equal(t, "team", got.job.Namespace)
	assert.Equal(t, "hf://org/net@v2", *got.job.Spec.Initializer.Model.StorageUri)
	assert.EqualValues(t, 3600, got.job.Spec.ActiveDeadlineSeconds)
	assert.EqualValues(t, 2, *got.job.Spec.Trainer.NumNodes)
	assert.Equal(t, "8Gi", got.job.Spec.Trainer.ResourcesPerNode.Limits.Memory().String())
	assert.EqualValues(t, 3, got.runtime.Spec.Template.Spec.FailurePolicy.MaxRestarts)
	assert.EqualValues(t, 5, *got.node().TerminationGracePeriodSeconds)
	assert.Equal(t, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}, got.claim.Spec.AccessModes)
	assert.Equal(t, "1Ti shared", got.claim.Spec.Resources.Requests.Storage().String()+" "+*got.claim.Spec.StorageClassName)
	assert.Empty(t, s.list("-A"))
}

func TestClusterKeepsEvenAShortPasswordOutOfArguments(t *testing.T) {
	t.Parallel()
	got := newUnconnectedSandbox(t).dryRun("run", "--resume-args", "--db-password again", "train.py", "--password", "letmein", "--lr", "1")
	assert.Equal(t, []string{"python", "train.py", "--password", "$(HANDCAR_WORD_3)", "--lr", "1"}, got.job.Spec.Trainer.Args)
	assert.NotNil(t, got.variable("HANDCAR_RESUME_ARGS").ValueFrom)
	assert.NotContains(t, got.stdout+got.stderr, "letmein")
}

func TestClusterNodesThatTrainTogetherHereDoSoThere(t *testing.T) {
	t.Parallel()
	s := newUnconnectedSandbox(t)
	got := s.dryRun("run", "--nodes", "2", "--", "torchrun", "train.py")
	assert.NotNil(t, got.runtime.Spec.MLPolicy.Torch)
	assert.Nil(t, s.dryRun("run", "--nodes", "2", "train.py").runtime.Spec.MLPolicy.Torch)
	refusal := s.exits(2, "run", "--cluster", "far", "--nodes", "2", "--", "accelerate", "launch", "train.py")
	assert.Contains(t, refusal.stderr, "each of which would train alone")
}

func TestClusterGetsTheLockForLinuxWithOnlyTheJobsOwnIndexes(t *testing.T) {
	t.Parallel()
	s, mirror := newUnconnectedSandbox(t), indextest.Start(t)
	mirror.Add(
		indextest.Package{Name: "top", Version: "1.0", Requires: []string{"onlinux; sys_platform == 'linux'", "onmac; sys_platform == 'darwin'"}},
		indextest.Package{Name: "onlinux", Version: "3.0"}, indextest.Package{Name: "onmac", Version: "3.0"},
		indextest.Package{Name: "torch", Version: "2.13.0+cpu"}, indextest.Package{Name: "numpy", Version: "2.0"})
	s.prependPath(indextest.UVDir(t))
	s.setenv("UV_DEFAULT_INDEX", mirror.URL)

	got := s.dryRun("run", "--with", "top", "--runtime", "torch-distributed", "train.py", "--n")
	assert.Subset(t, strings.Fields(got.code.Data["requirements.txt"]), []string{"onlinux==3.0", "top==1.0", "torch==2.13.0"})
	assert.NotContains(t, got.stdout, "onmac")
	assert.NotContains(t, got.stdout, mirror.URL)
	assert.Contains(t, got.node().Containers[0].Image, "pytorch/pytorch:2.13.0")
	assert.Equal(t, []string{"torchrun", "--", "train.py", "--n"}, got.job.Spec.Trainer.Args)

	got = s.dryRun("run", "--with", "onlinux", "--index-url", mirror.RequireLogin("me", "index-password"), "train.py")
	assert.NotNil(t, got.variable("PIP_INDEX_URL").ValueFrom)
	assert.NotContains(t, got.stdout+got.stderr, "index-password")
	assert.Regexp(t, `^python:3\.\d+$`, got.node().Containers[0].Image)
}

func TestClusterHonoursWhatOnlyAClusterCan(t *testing.T) {
	t.Parallel()
	s := newUnconnectedSandbox(t)
	manifest := `
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata: {name: ours}
spec:
  template:
    spec:
      volumeClaimPolicies: [{templates: [{metadata: {name: space}, spec: {resources: {requests: {storage: 7Gi}}}}]}]
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {nodeSelector: {pool: big}, containers: [{name: node, image: "ours:1", volumeMounts: [{name: space, mountPath: /workspace}]}]}}}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: kept, annotations: {example.com/owner: us}}
spec:
  runtimeRef: {name: ours, kind: TrainingRuntime}
  initializer: {model: {storageUri: "hf://org/net"}}
  trainer: {command: [python, train.py], env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]}
`
	got := s.dryRun("run", "-f", s.write("job.yaml", manifest))
	assert.Equal(t, "ours:1", got.node().Containers[0].Image)
	for _, step := range got.runtime.Spec.Template.Spec.ReplicatedJobs {
		assert.Equal(t, map[string]string{"pool": "big"}, step.Template.Spec.Template.Spec.NodeSelector, step.Name)
	}
	assert.Equal(t, "status.podIP", got.variable("IP").ValueFrom.FieldRef.FieldPath)
	assert.Equal(t, "us", got.job.Annotations["example.com/owner"])
	assert.Equal(t, "7Gi", got.claim.Spec.Resources.Requests.Storage().String())
	assert.Empty(t, got.runtime.Spec.Template.Spec.VolumeClaimPolicies)
	assert.Equal(t, "elsewhere", s.dryRun("run", "-n", "elsewhere", "-f", "job.yaml").job.Namespace)

	s.write("job.yaml", manifest+"  runtimePatches: [{manager: a.b/c, trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{name: dataset-initializer}]}}}}]\n")
	assert.Contains(t, s.exits(2, "run", "--cluster", "far", "-f", "job.yaml").stderr, `the step "dataset-initializer", which this job does not have`)
}

func TestClusterRefusesByNameWhatCannotTravel(t *testing.T) {
	t.Parallel()
	s := newUnconnectedSandbox(t)
	for flags, want := range map[string]string{
		"--dataset .":                          `the dataset "." cannot be fetched by the cluster; upload it`,
		"--model job://earlier":                `the model "job://earlier" cannot be fetched`,
		"--base-env /usr":                      "--base-env, a folder on this machine, cannot go to a cluster; name an image",
		"--in-place":                           "--in-place cannot",
		"--offline":                            "--offline cannot",
		"--prepare-only":                       "--prepare-only cannot",
		"--from earlier":                       "--from cannot",
		"--after earlier":                      "--after cannot",
		"--priority 2":                         "--priority cannot",
		"--metric loss":                        "--metric cannot",
		"--gpus 0.5":                           "a share of a GPU cannot",
		"--runtime mpi-distributed":            "an MPI job cannot",
		"--runtime jax-distributed --procs 2":  "--procs, for any runtime but torch's, cannot",
		"-l note=a/b":                          `the label note="a/b" cannot`,
		"--name " + strings.Repeat("a", 49):    "up to 48 characters",
		"--storage 20":                         `--storage "20" is not a volume's size`,
		"--storage 0 --model hf://org/net":     "no volume to lie in",
		"--storage 0 --storage-class whatever": "--storage-class has no effect",
	} {
		assert.Contains(t, s.exits(2, slices.Concat([]string{"run", "--cluster", "far"}, strings.Fields(flags), []string{"train.py"})...).stderr, want)
	}
	assert.Contains(t, s.exits(2, "list", "--cluster", "for").stderr, `did you mean "far"?`)
	assert.Contains(t, s.exits(2, "run", "--image", "ours", "train.py").stderr, "--image has a meaning only on a cluster")

	noise := make([]byte, 1<<20)
	_, _ = rand.Read(noise)
	s.write("noise.bin", string(noise))
	assert.Contains(t, s.exits(2, "run", "--cluster", "far", "train.py").stderr, "over the 1 MiB, compressed, that can go to a cluster; the largest files are noise.bin")
}

func TestClusterRerunPrintsTheRecordedCode(t *testing.T) {
	t.Parallel()
	s := newUnconnectedSandbox(t)
	s.ok("run", "--name", "first", "train.py", "old")
	s.write("later.py", "")
	got := s.dryRun("rerun", "first", "--gpus", "8", "--", "new")
	assert.Equal(t, []string{"train.py"}, got.files(t))
	assert.Equal(t, []string{"python", "train.py", "new"}, got.job.Spec.Trainer.Args)
	assert.Equal(t, "team", got.job.Namespace)
}

func TestClusterWithoutTrainerSaysSo(t *testing.T) {
	t.Parallel()
	s := newClusterSandbox(t, http.NotFound)
	for _, command := range [][]string{{"list"}, {"get", "any"}, {"run", "train.py"}} {
		assert.Contains(t, s.exits(1, slices.Insert(command, 1, "--cluster", "far")...).stderr, "install Kubeflow Trainer")
	}
}

func TestClusterWaitOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	answers := make(chan string, 3)
	for _, condition := range []string{"Other", "", "Complete"} {
		answers <- condition
	}
	s := newClusterSandbox(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/pods") {
			_, _ = io.WriteString(w, "{}")
		} else if condition := <-answers; condition == "" {
			http.Error(w, "restarting", http.StatusServiceUnavailable)
		} else {
			_ = json.NewEncoder(w).Encode(map[string]any{"items": []any{map[string]any{
				"metadata": map[string]string{"namespace": "team", "name": "theirs"},
				"status":   map[string]any{"conditions": []any{map[string]string{"type": condition, "status": "True"}}},
			}}})
		}
	})
	s.ok("wait", "--cluster", "far", "theirs")
	assert.Empty(t, answers)
}
