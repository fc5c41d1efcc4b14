package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"handcar/runner/prepare"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/spec/secret"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// Paths in a pod.
const (
	workspace  = "/workspace"
	outputDir  = workspace + "/output"
	codeDir    = workspace + "/code"
	payloadDir = "/handcar"
)

// Kubeflow's names, and JobSet's.
const (
	nodeName     = "node"
	storageURI   = "STORAGE_URI"
	roleKey      = "trainer.kubeflow.org/trainjob-ancestor-step"
	frameworkKey = "trainer.kubeflow.org/framework"
	restartsKey  = "jobset.sigs.k8s.io/restart-attempt"
)

const (
	// partKey labels the objects that were made for a job, with its name.
	partKey = "handcar.dev/job"
	// recordKey annotates a TrainJob with the part of the record that its fields do not tell.
	recordKey = "handcar.dev/record"
)

// partName names each of the objects that a job owns.
func partName(job string) string { return "handcar-" + job }

// objects is one job as Kubernetes has it.
type objects struct {
	job     *trainer.TrainJob
	runtime *trainer.TrainingRuntime
	code    *corev1.ConfigMap
	// These two are nil for a job that needs none.
	claim  *corev1.PersistentVolumeClaim
	secret *corev1.Secret
}

// builder turns one prepared job into objects.
type builder struct {
	prepare.RunConfig
	settings
	Manifest *spec.Manifest
	Record   store.Job
	Files    *files.Store
	Packages venv.Portable
	redactor *spec.Redactor
	tree     files.Tree
	// requirements is the text of the lock, and pip the variables that installing it needs.
	requirements string
	pip          map[string]string
	credentials  map[string][]byte
}

func (b *builder) notice(format string, args ...any) {
	b.Record.Notices = append(b.Record.Notices, fmt.Sprintf(format, args...))
}

func coreType(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func trainerType(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: trainer.GroupVersion.String(), Kind: kind}
}

func (b *builder) partMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: b.Job.Namespace, Name: partName(b.Job.Name), Labels: map[string]string{partKey: b.Job.Name}}
}

func (c *Cluster) build(ctx context.Context, job *prepare.Job, log io.Writer) (made objects, err error) {
	b := &builder{
		RunConfig: job.Config, settings: c.settings, Manifest: job.Manifest, Record: job.Record, Files: job.Batch.Store.Files,
		redactor: job.Redactor, credentials: map[string][]byte{},
	}
	b.Job.ID = c.placed(job.Batch, spec.ID{Namespace: b.Job.Namespace, Name: nameOf(b.Job, b.Manifest)})
	if again := b.Venv.Replay; again != nil && job.Batch.Rerun.Flags.Python == "" {
		b.Venv.Python.Version = again.Record.PythonVersion
	}
	if b.Packages, err = job.Environments().Portable(ctx, b.Venv, b.VenvRequest(), log); err != nil {
		return made, err
	}
	for _, notice := range b.Packages.Notices {
		b.notice("%s", notice)
	}
	if b.tree, err = b.Files.Tree(b.Code.Tree); err != nil {
		return made, fmt.Errorf("the job's code: %w", err)
	}
	b.noteWhatStays()
	b.splitRequirements()
	if made.code, err = b.configMap(); err != nil {
		return made, err
	}
	made.job = b.trainJob()
	if made.runtime, made.claim, err = b.runtime(made.job); err != nil {
		return made, err
	}
	if len(b.credentials) > 0 {
		made.secret = &corev1.Secret{TypeMeta: coreType("Secret"), ObjectMeta: b.partMeta(), Immutable: new(true), Data: b.credentials}
	}
	record, err := b.record()
	made.job.Annotations[recordKey] = string(record)
	return made, err
}

// trainJob starts from the user's manifest, so that what only a cluster honours takes effect.
func (b *builder) trainJob() *trainer.TrainJob {
	job := &trainer.TrainJob{TypeMeta: trainerType(trainer.TrainJobKind), Spec: *b.Manifest.Spec.DeepCopy()}
	job.Namespace, job.Name, job.Labels, job.Annotations = b.Job.Namespace, b.Job.Name, b.Job.Labels, map[string]string{}
	for key, value := range b.Manifest.Annotations {
		if !strings.HasPrefix(key, "handcar.dev/") && key != corev1.LastAppliedConfigAnnotation {
			job.Annotations[key] = b.redactor.String(value)
		}
	}
	job.Spec.RuntimeRef = trainer.RuntimeRef{APIGroup: new(trainer.GroupVersion.Group), Kind: new(trainer.TrainingRuntimeKind), Name: partName(job.Name)}
	job.Spec.ActiveDeadlineSeconds = int64(b.Job.Deadline.Seconds())
	if job.Spec.Trainer == nil {
		job.Spec.Trainer = &trainer.Trainer{}
	}
	job.Spec.Trainer.NumNodes = new(int32(b.Job.Nodes))
	if b.Job.Procs > 0 {
		job.Spec.Trainer.NumProcPerNode = new(int32(b.Job.Procs))
	}
	if b.Job.Resources.GPUIfAny {
		b.notice("the job asks for no GPU, and on a cluster gets none; ask with --gpus 1")
	}
	return job
}

// record returns, without credentials, what the record will have from the start.
func (b *builder) record() ([]byte, error) {
	record, resources, nodes := b.Record, b.Job.Resources, int64(b.Job.Nodes)
	record.ID, record.Host = b.Job.ID, store.Host{}
	record.WorkDir, record.OutputDir = path.Join(codeDir, b.Code.Rel), outputDir
	record.Demand = store.Demand{Nodes: b.Job.Nodes, MilliCPU: resources.MilliCPU * nodes, Memory: resources.Memory * nodes, MilliGPU: resources.MilliGPU}
	record.Steps = nil
	for _, step := range slices.Sorted(maps.Keys(b.Job.Initializers())) {
		record.Steps = append(record.Steps, store.Step{Name: step})
	}
	expanded, _ := spec.Expand(b.Job.Env, nil)
	for _, v := range expanded {
		if v.Secret || secret.IsCredential(v.Name, v.Value) {
			record.Env[v.Name] = secret.Withheld
		}
	}
	_, record.Command = spec.Expand(nil, b.Job.Command)
	pinned := provenance.Pins{Code: b.Code, Environment: &venv.Record{PythonVersion: b.Packages.Python, Platform: "linux", Packages: len(b.Packages.Requirements)}}
	pinned.Dataset, pinned.Model = b.Fetches[spec.StepDataset].Pinned, b.Fetches[spec.StepModel].Pinned
	data, err := json.Marshal(pinned)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &record.Provenance); err != nil {
		return nil, err
	}
	return b.redactor.JSON(record)
}
