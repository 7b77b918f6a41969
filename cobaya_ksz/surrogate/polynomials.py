"""Polynomial fits to the exact evaluations from which the surrogate learns."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import solve

from cobaya_ksz.arrays import Array
from cobaya_ksz.fitting import minimise
from cobaya_ksz.models.interface import Parameter

_REACH = 4.0  # in standard deviations of the examples. Curved terms level off there, so they cannot run away
_PENALTY = 1e-6
_HALF_WEIGHT_DEPTH, _COEFFICIENT_RANGE = (
    10.0,
    10.0,
)  # in ln likelihood. The second is the prior on a coefficient


class Polynomials:
    """Of some columns of theta, or of their logarithms where they are positive: degrees 0 to 3 in turn."""

    def __init__(self, parameters: Sequence[Parameter], columns: Array, theta: Array) -> None:
        self._columns = columns
        self._positive = np.array([parameters[index].low > 0 for index in self._columns], bool)
        values = self._values(theta)
        self._mean, self._sigma = values.mean(axis=0), values.std(axis=0) + 1e-300
        count = len(self._columns)
        self._pairs, self._triples = (
            np.array(list(combinations_with_replacement(range(count), degree))).T for degree in (2, 3)
        )
        self.linear, self.quadratic = 1 + count, 1 + count + self._pairs.shape[1]

    def _values(self, theta: Array) -> Array:
        values = theta[:, self._columns]
        return np.log(values, where=self._positive, out=values)

    def __call__(self, theta: Array) -> Array:
        unit = (self._values(theta) - self._mean) / self._sigma
        level = np.tanh(unit / _REACH)  # small, so that the penalty holds back the higher degrees
        pairs, triples = (level[:, each].prod(axis=1) for each in (self._pairs, self._triples))
        return np.hstack([np.ones((len(theta), 1)), unit, pairs, triples])


def ridge_fit(terms: Array, values: Array) -> Array:
    """The coefficients with which the columns of `terms` fit `values`, under a slight penalty."""
    return solve(
        terms.T @ terms + _PENALTY * len(terms) * np.eye(terms.shape[1]), terms.T @ values, assume_a="pos"
    )


def row_products(first: Array, second: Array) -> Array:
    """Every column of one table times every column of the other."""
    return (first[:, :, None] * second[:, None]).reshape(len(first), -1)


def depth_weights(depth: Array) -> Array:
    """How much examples count in a fit, if their ln likelihood is this far below the best."""
    return 1 / (1 + depth / _HALF_WEIGHT_DEPTH)


class SmoothLikelihood:
    """A ln likelihood as a polynomial less a sum of squared polynomials.

    The squares are for data such as BAO, which make a narrow ridge. An example counts for less the further it lies
    below the best, or those far down the ridge's sides would set the fit.
    """

    def __init__(self, polynomials: Polynomials, theta: Array, values: Array) -> None:
        self._polynomials, self._best = polynomials, values.max()
        powers, first = np.unique(polynomials(theta), axis=0, return_index=True)
        depth = self._best - values[first]
        weights = depth_weights(depth)
        narrow = _narrow_directions(powers[:, : polynomials.linear], depth, weights)
        start = np.pad(narrow, [(0, polynomials.quadratic - polynomials.linear), (0, 0)])

        def coefficients(x: Array) -> tuple[Array, Array]:
            changes = x[..., : start.size].reshape(*x.shape[:-1], *start.shape)
            return start + changes * np.linalg.norm(start, axis=0), x[..., start.size :] * _COEFFICIENT_RANGE

        def residuals(x: Array) -> Array:
            return weights * (self._value(powers, *coefficients(x)) + depth)

        self._coefficients = coefficients(minimise(residuals, np.zeros(start.size + powers.shape[1])).x)

    @staticmethod
    def _value(powers: Array, squared: Array, plain: Array) -> Array:
        return plain @ powers.T - np.sum((powers[:, : squared.shape[-2]] @ squared) ** 2, axis=-1)

    def of_powers(self, powers: Array) -> Array:
        """The ln likelihood, for rows that the polynomials have already been applied to."""
        return self._best + self._value(powers, *self._coefficients)

    def __call__(self, theta: Array) -> Array:
        return self.of_powers(self._polynomials(theta))


def _narrow_directions(linear: Array, depth: Array, weights: Array) -> Array:
    """Columns c for which depth holds (linear @ c)^2, where that is narrower than the examples. `linear[:, 0]` is 1."""
    count = linear.shape[1]
    terms = weights[:, None] * row_products(linear, linear)
    form = np.linalg.lstsq(terms, weights * depth, rcond=1e-8)[0].reshape(count, count)
    curvatures, axes = np.linalg.eigh(form[1:, 1:])
    roots, axes = np.sqrt(curvatures[curvatures > 1]), axes[:, curvatures > 1]
    return np.vstack([form[0, 1:] @ axes / roots, axes * roots])
