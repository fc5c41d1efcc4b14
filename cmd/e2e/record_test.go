package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/spec"
	"handcar/store"
)

func TestListAndGetPrintTheSameRecordUnderEveryFilter(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.piped(runtimeYAML("ClusterTrainingRuntime", "name: own", stepYAML("node", "")), "apply", "-f", "-")
	s.ok("run", "--name", "good", "-l", "team=a", "--", "true")
	s.exits(3, "run", "--name", "bad", "-l", "team=a", "--runtime", "own", "--", "sh", "-c", "exit 3")
	s.ok("run", "--name", "good", "-n", "other", "--runtime", "own", "--", "true")
	s.ok("run", "-d", "--name", "held", "--suspend", "--", "true")

	records := map[string]json.RawMessage{}
	for _, id := range []string{"default/good", "default/bad", "other/good", "default/held"} {
		records[id] = decode[json.RawMessage](s, "get", id)
	}
	for flags, want := range map[string]string{
		"":                             "default/held default/bad default/good",
		"-A":                           "default/held other/good default/bad default/good",
		"-n other":                     "other/good",
		"-n empty":                     "",
		"--status Failed":              "default/bad",
		"-A --runtime own":             "other/good default/bad",
		"-l team=a":                    "default/bad default/good",
		"-l team=a --status complete":  "default/good",
		"--all --runtime python -l x=": "",
	} {
		listed := decode[[]json.RawMessage](s, append([]string{"list"}, strings.Fields(flags)...)...)
		require.Len(t, listed, len(strings.Fields(want)), flags)
		for i, id := range strings.Fields(want) {
			assert.JSONEq(t, string(records[id]), string(listed[i]), flags)
		}
	}

	var fields map[string]any
	require.NoError(t, json.Unmarshal(records["default/bad"], &fields))
	assert.Subset(t, fields, map[string]any{
		"namespace": "default", "name": "bad", "status": "Failed", "reason": "StepFailed", "message": "node-0 exited with code 3",
		"runtime": map[string]any{"name": "own", "kind": "ClusterTrainingRuntime", "namespace": "", "framework": "python"},
	})
	for _, field := range strings.Fields("createdAt startedAt finishedAt steps supervisorPid workDir outputDir") {
		assert.NotNil(t, fields[field], field)
	}
	assert.Regexp(t, `(?m)^bad +Failed +own .* node-0 exited with code 3$`, s.ok("list"))
}

func TestWaitingOnAFailedJobSucceedsForEveryStatusThatItHad(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.exits(3, "run", "--name", "ran", "--", "sh", "-c", "echo last words; exit 3")
	for _, status := range []string{"Created", "Queued", "Running", "Failed", "Complete,Failed"} {
		s.ok("wait", "ran", "--for", status)
	}
	said := s.exits(1, "wait", "ran").stderr
	assert.Contains(t, said, "node-0 exited with code 3")
	assert.Contains(t, said, "last words")

	s.exits(1, "run", "--name", "never-ran", "--", "no-such-program")
	s.ok("wait", "--for", "Failed", "never-ran", "ran")
	s.exits(1, "wait", "never-ran", "--for", "Running")

	release := s.startHeld("held")
	s.exits(124, "wait", "held", "--timeout", "10ms")
	s.exits(124, "wait", "--all", "--timeout", "10ms")
	s.exits(1, "wait", "held", "ran")
	s.exits(3, "wait", "held", "missing")
	release()
	s.ok("wait", "--all")
	s.exits(1, "wait", "held", "--for", "Failed")

	var statuses []store.Status
	for _, event := range s.events("held") {
		assert.NotEmpty(t, event.Reason)
		if event.Status != "" {
			statuses = append(statuses, event.Status)
		}
	}
	assert.Equal(t, []store.Status{store.Queued, store.Preparing, store.Running, store.Complete}, statuses)
}

func echoRuntime(kind, metadata, word string) string {
	return runtimeYAML(kind, metadata, stepYAML("node", "command: [echo, "+word+"]"))
}

func TestJobsAndRuntimesOfOneNameInTwoNamespacesAreNeverConfused(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	file := echoRuntime("ClusterTrainingRuntime", "name: same", "shared")
	for _, namespace := range []string{"a", "b"} {
		file += echoRuntime("TrainingRuntime", "name: same, namespace: "+namespace, "from-"+namespace) +
			trainJobYAML("name: same, namespace: "+namespace, "runtimeRef: {name: same, kind: TrainingRuntime}")
	}
	s.piped(file+trainJobYAML("name: same, namespace: c", "runtimeRef: {name: same}"), "apply", "-f", "-")

	for namespace, word := range map[string]string{"a": "from-a", "b": "from-b", "c": "shared"} {
		job := s.await(namespace+"/same", store.Complete)
		assert.Equal(t, word+"\n", s.ok("-n", namespace, "logs", "same"))
		assert.Equal(t, strings.TrimPrefix(strings.TrimPrefix(word, "shared"), "from-"), job.Runtime.Namespace)
		assert.Equal(t, job.Runtime.Namespace, decode[spec.Runtime](s, "runtime", "get", "same", "-n", namespace).Namespace)
	}
	s.exits(3, "get", "same")
	assert.Len(t, s.list("-A", "--runtime", "same"), 3)

	s.ok("delete", "same", "-n", "a")
	s.ok("runtime", "delete", "same", "-n", "a")
	s.exits(2, "runtime", "delete", "same", "-n", "a")
	s.exits(2, "runtime", "delete", "same", "-n", "default")
	s.exits(3, "runtime", "delete", "/same")
	s.exits(3, "events", "same", "-n", "a")
	assert.Equal(t, "from-b\n", s.ok("logs", "same", "-n", "b"))
	assert.Regexp(t, `^NAME.*\nsame +namespace b.*\nsame +cluster-wide.*\npython +built in`, s.ok("runtime", "list", "-A"))
}

func TestEventsByLabelMergeTheHistoriesInOrderOfTime(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	release := s.startHeld("long", "-l", "study=a")
	s.ok("run", "--name", "short", "-l", "study=a", "--", "true")
	s.ok("run", "--name", "other", "-l", "study=b", "--", "true")
	release()
	s.await("long", store.Complete)

	merged := decode[[]struct {
		Job string
		store.Event
	}](s, "events", "-l", "study=a")

	byJob, times := map[string][]store.Event{}, []store.Time{}
	for _, event := range merged {
		byJob[event.Job], times = append(byJob[event.Job], event.Event), append(times, event.Time)
	}
	assert.Equal(t, map[string][]store.Event{"long": s.events("long"), "short": s.events("short")}, byJob)
	assert.True(t, slices.IsSorted(times), times)
	assert.Regexp(t, `^TIME +JOB +STATUS.*\n\S+ \S+ +long `, s.ok("events", "-l", "study=a"))
	assert.Regexp(t, `^TIME +STATUS`, s.ok("events", "long"))
	assert.NotContains(t, s.ok("events", "long", "-o", "json"), `"job"`)
	assert.JSONEq(t, "[]", s.ok("events", "-l", "study=none", "-o", "json"))
	for _, unclear := range [][]string{{"events"}, {"events", "long", "short"}, {"events", "long", "-l", "study=a"}} {
		assert.Contains(t, s.exits(2, unclear...).stderr, "write handcar events NAME | -l KEY=VALUE")
	}
}

func TestAJobKeepsTheRuntimeThatItResolvedAtSubmit(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.piped(echoRuntime("ClusterTrainingRuntime", "name: own", "first")+
		trainJobYAML("name: job", "runtimeRef: {name: own}, suspend: true"), "apply", "-f", "-")
	s.piped(echoRuntime("ClusterTrainingRuntime", "name: own", "second"), "apply", "-f", "-")
	assert.Equal(t, "second\n", s.piped(trainJobYAML("name: later", "runtimeRef: {name: own}"), "run", "-f", "-").stdout)
	s.ok("runtime", "delete", "own")
	s.exits(3, "runtime", "get", "own")

	s.ok("resume", "job")
	assert.Equal(t, "first\n", s.ok("logs", "-f", "job"))
	assert.Len(t, s.list("--runtime", "own"), 2)
}

func TestFailuresAmongManyJobsKeepTheirEvidenceAndStopNoOther(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serveIndex()
	const healthy = 52
	file := pythonJobYAML("no-program", "command: [no-such-program]") +
		trainJobYAML("name: no-package, annotations: {handcar.dev/with: no-such-package}", `runtimeRef: {name: python}, trainer: {command: ["true"]}`)
	for i := range healthy {
		file += pythonJobYAML(fmt.Sprint("job-", i), `command: ["true"]`)
	}
	s.piped(file, "apply", "-f", "-")
	names := strings.Fields(s.ok("list", "-o", "name"))
	s.ok(append([]string{"wait", "--for", "Complete,Failed"}, names...)...)

	complete := strings.Fields(s.ok("list", "--status", "Complete", "-o", "name"))
	assert.Len(t, complete, healthy)
	// However briefly each ran.
	s.ok(append([]string{"wait", "--for", "Running"}, complete...)...)
	for name, want := range map[string][2]string{"no-program": {"node-0", "no-such-program"}, "no-package": {"venv", "no-such-package"}} {
		job := s.get(name)
		assert.Equal(t, []string{"StepFailed", want[0]}, []string{job.Reason, job.FailedStep})
		assert.Contains(t, job.Message, want[1])
		assert.Contains(t, s.ok("logs", name), want[1])
	}
	table := s.exits(0, "list")
	assert.Equal(t, 1+50, strings.Count(table.stdout, "\n"))
	assert.Contains(t, table.stderr, "newest 50")
	assert.Equal(t, 1+healthy+2, strings.Count(s.ok("list", "--all"), "\n"))
}
