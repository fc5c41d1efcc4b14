package spec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/spec"
)

func TestNumProcPerNodeOfEarlierReleasesCountsAsItDid(t *testing.T) {
	const gpus = `resourcesPerNode: {requests: {cpu: 3, nvidia.com/gpu: 2}}`
	for _, c := range []struct {
		runtime, job string
		want         int
	}{
		{"auto", "", 0}, {"4", "", 4}, {`"4"`, gpus, 4}, {"4", "numProcPerNode: 2", 2}, {"4", "numProcPerNode: auto", 0},
		{"cpu", gpus, 3}, {"auto", "numProcPerNode: cpu, " + gpus, 3}, {"cpu", "numProcPerNode: gpu", 0},
	} {
		text := customDoc("torch: {numProcPerNode: "+c.runtime+"}", nodeStep("")) + trainerDoc("custom", c.job)
		assert.Equal(t, c.want, resolveFile(t, text).Procs, "%+v", c)
		job, err := tryFile(text, spec.Flags{Procs: "7"})
		require.NoError(t, err)
		assert.Equal(t, 7, job.Procs)
	}
}

func TestAnElasticRuntimeRunsAtItsSmallestSize(t *testing.T) {
	job := resolveFile(t, customDoc("torch: {elasticPolicy: {minNodes: 2, maxNodes: 8, maxRestarts: 3}}", nodeStep(""))+trainerDoc("custom", ""))
	assert.Equal(t, []int{2, 3}, []int{job.Nodes, job.Retries})
}

func TestOverridesOfEarlierReleasesBecomePatchesUnderTheirOwnNames(t *testing.T) {
	text := jobDoc("name: torch-distributed", `trainer: {command: ["true"], numProcPerNode: auto}, labels: {team: a}, annotations: {note: b},
  podSpecOverrides: [{targetJobs: [{name: node}], nodeSelector: {disk: ssd}}],
  podTemplateOverrides: [{targetJobs: [{name: node}, {name: model-initializer}], metadata: {labels: {a: b}}, spec: {tolerations: [{operator: Exists}]}}]`)
	want := []string{
		"spec.annotations.metadata", "spec.labels.metadata", "spec.podSpecOverrides[0].node.nodeSelector",
		"spec.podTemplateOverrides[0].model-initializer.metadata", "spec.podTemplateOverrides[0].model-initializer.tolerations",
		"spec.podTemplateOverrides[0].node.metadata", "spec.podTemplateOverrides[0].node.tolerations",
	}
	assert.Equal(t, want, resolveFile(t, text).ClusterOnly)

	written, err := read(t, text).Jobs[0].YAML()
	require.NoError(t, err)
	assert.NotRegexp(t, `(?m)^  pod\w+Overrides:`, string(written))
	assert.Equal(t, want, resolveFile(t, string(written)).ClusterOnly)
}

func TestFaultsInEarlierFieldsAreReportedWhereTheyStand(t *testing.T) {
	for fields, want := range map[string]string{
		`podTemplateOverrides: [{targetJobs: [{name: nod}]}]`: `job.yaml:5: spec.podTemplateOverrides[0]: runtime "torch-distributed" has no step "nod"`,
		`podTemplateOverrides: [{spec: {}}]`:                  "spec.podTemplateOverrides[0].targetJobs: missing",
		`podSpecOverrides: [{toleration: []}]`:                `spec.podSpecOverrides[0].toleration: unknown field; did you mean "tolerations"`,
		`trainer: {numProcPerNode: many}`:                     `spec.trainer.numProcPerNode: "many" is not`,
	} {
		_, err := tryFile(jobDoc("name: torch-distributed", fields), spec.Flags{})
		requireInvalid(t, err, want)
	}
	_, err := tryFile(customDoc("torch: {numProcPerNode: 0}", nodeStep("")), spec.Flags{})
	requireInvalid(t, err, `spec.mlPolicy.torch.numProcPerNode: "0" is not`)
}
