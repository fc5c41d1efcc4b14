package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"handcar/runner"
	"handcar/spec"
	"handcar/store"
)

// Options are the settings that only a cluster has, as typed. An empty one was not given.
type Options struct {
	Image, Storage, StorageClass string
	// Namespace is where the jobs go that are in the default one here.
	Namespace string
}

// Shipment gathers the jobs of one submission. It is a runner.Destination.
type Shipment struct {
	Options
	// to is nil for a dry run.
	to   *Cluster
	size *resource.Quantity
	jobs []objects
}

// NewShipment returns an empty shipment. One with no cluster makes no connection, and cannot be sent.
func NewShipment(to *Cluster, options Options) (*Shipment, error) {
	s := &Shipment{Options: options, to: to}
	if options.Storage != "" {
		size, err := resource.ParseQuantity(options.Storage)
		if s.size = &size; err != nil || !size.IsZero() && size.CmpInt64(1<<20) < 0 {
			return nil, spec.Invalid("--storage %q is not a volume's size; write one such as 100Gi, or 0 for no volume", options.Storage)
		}
	}
	switch class := options.StorageClass; {
	case class != "" && len(validation.IsDNS1123Subdomain(class)) > 0:
		return nil, spec.Invalid("--storage-class %q cannot name one; `kubectl get storageclass` lists them", class)
	case class != "" && s.size != nil && s.size.IsZero():
		return nil, spec.Invalid("--storage-class has no effect with --storage 0; drop one of the two")
	case strings.ContainsAny(options.Image, " \t\r\n"):
		return nil, spec.Invalid("--image %q holds white space; write one such as python:3.12", options.Image)
	}
	return s, nil
}

func (s *Shipment) placed(id spec.ID) spec.ID {
	if id.Namespace == spec.DefaultNamespace {
		id.Namespace = cmp.Or(s.Namespace, id.Namespace)
	}
	return id
}

// Secret reads one that the cluster has already.
func (s *Shipment) Secret(id spec.ID) (spec.Secret, bool, error) {
	found := spec.Secret{ID: id, Data: map[string]string{}}
	if s.to == nil {
		return found, false, nil
	}
	var secret corev1.Secret
	err := s.to.get(context.Background(), secrets, s.placed(id), &secret)
	if apierrors.IsNotFound(err) {
		return found, false, nil
	}
	for key, value := range secret.Data {
		found.Data[key] = string(value)
	}
	return found, err == nil, err
}

// Take adds a job.
func (s *Shipment) Take(parcel runner.Parcel) error {
	made, err := s.build(parcel)
	s.jobs = append(s.jobs, made)
	return err
}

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

// Manifests returns the objects in the order to create them in, and what the user should know. Secrets
// are left out: with their values withheld, they would start a job with wrong credentials.
func (s *Shipment) Manifests() (manifests []any, notices []string) {
	for _, made := range s.jobs {
		notices = append(notices, recordOf(*made.job, nil).Notices...)
		for _, part := range made.parts() {
			if part.kind != secrets {
				manifests = append(manifests, part.object)
			}
		}
		manifests = append(manifests, made.job)
		if secret := made.secret; secret != nil {
			notices = append(notices, fmt.Sprintf("credentials are not printed, so the pods will wait for: kubectl create secret generic %s -n %s --from-literal=%s=...",
				secret.Name, secret.Namespace, strings.Join(slices.Sorted(maps.Keys(secret.Data)), "=... --from-literal=")))
		}
	}
	return manifests, notices
}

// Send creates all the jobs, or none.
func (s *Shipment) Send(ctx context.Context) (jobs []store.Job, err error) {
	t := &transaction{Cluster: s.to}
	defer func() {
		if err != nil {
			err = errors.Join(err, t.undo())
		}
	}()
	for _, made := range s.jobs {
		job, err := t.send(ctx, made)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, s.to.located(recordOf(job, nil)))
	}
	return jobs, nil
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
