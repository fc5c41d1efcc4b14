package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"handcar/spec"
	"handcar/store"
)

// found is a job's record, with the pods that it was read from.
type found struct {
	store.Job
	pods []corev1.Pod
	uid  types.UID
}

// find is the one query, which takes two requests however many jobs match.
func (c *Cluster) find(ctx context.Context, filter store.Filter) ([]found, error) {
	named, ofJobs := "", jobset.JobSetNameKey
	if filter.Name != "" {
		named, ofJobs = fields.OneTermEqualSelector("metadata.name", filter.Name).String(), ofJobs+"="+filter.Name
	}
	// Jobs are read first, so that one that has ended is never shown with its pods as they were before.
	jobs, err := list[trainer.TrainJob](ctx, c, trainJobs, filter.Namespace, "fieldSelector", named)
	if err != nil || len(jobs) == 0 {
		return nil, err
	}
	all, err := list[corev1.Pod](ctx, c, pods, filter.Namespace, "labelSelector", ofJobs)
	if err != nil {
		return nil, err
	}
	byJob := map[spec.ID][]corev1.Pod{}
	for _, pod := range all {
		id := spec.ID{Namespace: pod.Namespace, Name: pod.Labels[jobset.JobSetNameKey]}
		byJob[id] = append(byJob[id], pod)
	}
	var matches []found
	for _, job := range jobs {
		// The pods of a deleted job of the same name may linger.
		own := slices.DeleteFunc(byJob[idOf(&job)], func(pod corev1.Pod) bool { return pod.CreationTimestamp.Before(&job.CreationTimestamp) })
		if record := c.located(recordOf(job, own)); selects(filter, record) {
			matches = append(matches, found{record, own, job.UID})
		}
	}
	slices.SortStableFunc(matches, func(a, b found) int {
		return cmp.Or(cmp.Compare(rank(filter, a.Job), rank(filter, b.Job)), cmp.Compare(b.CreatedAt, a.CreatedAt))
	})
	return matches[:min(len(matches), cmp.Or(filter.Limit, len(matches)))], nil
}

func selects(filter store.Filter, job store.Job) bool {
	text := job.Name + "\n" + strings.Join(job.Command, " ") + "\n" + labels.Set(job.Labels).String()
	return labels.SelectorFromValidatedSet(filter.Labels).Matches(labels.Set(job.Labels)) &&
		(filter.Runtime == "" || filter.Runtime == job.Runtime.Name) &&
		(len(filter.Statuses) == 0 || slices.Contains(filter.Statuses, job.Status)) &&
		strings.Contains(strings.ToLower(text), strings.ToLower(filter.Search))
}

// rank is lowest for the job that the filter's metric puts first.
func rank(filter store.Filter, job store.Job) float64 {
	switch value, reported := job.Metrics[filter.SortBy]; {
	case !reported || !value.Finite():
		return math.Inf(1)
	case filter.Descending:
		return -float64(value)
	default:
		return float64(value)
	}
}

// Platform stands in the record of a job on a cluster, beside the context's name.
const Platform = "kubernetes"

func (c *Cluster) located(job store.Job) store.Job {
	job.Host = store.Host{Name: c.Context, Platform: Platform}
	return job
}

func (c *Cluster) findOne(ctx context.Context, id spec.ID) (found, error) {
	// An empty half of the identity would match any job.
	if id.Namespace != "" && spec.ValidateID(id) == nil {
		if matches, err := c.find(ctx, store.Filter{Namespace: id.Namespace, Name: id.Name}); err != nil {
			return found{}, err
		} else if len(matches) == 1 {
			return matches[0], nil
		}
	}
	return found{}, fmt.Errorf("job %q %w in namespace %q of cluster %s", id.Name, store.ErrNotFound, id.Namespace, c.Context)
}

// Job returns one job, or store.ErrNotFound.
func (c *Cluster) Job(ctx context.Context, id spec.ID) (store.Job, error) {
	job, err := c.findOne(ctx, id)
	return job.Job, err
}

// EachJob visits the matching jobs, newest first, whoever made them.
func (c *Cluster) EachJob(ctx context.Context, filter store.Filter, visit func(store.Job) error) error {
	matches, err := c.find(ctx, filter)
	for _, match := range matches {
		if err := visit(match.Job); err != nil {
			return err
		}
	}
	return err
}

// Count implements runner.Records.
func (c *Cluster) Count(ctx context.Context, filter store.Filter) (int, error) {
	filter.Limit = 0
	matches, err := c.find(ctx, filter)
	return len(matches), err
}

// Events returns the job's history, with the warnings that the cluster still has about it.
func (c *Cluster) Events(ctx context.Context, job store.Job) ([]store.Event, error) {
	now, err := c.findOne(ctx, job.ID)
	if err != nil {
		return nil, err
	}
	warnings, err := list[corev1.Event](ctx, c, events, job.Namespace, "fieldSelector", "type="+corev1.EventTypeWarning)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	about := map[string]bool{"TrainJob/" + job.Name: true, "JobSet/" + job.Name: true, "PersistentVolumeClaim/" + partName(job.Name): true}
	for _, step := range []string{nodeName, spec.StepDataset, spec.StepModel} {
		about["Job/"+job.Name+"-"+step+"-0"] = true
	}
	for _, pod := range now.pods {
		about["Pod/"+pod.Name] = true
	}
	all := history(job)
	for _, warning := range warnings {
		object, at := warning.InvolvedObject.Kind+"/"+warning.InvolvedObject.Name, timeOf(warning.CreationTimestamp)
		// The record tells of a failed step better than these two do.
		if about[object] && at >= job.CreatedAt && warning.Reason != "BackoffLimitExceeded" && warning.Reason != "ReachedMaxRestarts" {
			all = append(all, store.Event{Time: at, Reason: store.EventWarning, Message: object + ": " + explained(warning.Reason, warning.Message)})
		}
	}
	slices.SortStableFunc(all, func(a, b store.Event) int { return cmp.Compare(a.Time, b.Time) })
	return all, nil
}

// Halt stops jobs, and returns when their pods are gone. Kubeflow has no stop, so each is suspended,
// and its record says why. A grace period can only shorten the job's own.
func (c *Cluster) Halt(ctx context.Context, ids []spec.ID, _ store.Status, grace *time.Duration) error {
	return c.stop(ctx, ids, nil, grace)
}

// StopSeen implements runner.Control.
func (c *Cluster) StopSeen(ctx context.Context, seen store.Seen) error {
	return c.stop(ctx, []spec.ID{seen.ID}, &seen, nil)
}

func (c *Cluster) stop(ctx context.Context, ids []spec.ID, seen *store.Seen, grace *time.Duration) error {
	var jobs []found
	for _, id := range ids {
		job, err := c.findOne(ctx, id)
		if err != nil {
			return err
		}
		if err := seen.Check(job.Job); err != nil {
			return err
		}
		jobs = append(jobs, job)
	}
	for _, job := range jobs {
		if job.Status.Finished() {
			continue
		}
		job.Status, job.Reason, job.Message, job.FinishedAt = store.Stopped, store.ReasonStopped, "stopped on request", store.Now()
		settleSteps(&job.Job, store.StepSkipped)
		record, err := json.Marshal(job.Job)
		if err != nil {
			return err
		}
		// A UID cannot change, so the server refuses this for a job that has taken the name meanwhile.
		if err := c.patch(ctx, trainJobs, job.ID, map[string]any{
			"metadata": map[string]any{"uid": job.uid, "annotations": map[string]string{recordKey: string(record)}}, "spec": map[string]any{"suspend": true},
		}); err != nil {
			return err
		}
	}
	asked := time.Now()
	for _, id := range ids {
		if err := c.Watch(ctx, func() (bool, error) { return c.endPods(ctx, id, grace, time.Since(asked) > controllersTurn) }); err != nil {
			return err
		}
	}
	return nil
}

// controllersTurn is how long the controllers get to end a suspended job's pods. A pod that goes before
// they know of the suspension fails its job, which could then not be continued.
const controllersTurn = 10 * time.Second

// endPods reports whether a stopped job's pods have ended. It hurries those that are ending if there is
// a grace period, and deletes the others once that is overdue.
func (c *Cluster) endPods(ctx context.Context, id spec.ID, grace *time.Duration, overdue bool) (ended bool, err error) {
	job, err := c.findOne(ctx, id)
	if err != nil || job.Status != store.Stopped {
		return true, err
	}
	live := slices.DeleteFunc(job.pods, hasEnded)
	for _, pod := range live {
		request := c.request(http.MethodDelete, pods, idOf(&pod))
		if grace != nil {
			// With 0, Kubernetes would forget the pod without waiting for its processes.
			request.Param("gracePeriodSeconds", strconv.Itoa(max(1, int(grace.Seconds()))))
		}
		if ending := pod.DeletionTimestamp != nil; ending && grace != nil || !ending && overdue {
			err = errors.Join(err, c.remove(ctx, request))
		}
	}
	return len(live) == 0, err
}

func hasEnded(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Delete stops jobs, and removes them with their code, credentials and outputs.
func (c *Cluster) Delete(ctx context.Context, ids []spec.ID, grace *time.Duration) error {
	if err := c.Halt(ctx, ids, store.Stopped, grace); err != nil {
		return err
	}
	for _, id := range ids {
		if err := c.remove(ctx, c.request(http.MethodDelete, trainJobs, id)); err != nil {
			return err
		}
		// The garbage collector would take these in time, unless kubectl made them from a dry run.
		own := spec.ID{Namespace: id.Namespace, Name: partName(id.Name)}
		for _, of := range []kind{secrets, configMaps, claims, runtimes} {
			var object metav1.PartialObjectMetadata
			err := c.get(ctx, of, own, &object)
			if err == nil && object.Labels[partKey] == id.Name {
				err = c.remove(ctx, c.request(http.MethodDelete, of, own))
			}
			if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
				return err
			}
		}
	}
	return nil
}
