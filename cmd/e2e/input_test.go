package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

// assertRefused checks for exit code 2, no result, and a message that holds each part.
func (s *sandbox) assertRefused(commandLine string, parts ...string) {
	s.t.Helper()
	r := s.finish(s.command(strings.Fields(commandLine)...))
	assert.Equal(s.t, 2, r.code, "%s: %s", commandLine, r.stderr)
	assert.Empty(s.t, r.stdout, commandLine)
	for _, part := range parts {
		assert.Contains(s.t, r.stderr, part, commandLine)
	}
}

func (s *sandbox) assertOnlyJob(name string) {
	s.t.Helper()
	assert.Equal(s.t, "default/"+name+"\n", s.ok("list", "-A", "-o", "name"))
	folders, _ := filepath.Glob(filepath.Join(s.home, "jobs", "*", "*"))
	assert.Equal(s.t, []string{filepath.Join(s.home, "jobs", "default", name)}, folders)
	left, err := os.ReadDir(filepath.Join(s.home, "tmp"))
	require.NoError(s.t, err)
	assert.Empty(s.t, left)
}

func TestABadCommandLineIsRefusedWithTheFixAndCreatesNothing(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", "")
	s.write("requirements-bad.txt", "alpha\nnot a requirement\n")
	s.ok("run", "--name", "taken", "--", "true")
	for commandLine, parts := range map[string][]string{
		"lsit":                                 {`"lsit"`, `"list"`},
		"run":                                  {"handcar run SCRIPT.py"},
		"run --datset d train.py":              {"--datset", `"--dataset"`},
		"run --name":                           {"--name needs a value"},
		"run --name= train.py":                 {"--name", "empty"},
		"run --model a --model b train.py":     {"--model", "twice"},
		"apply -f a.yaml -f b.yaml":            {"--file", "---"},
		"run --runtime pytohn train.py":        {`"pytohn"`, "--runtime", `"python"`},
		"run --name taken train.py":            {`"taken"`, "namespace default", "handcar delete taken"},
		"run --name My_Job train.py":           {"My_Job", "--name", "my-job"},
		"run -n ../up train.py":                {"../up", "namespace"},
		"run trian.py":                         {`"trian.py"`, s.dir, "check the path"},
		"run job.yaml":                         {"handcar run -f job.yaml"},
		"run echo hello":                       {"handcar run -- echo"},
		"run -f missing.yaml":                  {"-f", "missing.yaml"},
		"run -f .":                             {"folder", "YAML"},
		"run --dataset ftp://host/d train.py":  {"ftp://host/d", "dataset", "hf://"},
		"run --dataset cache://s/t train.py":   {"cache://s/t", "dataset"},
		"run --model hf:// train.py":           {"hf://", "model", "ORG/NAME"},
		"run --dataset ./missing train.py":     {"missing", "dataset"},
		"run -r missing.txt train.py":          {"missing.txt"},
		"run -r requirements-bad.txt train.py": {"not a requirement", "requirements-bad.txt"},
		"run --base-env missing train.py":      {"missing", "--base-env"},
		"run -e NOVALUE train.py":              {"NOVALUE", "-e", "="},
		"run --nodes two train.py":             {"two", "--nodes"},
		"run --memory 512m train.py":           {"512m", "--memory", "Mi"},
		"run --deadline soon train.py":         {"soon", "--deadline"},
		"run --after missing train.py":         {`"missing"`, "submit that one first"},
		"list --status Done":                   {`"Done"`, "Complete"},
		"list -o xml":                          {`"xml"`, "json"},
		"list -l team":                         {`"team"`, "KEY=VALUE"},
		"get":                                  {"handcar get NAME"},
		"get taken more":                       {`"more"`, "handcar get NAME"},
		"logs taken --tail many":               {`"many"`, "tail"},
		"wait":                                 {"--all"},
		"wait taken --timeout soon":            {"soon", "--timeout"},
		"runtime delete python":                {"python", "built in"},
		"completion csh":                       {`"csh"`, "bash"},
	} {
		s.assertRefused(commandLine, parts...)
	}
	s.assertOnlyJob("taken")
}

func TestAFileWithOneBadDocumentIsRefusedWhole(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("run", "--name", "taken", "--", "true")
	good := secretYAML("name: key", "A: b") + runtimeYAML("ClusterTrainingRuntime", "name: own", stepYAML("node", "")) +
		pythonJobYAML("first", "command: [ls]")
	aliases := "---\na0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	for bad, parts := range map[string][]string{
		pythonJobYAML("second", "comand: [ls]"):                    {"jobs.yaml:20", "comand", `"command"`},
		pythonJobYAML("second", "command: [ls], numNodes: many"):   {"jobs.yaml:20", "numNodes", "many"},
		pythonJobYAML("taken", "command: [ls]"):                    {`"taken"`, "choose another"},
		pythonJobYAML("first", "command: [ls]"):                    {"first"},
		trainJobYAML("name: second", "runtimeRef: {name: pytohn}"): {"jobs.yaml:20", `"pytohn"`, `"python"`},
		trainJobYAML("name: second", `runtimeRef: {name: python}, trainer: {command: [ls]}, initializer: {model: {storageUri: "gs://b/m"}}`): {"gs://b/m", "s3://"},
		"---\napiVersion: v1\nkind: Pod\n": {"jobs.yaml:1", "Pod", "TrainJob"},
		"---\nkind: [\n":                   {"jobs.yaml"},
		aliases:                            {"jobs.yaml", "aliases"},
		"#" + strings.Repeat("x", 4<<20):   {"jobs.yaml", "4 MiB"},
	} {
		s.write("jobs.yaml", good+bad)
		s.assertRefused("apply -f jobs.yaml", parts...)
	}
	s.assertOnlyJob("taken")
	s.exits(3, "runtime", "get", "own")
	s.exits(3, "secret", "delete", "key")
}

func TestWhatDoesNotExistIsExitCodeThree(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	for _, command := range strings.Fields("get events logs wait outputs stop delete attach") {
		assert.Contains(t, s.exits(3, command, "help").stderr, `job "help" not found in namespace "default"`)
	}
	s.exits(3, "cp", "missing", "here")
	assert.JSONEq(t, "[]", s.ok("list", "-o", "json"))
}

func TestAManifestReadsTheSameHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	const clean = `apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  generateName: job-
spec:
  runtimeRef:
    name: python
  trainer:
    image: on-a-cluster
    command:
      - sh
      - -c
      - |
        echo "$RATE $(RATE)" '$$(RATE)'
        cat beside.txt
    env:
      - name: RATE
        value: 1.10
`
	const want = "1.10 1.10 $(RATE)\nbeside"
	s.write("sub/beside.txt", "beside")
	windows := "\ufeff" + strings.ReplaceAll("# a comment\n---\n---\n"+clean+"---\n", "\n", "\r\n")
	r := s.exits(0, "run", "-f", s.write("sub/job.yaml", windows))
	assert.Equal(t, want, r.stdout)
	assert.Equal(t, 1, strings.Count(r.stderr, "spec.trainer.image"))
	assert.Contains(t, strings.Join(s.list()[0].Notices, "\n"), "spec.trainer.image")

	s.dir = filepath.Join(s.dir, "sub")
	assert.Equal(t, want, s.piped(clean, "run", "-f", "-").stdout)
	asJSON := s.piped(windows, "run", "-f", "-", "--dry-run", "-o", "json").stdout
	assert.Len(t, s.list(), 2)
	name := strings.TrimSpace(s.piped(asJSON, "apply", "-f", "-").stdout)
	s.await(name, store.Complete)
	assert.Equal(t, want, s.ok("logs", name))
}
