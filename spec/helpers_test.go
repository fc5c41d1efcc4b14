package spec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"handcar/spec"
)

const header = "apiVersion: trainer.kubeflow.org/v1alpha1\n"

// jobDoc is a TrainJob with the given runtimeRef and further fields of its spec, in flow style.
func jobDoc(ref, fields string) string {
	return fmt.Sprintf("---\n%skind: TrainJob\nmetadata: {name: job}\nspec: {runtimeRef: {%s}, %s}\n", header, ref, fields)
}

// trainerDoc is a job that runs `true` on a cluster-wide runtime, with further trainer fields.
func trainerDoc(runtime, fields string) string {
	return jobDoc("name: "+runtime, `trainer: {command: ["true"], `+fields+"}")
}

func runtimeDoc(kind, metadata, policy string, steps ...string) string {
	return fmt.Sprintf("---\n%skind: %s\nmetadata: {%s}\nspec: {mlPolicy: {%s}, template: {spec: {replicatedJobs: [%s]}}}\n",
		header, kind, metadata, policy, strings.Join(steps, ", "))
}

// customDoc is the cluster-wide runtime "custom".
func customDoc(policy string, steps ...string) string {
	return runtimeDoc(spec.KindClusterRuntime, "name: custom", policy, steps...)
}

func stepDoc(name, role, pod string) string {
	return fmt.Sprintf("{name: %s, template: {metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: %q}}, spec: {template: {spec: {%s}}}}}", name, role, pod)
}

func nodeStep(container string) string {
	return stepDoc("node", "trainer", "containers: [{name: node, "+container+"}]")
}

func initializerStep(name, container string) string {
	return stepDoc(name, name, fmt.Sprintf("containers: [{name: %s, %s}]", name, container))
}

func secretDoc(name, data string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: {%s}\n", name, data)
}

func read(t require.TestingT, text string) spec.Bundle {
	bundle, err := spec.Read(strings.NewReader(text), "job.yaml", "")
	require.NoError(t, err)
	return bundle
}

// tryFile resolves the first job of a file against the file's own objects.
func tryFile(text string, flags spec.Flags) (spec.Job, error) {
	bundle, err := spec.Read(strings.NewReader(text), "job.yaml", flags.Namespace)
	if err != nil {
		return spec.Job{}, err
	}
	return try(bundle.Jobs[0], flags, bundle)
}

func try(m *spec.Manifest, flags spec.Flags, objects spec.Bundle) (spec.Job, error) {
	if err := flags.Apply(m); err != nil {
		return spec.Job{}, err
	}
	return spec.Resolve(m, objects.Over(nil))
}

func resolveFile(t require.TestingT, text string) spec.Job {
	job, err := tryFile(text, spec.Flags{})
	require.NoError(t, err)
	return job
}

func resolveScript(t require.TestingT, flags spec.Flags) spec.Job {
	job, err := try(spec.NewManifest("train.py", nil), flags, spec.Bundle{})
	require.NoError(t, err)
	return job
}

func requireInvalid(t *testing.T, err error, want string) {
	t.Helper()
	var input *spec.InputError
	require.ErrorAs(t, err, &input, want)
	require.ErrorContains(t, err, want)
}
