package kube

import (
	"bufio"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"handcar/store"
)

func second(n int) metav1.Time { return metav1.Unix(1_800_000_000+int64(n), 0) }

func twoNodeJob(conditions ...metav1.Condition) (job trainer.TrainJob) {
	job.Spec.Trainer, job.Status.Conditions = &trainer.Trainer{NumNodes: new(int32(2))}, conditions
	return job
}

func ended(as string, at int) metav1.Condition {
	return metav1.Condition{Type: as, Status: metav1.ConditionTrue, Reason: "TheirReason", LastTransitionTime: second(at)}
}

func nodePod(index, restarts int, phase corev1.PodPhase, state corev1.ContainerState) (pod corev1.Pod) {
	pod.Name = "any"
	pod.Labels = map[string]string{jobset.ReplicatedJobNameKey: nodeName, "batch.kubernetes.io/job-completion-index": fmt.Sprint(index)}
	pod.Annotations = map[string]string{restartsKey: fmt.Sprint(restarts)}
	pod.Spec.Containers = []corev1.Container{{Name: "injected"}, {Name: nodeName}}
	pod.Status = corev1.PodStatus{Phase: phase, StartTime: new(second(1)), ContainerStatuses: []corev1.ContainerStatus{{Name: nodeName, State: state}}}
	return pod
}

func exited(code int32, reason string, at int) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, StartedAt: second(2), FinishedAt: second(at)}}
}

func TestTheNodeThatFailedFirstInTheLastAttemptIsTheCause(t *testing.T) {
	record := recordOf(twoNodeJob(ended(trainer.TrainJobFailed, 9)), []corev1.Pod{
		nodePod(0, 0, corev1.PodFailed, exited(3, "Error", 3)),
		nodePod(0, 1, corev1.PodFailed, exited(143, "Error", 8)),
		nodePod(1, 1, corev1.PodFailed, exited(137, "OOMKilled", 7)),
	})
	assert.Equal(t, []any{store.Failed, "OOMKilled", "node-1", 2}, []any{record.Status, record.Reason, record.FailedStep, record.Attempt})
}

func TestAJobWhoseImageCannotBePulledSaysSo(t *testing.T) {
	record := recordOf(twoNodeJob(), []corev1.Pod{
		nodePod(0, 0, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: second(2)}}),
		nodePod(1, 0, corev1.PodPending, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}),
	})
	assert.Equal(t, store.Preparing, record.Status)
	assert.Equal(t, "waiting for node-1 (ImagePullBackOff)", record.Message)
}

func TestStoppedHoldsOnlyForASuspendedJobThatHadNotEnded(t *testing.T) {
	stopped, err := json.Marshal(store.Job{Status: store.Stopped, FinishedAt: timeOf(second(5)), Detail: store.Detail{Demand: store.Demand{Nodes: 2}}})
	require.NoError(t, err)
	status := func(suspend bool, conditions ...metav1.Condition) store.Status {
		job := twoNodeJob(conditions...)
		job.Annotations, job.Spec.Suspend = map[string]string{recordKey: string(stopped)}, &suspend
		return recordOf(job, nil).Status
	}
	assert.Equal(t, store.Stopped, status(true))
	assert.Equal(t, store.Stopped, status(true, ended(trainer.TrainJobFailed, 6)))
	assert.Equal(t, store.Complete, status(true, ended(trainer.TrainJobComplete, 3)))
	assert.Equal(t, store.Queued, status(false), "resumed with kubectl")
}

func TestReportedMetricsOrderJobs(t *testing.T) {
	rankOf := func(loss string, descending bool) float64 {
		job := twoNodeJob()
		job.Status.TrainerStatus = &trainer.TrainerStatus{Metrics: []trainer.Metric{{Name: "loss", Value: loss}}}
		return rank(store.Filter{SortBy: "loss", Descending: descending}, recordOf(job, nil))
	}
	assert.IsIncreasing(t, []float64{rankOf("0.1", false), rankOf("2", false), rankOf("NaN", false)})
	assert.IsIncreasing(t, []float64{rankOf("2", true), rankOf("0.1", true), rankOf("text", true)})
}

func TestALogReadOverManyConnectionsHasEachLineOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want, got strings.Builder
		var stamps []time.Time
		at := second(0).Time
		reader := &logReader{out: &got}
		for _, gap := range rapid.SliceOf(rapid.SampledFrom([]time.Duration{0, 1, 400 * time.Millisecond})).Draw(t, "gaps") {
			at = at.Add(gap)
			fmt.Fprintf(&want, "line %d\n", len(stamps))
			if stamps = append(stamps, at); !rapid.Bool().Draw(t, "read") {
				continue
			}
			var served strings.Builder
			for i, stamp := range stamps {
				if !stamp.Before(reader.latest.Truncate(time.Second)) {
					fmt.Fprintf(&served, "%s line %d\n", stamp.Format(time.RFC3339Nano), i)
				}
			}
			require.NoError(t, reader.copyLines(bufio.NewReader(strings.NewReader(served.String()))))
			require.Equal(t, want.String(), got.String())
		}
	})
}
