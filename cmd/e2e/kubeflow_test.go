package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/initializer/hubtest"
	"handcar/store"
)

// clusterManifest is written as for a shared cluster: gang scheduling, a queue that admits suspended
// jobs, a platform team's patch, images, and more CPUs than the sandbox has.
const clusterManifest = `
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: gang
  annotations: {handcar.dev/packages: ""}
spec:
  mlPolicy: {torch: {}}
  podGroupPolicy: {volcano: {}}
  template:
    spec:
      replicatedJobs:
        - name: dataset-initializer
          template:
            metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer}}
            spec: {template: {spec: {containers: [{name: dataset-initializer, image: registry.example/dataset-initializer:v2}]}}}
        - name: node
          dependsOn: [{name: dataset-initializer, status: Complete}]
          template:
            metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}
            spec: {template: {spec: {containers: [{name: node, image: registry.example/trainer:v2}]}}}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: shared
  labels: {kueue.x-k8s.io/queue-name: research}
spec:
  suspend: true
  runtimeRef: {name: gang, kind: TrainingRuntime}
  initializer:
    dataset: {storageUri: "hf://org/words"}
  runtimePatches:
    - manager: example.org/platform
      trainingRuntimeSpec:
        template:
          spec:
            replicatedJobs:
              - name: node
                template: {spec: {template: {spec: {nodeSelector: {pool: large}}}}}
  trainer:
    numNodes: 3
    resourcesPerNode: {requests: {cpu: 8}}
    command:
      - python3
      - -c
      - |
        import os
        print(os.environ["PET_NODE_RANK"], "of $(PET_NNODES) read", open("/workspace/dataset/data/words.txt").read())
`

func TestAManifestWrittenForAClusterRunsUnchanged(t *testing.T) {
	t.Parallel()
	s, hub := newSandbox(t), hubtest.Start()
	defer hub.Close()
	hub.Commit("datasets/org/words", "main", map[string]string{"data/words.txt": "hello"})
	s.setenv("HF_ENDPOINT", hub.URL)

	s.ok("apply", "-f", s.write("job.yaml", clusterManifest))
	job := s.get("shared")
	assert.Equal(t, store.Suspended, job.Status)
	for _, named := range []string{"podGroupPolicy", "nodeSelector", "image", "24 CPUs"} {
		assert.Contains(t, strings.Join(job.Notices, "\n"), named)
	}

	s.ok("resume", "shared")
	s.await("shared", store.Complete)
	for _, node := range []string{"0", "1", "2"} {
		assert.Equal(t, node+" of 3 read hello\n", s.ok("logs", "shared", "--step", "node-"+node))
	}
}
