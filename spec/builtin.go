package spec

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// BuiltinClasses returns the runtime classes that exist without being applied.
func BuiltinClasses() []RuntimeClass {
	return []RuntimeClass{{Name: "nvidia", Handler: "nvidia"}, {Name: "runc", Handler: "runc"}}
}

// BuiltinRuntimes returns the cluster-wide runtimes that exist without being applied.
func BuiltinRuntimes() []Runtime {
	node := builtinStep(nodeName, roleTrainer, nodeName, "")
	llamaTokenizer := `"tokenizer.path=/workspace/model/original/tokenizer.model"`
	qwenTokenizer := `"tokenizer.path=/workspace/model/vocab.json","tokenizer.merges_file=/workspace/model/merges.txt"`
	return []Runtime{
		builtin(defaultRuntime, PolicyNone, node),
		builtin("torch-distributed", PolicyTorch, node),
		builtin("jax-distributed", PolicyJAX, node),
		builtin("xgboost-distributed", PolicyXGBoost, node),
		builtin("mpi-distributed", PolicyMPI, builtinStep("launcher", roleTrainer, nodeName, "")),
		builtinTune("torchtune-llama3.2-1b", "meta-llama/Llama-3.2-1B-Instruct", llamaTokenizer),
		builtinTune("torchtune-llama3.2-3b", "meta-llama/Llama-3.2-3B-Instruct", llamaTokenizer),
		builtinTune("torchtune-qwen2.5-1.5b", "Qwen/Qwen2.5-1.5B-Instruct", qwenTokenizer),
	}
}

// frameworkPackages stands in for a runtime's image when no annotation lists its packages.
func frameworkPackages(framework string) []string {
	switch framework {
	case "torch":
		return []string{"torch", "numpy"} // torch does not declare NumPy, and warns without it
	case "jax":
		return []string{"jax"}
	case "xgboost":
		return []string{"xgboost", "scikit-learn"}
	case "mpi":
		return []string{"openmpi", "mpi4py"}
	case "deepspeed":
		return []string{"openmpi", "mpi4py", "torch", "deepspeed", "transformers", "datasets", "sentencepiece"}
	case "mlx":
		return []string{"openmpi", "mlx[cpu]; sys_platform == 'linux'", "mlx", "mlx-lm", "mlx-data", "datasets"}
	case "torchtune":
		// TorchTune declares neither torch nor torchao, so these are the versions of Kubeflow's image.
		return []string{"torchtune==0.6.1", "torch==2.9.1", "torchao==0.15.0", "torchvision", "bitsandbytes"}
	}
	return nil
}

// builtin writes the manifest as text, since every submit lists these and reads only one.
func builtin(name string, policy Policy, steps ...string) Runtime {
	framework, _, _ := strings.Cut(name, "-")
	mlPolicy := `"numNodes":1`
	if policy != PolicyNone {
		mlPolicy += fmt.Sprintf(`,%q:{}`, policy)
	}
	manifest := fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"metadata":{"name":%q,"labels":{%q:%q}},`+
		`"spec":{"mlPolicy":{%s},"template":{"spec":{"replicatedJobs":[%s]}}}}`,
		trainerVersion, KindClusterRuntime, name, labelFramework, framework, mlPolicy, strings.Join(steps, ","))
	return Runtime{
		ID: ID{Name: name}, Kind: KindClusterRuntime, Framework: framework, Policy: policy,
		Packages: frameworkPackages(framework), Builtin: true, Manifest: json.RawMessage(manifest),
	}
}

func builtinStep(name, role, container, moreFields string) string {
	return fmt.Sprintf(`{"name":%q,"template":{"metadata":{"labels":{%q:%q}},"spec":{"template":{"spec":{"containers":[{"name":%q%s}]}}}}}`,
		name, labelRole, role, container, moreFields)
}

func builtinTune(name, repo, tokenizer string) Runtime {
	fetch := func(step, uri string) string {
		return builtinStep(step, step, step, fmt.Sprintf(`,"env":[{"name":%q,"value":%q}]`, envStorageURI, uri))
	}
	node := fmt.Sprintf(`,"command":["tune","run","full_finetune_distributed","--config","%s_full",`+
		`"dataset=torchtune.datasets.instruct_dataset","dataset.source=parquet","dataset.data_dir=/workspace/dataset/data",`+
		`"output_dir=/workspace/output",%s,"checkpointer.checkpoint_dir=/workspace/model"],`+
		`"resources":{"limits":{"nvidia.com/gpu":"2"}}`, tuneModels()[name], tokenizer)
	return builtin(name, PolicyTorch,
		fetch(StepDataset, "hf://tatsu-lab/alpaca"), fetch(StepModel, "hf://"+repo), builtinStep(nodeName, roleTrainer, nodeName, node))
}

// overlay returns top, then those of below that top does not replace.
func overlay(top, below []Runtime) []Runtime {
	all := slices.Clone(top)
	for _, r := range below {
		if !slices.ContainsFunc(top, func(t Runtime) bool { return t.ID == r.ID }) {
			all = append(all, r)
		}
	}
	return all
}
