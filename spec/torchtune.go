package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// tuneModels maps the runtime names that Kubeflow accepts for `tune run` to TorchTune's config names.
func tuneModels() map[string]string {
	return map[string]string{
		"torchtune-llama3.2-1b":  "llama3_2/1B",
		"torchtune-llama3.2-3b":  "llama3_2/3B",
		"torchtune-llama3.3-70b": "llama3_3/70B",
		"torchtune-qwen2.5-1.5b": "qwen2_5/1.5B",
	}
}

func isTune(command []string) bool { return slices.Equal(command, []string{"tune", "run"}) }

// withoutRendezvous drops the fixed port from the `tune run` command of Kubeflow's runtimes. The
// launcher picks a free one.
func withoutRendezvous(command []string) []string {
	if len(command) < 2 || !isTune(command[:2]) {
		return command
	}
	return slices.DeleteFunc(slices.Clone(command), func(word string) bool { return strings.HasPrefix(word, "--rdzv_endpoint=") })
}

// tuneCommand completes a bare `tune run` with the recipe, the config and the runtime's paths.
func (r *resolver) tuneCommand() ([]string, error) {
	o, name := r.m.origin, r.job.Runtime.Name
	model, known := tuneModels()[name]
	if !known {
		return nil, o.invalid("spec.runtimeRef.name", "a bare `tune run` takes its model from the runtime's name, and %q names none; %s",
			name, Suggest("", slices.Collect(maps.Keys(tuneModels()))))
	}
	for i, arg := range r.trainer.Args {
		if isTunePath(arg) {
			return nil, o.invalid(itemPath("spec.trainer.args", i), "the runtime sets %q; remove it", arg)
		}
	}
	method, singleDevice := tuneMethod(r.trainer.Args), r.job.Nodes == 1 && cmp.Or(r.job.Procs, r.processes) == 1
	switch {
	case r.job.Nodes > 1 && model != "llama3_3/70B":
		return nil, o.invalid("spec.trainer.numNodes", "TorchTune trains %s on one node only; use 1", model)
	case r.job.Nodes > 1 && method != "full":
		return nil, o.invalid("spec.trainer.numNodes", "TorchTune runs LoRA on one node only; use 1")
	case method == "qlora" && model == "qwen2_5/1.5B":
		return nil, o.invalid("spec.trainer.args", "TorchTune has no QLoRA config for %s; remove model.quantize_base", model)
	case method == "qlora" && !singleDevice && model != "llama3_3/70B":
		return nil, o.invalid(resourcesPath, "TorchTune runs QLoRA for %s on one device only; ask for one GPU", model)
	}
	recipe, config := strings.TrimPrefix(method, "q")+"_finetune", model+"_"+method
	switch {
	case singleDevice:
		recipe, config = recipe+"_single_device", config+"_single_device"
	case r.job.Nodes > 1:
		recipe, config = recipe+"_distributed", config+"_multinode"
	default:
		recipe += "_distributed"
	}
	command := []string{"tune", "run", recipe, "--config", config}
	for _, word := range r.runtime.steps[roleTrainer].container.Command {
		if isTunePath(word) {
			command = append(command, word)
		}
	}
	if r.job.Resources.MilliGPU == 0 && !r.job.Resources.GPUIfAny {
		command = append(command, "device=cpu") // every config says cuda
	}
	return command, nil
}

func isTunePath(setting string) bool {
	key, _, _ := strings.Cut(setting, "=")
	return slices.Contains([]string{"output_dir", "tokenizer.path", "tokenizer.merges_file", "checkpointer.checkpoint_dir"}, key)
}

// tuneMethod returns full, lora or qlora.
func tuneMethod(args []string) string {
	settings := map[string]string{}
	for _, arg := range args {
		key, value, _ := strings.Cut(arg, "=")
		settings[key] = strings.ToLower(strings.TrimSpace(value))
	}
	if settings["model.quantize_base"] == "true" && settings["model.use_dora"] != "true" {
		return "qlora"
	}
	if _, ok := settings["model.lora_attn_modules"]; ok {
		return "lora"
	}
	return "full"
}
