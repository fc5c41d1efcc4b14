"""Keras on TensorFlow, whose own writer logs to a folder that other jobs share."""

import sys

import keras
import numpy
import tensorflow

folder, name = sys.argv[1:]
with tensorflow.summary.create_file_writer(folder).as_default():
    tensorflow.summary.scalar(name, 0.5, step=1)

x = numpy.random.rand(32, 4)
model = keras.Sequential([keras.layers.Dense(1)])
model.compile("sgd", "mse")
board = keras.callbacks.TensorBoard(folder)
model.fit(x, x.sum(axis=1), epochs=3, callbacks=[board])
