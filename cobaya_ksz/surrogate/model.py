"""A cheap stand-in for a posterior whose cosmology is slow to compute.

The data's model is exact in one cosmology, the anchor, where it takes many points at once. A regression carries it
to other cosmologies. The stand-in only proposes points, which the chain then weighs by the true posterior.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.interface import Parameter
from cobaya_ksz.models.unit_normals import UnitNormals
from cobaya_ksz.surrogate.other_likelihoods import OtherLikelihoods
from cobaya_ksz.surrogate.polynomials import Polynomials, SmoothLikelihood, ridge_fit, row_products

_MODEL_SUMMARIES, _R_SUMMARIES, _MOST_DIRECTIONS = 8, 6, 40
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
    """Exact evaluations. `rest` is our likelihoods' ln L beyond the chi2 of the parts. It follows cosmology alone."""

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


class _Transport:
    """One part's model in any cosmology, as amplitude(cosmology) (anchor's model + terms @ coefficients)."""

    def __init__(
        self, part: Part, polynomials: Polynomials, theta: Array, anchored: Array, R: Array, exact: Array
    ) -> None:
        self._part, self._polynomials = part, polynomials
        self._own = _Summary(anchored, _MODEL_SUMMARIES)
        self._R = _Summary(R, _R_SUMMARIES if part.is_shear else 0)
        self._centre, self._width = theta[:, part.columns].mean(axis=0), theta[:, part.columns].std(axis=0)
        powers = polynomials(theta)
        self._ln_amplitude = np.zeros(powers.shape[1])
        if part.is_signal:
            ratio = np.linalg.norm(exact, axis=1) / np.linalg.norm(anchored, axis=1)
            self._ln_amplitude = ridge_fit(powers, np.log(ratio))
        scaled = exact / np.exp(powers @ self._ln_amplitude)[:, None]
        # Smooth models span far fewer directions than a shear survey has points.
        both = np.vstack([scaled, anchored])
        self._axes = np.linalg.eigh(both.T @ both)[1][:, -_MOST_DIRECTIONS if part.is_shear else 0 :]
        self._data = part.data @ self._axes
        terms = self._terms(powers, theta, anchored, R)
        self._coefficients = ridge_fit(terms, (scaled - anchored) @ self._axes)

    def _terms(self, powers: Array, theta: Array, anchored: Array, R: Array) -> Array:
        summaries = np.hstack([self._own(anchored), self._R(R)])
        own = (theta[:, self._part.columns] - self._centre) / self._width
        quadratic, linear = (
            powers[:, :end] for end in (self._polynomials.quadratic, self._polynomials.linear)
        )
        return np.hstack([powers, row_products(quadratic, summaries), row_products(linear, own)])

    def chi2(self, powers: Array, theta: Array, anchored: Array, R: Array) -> Array:
        scaled = anchored @ self._axes + self._terms(powers, theta, anchored, R) @ self._coefficients
        residuals = np.exp(powers @ self._ln_amplitude)[:, None] * scaled - self._data
        return np.vecdot(residuals, residuals)


class Trust(NamedTuple):
    """The powers to which the surrogate's likelihoods of shear and of other data are raised. Below 1 they widen."""

    shear: float = 1.0
    others: float = 1.0


class Surrogate:
    """The likelihood at many points at once. Without examples it ignores cosmology.

    x are the parameters as unit normals, and `to_theta` turns them into the parameters themselves.
    """

    def __init__(
        self,
        layout: Roles,
        anchor: Callable[[Array], Anchored],
        examples: Evaluations | None = None,
        others: OtherLikelihoods | None = None,
    ) -> None:
        self.layout, self._anchor, self.others = layout, anchor, others
        self.size, self.blocks = len(layout.parameters), layout.blocks
        self.to_theta = UnitNormals(layout.parameters)
        self._transports: list[_Transport] = []
        if examples:
            theta, at_anchor = examples.theta, anchor(examples.theta)
            self._polynomials = Polynomials(layout.parameters, layout.cosmology, theta)
            self._rest = SmoothLikelihood(self._polynomials, theta, examples.rest)
            self._transports = [
                _Transport(part, self._polynomials, theta, anchored, at_anchor.R, exact)
                for part, anchored, exact in zip(layout.parts, at_anchor.models, examples.models, strict=True)
            ]

    def chi2(self, x: Array, trust: Trust) -> Array:
        """`chi2_at` for rows of x and one trust, of shape (row,)."""
        return self.chi2_at(self.to_theta(x), [trust])[0]

    def chi2_at(self, theta: Array, trusts: Sequence[Trust]) -> Array:
        """-2 ln likelihood less a constant, of shape (trust, row of theta). Infinite where a row is ruled out."""
        shear_power, others_power = np.transpose(trusts)[..., None]
        with np.errstate(all="ignore"):
            chunks = np.array_split(theta, -(-len(theta) // _ROWS_AT_ONCE))
            shear, ksz = np.hstack([self._shear_and_ksz(rows) for rows in chunks])
            chi2 = shear_power * shear + ksz
            if self.others and others_power.any():
                chi2 -= 2 * others_power * self.others(theta)
        return np.where(np.isfinite(chi2), chi2, np.inf)

    def _shear_and_ksz(self, theta: Array) -> Array:
        parts, (models, R, allowed) = self.layout.parts, self._anchor(theta)
        if self._transports:
            powers = self._polynomials(theta)
            each = [
                one.chi2(powers, theta, model, R) for one, model in zip(self._transports, models, strict=True)
            ]
            rest = self._rest.of_powers(powers)
        else:
            each = [
                np.sum((model - part.data) ** 2, axis=1) for part, model in zip(parts, models, strict=True)
            ]
            rest = np.zeros(len(theta))
        is_shear = np.array([part.is_shear for part in parts])
        return np.array(
            [is_shear @ np.array(each), np.where(allowed, ~is_shear @ np.array(each) - 2 * rest, np.inf)]
        )
