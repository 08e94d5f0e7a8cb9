"""A small neural network that predicts every variant's log time.

It is smooth along any product of the sizes, where boosted trees leave a staircase along each axis, and its
hidden layers are shared, so a rarely timed variant learns from the others. scikit-learn's network can neither
leave out untimed cells nor fit ratios within a problem.
"""

import itertools
import math

import numpy as np

from autotune.learn.data.columns import Array
from autotune.learn.surrogate.adam import update_moments

_HIDDEN = (128, 128, 128)
_BATCH = 256
# The steps of training for up to `_SOME_PROBLEMS`. Beyond, they grow with the square root of the problems.
_STEPS, _SOME_PROBLEMS = 3_000, 10_000
_WARM_UP = 100
_RATE = 8e-3
# The weight decay for up to `_SOME_PROBLEMS`. More problems need less.
_DECAY = 0.3
# An error beyond this, in log time, pulls no harder (Huber's loss).
_HUBER = 0.1
# What the error in a problem's level counts beside those in its ratios. It is not needed for a choice, but it
# teaches the hidden layers how much work a problem is.
_LEVEL_WEIGHT = 0.2


class Network:
    def __init__(self, inputs: Array, log_time: Array, weight: Array, seed: int) -> None:
        """Train by AdamW. `log_time` and `weight` are problems by variants, and an untimed cell weighs 0."""
        rng = np.random.default_rng(seed)
        target = np.nan_to_num(log_time - np.nanmean(log_time)).astype(np.float32)
        weight = weight.astype(np.float32)
        self._layers = [
            (rng.normal(0, before**-0.5, (before, after)).astype(np.float32), np.zeros(after, np.float32))
            for before, after in itertools.pairwise([inputs.shape[1], *_HIDDEN, target.shape[1]])
        ]
        self._layers[-1][0][:] *= 0.1
        parameters = [each for layer in self._layers for each in layer]
        moments = [np.zeros((2, *each.shape), np.float32) for each in parameters]
        scale = math.sqrt(max(1, len(inputs) / _SOME_PROBLEMS))
        steps = round(_STEPS * scale)
        for step in range(1, steps):
            rows = rng.integers(len(inputs), size=_BATCH)
            gradients = self._gradients(inputs[rows], target[rows], weight[rows])
            rate = _RATE * min(1, step / _WARM_UP) * (1 - step / steps)
            for parameter, gradient, (mean, square) in zip(parameters, gradients, moments, strict=True):
                update_moments(mean, square, gradient)
                parameter -= rate * (mean / (np.sqrt(square) + 1e-6) + _DECAY / scale * parameter)

    def predict(self, inputs: Array) -> Array:
        return self._activations(inputs)[-1]

    def _activations(self, inputs: Array) -> list[Array]:
        values = [inputs]
        for matrix, bias in self._layers[:-1]:
            values.append(np.maximum(values[-1] @ matrix + bias, 0))
        matrix, bias = self._layers[-1]
        return [*values, values[-1] @ matrix + bias]

    def _gradients(self, inputs: Array, target: Array, weight: Array) -> list[Array]:
        """Return the loss's gradient for each layer's matrix and bias."""
        *values, output = self._activations(inputs)
        error, share = output - target, weight / weight.sum(axis=1, keepdims=True)
        level = (error * share).sum(axis=1, keepdims=True)
        slope = weight * np.clip(error - level, -_HUBER, _HUBER)
        slope -= share * slope.sum(axis=1, keepdims=True)
        slope += share * _LEVEL_WEIGHT * np.clip(level, -2 * _HUBER, 2 * _HUBER)
        gradients: list[Array] = []
        for (matrix, _), value in zip(reversed(self._layers), reversed(values), strict=True):
            gradients = [value.T @ slope, slope.sum(axis=0), *gradients]
            if value is not inputs:
                slope = (slope @ matrix.T) * (value > 0)
        return gradients
