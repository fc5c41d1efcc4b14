"""Trains a linear head on a frozen sentence encoder to predict how people rated each word."""

import json
import os
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Padding, Tokenizer

model = Path(os.environ["HANDCAR_MODEL"])
encoder = onnxruntime.InferenceSession(model / "onnx" / "model.onnx")
settings = Tokenizer.from_file(str(model / "tokenizer.json"))
settings.padding = Padding()  # to the longest of each batch
tokenizer = settings.compile()


def embed(words: list[str]) -> np.ndarray:
    """Returns the mean of each word's token embeddings, and a constant for the bias."""
    tokens = tokenizer.encode_batch(words)
    ids = np.array([t.ids for t in tokens])
    mask = np.array([t.attention_mask for t in tokens])
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    states = encoder.run(None, inputs)[0]
    mean = (states * mask[..., None]).sum(axis=1) / mask.sum(axis=1, keepdims=True)
    return np.column_stack([mean, np.ones(len(words))])


def load(split: str) -> tuple[np.ndarray, np.ndarray]:
    path = Path(os.environ["HANDCAR_DATASET"], f"{split}.json")
    ratings = json.loads(path.read_text())
    words = sorted(ratings, key=len)  # batches then need little padding
    print(f"embedding {len(words)} {split} words")
    batches = [embed(words[i : i + 128]) for i in range(0, len(words), 128)]
    return np.vstack(batches), np.array([ratings[word] for word in words])


x, y = load("train")
test_x, test_y = load("test")
head = np.zeros(x.shape[1])
with open(os.environ["HANDCAR_METRICS"], "a") as metrics:
    for step in range(201):
        error = x @ head - y
        loss, test_loss = np.mean(error**2), np.mean((test_x @ head - test_y) ** 2)
        point = {"step": step, "loss": loss, "test_loss": test_loss}
        print(json.dumps(point), file=metrics, flush=True)
        if step % 40 == 0:
            print(f"step {step:3}  loss {loss:.3f}  test loss {test_loss:.3f}")
        head -= 0.1 * x.T @ error / len(y)

np.save(Path(os.environ["HANDCAR_OUTPUT"], "head.npy"), head)
right = np.mean(np.sign(test_x @ head) == np.sign(test_y))
print(f"positive or negative: right for {right:.0%} of the test words")
