package spec_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/spec"
)

func TestBuiltinRuntimesEqualTheirOwnManifests(t *testing.T) {
	for _, want := range spec.BuiltinRuntimes() {
		got := read(t, string(want.Manifest)).Runtimes[0]
		assert.JSONEq(t, string(want.Manifest), string(got.Manifest))
		got.Builtin, got.Manifest = true, want.Manifest
		assert.Equal(t, want, got)
		assert.Empty(t, resolveScript(t, spec.Flags{Runtime: want.Name}).ClusterOnly)
	}
}

func TestSameNamedRuntimesAreNeverConfused(t *testing.T) {
	runtime := func(kind, namespace string) string {
		return runtimeDoc(kind, "name: r, namespace: "+namespace+", annotations: {handcar.dev/packages: for-"+namespace+"}", "", nodeStep("command: [ls]"))
	}
	namespaced := runtime(spec.KindRuntime, "a") + runtime(spec.KindRuntime, "b")
	all := read(t, namespaced+runtime(spec.KindClusterRuntime, "all"))
	for namespace, want := range map[string]string{"a": "for-a", "b": "for-b", "c": "for-all"} {
		m := spec.NewManifest("train.py", nil)
		job, err := try(m, spec.Flags{Namespace: namespace, Runtime: "r"}, all)
		require.NoError(t, err)
		assert.Equal(t, []string{want}, job.Runtime.Packages)
		assert.Equal(t, job.Runtime.Kind, *m.Spec.RuntimeRef.Kind)
	}

	job, err := try(read(t, jobDoc("name: r", "")).Jobs[0], spec.Flags{Namespace: "a"}, all)
	require.NoError(t, err)
	assert.Equal(t, []string{"for-all"}, job.Runtime.Packages)

	_, err = try(read(t, jobDoc("name: r", "")).Jobs[0], spec.Flags{Namespace: "a"}, read(t, namespaced))
	requireInvalid(t, err, "set kind: TrainingRuntime")
	_, err = try(read(t, jobDoc("name: r, kind: TrainingRuntime", "")).Jobs[0], spec.Flags{Namespace: "c"}, all)
	requireInvalid(t, err, `there is no TrainingRuntime "r"`)
}

func TestFileObjectsReplaceStoredOnesWhichReplaceBuiltins(t *testing.T) {
	objects := func(word string) string {
		return runtimeDoc(spec.KindClusterRuntime, "name: python", "", nodeStep("command: ["+word+"], envFrom: [{secretRef: {name: s}}]")) + secretDoc("s", "K: "+word)
	}
	stored := read(t, objects("stored")).Over(nil)
	for word, file := range map[string]string{"stored": "", "file": objects("file")} {
		bundle := read(t, jobDoc("name: python", "")+file)
		job, err := spec.Resolve(bundle.Jobs[0], bundle.Over(stored))
		require.NoError(t, err)
		assert.Equal(t, []string{word, word}, []string{job.Command[0], job.Env[0].Value})
	}
}

func TestRuntimePackagesComeFromAnnotationOrFramework(t *testing.T) {
	const label = "name: r, labels: {trainer.kubeflow.org/framework: xgboost}"
	for metadata, want := range map[string][]string{
		"name: r": {"torch", "numpy"},
		label:     {"xgboost", "scikit-learn"},
		label + `, annotations: {handcar.dev/packages: "a>1,<2\nb\n"}`: {"a>1,<2", "b"},
		label + `, annotations: {handcar.dev/packages: ""}`:            nil,
	} {
		assert.Equal(t, want, read(t, runtimeDoc(spec.KindRuntime, metadata, "torch: {}", nodeStep(""))).Runtimes[0].Packages)
	}
}

func TestCommandAndArgsReplaceTheRuntimesIndependently(t *testing.T) {
	runtime := customDoc("", nodeStep("command: [a], args: [b]"))
	for fields, want := range map[string][]string{"": {"a", "b"}, "command: [x]": {"x", "b"}, "args: [y]": {"a", "y"}, "args: []": {"a"}} {
		assert.Equal(t, want, resolveFile(t, jobDoc("name: custom", "trainer: {"+fields+"}")+runtime).Command)
	}
}

func TestVariablesMergeInKubeflowsOrder(t *testing.T) {
	job := resolveFile(t, secretDoc("s", `A: shadowed, Z: "$(A)"`)+
		customDoc("", nodeStep(`envFrom: [{secretRef: {name: s}}, {secretRef: {name: absent, optional: true}}],
 env: [{name: A, valueFrom: {secretKeyRef: {name: absent, key: A}}}, {name: B, value: "$(A)"}]`))+
		trainerDoc("custom", `env: [{name: C, valueFrom: {secretKeyRef: {name: s, key: A}}}, {name: A, value: own},
 {name: D, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}, {name: E, valueFrom: {secretKeyRef: {name: s, key: E, optional: true}}}]`))
	assert.Equal(t, []spec.EnvVar{
		{Name: "Z", Value: "$(A)", Secret: true}, {Name: "A", Value: "own"}, {Name: "B", Value: "$(A)"},
		{Name: "C", Value: "shadowed", Secret: true}, {Name: "D", Value: "default"},
	}, job.Env)
}

func TestResourcesMergeByKeyButProcessesFollowTheJobsBlock(t *testing.T) {
	runtime := customDoc("numNodes: 3, torch: {}", nodeStep("resources: {requests: {cpu: 4, nvidia.com/gpu: 2}, limits: {memory: 1Gi}}"))
	job := resolveFile(t, runtime+trainerDoc("custom", ""))
	assert.Equal(t, spec.Resources{MilliCPU: 4000, Memory: 1 << 30, MemoryLimit: 1 << 30, MilliGPU: 2000}, job.Resources)
	assert.Equal(t, []int{3, 0}, []int{job.Nodes, job.Procs})

	job = resolveFile(t, runtime+trainerDoc("custom", "resourcesPerNode: {requests: {memory: 1Mi}, limits: {amd.com/gpu: 0}}"))
	assert.Equal(t, spec.Resources{MilliCPU: 4000, Memory: 1 << 20, MemoryLimit: 1 << 30}, job.Resources)
	assert.Equal(t, 1, job.Procs)
}

func TestInitializersJoinTheRuntimesDefaults(t *testing.T) {
	objects := secretDoc("s", "ACCESS_TOKEN: t, ENDPOINT: shadowed") + customDoc("", nodeStep("command: [ls]"),
		initializerStep(spec.StepModel, `image: "mirror/kubeflow/model-initializer:v2", env: [{name: STORAGE_URI, value: "hf://org/default"}]`),
		initializerStep(spec.StepDataset, "image: own, command: [python], args: [prepare.py]"))
	job := resolveFile(t, objects+jobDoc("name: custom", ""))
	assert.Equal(t, &spec.Initializer{URI: "hf://org/default"}, job.Model)
	assert.Equal(t, &spec.Initializer{Command: []string{"python", "prepare.py"}}, job.Dataset)

	job, err := tryFile(objects+jobDoc("name: custom", `initializer: {model: {storageUri: "s3://b/p", secretRef: {name: s},
 env: [{name: ENDPOINT, value: e}, {name: IGNORE_PATTERNS, value: "*.pt, *.bin,"}]}}`), spec.Flags{Ignore: []string{"a,b"}})
	require.NoError(t, err)
	assert.Equal(t, &spec.Initializer{
		URI: "s3://b/p", Ignore: []string{"*.pt", "*.bin", "a,b"},
		Env: []spec.EnvVar{{Name: "ACCESS_TOKEN", Value: "t", Secret: true}, {Name: "ENDPOINT", Value: "e"}},
	}, job.Model)
}

func patchDoc(step, pod string) string {
	return `trainer: {command: [ls]}, runtimePatches: [{manager: a.io/b, trainingRuntimeSpec: {template: {spec: {replicatedJobs: [
 {name: ` + step + `, template: {spec: {template: {spec: {` + pod + `}}}}}]}}}}]`
}

func TestClusterOnlyFieldsAreNamedAndTheRestTakeEffect(t *testing.T) {
	sshd := stepDoc("node", "", "containers: [{name: node, command: [sshd]}]")
	launcher := stepDoc("launcher", "trainer", "runtimeClassName: kata, terminationGracePeriodSeconds: 5, containers: [{name: node, image: i}]")
	launcher = strings.Replace(launcher, "spec: {template:", "spec: {backoffLimit: 2, template:", 1)
	runtime := customDoc("mpi: {numProcPerNode: 4}", sshd, launcher)

	job := resolveFile(t, runtime+trainerDoc("custom", "image: j, resourcesPerNode: {requests: {cpu: 1}, limits: {cpu: 2, ephemeral-storage: 1Gi}}"))
	assert.Equal(t, []string{
		"runtime.launcher.image", "runtime.node", "spec.trainer.image",
		"spec.trainer.resourcesPerNode.limits[cpu]", "spec.trainer.resourcesPerNode.limits[ephemeral-storage]",
	}, job.ClusterOnly)
	assert.Equal(t, []any{spec.PolicyMPI, "kata", 4, 2, 5 * time.Second}, []any{job.Runtime.Policy, job.Runtime.Class, job.Procs, job.Retries, job.Grace})

	job = resolveFile(t, runtime+jobDoc("name: custom", patchDoc("launcher", "terminationGracePeriodSeconds: 0, nodeSelector: {a: b}")))
	assert.Zero(t, job.Grace)
	assert.Contains(t, job.ClusterOnly, "spec.runtimePatches[0].launcher.nodeSelector")
}

func TestWhatCannotTakeEffectIsRefusedByName(t *testing.T) {
	job := trainerDoc("custom", "")
	env := func(runtime, v string) string { return trainerDoc(runtime, "env: ["+v+"]") }
	for _, c := range [][2]string{
		{trainerDoc("torch-distribued", ""), `job.yaml:5: spec.runtimeRef.name: no runtime "torch-distribued" is cluster-wide or in namespace default; did you mean "torch-distributed"?`},
		{jobDoc("name: python", ""), "spec.trainer.command: missing"},
		{jobDoc("name: python, kind: Runtime", ""), "spec.runtimeRef.kind"},
		{jobDoc("name: python", "managedBy: me"), "spec.managedBy"},
		{jobDoc("name: python", "activeDeadlineSeconds: -1"), "spec.activeDeadlineSeconds"},
		{jobDoc("name: python", "trainer: {command: [ls]}, initializer: {dataset: {}}"), "spec.initializer.dataset.storageUri: missing"},
		{jobDoc("name: python", `trainer: {command: [ls]}, initializer: {model: {storageUri: d, secretRef: {name: s}}}`), `no Secret "s" in namespace default`},
		{jobDoc("name: python", patchDoc("nod", "")), `did you mean "node"?`},
		{jobDoc("name: python", patchDoc("node", "containers: [{name: node, env: [{name: A}]}]")), "a patch cannot set variables"},
		{strings.Replace(cleanJob, "name: job", "annotations: {handcar.dev/retrys: 1}", 1), `job.yaml:4: metadata.annotations[handcar.dev/retrys]: unknown annotation; did you mean "handcar.dev/retries"?`},
		{strings.Replace(cleanJob, "name: job", "annotations: {handcar.dev/script: a.py}", 1), "the command does not start with"},
		{trainerDoc("python", "numNodes: 0"), "spec.trainer.numNodes: 0 is out of range"},
		{trainerDoc("python", "resourcesPerNode: {limits: {memory: 512m}}"), "write Mi or Gi"},
		{trainerDoc("python", "resourcesPerNode: {limits: {cpus: 1}}"), `did you mean "cpu"?`},
		{trainerDoc("python", "resourcesPerNode: {requests: {cpu: 2}, limits: {cpu: 1}}"), "cpu request is above its limit"},
		{env("torch-distributed", "{name: PET_NNODES}"), "spec.trainer.env[0]: the torch policy sets PET_NNODES"},
		{env("python", "{name: HANDCAR_OUTPUT}"), "Handcar sets HANDCAR_OUTPUT"},
		{env("python", "{name: CUDA_VISIBLE_DEVICES, value: 1}"), "use --gpus"},
		{env("python", "{name: A}, {name: A}"), "A is set twice"},
		{env("python", "{name: A, valueFrom: {configMapKeyRef: {name: c, key: k}}}"), "valueFrom.configMapKeyRef: needs a cluster"},
		{env("python", "{name: A, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}"), `"metadata.uid" has no value`},
		{env("python", "{name: A, valueFrom: {secretKeyRef: {name: s, key: TOKN}}}") + secretDoc("s", "TOKEN: t"), `did you mean "TOKEN"?`},
		{job + customDoc("flux: {}", nodeStep("")), "spec.mlPolicy.flux"},
		{job + customDoc("torch: {}, jax: {}", nodeStep("")), "sets torch and jax"},
		{job + customDoc(""), "no step trains"},
		{job + customDoc("", nodeStep(""), stepDoc("export", "", "")), `cannot run step "export"`},
		{job + customDoc("", stepDoc("node", "trainer", "containers: [{name: node}, {name: side}]")), "no sidecars"},
		{job + customDoc("", stepDoc("node", "trainer", "containers: [{name: node}], initContainers: [{name: i}]")), "no init containers"},
		{job + customDoc("", nodeStep("envFrom: [{configMapRef: {name: c}}]")), "configMapRef needs a cluster"},
		{job + customDoc("", nodeStep(""), initializerStep(spec.StepDataset, "image: own")), `entrypoint of image "own"`},
	} {
		_, err := tryFile(c[0], spec.Flags{})
		requireInvalid(t, err, c[1])
	}
}

func TestTuneRunGetsItsRecipeAndConfig(t *testing.T) {
	const lora, qlora = "model.lora_attn_modules=[q_proj]", "model.quantize_base=True"
	tune := func(flags spec.Flags, args ...string) (spec.Job, error) {
		return try(spec.NewManifest("", append([]string{"tune", "run"}, args...)), flags, spec.Bundle{})
	}
	const llama, qwen = "torchtune-llama3.2-1b", "torchtune-qwen2.5-1.5b"
	for _, c := range []struct {
		flags spec.Flags
		args  []string
		want  string
	}{
		{spec.Flags{}, nil, "full_finetune_distributed --config llama3_2/1B_full"},
		{spec.Flags{}, []string{lora}, "lora_finetune_distributed --config llama3_2/1B_lora"},
		{spec.Flags{GPUs: "0"}, nil, "full_finetune_single_device --config llama3_2/1B_full_single_device"},
		{spec.Flags{GPUs: "1"}, []string{lora, qlora}, "lora_finetune_single_device --config llama3_2/1B_qlora_single_device"},
		{spec.Flags{Procs: "1"}, []string{lora, qlora, "model.use_dora=True"}, "lora_finetune_single_device --config llama3_2/1B_lora_single_device"},
	} {
		c.flags.Runtime = llama
		job, err := tune(c.flags, c.args...)
		require.NoError(t, err)
		paths := " output_dir=/workspace/output tokenizer.path=/workspace/model/original/tokenizer.model checkpointer.checkpoint_dir=/workspace/model"
		if c.flags.GPUs == "0" {
			paths += " device=cpu"
		}
		assert.Equal(t, append(strings.Fields("tune run "+c.want+paths), c.args...), job.Command)
	}

	_, err := tune(spec.Flags{Runtime: llama}, "output_dir=x")
	requireInvalid(t, err, `the runtime sets "output_dir=x"`)
	_, err = tune(spec.Flags{Runtime: llama, Nodes: "2"})
	requireInvalid(t, err, "--nodes: TorchTune trains llama3_2/1B on one node only")
	_, err = tune(spec.Flags{Runtime: llama}, qlora)
	requireInvalid(t, err, "on one device only")
	_, err = tune(spec.Flags{Runtime: qwen, GPUs: "1"}, qlora)
	requireInvalid(t, err, "no QLoRA config")

	job, err := tune(spec.Flags{Runtime: "torch-distributed"}, "recipe", "--config", "own.yaml")
	require.NoError(t, err)
	assert.Equal(t, strings.Fields("tune run recipe --config own.yaml"), job.Command)

	job = resolveFile(t, jobDoc("name: custom", "")+customDoc("torch: {}", nodeStep(`command: [tune, run, "--rdzv_endpoint=localhost:29500", recipe]`)))
	assert.Equal(t, []string{"tune", "run", "recipe"}, job.Command)
}
