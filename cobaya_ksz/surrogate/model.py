"""A cheap stand-in for a posterior whose cosmology is slow to compute.

The data's model is exact in one cosmology, the anchor, where it takes many points at once. A regression carries it
to other cosmologies. The stand-in only proposes points, so its errors cost time and never bias a chain.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve

from cobaya_ksz.arrays import Array
from cobaya_ksz.fitting import minimise
from cobaya_ksz.inference.swarm import allowed_normals
from cobaya_ksz.models.interface import Parameter
from cobaya_ksz.models.unit_normals import UnitNormals

_MODEL_SUMMARIES, _R_SUMMARIES, _MOST_DIRECTIONS = 8, 6, 40
_REACH = 4.0  # in standard deviations of the examples. Curved terms level off there, so they cannot run away
_PENALTY = 1e-6
_HALF_WEIGHT_DEPTH, _REST_RANGE = 10.0, 10.0  # in ln likelihood. The second is the prior on a coefficient
_ROWS_AT_ONCE = 128


class Part(NamedTuple):
    """Whitened data, and the columns of theta, other than cosmology's, on which their model depends."""

    data: Array
    columns: Array
    is_signal: bool  # whether cosmology mostly scales the model, which is then far from zero
    is_shear: bool


class Anchored(NamedTuple):
    """For rows of theta in one cosmology: each part's whitened model, a few values of R, and which rows are allowed."""

    models: Sequence[Array]
    R: Array
    allowed: Array | bool


class Evaluations(NamedTuple):
    """Exact evaluations. `rest` is the ln likelihood beyond the chi2 of the parts, which depends on cosmology alone."""

    theta: Array
    models: Sequence[Array]
    rest: Array


@dataclass(frozen=True, eq=False)
class Roles:
    """`cosmology` are the columns of theta that the Boltzmann code needs, and `slowest` those that rerun all of it."""

    parameters: Sequence[Parameter]
    parts: Sequence[Part]
    cosmology: Array
    slowest: Array

    @property
    def blocks(self) -> list[Array]:
        """Cosmology's and shear's columns, those that all the kSZ data share, then each galaxy sample's."""
        owners = np.array([each.owner for each in self.parameters])
        for columns in (self.cosmology, *(part.columns for part in self.parts if part.is_shear)):
            owners[columns] = -1
        return [np.flatnonzero(owners == owner) for owner in np.unique(owners)]


class _Summary:
    """The leading principal components of some rows, each of unit variance."""

    def __init__(self, rows: Array, count: int) -> None:
        self._mean = rows.mean(axis=0)
        variance, axes = np.linalg.eigh((rows - self._mean).T @ (rows - self._mean) / len(rows))
        kept = np.flatnonzero(variance > 1e-9 * variance.max(initial=0) + 1e-20)[::-1][:count]
        self._axes = axes[:, kept] / np.sqrt(variance[kept])

    def __call__(self, rows: Array) -> Array:
        return (rows - self._mean) @ self._axes


class _Polynomials:
    """Of the cosmological parameters, or of their logarithms where they are positive: degrees 0 to 3 in turn."""

    def __init__(self, layout: Roles, theta: Array) -> None:
        self._columns = layout.cosmology
        self._positive = np.array([layout.parameters[index].low > 0 for index in self._columns], bool)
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


def _ridge(terms: Array, values: Array) -> Array:
    return solve(
        terms.T @ terms + _PENALTY * len(terms) * np.eye(terms.shape[1]), terms.T @ values, assume_a="pos"
    )


def _products(first: Array, second: Array) -> Array:
    return (first[:, :, None] * second[:, None]).reshape(len(first), -1)


class _Rest:
    """The ln likelihood of other data, and the evidence, as a polynomial less a sum of squared polynomials.

    The squares are for data such as BAO, which make a narrow ridge. An example counts for less the further it lies
    below the best, or those far down the ridge's sides would set the fit.
    """

    def __init__(self, polynomials: _Polynomials, theta: Array, rest: Array) -> None:
        powers, first = np.unique(polynomials(theta), axis=0, return_index=True)
        depth = rest.max() - rest[first]
        weights = 1 / (1 + depth / _HALF_WEIGHT_DEPTH)
        narrow = _narrow_directions(powers[:, : polynomials.linear], depth, weights)
        start = np.pad(narrow, [(0, polynomials.quadratic - polynomials.linear), (0, 0)])

        def coefficients(x: Array) -> tuple[Array, Array]:
            changes = x[..., : start.size].reshape(*x.shape[:-1], *start.shape)
            return start + changes * np.linalg.norm(start, axis=0), x[..., start.size :] * _REST_RANGE

        def residuals(x: Array) -> Array:
            return weights * (self._value(powers, *coefficients(x)) + depth)

        self._coefficients = coefficients(minimise(residuals, np.zeros(start.size + powers.shape[1])).x)

    @staticmethod
    def _value(powers: Array, squared: Array, plain: Array) -> Array:
        return plain @ powers.T - np.sum((powers[:, : squared.shape[-2]] @ squared) ** 2, axis=-1)

    def __call__(self, powers: Array) -> Array:
        return self._value(powers, *self._coefficients)


def _narrow_directions(linear: Array, depth: Array, weights: Array) -> Array:
    """Columns c for which depth holds (linear @ c)^2, where that is narrower than the examples. `linear[:, 0]` is 1."""
    count = linear.shape[1]
    terms = weights[:, None] * _products(linear, linear)
    form = np.linalg.lstsq(terms, weights * depth, rcond=1e-8)[0].reshape(count, count)
    curvatures, axes = np.linalg.eigh(form[1:, 1:])
    roots, axes = np.sqrt(curvatures[curvatures > 1]), axes[:, curvatures > 1]
    return np.vstack([form[0, 1:] @ axes / roots, axes * roots])


class _Transport:
    """One part's model in any cosmology, as amplitude(cosmology) (anchor's model + terms @ coefficients)."""

    def __init__(
        self, part: Part, polynomials: _Polynomials, theta: Array, anchored: Array, R: Array, exact: Array
    ) -> None:
        self._part, self._polynomials = part, polynomials
        self._own = _Summary(anchored, _MODEL_SUMMARIES)
        self._R = _Summary(R, _R_SUMMARIES if part.is_shear else 0)
        self._centre, self._width = theta[:, part.columns].mean(axis=0), theta[:, part.columns].std(axis=0)
        powers = polynomials(theta)
        self._ln_amplitude = np.zeros(powers.shape[1])
        if part.is_signal:
            ratio = np.linalg.norm(exact, axis=1) / np.linalg.norm(anchored, axis=1)
            self._ln_amplitude = _ridge(powers, np.log(ratio))
        scaled = exact / np.exp(powers @ self._ln_amplitude)[:, None]
        # Smooth models span far fewer directions than a shear survey has points.
        both = np.vstack([scaled, anchored])
        self._axes = np.linalg.eigh(both.T @ both)[1][:, -_MOST_DIRECTIONS if part.is_shear else 0 :]
        self._data = part.data @ self._axes
        terms = self._terms(powers, theta, anchored, R)
        self._coefficients = _ridge(terms, (scaled - anchored) @ self._axes)

    def _terms(self, powers: Array, theta: Array, anchored: Array, R: Array) -> Array:
        summaries = np.hstack([self._own(anchored), self._R(R)])
        own = (theta[:, self._part.columns] - self._centre) / self._width
        quadratic, linear = (
            powers[:, :end] for end in (self._polynomials.quadratic, self._polynomials.linear)
        )
        return np.hstack([powers, _products(quadratic, summaries), _products(linear, own)])

    def chi2(self, powers: Array, theta: Array, anchored: Array, R: Array) -> Array:
        scaled = anchored @ self._axes + self._terms(powers, theta, anchored, R) @ self._coefficients
        residuals = np.exp(powers @ self._ln_amplitude)[:, None] * scaled - self._data
        return np.vecdot(residuals, residuals)


class Surrogate:
    """A posterior for a `Swarm`: x are the parameters as unit normals. Without examples it ignores cosmology.

    The shear data's chi2 is divided by `temperature`, which widens the cosmologies that it proposes.
    """

    def __init__(
        self,
        layout: Roles,
        anchor: Callable[[Array], Anchored],
        examples: Evaluations | None,
        temperature: float,
    ) -> None:
        self.layout, self._anchor, self.temperature = layout, anchor, temperature
        self.size, self.blocks = len(layout.parameters), layout.blocks
        self.to_theta = UnitNormals(layout.parameters)
        self._transports: list[_Transport] = []
        if examples:
            theta, at_anchor = examples.theta, anchor(examples.theta)
            self._polynomials = _Polynomials(layout, theta)
            self._rest = _Rest(self._polynomials, theta, examples.rest)
            self._transports = [
                _Transport(part, self._polynomials, theta, anchored, at_anchor.R, exact)
                for part, anchored, exact in zip(layout.parts, at_anchor.models, examples.models, strict=True)
            ]

    def chi2(self, x: Array) -> Array:
        """`chi2_at` for rows of x, at the surrogate's own temperature."""
        return self.chi2_at(self.to_theta(x), self.temperature)

    def chi2_at(self, theta: Array, temperature: float) -> Array:
        """-2 ln likelihood, less a constant, for rows of theta. Infinite where they are ruled out."""
        with np.errstate(all="ignore"):
            chunks = np.array_split(theta, -(-len(theta) // _ROWS_AT_ONCE))
            chi2 = np.concatenate([self._chi2(rows, temperature) for rows in chunks])
        return np.where(np.isfinite(chi2), chi2, np.inf)

    def _chi2(self, theta: Array, temperature: float) -> Array:
        parts, (models, R, allowed) = self.layout.parts, self._anchor(theta)
        if self._transports:
            powers = self._polynomials(theta)
            each = [
                one.chi2(powers, theta, model, R) for one, model in zip(self._transports, models, strict=True)
            ]
            rest = self._rest(powers)
        else:
            each = [
                np.sum((model - part.data) ** 2, axis=1) for part, model in zip(parts, models, strict=True)
            ]
            rest = np.zeros(len(theta))
        chi2 = np.array([1 / temperature if part.is_shear else 1 for part in parts]) @ each
        return np.where(allowed, chi2 - 2 * rest, np.inf)

    def draw_prior(self, count: int, rng: np.random.Generator) -> Array:
        """Rows of x that the model allows."""
        return allowed_normals(self.chi2, (count, self.size), rng)
