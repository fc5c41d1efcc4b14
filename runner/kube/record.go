package kube

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"handcar/spec"
	"handcar/store"
)

func timeOf(t metav1.Time) store.Time {
	if t.IsZero() {
		return 0
	}
	return store.Time(t.UnixMicro())
}

// recordOf is the one way from a TrainJob and its pods to a record.
func recordOf(job trainer.TrainJob, all []corev1.Pod) store.Job {
	var record store.Job
	if json.Unmarshal([]byte(job.Annotations[recordKey]), &record) != nil {
		record = foreignRecord(job)
	}
	record.ID, record.Labels, record.CreatedAt = idOf(&job), job.Labels, timeOf(job.CreationTimestamp)
	record.Serial = int64(crc32.ChecksumIEEE([]byte(job.UID)))
	suspended, ended := job.Spec.Suspend != nil && *job.Spec.Suspend, endOf(job)
	// Stopping removes the pods, so it keeps the whole record. One that ended first was not stopped.
	if record.Status == store.Stopped && suspended && (ended == nil || timeOf(ended.LastTransitionTime).Add(time.Second) > record.FinishedAt) {
		return record
	}
	record.StartedAt, record.FinishedAt, record.FailedStep, record.DeadlineAt = 0, 0, "", 0
	record.DeadlineSeconds = float64(job.Spec.ActiveDeadlineSeconds)
	if record.DeadlineSeconds > 0 && !suspended {
		from := job.CreationTimestamp
		if resumed := meta.FindStatusCondition(job.Status.Conditions, trainer.TrainJobSuspended); resumed != nil {
			from = resumed.LastTransitionTime
		}
		record.DeadlineAt = timeOf(from).Add(time.Duration(job.Spec.ActiveDeadlineSeconds) * time.Second)
	}
	readReported(&record, job.Status.TrainerStatus)
	readSteps(&record, job, podsByStep(all))
	switch {
	case ended != nil:
		conclude(&record, *ended)
	case suspended:
		record.Status, record.Reason, record.Message = store.Suspended, store.ReasonSuspended, "suspended, by its manifest or by the cluster's queue"
	default:
		describeProgress(&record)
	}
	return record
}

// foreignRecord reads a TrainJob that Handcar did not make.
func foreignRecord(job trainer.TrainJob) (record store.Job) {
	record.Runtime = store.RuntimeRef{Name: job.Spec.RuntimeRef.Name, Kind: spec.KindClusterRuntime}
	if kind := job.Spec.RuntimeRef.Kind; kind != nil && *kind == spec.KindRuntime {
		record.Runtime.Kind, record.Runtime.Namespace = *kind, job.Namespace
	}
	record.Demand.Nodes = 1
	if own := job.Spec.Trainer; own != nil {
		typed := spec.Job{Command: slices.Concat(own.Command, own.Args)}
		record.Command = masked(spec.NewRedactor(typed, nil), typed.Command)
		if own.NumNodes != nil {
			record.Demand.Nodes = int(*own.NumNodes)
		}
	}
	for _, step := range job.Status.JobsStatus {
		record.Steps = append(record.Steps, store.Step{Name: step.Name})
	}
	return record
}

func endOf(job trainer.TrainJob) *metav1.Condition {
	for _, kind := range []string{trainer.TrainJobComplete, trainer.TrainJobFailed} {
		if meta.IsStatusConditionTrue(job.Status.Conditions, kind) {
			return meta.FindStatusCondition(job.Status.Conditions, kind)
		}
	}
	return nil
}

func readReported(record *store.Job, status *trainer.TrainerStatus) {
	record.Reported = store.Reported{Metrics: map[string]store.Value{}}
	if status == nil {
		return
	}
	if status.ProgressPercentage != nil {
		record.Progress = new(int(*status.ProgressPercentage))
	}
	if status.EstimatedRemainingSeconds != nil {
		record.ExpectedEnd = timeOf(status.LastUpdatedTime).Add(time.Duration(*status.EstimatedRemainingSeconds) * time.Second)
	}
	for _, metric := range status.Metrics {
		if value, err := strconv.ParseFloat(metric.Value, 64); err == nil {
			record.Metrics[metric.Name] = store.Value(value)
		}
	}
}

func restartsOf(pod corev1.Pod) int {
	restarts, _ := strconv.Atoi(pod.Annotations[restartsKey]) // none is 0
	return restarts
}

// podsByStep returns the newest pod of each step, of the latest attempt. As in Kubeflow's SDK, an MPI launcher is node 0.
func podsByStep(all []corev1.Pod) map[string]corev1.Pod {
	latest, firstWorker := 0, 0
	for _, pod := range all {
		if latest = max(latest, restartsOf(pod)); pod.Labels[jobset.ReplicatedJobNameKey] == "launcher" {
			firstWorker = 1
		}
	}
	newest := map[string]corev1.Pod{}
	for _, pod := range all {
		step := pod.Labels[jobset.ReplicatedJobNameKey]
		index, _ := strconv.Atoi(pod.Labels[batchv1.JobCompletionIndexAnnotation]) // none is 0
		if step == nodeName {
			index += firstWorker
		}
		if !isInitializer(step) {
			step = spec.NodeStep(index)
		}
		if earlier, seen := newest[step]; restartsOf(pod) == latest && (!seen || earlier.CreationTimestamp.Before(&pod.CreationTimestamp)) {
			newest[step] = pod
		}
	}
	return newest
}

func isInitializer(step string) bool { return step == spec.StepDataset || step == spec.StepModel }

func readSteps(record *store.Job, job trainer.TrainJob, byStep map[string]corev1.Pod) {
	var names []string
	for _, step := range record.Steps {
		if isInitializer(step.Name) {
			names = append(names, step.Name)
		}
	}
	// A runtime may give more nodes than the TrainJob tells of.
	for node := 0; node < record.Demand.Nodes || byStep[spec.NodeStep(node)].Name != ""; node++ {
		names = append(names, spec.NodeStep(node))
	}
	record.Steps = nil
	for _, name := range names {
		step := store.Step{Name: name, Status: store.StepPending}
		if pod, found := byStep[name]; found {
			readPod(&step, pod)
			record.Attempt, record.Retried = restartsOf(pod)+1, restartsOf(pod)
			if started := pod.Status.StartTime; started != nil && (record.StartedAt == 0 || timeOf(*started) < record.StartedAt) {
				record.StartedAt = timeOf(*started)
			}
		}
		record.Steps = append(record.Steps, step)
	}
	if meta.IsStatusConditionTrue(job.Status.Conditions, trainer.TrainJobComplete) {
		record.Attempt = max(record.Attempt, 1)
	}
}

// mainContainer names the one that does a pod's work, among any that the cluster has injected.
func mainContainer(pod corev1.Pod) string {
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == nodeName || isInitializer(c.Name) })
	return pod.Spec.Containers[max(i, 0)].Name
}

func readPod(step *store.Step, pod corev1.Pod) {
	switch pod.Status.Phase {
	case corev1.PodRunning, corev1.PodSucceeded, corev1.PodFailed:
		step.Status = store.StepStatus(pod.Status.Phase)
	}
	step.Message = explained(pod.Status.Reason, pod.Status.Message)
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			step.Message = explained(condition.Reason, condition.Message)
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		switch state := container.State; {
		case container.Name != mainContainer(pod):
		case state.Waiting != nil:
			step.Message = explained(state.Waiting.Reason, state.Waiting.Message)
		case state.Running != nil:
			step.StartedAt = timeOf(state.Running.StartedAt)
		case state.Terminated != nil:
			ended := state.Terminated
			step.StartedAt, step.FinishedAt, step.ExitCode = timeOf(ended.StartedAt), timeOf(ended.FinishedAt), new(int(ended.ExitCode))
			if ended.Reason != "Completed" && ended.Reason != "Error" {
				step.Message = cmp.Or(step.Message, explained(ended.Reason, ended.Message))
			}
		}
	}
}

func explained(reason, message string) string { return strings.Trim(reason+": "+message, ": ") }

// describeProgress gives a job that has not ended its status. It is Running once all its nodes have started.
func describeProgress(record *store.Job) {
	waiting := slices.IndexFunc(record.Steps, func(step store.Step) bool { return step.Status == store.StepPending && step.Message != "" })
	switch {
	case !slices.ContainsFunc(record.Steps, func(step store.Step) bool { return !isInitializer(step.Name) && step.Status == store.StepPending }):
		record.Status, record.Reason, record.Message = store.Running, store.EventTraining, "its nodes have started"
		return
	case record.StartedAt == 0:
		record.Status, record.Reason, record.Message = store.Queued, store.ReasonWaitingForRoom, "waiting for the cluster"
	default:
		record.Status, record.Reason, record.Message = store.Preparing, store.ReasonAdmitted, "its pods are starting"
	}
	if waiting >= 0 {
		record.Message = fmt.Sprintf("waiting for %s (%s)", record.Steps[waiting].Name, record.Steps[waiting].Message)
	}
}

func conclude(record *store.Job, ended metav1.Condition) {
	record.FinishedAt = timeOf(ended.LastTransitionTime)
	if ended.Type == trainer.TrainJobComplete {
		record.Status, record.Reason, record.Message = store.Complete, store.ReasonCompleted, "every step succeeded"
		settleSteps(record, store.StepSucceeded)
		return
	}
	record.Status, record.Reason, record.Message = store.Failed, ended.Reason, ended.Message
	// The step that failed first is the cause; the others were ended because of it.
	var cause *store.Step
	for i, step := range record.Steps {
		if step.Status == store.StepFailed && (cause == nil || step.FinishedAt < cause.FinishedAt) {
			cause = &record.Steps[i]
		}
	}
	if cause != nil && ended.Reason != trainer.TrainJobDeadlineExceededReason {
		record.FailedStep, record.Reason, record.Message = cause.Name, store.ReasonStepFailed, cause.Name+" failed"
		if cause.ExitCode != nil {
			record.Message = fmt.Sprintf("%s exited with code %d", cause.Name, *cause.ExitCode)
		}
		if cause.Message != "" {
			record.Message += " (" + cause.Message + ")"
		}
		if strings.HasPrefix(cause.Message, store.ReasonOOM) {
			record.Reason = store.ReasonOOM
		}
	}
	settleSteps(record, store.StepSkipped)
}

// settleSteps closes the steps whose pods have gone, or are going.
func settleSteps(record *store.Job, as store.StepStatus) {
	for i := range record.Steps {
		if step := &record.Steps[i]; step.Status == store.StepPending || step.Status == store.StepRunning {
			if step.Status, step.Message = as, ""; step.StartedAt != 0 {
				step.FinishedAt = record.FinishedAt
			}
		}
	}
}

// history tells a record's changes of status. A cluster keeps no list of them.
func history(job store.Job) []store.Event {
	all := []store.Event{{Time: job.CreatedAt, Status: store.Queued, Reason: store.ReasonCreated, Message: "submitted"}}
	for _, notice := range job.Notices {
		all = append(all, store.Event{Time: job.CreatedAt, Reason: store.EventNotice, Message: notice})
	}
	if job.StartedAt != 0 {
		all = append(all, store.Event{Time: job.StartedAt, Status: store.Preparing, Reason: store.ReasonAdmitted, Message: "a pod was given a machine"})
	}
	var trained store.Time
	for _, step := range job.Steps {
		if !isInitializer(step.Name) {
			trained = max(trained, step.StartedAt)
		} else if step.Status == store.StepSucceeded && step.FinishedAt != 0 {
			all = append(all, store.Event{Time: step.FinishedAt, Reason: store.EventStepSucceeded, Message: step.Name + " succeeded"})
		}
	}
	if job.Status == store.Running || job.Status == store.Complete || trained != 0 && job.Status.Finished() {
		all = append(all, store.Event{Time: cmp.Or(trained, job.FinishedAt, job.CreatedAt), Status: store.Running, Reason: store.EventTraining, Message: "its nodes have started"})
	}
	if job.Status.Settled() {
		all = append(all, store.Event{Time: cmp.Or(job.FinishedAt, job.CreatedAt), Status: job.Status, Reason: job.Reason, Message: job.Message})
	}
	return all
}
