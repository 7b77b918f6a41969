"""The trained network and the linear maps around it, in NumPy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cobaya_ksz.arrays import Array

_ROWS_AT_ONCE = 4096  # bounds the memory of a hidden layer, and is enough for an efficient product


@dataclass(frozen=True, eq=False)
class Affine:
    """x -> (x - mean) @ matrix."""

    mean: Array
    matrix: Array

    def __call__(self, x: Array) -> Array:
        return (x - self.mean) @ self.matrix


@dataclass(frozen=True, eq=False)
class Network:
    """A multi-layer perceptron, plus a linear term that carries its trend past the training set."""

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    linear: Array
    activation: str  # "relu" or "tanh"

    def __call__(self, x: Array) -> Array:
        """In double precision, on the last axis."""
        return self._forward(x, self._double)

    def bulk(self, x: Array) -> Array:
        """In single precision and bounded memory, for many rows."""
        layers = [(weight.astype(np.float32), bias.astype(np.float32)) for weight, bias in self._double]
        result = np.empty((len(x), len(self.biases[-1])), np.float32)
        for start in range(0, len(x), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            result[rows] = self._forward(x[rows].astype(np.float32), layers)
        return result

    @cached_property
    def _double(self) -> list[tuple[Array, Array]]:
        weights, biases = (
            [array.astype(float) for array in arrays] for arrays in (self.weights, self.biases)
        )
        if self.activation == "relu":
            # max(h + b, 0) = max(h, -b) + b. Leaving the last b to the next layer saves a pass through memory.
            for depth in range(1, len(weights)):
                biases[depth] += biases[depth - 1] @ weights[depth]
        return list(zip(weights, biases, strict=True))

    def _forward(self, x: Array, layers: list[tuple[Array, Array]]) -> Array:
        hidden = x
        for weight, bias in layers[:-1]:
            hidden = hidden @ weight
            if self.activation == "relu":
                np.maximum(hidden, -bias, out=hidden)
            else:
                hidden += bias
                np.tanh(hidden, out=hidden)
        weight, bias = layers[-1]
        return hidden @ weight + x @ self.linear + bias
