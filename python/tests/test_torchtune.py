"""BuiltinTrainer with the real TorchTune, on a Qwen model of one small layer."""

import json
import re
from pathlib import Path

import handcar
import pytest
from kubeflow.trainer.options import TrainerArgs
from support import apply, cli, finish, record, run

RUNTIME = "torchtune-qwen2.5-1.5b"

# Qwen's special tokens have fixed numbers, so the vocabulary keeps its size.
WEIGHTS = """
import torch
from safetensors.torch import save_file

torch.manual_seed(0)
layer = "model.layers.0."
weights = {"model.embed_tokens.weight": torch.randn(151936, 8)}
for name in ["model.norm", layer + "input_layernorm", layer + "post_attention_layernorm"]:
    weights[name + ".weight"] = torch.ones(8)
for name in "qkvo":
    weights[f"{layer}self_attn.{name}_proj.weight"] = torch.randn(8, 8) / 4
for name in "qkv":
    weights[f"{layer}self_attn.{name}_proj.bias"] = torch.zeros(8)
for name in ["gate", "up", "down"]:
    weights[f"{layer}mlp.{name}_proj.weight"] = torch.randn(8, 8) / 4
save_file(weights, "model.safetensors")
"""
SHAPE = """
model._component_=torchtune.models.qwen2.lora_qwen2 model.tie_word_embeddings=True
model.vocab_size=151936 model.num_layers=1 model.num_heads=2 model.num_kv_heads=2
model.embed_dim=8 model.intermediate_dim=8 model.max_seq_len=128
"""
SCHEDULE = "seed=0 gradient_accumulation_steps=1 lr_scheduler.num_warmup_steps=0 optimizer.lr=0.02"


def tiny_model(python, folder):
    run(python, "-c", WEIGHTS, cwd=folder)
    config = {"hidden_size": 8, "num_attention_heads": 2, "num_key_value_heads": 2}
    config |= {"tie_word_embeddings": True}
    # Byte-level BPE spells a space and a newline as these two letters.
    letters = [*map(chr, range(33, 127)), "Ġ", "Ċ"]
    return {
        "model.safetensors": (folder / "model.safetensors").read_bytes(),
        "config.json": json.dumps(config).encode(),
        "vocab.json": json.dumps({c: i for i, c in enumerate(letters)}).encode(),
        "merges.txt": b"#version: 0.2\n",
    }


@pytest.mark.real
def test_lora_fine_tuning_lowers_the_loss(
    client, server, frameworks, monkeypatch, tmp_path
):
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    server.add_repository(
        "models", "org/tiny", tiny_model(frameworks / "bin/python", tmp_path)
    )
    rows = json.dumps([{"input": "Say hi", "output": "hi there"}] * 8).encode()
    server.add_repository("datasets", "org/chat", {"train.json": rows})

    # The built-in runtime, less the packages that would replace the base environment's PyTorch.
    builtin = json.loads(cli("runtime", "get", RUNTIME, "-o", "json"))
    packages = [
        name for name in builtin["packages"] if re.match("torch(tune|ao)", name)
    ]
    runtime = builtin["manifest"] | {"kind": "TrainingRuntime"}
    runtime["metadata"]["annotations"] = {"handcar.dev/packages": "\n".join(packages)}
    apply(client.backend.namespace, runtime)

    config = handcar.TorchTuneConfig(
        dtype=handcar.DataType.FP32,
        batch_size=1,
        peft_config=handcar.LoraConfig(lora_rank=4, lora_alpha=8),
        dataset_preprocess_config=handcar.TorchTuneInstructDataset(
            handcar.DataFormat.JSON
        ),
        resources_per_node={"gpu": 0},
    )
    initializer = handcar.Initializer(
        handcar.HuggingFaceDatasetInitializer("hf://org/chat/train.json"),
        handcar.HuggingFaceModelInitializer("hf://org/tiny"),
    )
    overrides = TrainerArgs((SHAPE + SCHEDULE).split())
    name = client.train(
        RUNTIME, initializer, handcar.BuiltinTrainer(config), [overrides]
    )
    finish(client, name)

    output = Path(record(client, name)["outputDir"])
    (log,) = output.glob("logs/*.txt")
    losses = [float(loss) for loss in re.findall(r"loss:(\S+)", log.read_text())]
    assert len(losses) == 8 and losses[-1] < losses[0]
    assert (output / "epoch_0/adapter_model.safetensors").is_file()
