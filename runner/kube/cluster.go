// Package kube runs jobs on Kubernetes as Kubeflow TrainJobs, and reads them back as the records
// that local jobs have.
//
// A job becomes a TrainJob and up to four objects that it owns: a runtime, a ConfigMap with the code
// and the lock, a volume claim for /workspace, and a Secret. Credentials go nowhere but that Secret.
// A refused job leaves none of them behind. Nothing about a job is kept on this machine.
//
// The API is spoken as plain JSON: client-go's typed clients would register their schemes at every
// start of the binary.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"handcar/runner"
	"handcar/spec"
)

// Cluster is one context of the user's kubeconfig. It is a runner.Backend, and safe for concurrent use.
type Cluster struct {
	runner.Unsupported
	Context string
	// Namespace is the context's own, or else the default one.
	Namespace string
	settings
	api *rest.RESTClient
}

// New returns the cluster of a context. Until LoadKubeconfig, it is only good for a dry run.
func New(context string, options Options) (*Cluster, error) {
	checked, err := options.check()
	return &Cluster{Unsupported: runner.Unsupported("cluster " + context), Context: context, Namespace: spec.DefaultNamespace, settings: checked}, err
}

// LoadKubeconfig reads it as kubectl does. It makes no connection.
func (c *Cluster) LoadKubeconfig() error {
	name := c.Context
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules = nil // they write to the user's files
	all, err := rules.Load()
	if err != nil {
		return spec.Invalid("--cluster %s: %v", name, err)
	}
	chosen, found := all.Contexts[name]
	if !found && len(all.Contexts) == 0 {
		return spec.Invalid("--cluster %q: there is no kubeconfig with a context; set KUBECONFIG, or write ~/.kube/config", name)
	}
	if !found {
		return spec.Invalid("--cluster %q is not a context of your kubeconfig; %s", name, spec.Suggest(name, slices.Collect(maps.Keys(all.Contexts))))
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*all, name, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if err != nil {
		return spec.Invalid("--cluster %s: %v", name, err)
	}
	statuses := runtime.NewScheme()
	metav1.AddToGroupVersion(statuses, schema.GroupVersion{Version: "v1"})
	config.NegotiatedSerializer = serializer.NewCodecFactory(statuses).WithoutConversion()
	config.UserAgent, config.QPS, config.WarningHandler = "handcar", -1, rest.NoWarnings{}
	c.Namespace = cmp.Or(chosen.Namespace, spec.DefaultNamespace)
	if c.api, err = rest.UnversionedRESTClientFor(config); err != nil {
		return spec.Invalid("--cluster %s: %v", name, err)
	}
	return nil
}

// Info implements runner.Backend.
func (c *Cluster) Info() runner.Info {
	return runner.Info{Namespace: c.Namespace, Flags: "--cluster " + c.Context}
}

// kind is a kind of object, named as in the API's paths.
type kind string

const (
	trainJobs  kind = "trainjobs"
	runtimes   kind = "trainingruntimes"
	configMaps kind = "configmaps"
	secrets    kind = "secrets"
	claims     kind = "persistentvolumeclaims"
	pods       kind = "pods"
	events     kind = "events"
)

// request addresses one object, or without a name all of its kind.
func (c *Cluster) request(verb string, of kind, id spec.ID) *rest.Request {
	root := "/api/v1"
	if of == trainJobs || of == runtimes {
		root = "/apis/" + trainer.GroupVersion.String()
	}
	request := c.api.Verb(verb).AbsPath(root).NamespaceIfScoped(id.Namespace, id.Namespace != "").Resource(string(of))
	if id.Name != "" {
		request = request.Name(id.Name)
	}
	return request
}

const requestTimeout = 30 * time.Second

// do makes a request, and decodes the answer into result unless that is nil.
func (c *Cluster) do(ctx context.Context, request *rest.Request, result any) error {
	answer := request.Timeout(requestTimeout).Do(ctx)
	switch err := answer.Error(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil && !errors.As(err, new(apierrors.APIStatus)):
		return unreachable{fmt.Sprintf("cluster %s cannot be reached: %v", c.Context, err)}
	case err != nil:
		return fmt.Errorf("cluster %s: %w", c.Context, err)
	case result == nil:
		return nil
	}
	data, _ := answer.Raw() // its error is the one above
	return json.Unmarshal(data, result)
}

// unreachable hides its cause, so that a connection's timeout does not pass for that of a wait.
type unreachable struct{ message string }

func (u unreachable) Error() string { return u.message }

// mayPass reports whether a fault is one that a restart of the API server or a lost network gives.
func mayPass(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, new(unreachable)) || errors.As(err, &status) && status.Status().Code >= http.StatusInternalServerError
}

func (c *Cluster) get(ctx context.Context, of kind, id spec.ID, result any) error {
	return c.do(ctx, c.request(http.MethodGet, of, id), result)
}

// list reads the objects that a labelSelector or fieldSelector picks.
func list[T any](ctx context.Context, c *Cluster, of kind, namespace, selectorKind, selector string) ([]T, error) {
	var result struct{ Items []T }
	err := c.do(ctx, c.request(http.MethodGet, of, spec.ID{Namespace: namespace}).Param(selectorKind, selector), &result)
	return result.Items, c.explainMissingTrainer(err)
}

// explainMissingTrainer reads a 404 that names no object: the API lacks the whole kind.
func (c *Cluster) explainMissingTrainer(err error) error {
	if apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err) {
		return fmt.Errorf("cluster %s does not serve %s; install Kubeflow Trainer v2 there", c.Context, trainer.GroupVersion)
	}
	return err
}

func (c *Cluster) patch(ctx context.Context, of kind, id spec.ID, changes map[string]any) error {
	body, err := json.Marshal(changes)
	if err != nil {
		return err
	}
	return c.do(ctx, c.request(http.MethodPatch, of, id).SetHeader("Content-Type", string(types.MergePatchType)).Body(body), nil)
}

// remove deletes an object, if there is one.
func (c *Cluster) remove(ctx context.Context, request *rest.Request) error {
	if err := c.do(ctx, request.Param("propagationPolicy", string(metav1.DeletePropagationBackground)), nil); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

const (
	// A watch looks again quickly at first, and then ever more slowly.
	firstPause, longestPause = 50 * time.Millisecond, 2 * time.Second
	// outage is how long a watch bears with a cluster that has stopped answering.
	outage = 10 * time.Minute
)

// Watch calls look now and at intervals, until look is done.
func (c *Cluster) Watch(ctx context.Context, look func() (done bool, err error)) error {
	var answered time.Time
	for pause := firstPause; ; pause = min(pause*3/2, longestPause) {
		switch done, err := look(); {
		case err == nil && !done:
			answered = time.Now()
		case !mayPass(err) || time.Since(answered) > outage:
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
