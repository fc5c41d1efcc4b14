"""Keras gives training and validation the same tags, in two folders."""

import os

os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy
import own_readers

x = numpy.random.rand(32, 4)
model = keras.Sequential([keras.layers.Dense(1)])
model.compile("sgd", "mse")
board = keras.callbacks.TensorBoard("logs")
model.fit(x, x.sum(axis=1), epochs=3, validation_split=0.5, callbacks=[board])

runs = {run: own_readers.tensorboard("logs/" + run) for run in ("train", "validation")}
shared = runs["train"].keys() & runs["validation"].keys()
own_readers.save(
    {
        f"{run}/{tag}" if tag in shared else tag: points
        for run, curves in runs.items()
        for tag, points in curves.items()
    }
)
