"""The trained network and the linear maps around it, in NumPy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cobaya_ksz.arrays import Array

_ROWS_AT_ONCE = 2048  # keeps a hidden layer in the processor's cache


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
        layers = list(zip(self.weights, self.biases, strict=True))
        result = np.empty((len(x), len(self.biases[-1])), np.float32)
        for start in range(0, len(x), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            result[rows] = self._forward(x[rows].astype(np.float32), layers)
        return result

    @cached_property
    def _double(self) -> list[tuple[Array, Array]]:
        return [(w.astype(float), b.astype(float)) for w, b in zip(self.weights, self.biases, strict=True)]

    def _forward(self, x: Array, layers: list[tuple[Array, Array]]) -> Array:
        hidden = x
        for weight, bias in layers[:-1]:
            hidden = hidden @ weight
            hidden += bias
            if self.activation == "relu":
                np.maximum(hidden, 0, out=hidden)
            else:
                np.tanh(hidden, out=hidden)
        weight, bias = layers[-1]
        return hidden @ weight + x @ self.linear + bias
