package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

const noteOwnName = `echo $HANDCAR_JOB >>$OUTSIDE/order`

func (s *sandbox) awaitOrder(count int) (names []string) {
	s.t.Helper()
	s.eventually(fmt.Sprint(count, " jobs have run"), func() bool {
		names = strings.Fields(s.awaitFile(s.outside("order")))
		return len(names) >= count
	})
	return names
}

func TestManyClientsAtOnceRunEachJobOnceWithinTheSlots(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	var clients sync.WaitGroup
	var expected []string
	for client := range 20 {
		for i := range 5 {
			expected = append(expected, fmt.Sprintf("job-%d-%d", client, i))
		}
		names := expected[len(expected)-5:]
		clients.Go(func() {
			for _, name := range names {
				output, err := s.command(s.shellJob(name, `echo + $HANDCAR_JOB >>$OUTSIDE/log; sleep 0.02; echo - >>$OUTSIDE/log`, "-d")...).CombinedOutput()
				assert.NoError(t, err, "%s", output)
			}
		})
	}
	clients.Wait()
	s.ok("wait", "--all")

	var ran []string
	running := 0
	for line := range strings.Lines(s.read(s.outside("log"))) {
		if name, began := strings.CutPrefix(strings.TrimSpace(line), "+ "); began {
			ran, running = append(ran, name), running+1
			require.LessOrEqual(t, running, 4)
		} else {
			running--
		}
	}
	assert.ElementsMatch(t, expected, ran)
	assert.Len(t, s.list("--status", "Complete"), 100)
}

func TestQueueRunsByPriorityThenAgeWithNobodyAtTheKeyboard(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("config", "set", "cpus", "1")
	release := s.startHeld("first")
	for _, job := range [][2]string{{"low", "-1"}, {"old", "0"}, {"new", "0"}, {"urgent", "5"}} {
		s.submitShell(job[0], noteOwnName, "--priority", job[1])
	}
	release()
	assert.Equal(t, []string{"urgent", "old", "new", "low"}, s.awaitOrder(4))
}

func TestSmallJobsPassABlockedOneButDoNotStarveIt(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	releaseFirst := s.startHeld("first")
	s.submitShell("big", noteOwnName, "--cpus", "4")
	releasePasser := s.startHeld("passer")
	s.await("passer", store.Running)
	s.assertWaitsFor("big", "4 CPUs")
	releaseFirst()
	s.await("first", store.Complete)

	s.submitShell("late", noteOwnName)
	s.assertWaitsFor("late", "room: what is free is being kept for default/big")
	assert.Contains(t, s.ok("list"), "waiting for room: what is free is being kept for default/big")
	releasePasser()
	assert.Equal(t, []string{"big", "late"}, s.awaitOrder(2))
}

func TestAllOfAJobsNodesAreAdmittedOrNone(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("config", "set", "memory", "1Gi")
	s.startHeld("first", "--memory", "512Mi")
	s.submitShell("pair", "true", "--nodes", "2", "--cpus", "2", "--memory", "300Mi")
	s.assertWaitsFor("pair", "4 CPUs and 600 MiB of memory")
	assert.Contains(t, s.ok("get", "pair"), "waiting for 4 CPUs and 600 MiB of memory")

	s.ok("config", "set", "cpus", "5")
	s.assertWaitsFor("pair", "600 MiB of memory")
	s.ok("config", "set", "memory", "2Gi")
	s.await("pair", store.Complete)
}

func TestRequestsBeyondTheHostAreCappedWithANotice(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("config", "set", "memory", "1Gi")
	r := s.exits(0, s.shellJob("job", "true", "--nodes", "2", "--cpus", "64", "--memory", "1Ti")...)

	assert.Contains(t, r.stderr, "asks for 128 CPUs and this host has 4 CPUs")
	assert.Contains(t, r.stderr, "asks for 2.0 TiB of memory and this host has 1.0 GiB")
	job := s.get("job")
	assert.Equal(t, store.Demand{Nodes: 2, MilliCPU: 4000, Memory: 1 << 30}, job.Demand)
	assert.Len(t, job.Notices, 2)

	s.submitShell("vast", "true", "--suspend", "--nodes", "1000", "--cpus", "1e13")
	assert.EqualValues(t, 4000, s.get("vast").Demand.MilliCPU)
}

func TestFailedDependencyFailsItsDependantsUntilTheyAreResumed(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.submitShell("a", `until [ -e $OUTSIDE/go ]; do sleep 0.05; done; [ $HANDCAR_ATTEMPT = 2 ] && `+noteOwnName)
	s.submitShell("b", noteOwnName, "--after", "a")
	s.submitShell("c", noteOwnName, "--after", "a", "--after", "b")
	s.assertWaitsFor("c", "a, b to complete")
	assert.Contains(t, s.exits(2, s.shellJob("d", "true", "--after", "nobody")...).stderr, `"nobody"`)
	s.write(s.outside("go"), "go")

	assert.Equal(t, "DependencyFailed", s.await("c", store.Failed).Reason)
	assert.Contains(t, s.assertState("b", store.Failed, "DependencyFailed").Message, "a is Failed")
	s.exits(1, s.shellJob("late", noteOwnName, "--after", "a")...)
	assert.NoFileExists(t, s.outside("order"))

	s.ok("resume", "a", "b", "c")
	assert.Equal(t, []string{"a", "b", "c"}, s.awaitOrder(3))
}

func TestNotifyCommandRunsOnceForEachWayOfEnding(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("config", "set", "notify", fmt.Sprintf(`echo "$HANDCAR_NAMESPACE/$HANDCAR_JOB,$HANDCAR_STATUS,$HANDCAR_REASON" >>'%s'; exit 9`, s.outside("order")))
	s.submitShell("fine", "true", "-n", "team")
	s.submitShell("broken", "false", "--retries", "1")
	s.submitShell("dependant", "true", "--after", "broken")
	s.submitShell("unwanted", "true", "--suspend")
	s.ok("stop", "unwanted")
	s.startHeld("lost")
	s.killSupervisor("lost")
	s.ok("list")

	assert.ElementsMatch(t, []string{
		"team/fine,Complete,AllStepsSucceeded", "default/broken,Failed,StepFailed", "default/dependant,Failed,DependencyFailed",
		"default/unwanted,Stopped,Stopped", "default/lost,Failed,SupervisorLost",
	}, s.awaitOrder(5))
	s.eventually("each failure of the command is logged", func() bool { return strings.Count(s.read(s.home, "notify.log"), "exit status 9") == 5 })
}

func TestBadSettingsAreRefusedAndChangeNothing(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	before := s.ok("config", "list")
	for _, setting := range [][2]string{{"cpu", "2"}, {"cpus", "0"}, {"cpus", "many"}, {"memory", "512m"}, {"gpus", "0,0"}, {"gpus", "all"}} {
		assert.Contains(t, s.exits(2, "config", "set", setting[0], setting[1]).stderr, setting[0])
	}
	assert.Equal(t, before, s.ok("config", "list"))
}

func runtimeClass(name, overhead string) string {
	return fmt.Sprintf("---\n{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: %s}, handler: runc, overhead: {podFixed: {%s}}}\n", name, overhead)
}

func TestApplyingAClassTouchesExactlyTheJobsWhoseOwnRuntimeUsesIt(t *testing.T) {
	t.Parallel()
	for classOfA, touchesOfA := range map[string]int{"class-a": 0, "class-b": 1} {
		s := newSandbox(t)
		for namespace, class := range map[string]string{"ns-a": classOfA, "ns-b": "class-b"} {
			s.applyText(bareRuntime("TrainingRuntime", "name: runtime, namespace: "+namespace, "", "runtimeClassName: "+class) + fmt.Sprintf(`---
{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, metadata: {name: job, namespace: %s},
 spec: {runtimeRef: {name: runtime, kind: TrainingRuntime}, suspend: true, trainer: {command: ["true"]}}}`, namespace))
		}
		s.submitShell("ended", "true", "-n", "ns-b", "--runtime", "runtime")
		s.ok("stop", "ns-b/ended")
		s.applyText(runtimeClass("class-b", ""))

		for name, touches := range map[string]int{"ns-a/job": touchesOfA, "ns-b/job": 1, "ns-b/ended": 0} {
			assert.Equal(t, touches, strings.Count(strings.Join(s.reasonsOf(name), " "), "RuntimeClassChanged"), name)
		}
		s.assertState("ns-b/job", store.Suspended, "Suspended")
	}
}

func TestJobWaitsForItsClassAndThenForItsOverhead(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.applyText(bareRuntime("ClusterTrainingRuntime", "name: boxed", "", "runtimeClassName: kata") +
		bareRuntime("ClusterTrainingRuntime", "name: usual", "", "runtimeClassName: nvidia"))
	s.submitShell("job", "true", "--runtime", "boxed", "--nodes", "2", "--cpus", "1")
	assert.Contains(t, s.assertState("job", store.Queued, "RuntimeClassMissing").Message, "kata")
	s.startHeld("other", "--runtime", "usual")
	s.await("other", store.Running)

	s.applyText(runtimeClass("kata", "cpu: 1"))
	s.assertWaitsFor("job", "4 CPUs")
	s.applyText(runtimeClass("kata", "cpu: 500m"))
	s.await("job", store.Complete)
}

func TestQueuedJobKeepsItsSubmittersUmaskAndHome(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	release := s.startHeld("first", "--cpus", "4")
	submit := s.program("sh", "-c", `umask 027; HANDCAR_HOME=../home handcar run -d --name job -- sh -c 'umask; handcar list --status Complete -o name'`)
	require.Zero(t, s.finish(submit).code)
	release()
	assert.Equal(t, "0027\nfirst\n", s.ok("logs", "-f", "job"))
}

func TestQueuedJobsKeepTheirOwnSubmittersNicenessAndLimits(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("config", "set", "cpus", "1")
	s.write("show.sh", `ulimit -t; python3 -c 'import os; print(os.nice(0))'`)
	shell := func(script string) string {
		r := s.finish(s.program("sh", "-c", script))
		require.Zero(t, r.code, r.stderr)
		return r.stdout
	}
	const confined = "ulimit -t 5000; nice -n 3 "
	shell(confined + `handcar run -d --name first -- sh -c 'until [ -e "$0" ]; do sleep 0.05; done' ` + s.outside("gate"))
	shell(confined + "handcar run -d --name second -- sh show.sh")
	shell("handcar run -d --name third -- sh show.sh")
	shell(confined + "handcar run -d --name fourth -- sh show.sh")
	s.write(s.outside("gate"), "go")

	s.ok("wait", "--all")
	assert.Equal(t, shell(confined+"sh show.sh"), s.ok("logs", "second"))
	assert.Equal(t, shell("sh show.sh"), s.ok("logs", "third"))
	assert.Equal(t, shell(confined+"sh show.sh"), s.ok("logs", "fourth"))
	assert.Less(t, s.get("third").StartedAt, s.get("fourth").StartedAt)
}

func TestWatcherThatLacksItsConfinementRetiresWhileJobsWait(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.startHeld("first", "--cpus", "4")
	s.submitShell("second", "true")
	s.ok("_serve-queue", s.home, "0", "another")
	s.assertWaitsFor("second", "1 CPU")
}

func TestAJobThatCanNeverStartSaysSo(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("config", "set", "gpus", "0,1")
	s.startHeld("holder", "--gpus", "1")
	s.submitShell("pair", "true", "--gpus", "2")
	s.ok("config", "set", "gpus", "0")
	assert.Contains(t, s.assertState("pair", store.Queued, store.ReasonTooFewGPUs).Message, "the host now has 1")
}
