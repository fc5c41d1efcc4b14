package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"handcar/spec"
)

// part is one of the objects that a TrainJob owns.
type part struct {
	kind   kind
	object metav1.Object
}

func (o objects) parts() []part {
	parts := []part{{runtimes, o.runtime}, {configMaps, o.code}}
	if o.claim != nil {
		parts = append(parts, part{claims, o.claim})
	}
	if o.secret != nil {
		parts = append(parts, part{secrets, o.secret})
	}
	return parts
}

// transaction remembers what it has created.
type transaction struct {
	*Cluster
	created []part
}

// send creates the runtime first, since Trainer admits no job without it. All else comes after the
// TrainJob and is owned from the start; the pods wait for it.
func (t *transaction) send(ctx context.Context, made objects) (job trainer.TrainJob, err error) {
	id, parts := idOf(made.job), made.parts()
	if err := t.get(ctx, trainJobs, id, nil); err == nil {
		return job, spec.Invalid("the name %q is taken in namespace %s; choose another with --name, or `handcar delete --cluster %s %[1]s` first", id.Name, id.Namespace, t.Context)
	} else if err = t.explainMissingTrainer(err); !apierrors.IsNotFound(err) {
		return job, err
	}
	// A pod must never find another's ConfigMap or volume under the name of its own.
	for _, p := range parts[1:] {
		if err := t.post(ctx, p, metav1.DryRunAll, nil); err != nil {
			return job, err
		}
	}
	if err := t.create(ctx, parts[0], nil); err != nil {
		return job, err
	}
	if err := t.createTrainJob(ctx, made.job, &job); err != nil {
		return job, err
	}
	owner := []metav1.OwnerReference{{APIVersion: made.job.APIVersion, Kind: made.job.Kind, Name: job.Name, UID: job.UID}}
	if err := t.patch(ctx, runtimes, idOf(made.runtime), map[string]any{"metadata": map[string]any{"ownerReferences": owner}}); err != nil {
		return job, err
	}
	for _, p := range parts[1:] {
		p.object.SetOwnerReferences(owner)
		if err := t.create(ctx, p, nil); err != nil {
			return job, err
		}
	}
	return job, nil
}

// createTrainJob allows for Trainer's webhook, which looks for the runtime in a cache that may lag.
func (t *transaction) createTrainJob(ctx context.Context, job, created *trainer.TrainJob) error {
	const mostTries = 10
	tries := 0
	return t.Watch(ctx, func() (bool, error) {
		err := t.create(ctx, part{trainJobs, job}, created)
		if tries++; err != nil && tries < mostTries && strings.Contains(err.Error(), fmt.Sprintf("%q not found", job.Spec.RuntimeRef.Name)) {
			return false, nil
		}
		return true, err
	})
}

func idOf(object metav1.Object) spec.ID {
	return spec.ID{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// create sees a request through even after an interrupt, so that undo knows what there is.
func (t *transaction) create(ctx context.Context, p part, result any) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err := t.post(context.WithoutCancel(ctx), p, "", result)
	if err == nil {
		t.created = append(t.created, p)
	}
	return err
}

func (t *transaction) post(ctx context.Context, p part, dryRun string, result any) error {
	body, err := json.Marshal(p.object)
	if err != nil {
		return err
	}
	id := idOf(p.object)
	request := t.request(http.MethodPost, p.kind, spec.ID{Namespace: id.Namespace}).
		Param("fieldValidation", metav1.FieldValidationStrict).SetHeader("Content-Type", "application/json").Body(body)
	if dryRun != "" {
		request.Param("dryRun", dryRun)
	}
	switch err := t.explainMissingTrainer(t.do(ctx, request, result)); {
	case apierrors.IsAlreadyExists(err):
		return spec.Invalid("%v in namespace %s; choose another name with --name, or delete that", err, id.Namespace)
	case apierrors.IsNotFound(err):
		return spec.Invalid("%v; name another with -n, or create it", err)
	case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) && strings.Contains(err.Error(), "admission webhook"):
		return spec.Invalid("%v", err)
	default:
		return err
	}
}

func (t *transaction) undo() (err error) {
	for _, p := range slices.Backward(t.created) {
		if failure := t.remove(context.Background(), t.request(http.MethodDelete, p.kind, idOf(p.object))); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s %s is left behind: %w", p.kind, idOf(p.object), failure))
		}
	}
	return err
}
