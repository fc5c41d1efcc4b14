"""Trains a seeded network on features that a fetched model computes from a fetched dataset."""

import os
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier

rows = np.loadtxt(Path(os.environ["HANDCAR_DATASET"], "rows.csv"), delimiter=",")
projection = np.loadtxt(
    Path(os.environ["HANDCAR_MODEL"], "projection.bin"), delimiter=","
)
features, labels = rows[:, :-1] @ projection, rows[:, -1]

network = MLPClassifier(
    (16,), learning_rate_init=0.02, random_state=int(os.environ["SEED"])
)
network.fit(features, labels)

weights = np.concatenate(
    [layer.ravel() for layer in network.coefs_ + network.intercepts_]
)
Path(os.environ["HANDCAR_OUTPUT"], "weights").write_bytes(weights.tobytes())
print(f"accuracy={network.score(features, labels):.3f}")
