package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"handcar/initializer/hubtest"
	"handcar/store"
	"handcar/venv/indextest"
)

// serveHub points the sandbox at a Hub that holds the model org/model and the dataset org/data.
func (s *sandbox) serveHub() *hubtest.Hub {
	hub := hubtest.Start()
	s.t.Cleanup(hub.Close)
	hub.Commit("org/model", "main", map[string]string{"config.json": "{}", "model.safetensors": "weights"})
	hub.Commit("datasets/org/data", "main", map[string]string{"train.txt": "samples"})
	s.setenv("HF_ENDPOINT", hub.URL)
	return hub
}

// serveIndex gives the sandbox uv, and an index that holds alpha 1.0 and beta 1.0.
func (s *sandbox) serveIndex() *indextest.Index {
	index := indextest.Start(s.t)
	index.Add(indextest.Package{Name: "alpha", Version: "1.0"}, indextest.Package{Name: "beta", Version: "1.0"})
	s.prependPath(indextest.UVDir(s.t))
	s.setenv("UV_DEFAULT_INDEX", index.URL)
	s.setenv("PIP_INDEX_URL", index.URL)
	s.setenv("PIP_CONFIG_FILE", os.DevNull)
	return index
}

// awaitLogged waits until a step's log holds the text.
func (s *sandbox) awaitLogged(name, step, text string) {
	s.t.Helper()
	s.eventually(fmt.Sprintf("%s of %s says %q", step, name, text), func() bool {
		data, _ := os.ReadFile(store.JobDir(filepath.Join(s.home, "jobs", "default", name)).Log(step))
		return strings.Contains(string(data), text)
	})
}

// awaitStepRunning returns the job once all these steps run at the same time.
func (s *sandbox) awaitStepRunning(name string, steps ...string) (job store.Job) {
	s.t.Helper()
	s.eventually(fmt.Sprint(steps, " are running"), func() bool {
		job = s.get(name)
		require.False(s.t, job.Status.Finished(), job.Message)
		for _, step := range steps {
			if job.Step(step).Status != store.StepRunning {
				return false
			}
		}
		return true
	})
	return job
}

// contentsUnder maps the relative path of each regular file to its content.
func contentsUnder(t *testing.T, root string) map[string]string {
	t.Helper()
	contents := map[string]string{}
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var data []byte
			data, err = os.ReadFile(path)
			contents[path[len(root)+1:]] = string(data)
		}
		if os.IsNotExist(err) {
			return nil // SQLite's side files come and go
		}
		return err
	}))
	return contents
}

// The documents below take their parts in YAML's flow style.

func trainJobYAML(metadata, spec string) string {
	return fmt.Sprintf("---\napiVersion: trainer.kubeflow.org/v1alpha1\nkind: TrainJob\nmetadata: {%s}\nspec: {%s}\n", metadata, spec)
}

func pythonJobYAML(name, trainer string) string {
	return trainJobYAML("name: "+name, "runtimeRef: {name: python}, trainer: {"+trainer+"}")
}

func runtimeYAML(kind, metadata string, steps ...string) string {
	return fmt.Sprintf("---\napiVersion: trainer.kubeflow.org/v1alpha1\nkind: %s\nmetadata: {%s}\nspec: {template: {spec: {replicatedJobs: [%s]}}}\n",
		kind, metadata, strings.Join(steps, ", "))
}

// stepYAML is the runtime's step for node, dataset-initializer or model-initializer.
func stepYAML(name, container string) string {
	return fmt.Sprintf("{name: %s, template: {metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: %s}}, "+
		"spec: {template: {spec: {containers: [{name: %[1]s, %[3]s}]}}}}}", name, strings.Replace(name, "node", "trainer", 1), container)
}

func secretYAML(metadata, data string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: Secret\nmetadata: {%s}\nstringData: {%s}\n", metadata, data)
}

// piped runs handcar with this text as its standard input, and requires success.
func (s *sandbox) piped(input string, args ...string) result {
	s.t.Helper()
	cmd := s.command(args...)
	cmd.Stdin = strings.NewReader(input)
	r := s.finish(cmd)
	require.Zero(s.t, r.code, r.stderr)
	return r
}
