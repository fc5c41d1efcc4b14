package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"handcar/runner"
	"handcar/runner/prepare"
	"handcar/spec"
	"handcar/store"
)

// Options are the settings that only a cluster has, as typed. An empty one was not given.
type Options struct {
	Image, Storage, StorageClass string
	// NamespaceGiven keeps a job of the default namespace from going to the context's own.
	NamespaceGiven bool
}

// settings are checked Options.
type settings struct {
	Options
	size *resource.Quantity
}

func (options Options) check() (settings, error) {
	s := settings{Options: options}
	if options.Storage != "" {
		size, err := resource.ParseQuantity(options.Storage)
		if s.size = &size; err != nil || !size.IsZero() && size.CmpInt64(1<<20) < 0 {
			return s, spec.Invalid("--storage %q is not a volume's size; write one such as 100Gi, or 0 for no volume", options.Storage)
		}
	}
	switch class := options.StorageClass; {
	case class != "" && len(validation.IsDNS1123Subdomain(class)) > 0:
		return s, spec.Invalid("--storage-class %q cannot name one; `kubectl get storageclass` lists them", class)
	case class != "" && s.size != nil && s.size.IsZero():
		return s, spec.Invalid("--storage-class has no effect with --storage 0; drop one of the two")
	case strings.ContainsAny(options.Image, " \t\r\n"):
		return s, spec.Invalid("--image %q holds white space; write one such as python:3.12", options.Image)
	}
	return s, nil
}

// placed moves what is in the default namespace to the context's own, unless the user named the default one.
func (c *Cluster) placed(batch *prepare.Batch, id spec.ID) spec.ID {
	named := slices.ContainsFunc(batch.Bundle.Jobs, func(m *spec.Manifest) bool { return m.Namespace == spec.DefaultNamespace })
	if id.Namespace == spec.DefaultNamespace && !named && !c.NamespaceGiven {
		id.Namespace = c.Namespace
	}
	return id
}

// Secret reads one that the cluster has already. A dry run makes no connection.
func (c *Cluster) Secret(ctx context.Context, job *prepare.Job, id spec.ID) (spec.Secret, bool, error) {
	found := spec.Secret{ID: id, Data: map[string]string{}}
	if job.Batch.DryRun {
		return found, false, nil
	}
	var secret corev1.Secret
	err := c.get(ctx, secrets, c.placed(job.Batch, id), &secret)
	if apierrors.IsNotFound(err) {
		return found, false, nil
	}
	for key, value := range secret.Data {
		found.Data[key] = string(value)
	}
	return found, err == nil, err
}

// buildAll locks each job's packages for the nodes, and makes its objects. The resolver's output goes to log.
func (c *Cluster) buildAll(ctx context.Context, batch *prepare.Batch, log io.Writer) (all []objects, err error) {
	for _, job := range batch.Jobs {
		made, err := c.build(ctx, job, log)
		if err != nil {
			return nil, job.Redact(err)
		}
		all = append(all, made)
	}
	return all, nil
}

// Preview returns the objects in the order to create them in. Secrets are left out: with their values
// withheld, they would start a job with wrong credentials.
func (c *Cluster) Preview(ctx context.Context, batch *prepare.Batch, log io.Writer) (runner.Preview, error) {
	preview := runner.Preview{AsList: true}
	all, err := c.buildAll(ctx, batch, log)
	for _, made := range all {
		preview.Notices = append(preview.Notices, recordOf(*made.job, nil).Notices...)
		for _, part := range made.parts() {
			if part.kind != secrets {
				preview.Manifests = append(preview.Manifests, part.object)
			}
		}
		preview.Manifests = append(preview.Manifests, made.job)
		if secret := made.secret; secret != nil {
			preview.Notices = append(preview.Notices, fmt.Sprintf("credentials are not printed, so the pods will wait for: kubectl create secret generic %s -n %s --from-literal=%s=...",
				secret.Name, secret.Namespace, strings.Join(slices.Sorted(maps.Keys(secret.Data)), "=... --from-literal=")))
		}
	}
	return preview, err
}

// Submit creates all the jobs, or none.
func (c *Cluster) Submit(ctx context.Context, batch *prepare.Batch, console runner.Console) (jobs []store.Job, err error) {
	all, err := c.buildAll(ctx, batch, console.Log)
	if err != nil {
		return nil, err
	}
	t := &transaction{Cluster: c}
	for _, made := range all {
		job, err := t.send(ctx, made)
		if err != nil {
			return nil, errors.Join(err, t.undo())
		}
		jobs = append(jobs, c.located(recordOf(job, nil)))
	}
	return jobs, nil
}
