package spec

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	trainerGroup   = "trainer.kubeflow.org"
	trainerVersion = trainerGroup + "/v1alpha1"
)

// Bundle is what one manifest file holds, in the file's order.
type Bundle struct {
	Jobs     []*Manifest
	Runtimes []Runtime
	Classes  []RuntimeClass
	Secrets  []Secret
	// Sweeps have their trials among the Jobs.
	Sweeps []*Sweep
	// Transient holds the Secrets that serve only the file's own jobs, and are never stored.
	Transient []Secret
}

// Read takes a YAML or JSON file of any number of objects. source names the file in errors.
// namespace, unless empty, is for the objects that name none, and the others must agree with it.
func Read(r io.Reader, source, namespace string) (Bundle, error) {
	documents, err := parseFile(r, source)
	if err != nil {
		return Bundle{}, err
	}
	f := &fileReader{source: source, namespace: namespace, seen: map[string]int{}}
	if err := f.readAll(documents); err != nil {
		return Bundle{}, err
	}
	if f.objects == 0 {
		return Bundle{}, Invalid("%s holds no objects; expected a TrainJob, a runtime, a RuntimeClass or a Secret", source)
	}
	if b := f.bundle; len(b.Transient) > 0 && len(b.Jobs) == 0 {
		return Bundle{}, Invalid("%s: Secret %s is transient, and the file has no job to use it; add one, or remove %s", source, b.Transient[0].ID, noteTransient)
	}
	return f.bundle, nil
}

type fileReader struct {
	source, namespace string
	bundle            Bundle
	objects           int
	seen              map[string]int // the line of each named object
}

type objectKind struct {
	apiVersion string
	read       func(document *yaml.Node) error
}

func (f *fileReader) kinds() map[string]objectKind {
	return map[string]objectKind{
		trainer.TrainJobKind: {trainerVersion, f.readJob},
		kindOptimizationJob:  {trainerVersion, f.readSweep},
		KindRuntime:          {trainerVersion, f.readRuntime},
		KindClusterRuntime:   {trainerVersion, f.readRuntime},
		KindRuntimeClass:     {"node.k8s.io/v1", f.readClass},
		KindSecret:           {"v1", f.readSecret},
		"Namespace":          {"v1", f.readNamespace},
	}
}

func (f *fileReader) readAll(documents []*yaml.Node) error {
	for _, document := range documents {
		if err := f.read(dealias(document)); err != nil {
			return err
		}
	}
	return nil
}

func (f *fileReader) read(document *yaml.Node) error {
	if document.ShortTag() == "!!null" {
		return nil
	}
	if document.Kind == yaml.SequenceNode {
		return f.readAll(document.Content)
	}
	o := origin{source: f.source, lines: map[string]int{"": document.Line}}
	entries, err := o.entries(document, "")
	if err != nil {
		return err
	}
	top := map[string]yaml.Node{}
	for _, e := range entries {
		top[e.key.Value], o.lines[e.key.Value] = *e.value, e.key.Line
	}
	kinds, name, items := f.kinds(), top["kind"].Value, top["items"]
	kind, known := kinds[name]
	switch version := top["apiVersion"].Value; {
	case strings.HasSuffix(name, "List"):
		if items.Kind != yaml.SequenceNode {
			return o.invalid("items", "a %s needs a list of objects here", name)
		}
		return f.readAll(items.Content)
	case name == "":
		return o.invalid("kind", "missing; %s", Suggest("", slices.Collect(maps.Keys(kinds))))
	case !known:
		return o.invalid("kind", "Handcar does not read %q; %s", name, Suggest(name, slices.Collect(maps.Keys(kinds))))
	case version != kind.apiVersion:
		return o.invalid("apiVersion", "a %s needs %q, not %q", name, kind.apiVersion, version)
	}
	f.objects++
	return kind.read(document)
}

// admit settles an object's namespace, drops what a cluster wrote into its metadata, and refuses a
// second object of the same identity.
func (f *fileReader) admit(o origin, kind string, meta *metav1.ObjectMeta) (ID, error) {
	meta.UID, meta.ResourceVersion, meta.Generation, meta.CreationTimestamp = "", "", 0, metav1.Time{}
	delete(meta.Annotations, corev1.LastAppliedConfigAnnotation)

	id := ID{Name: meta.Name}
	if kind == KindClusterRuntime || kind == KindRuntimeClass {
		meta.Namespace = ""
	} else {
		if f.namespace != "" && meta.Namespace != "" && meta.Namespace != f.namespace {
			return id, o.invalid("metadata.namespace", "%q differs from -n %s; drop one of them", meta.Namespace, f.namespace)
		}
		meta.Namespace = cmp.Or(meta.Namespace, f.namespace)
		id.Namespace = cmp.Or(meta.Namespace, DefaultNamespace)
		if err := checkNamespace(id.Namespace); err != nil {
			return id, o.invalid("metadata.namespace", "%v", err)
		}
	}
	if kind != trainer.TrainJobKind && kind != kindOptimizationJob && len(validation.IsDNS1123Subdomain(id.Name)) > 0 {
		return id, o.invalid("metadata.name", "%q cannot name a %s; use up to 253 lower-case letters, digits, dots and hyphens", id.Name, kind)
	}
	key := kind + " " + id.String()
	if first, twice := f.seen[key]; twice && id.Name != "" {
		return id, o.invalid("metadata.name", "%s is already defined on line %d; rename or remove one", key, first)
	}
	f.seen[key] = o.lines["metadata.name"]
	return id, nil
}

func (f *fileReader) readJob(document *yaml.Node) (err error) {
	m := &Manifest{}
	if err := decodeJob(document, f.source, m); err != nil {
		return err
	}
	f.bundle.Jobs = append(f.bundle.Jobs, m)
	_, err = f.admit(m.origin, m.Kind, &m.ObjectMeta)
	return err
}

func (f *fileReader) readRuntime(document *yaml.Node) error {
	var object trainer.TrainingRuntime // the cluster-wide kind has the same fields
	o, err := decodeRuntime(document, f.source, &object)
	if err != nil {
		return err
	}
	id, err := f.admit(o, object.Kind, &object.ObjectMeta)
	if err != nil {
		return err
	}
	runtime, err := newRuntime(o, id, &object)
	f.bundle.Runtimes = append(f.bundle.Runtimes, runtime)
	return err
}

func (f *fileReader) readClass(document *yaml.Node) error {
	var object nodev1.RuntimeClass
	o, err := decode(document, f.source, &object)
	if err != nil {
		return err
	}
	if _, err := f.admit(o, object.Kind, &object.ObjectMeta); err != nil {
		return err
	}
	if object.Handler == "" {
		return o.invalid("handler", "missing; name one, such as runc")
	}
	class := RuntimeClass{Name: object.Name, Handler: object.Handler}
	if object.Scheduling != nil {
		class.ClusterOnly = []string{"scheduling"}
	}
	if object.Overhead != nil {
		overhead, err := readAmounts(o, "overhead.podFixed", object.Overhead.PodFixed)
		if err != nil {
			return err
		}
		class.Overhead = Resources{MilliCPU: overhead.of[cpu], Memory: overhead.of[memory], MilliGPU: overhead.of[gpu]}
		class.ClusterOnly = append(class.ClusterOnly, overhead.others("overhead.podFixed")...)
	}
	f.bundle.Classes = append(f.bundle.Classes, class)
	return nil
}

func (f *fileReader) readSecret(document *yaml.Node) error {
	var object corev1.Secret
	o, err := decode(document, f.source, &object)
	if err != nil {
		return err
	}
	secret := Secret{Data: map[string]string{}}
	if secret.ID, err = f.admit(o, object.Kind, &object.ObjectMeta); err != nil {
		return err
	}
	for key, value := range object.Data {
		secret.Data[key] = string(value)
	}
	maps.Copy(secret.Data, object.StringData)
	for key := range secret.Data {
		// The key is not quoted: with a slip such as {TOKEN:abc}, it holds the value.
		if len(validation.IsConfigMapKey(key)) > 0 {
			return o.invalid("", "Secret %s has a key with more than letters, digits, -, _ and dots; check the space after each colon", secret.ID)
		}
	}
	var transient bool
	err = noteReaders{noteTransient: into(&transient, parseBool)}.read(o, object.Annotations)
	if transient {
		f.bundle.Transient = append(f.bundle.Transient, secret)
	} else {
		f.bundle.Secrets = append(f.bundle.Secrets, secret)
	}
	return err
}

// readNamespace only checks the object, since every namespace exists without being created.
func (f *fileReader) readNamespace(document *yaml.Node) error {
	_, err := decode(document, f.source, &corev1.Namespace{})
	return err
}
