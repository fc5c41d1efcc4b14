"""A multilayer perceptron in NumPy, whose epochs take milliseconds."""

import math
from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np

Setting = dict[str, float]

EPOCHS = 27


class Data(NamedTuple):
    """Targets are the numbers of classes, or rows of values."""

    x: Any
    y: Any
    x_held: Any
    y_held: Any


def layers_in(flat: Any, sizes: list[int]) -> list[Any]:
    """Returns a view for each layer, whose last row is the bias."""
    ends = np.cumsum([(a + 1) * b for a, b in pairwise(sizes)])
    parts = np.split(flat, ends[:-1])
    return [part.reshape(-1, b) for part, b in zip(parts, sizes[1:], strict=True)]


def forward(layers: list[Any], x: Any, dropout: float, rng: Any) -> list[Any]:
    """Returns each layer's input, and then the output."""
    values = [x]
    for layer in layers[:-1]:
        hidden = np.maximum(values[-1] @ layer[:-1] + layer[-1], 0)
        if dropout:
            hidden *= rng.random(hidden.shape, np.float32) >= dropout
            hidden /= 1 - dropout
        values.append(hidden)
    return [*values, values[-1] @ layers[-1][:-1] + layers[-1][-1]]


def loss_and_slope(output: Any, y: Any) -> tuple[float, Any]:
    """Cross-entropy for classes, and otherwise the mean squared error."""
    if y.ndim > 1:
        return float(np.mean((output - y) ** 2)), (output - y) * (2 / y.size)
    rows = np.arange(len(y))
    output = output - output.max(axis=1, keepdims=True)
    slope = np.exp(np.maximum(output, -30))  # denormal numbers are slow
    total = slope.sum(axis=1, keepdims=True)
    slope /= total
    slope[rows, y] -= 1
    return float(np.mean(np.log(total[:, 0]) - output[rows, y])), slope / len(y)


def fit(data: Data, setting: Setting, cosine: bool = False) -> Iterator[float]:
    """Trains by SGD if the setting has a momentum, and otherwise by AdamW. A cosine schedule warms up for an epoch."""
    rng = np.random.default_rng(0)
    outputs = data.y.shape[1] if data.y.ndim > 1 else int(data.y.max()) + 1
    hidden = [int(setting["width"])] * int(setting.get("layers", 1))
    sizes = [data.x.shape[1], *hidden, outputs]
    shape = (4, sum((a + 1) * b for a, b in pairwise(sizes)))
    weights, gradient, mean, square = np.zeros(shape, np.float32)
    layers, slopes = layers_in(weights, sizes), layers_in(gradient, sizes)
    for layer in layers:
        layer[:] = rng.uniform(-1, 1, layer.shape) / math.sqrt(len(layer) - 1)
    batch, dropout = int(setting["batch"]), setting.get("dropout", 0)
    steps = len(data.x) // batch
    for epoch in count():
        batches = rng.permutation(len(data.x))[: steps * batch].reshape(steps, batch)
        for step, rows in enumerate(batches, epoch * steps + 1):
            *inputs, output = forward(layers, data.x[rows], dropout, rng)
            _, slope = loss_and_slope(output, data.y[rows])
            for i in reversed(range(len(layers))):
                slopes[i][:-1], slopes[i][-1] = inputs[i].T @ slope, slope.sum(axis=0)
                if i:
                    slope = slope @ layers[i][:-1].T * (inputs[i] > 0) / (1 - dropout)
            lr = setting["lr"]
            if cosine:
                done = step / steps / EPOCHS
                lr *= min(step / steps, (1 + math.cos(math.pi * done)) / 2)
            if "momentum" in setting:
                mean *= setting["momentum"]
                mean += gradient + setting["decay"] * weights
                weights -= lr * mean
                continue
            gradient += 1e-15  # keeps the averages of a dead unit from going denormal
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient * gradient - square)
            spread = np.sqrt(square / (1 - 0.999**step)) + 1e-8
            weights *= 1 - lr * setting["decay"]
            weights -= lr / (1 - 0.9**step) * mean / spread
        yield loss_and_slope(forward(layers, data.x_held, 0, rng)[-1], data.y_held)[0]
