package spec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"handcar/spec"
)

const cleanJob = header + `kind: TrainJob
metadata:
  name: job
spec:
  runtimeRef:
    name: python
  trainer:
    command:
      - python
      - -c
      - |
        print("😀")
`

const jsonJob = `{
	"apiVersion": "trainer.kubeflow.org\/v1alpha1", "kind": "TrainJob",
	"metadata": {"name": "job", "labels": null},
	"spec": {"runtimeRef": {"name": "python"}, "trainer": {"command": ["python", "-c", "print(\"\ud83d\ude00\")\n"]}}
}`

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	crlf := strings.ReplaceAll(cleanJob, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	want := resolveFile(t, cleanJob)
	require.Equal(t, []string{"python", "-c", "print(\"😀\")\n"}, want.Command)

	for name, text := range map[string]string{
		"BOM":             "\ufeff" + cleanJob,
		"CRLF":            crlf,
		"UTF-16":          utf16,
		"empty documents": "# note\n---\n---\n" + cleanJob + "---\n# note\n",
		"JSON":            "\ufeff" + jsonJob,
		"JSON in a row":   `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}` + jsonJob,
		"List":            `{"apiVersion": "v1", "kind": "List", "items": [` + jsonJob + `]}`,
		"kubectl get": strings.Replace(cleanJob, "metadata:\n", `status: {conditions: [{type: Complete}]}
metadata:
  uid: abc
  generation: 2
  creationTimestamp: 2026-01-02T03:04:05Z
  managedFields: [{fieldsV1: {"f:spec": {}}}]
`, 1),
		"merge key": strings.Replace(cleanJob, "  name: job", "  <<: {name: other}\n  name: job", 1),
	} {
		assert.Equal(t, want, resolveFile(t, text), name)
	}
}

func TestUnquotedValuesKeepTheirText(t *testing.T) {
	for _, text := range []string{"1.10", "1e-4", "0755", "no", "on", "True", "1_000", "0x1F", "2026-01-02", ".inf", "12345678901234567890123"} {
		job := resolveFile(t, header+strings.ReplaceAll(`kind: TrainJob
metadata: {labels: {l: X}, annotations: {handcar.dev/python: X}}
spec: {runtimeRef: {name: python}, trainer: {command: [echo], args: [X, ~], env: [{name: V, value: X}]}}`, "X", text))
		assert.Equal(t, []string{"echo", text, "~"}, job.Command)
		assert.Equal(t, []string{text, text, text}, []string{job.Env[0].Value, job.Labels["l"], job.Python.Version})
	}
}

func TestFaultyFilesAreRefusedWithPlaceAndFix(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i, i-1)
	}
	for _, c := range [][2]string{
		{cleanJob + "    numNode: 2\n", `job.yaml:14: spec.trainer.numNode: unknown field; did you mean "numNodes"?`},
		{cleanJob + "    NUMNODES: 2\n", `did you mean "numNodes"?`},
		{strings.Replace(jsonJob, "command", "comand", 1), `job.yaml:4: spec.trainer.comand: unknown field; did you mean "command"?`},
		{cleanJob + "    command: [ls]\n", "job.yaml:14: spec.trainer.command: already given on line 9"},
		{cleanJob + cleanJob, "put --- between two objects"},
		{cleanJob + "---\n" + cleanJob, "TrainJob default/job is already defined on line 4"},
		{cleanJob + "    numProcPerNode: many\n", `job.yaml:14: spec.trainer.numProcPerNode: "many" is not a whole number`},
		{cleanJob + "    numNodes: 4294967297\n", "not a whole number within range"},
		{cleanJob + "    args: --lr 3\n", "spec.trainer.args: expected a list"},
		{cleanJob + "    args:\n      - a: b\n", "job.yaml:15: spec.trainer.args[0]: expected one value"},
		{cleanJob + "  suspend: maybe\n", `"maybe" is not true or false`},
		{cleanJob + "    resourcesPerNode: {limits: {cpu: 1e999999999}}\n", "limits[cpu]: \"1e999999999\" is not a quantity"},
		{strings.Replace(cleanJob, "TrainJob", "Trainjob", 1), `job.yaml:2: kind: Handcar does not read "Trainjob"; did you mean "TrainJob"?`},
		{strings.Replace(cleanJob, "v1alpha1", "v1", 1), `needs "trainer.kubeflow.org/v1alpha1"`},
		{"name: job\n", "kind: missing"},
		{"import torch\n", `expected "key: value" lines`},
		{"# nothing\n", "job.yaml holds no objects"},
		{"a:\n\tb: c\n", "job.yaml: not valid YAML or JSON: line 2"},
		{jsonJob[:40], "not valid YAML or JSON"},
		{"kind: caf\xe9\n", "not UTF-8"},
		{strings.Repeat("#", 4<<20+1), "over the limit of 4 MiB"},
		{laughs, "with its aliases expanded, the file is over the limit"},
		{"a: &a {<<: *a}\n", "with its aliases expanded, the file is over the limit"},
		{strings.Repeat("[", 200) + strings.Repeat("]", 200), "100 levels"},
	} {
		_, err := spec.Read(strings.NewReader(c[0]), "job.yaml", "")
		requireInvalid(t, err, c[1])
	}
}

func TestNamespaceFlagFillsInButNeverOverridesADocument(t *testing.T) {
	text := cleanJob + secretDoc("s", "") + customDoc("", nodeStep("")) + runtimeDoc(spec.KindRuntime, "name: r", "", nodeStep(""))
	bundle, err := spec.Read(strings.NewReader(text), "job.yaml", "team")
	require.NoError(t, err)
	assert.Equal(t, []string{"team", "team", "", "team"},
		[]string{bundle.Jobs[0].Namespace, bundle.Secrets[0].Namespace, bundle.Runtimes[0].Namespace, bundle.Runtimes[1].Namespace})

	_, err = spec.Read(strings.NewReader(secretDoc("s, namespace: other", "")), "job.yaml", "team")
	requireInvalid(t, err, `metadata.namespace: "other" differs from -n team`)
}

func TestSecretsAreDecodedWithStringDataOnTop(t *testing.T) {
	bundle := read(t, secretDoc("s", "B: 007")+"data: {A: b25l, B: dHdv}\n")
	assert.Equal(t, []spec.Secret{{ID: spec.ID{Namespace: "default", Name: "s"}, Data: map[string]string{"A": "one", "B": "007"}}}, bundle.Secrets)
}

func TestErrorsNeverQuoteASecretsValue(t *testing.T) {
	for _, body := range []string{
		"data: {T: hunter2!}", "stringData: T=hunter2", "stringData: {T:hunter2}", "stringData:\n  T: *hunter2",
		"stringData:\n  T: !hunter2", "stringData:\n  T: &hunter2", "stringData:\n  T: [hunter2]", "stringData:\n  T: \"hunter2",
		"stringData: {T: hunter2, T: hunter2}",
	} {
		_, err := spec.Read(strings.NewReader("apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"+body), "job.yaml", "")
		requireInvalid(t, err, "job.yaml")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestRuntimeClassCarriesItsOverhead(t *testing.T) {
	const class = "apiVersion: node.k8s.io/v1\nkind: RuntimeClass\nmetadata: {name: kata}\n"
	bundle := read(t, class+"handler: kata\noverhead: {podFixed: {cpu: 250m, memory: 120Mi}}\nscheduling: {nodeSelector: {a: b}}")
	assert.Equal(t, []spec.RuntimeClass{{
		Name: "kata", Handler: "kata", Overhead: spec.Resources{MilliCPU: 250, Memory: 120 << 20}, ClusterOnly: []string{"scheduling"},
	}}, bundle.Classes)

	_, err := spec.Read(strings.NewReader(class), "job.yaml", "")
	requireInvalid(t, err, "handler: missing")
}
