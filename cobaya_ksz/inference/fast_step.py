"""The model `default` at a single point, in under twenty NumPy calls.

A sampler's step is bound by the number of calls, not by arithmetic. So this is the function of
`GaussianSignal` and `DataModel`, with every run of affine maps multiplied out. A test keeps them equal.

Intermediate values are the rows of one table, which has a column for each galaxy sample. A quantity that is
affine in them is a matrix of shape (quantity, row).
"""

import math
from threading import Lock

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.inference.data_model import DataModel
from cobaya_ksz.inference.signal import CUBIC, PULL_LIMIT, GaussianSignal
from cobaya_ksz.models.features import MODEL_ELL, products
from cobaya_ksz.models.network import Network
from cobaya_ksz.models.prior import ANOMALY_LIMIT, CONTEXT_LIMIT, TAIL_NORM, TAIL_SPREAD

_SATURATED = 40.0  # its tanh is exactly 1


def _inputs(data_model: DataModel, signal: GaussianSignal, x: Array, error_growth: float) -> list[Array]:
    """All that is affine in x, as arrays of shape (point, sample, quantity). The last four take a tanh."""
    shape, measured = (len(x), len(signal.centre)), x[:, : signal.size]
    state = (measured @ signal.loading).reshape(*shape, 9) + signal.centre
    velocity = data_model.velocity_mean + x[:, signal.size : data_model.size] @ data_model.velocity_loading
    scatter = error_growth * TAIL_NORM * x[:, data_model.size : -1] @ signal.residual
    pull = (signal.pull_centre + measured @ signal.pull) / PULL_LIMIT
    return [
        velocity[..., None],
        state[..., :4],
        state[..., 4:],
        np.repeat(scatter[:, None], shape[1], axis=1),
        np.repeat(pull[:, None], shape[1], axis=1),
        np.full((*shape, 1), _SATURATED),
        state[..., 4:] / CONTEXT_LIMIT,
        state[..., :4] / ANOMALY_LIMIT,
    ]


class FastStep:
    """Maps theta = loc + scale * x to chi2 and to `[1, coefficients of R] @ readout`."""

    def __init__(
        self, data_model: DataModel, loc: Array, scale: Array, error_growth: float, readout: Array
    ) -> None:
        self._arguments = data_model, loc, scale, error_growth, readout
        signal = data_model.signal
        assert isinstance(signal, GaussianSignal)
        prior, samples = signal.model.prior, len(signal.centre)
        networks = (prior.mean, signal.model.network)

        # An affine map is known from its values at zero and at the unit vectors.
        parts = _inputs(data_model, signal, (np.eye(1 + len(loc), len(loc), -1) - loc) / scale, error_growth)
        values = np.concatenate(parts, axis=-1).T.reshape(-1, 1 + len(loc))
        self._offset, self._slopes = values[:, 0].copy(), values[:, 1:] - values[:, :1]

        widths = [len(a) + len(b) for a, b in zip(*(each.biases[:-1] for each in networks), strict=True)]
        edges = np.cumsum([0, *(part.shape[-1] for part in parts), *widths, len(prior.shape)])
        table, rows = np.zeros((edges[-1], samples)), np.split(np.eye(edges[-1]), edges[1:-1])
        _, anomaly, galaxies, scatter, pull, one, _, limited, *hidden, terms = rows
        self._table, self._velocity = table, table[0]
        self._inputs, self._bounded = table[: edges[8]].reshape(-1), table[edges[4] : edges[8]]

        # The rows from `one` on are the factors of `shape_terms`, less their limits.
        factors, limits = table[edges[5] : edges[8]], np.repeat([1, CONTEXT_LIMIT, ANOMALY_LIMIT], [1, 5, 4])
        self._products = factors[:, None], factors[:6], table[edges[-2] :].reshape(10, 6, samples)
        shape = (prior.shape.T * products(limits, limits[:6])) @ terms

        inputs = [galaxies, np.concatenate([ANOMALY_LIMIT * limited, galaxies])]
        layers, (a_bb, estimate) = _side_by_side(networks, inputs, hidden, one)
        self._layers = [
            (np.ascontiguousarray(matrix[:, :start]), table[:start], table[start:end])
            for matrix, start, end in zip(layers, edges[8:-2], edges[9:-1], strict=True)
        ]
        ln_cl = CUBIC.T @ (a_bb + prior.scatter.T @ anomaly) + shape
        estimate = estimate + PULL_LIMIT * pull
        plain, residual = readout.T @ np.concatenate([one, estimate]), readout[1:].T @ scatter
        trend = readout[1:].T @ prior.residual_trend.T @ scatter
        self._outputs = np.concatenate([ln_cl, plain, residual, trend, estimate[:1]])
        self._results = np.empty((len(self._outputs), samples))
        self._spectra, self._of_R = np.split(self._results, [len(ln_cl)])
        self._means, self._weights = np.empty(len(self._of_R)), np.full(samples, 1 / samples)
        self._parts, self._mixing = self._means[:-1].reshape(3, -1), np.ones(3)

        by_multipole = data_model.projection.reshape(samples, len(MODEL_ELL), -1).T
        self._projection = by_multipole.reshape(len(data_model.data), -1).copy()
        self._flat_spectra, self._data = self._spectra.reshape(-1), data_model.data
        self._lock = Lock()  # the table is reused

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # A copy of each attribute would cut the views from the table.
        return FastStep, self._arguments

    def __call__(self, theta: Array) -> tuple[float, Array]:
        with self._lock:
            self._slopes.dot(theta, self._inputs)
            self._inputs += self._offset
            np.tanh(self._bounded, self._bounded)
            for matrix, earlier, layer in self._layers:
                np.tanh(matrix.dot(earlier, layer), layer)
            np.multiply(*self._products)
            self._outputs.dot(self._table, self._results)

            np.exp(self._spectra, self._spectra)
            self._spectra *= self._velocity
            difference = self._projection.dot(self._flat_spectra) - self._data
            self._of_R.dot(self._weights, self._means)
            self._mixing[1] = size = math.exp(TAIL_SPREAD * math.tanh(theta[-1]))
            self._mixing[2] = size * math.tanh(self._means[-1])
            return float(difference.dot(difference)), self._mixing.dot(self._parts)


def _side_by_side(
    networks: tuple[Network, ...], inputs: list[Array], hidden: list[Array], one: Array
) -> tuple[list[Array], list[Array]]:
    """For tanh networks of one depth: what goes into each joint layer of `hidden`, and each one's output."""

    def weighted(depth: int, values: list[Array]) -> list[Array]:
        pairs = zip(networks, values, strict=True)
        return [each.weights[depth].T @ value + each.biases[depth][:, None] * one for each, value in pairs]

    layers, values = [], inputs
    for depth, rows in enumerate(hidden):
        layers.append(np.concatenate(weighted(depth, values)))
        values = np.split(rows, np.cumsum([len(each.biases[depth]) for each in networks[:-1]]))
    lasts = zip(weighted(-1, values), networks, inputs, strict=True)
    return layers, [last + each.linear.T @ first for last, each, first in lasts]
