"""The distribution of ln R(k, z) in one cosmology, as a smooth function of a few unit normals u.

At each node of the grid, ln R has its own quantile function, and so its own skewed tails. A copula ties the nodes'
normal scores together. u_1 is the score at one node, and so sets R's depth. Every other score has a mean and a scatter
that depend on u_1, since the shape of R is much tighter when feedback is weak. The other u are the modes of that
scatter. Leaving one out changes the correlations a little, but no node's own distribution.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr, ndtri

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.gas.ratio import GRID
from cobaya_ksz.physics.interpolation import spline_matrix

MOST_PARAMETERS = 10
# The normal scores of the stored quantiles, besides the median. They are close, since a tail may hold a second peak.
SCORES = 0.28 * np.r_[-10:0, 1:11]
# The nodes that matter most to lensing, with a flat index.
FOR_LENSING = np.outer(GRID.z <= 2, (GRID.k_h_per_Mpc > 0.29) & (GRID.k_h_per_Mpc < 10.1)).ravel()
IMPORTANCE = np.where(FOR_LENSING, 1.0, 0.25)
# The node of u_1, where shear measures R best.
DEPTH_NODE = int(np.hypot(GRID.z[:, None] - 0.5, GRID.k_h_per_Mpc - 1.5).argmin())
_STEP_CENTRES = np.array([-np.inf, -2.1, -0.7, 0.7, 2.1])  # the first step is a constant
_STEP_PENALTY, _SCATTER_ITERATIONS, _LEAST_SCATTER = 1e-3, 4, 0.005
_FINE_STEP = 0.07
_FINE = _FINE_STEP * np.arange(-64, 65)  # between these scores a quantile function is a straight line
_NORMAL = np.exp(-(_FINE**2) / 2) / np.exp(-(_FINE**2) / 2).sum()
_COARSE = _FINE[16:-16:8]
_COARSE_TO_FINE = spline_matrix(_FINE, _COARSE, degree=1, hold=False)
_LAST_PLACE = len(_FINE) / 2 - 1  # in the middle of the outermost segment
_VARIANCE_LOST = 0.01  # of the normal score, at every node that matters
_LEAST_DISTANCE = 1e-12  # of a quantile from the median, at a node where R is 1 for certain


def _steps(u_1: Array) -> Array:
    """Smooth steps in u_1, of shape (..., step) for the shape (..., 1). Their sums level off where samples end."""
    return np.tanh(u_1 - _STEP_CENTRES)


class Summary(NamedTuple):
    """What is kept of the samples of one cosmology."""

    mean: Array  # (node,), of ln R
    ln_distances: Array  # (node, score): ln of each quantile's distance from the median
    trend: Array  # (1 + step, node): a score's mean, as a slope in u_1 and the heights of `_steps`
    ln_scatter: Array  # (step, node): ln of a score's scatter around that, as heights too
    covariance: Array  # (node, node), of that scatter

    @staticmethod
    def of(R: Array) -> "Summary":
        """From samples of equal weight, of shape (sample, z, k) on `GRID`."""
        ln_R = np.ascontiguousarray(np.log(R.reshape(len(R), -1)).T)
        order, scores = np.argsort(ln_R), np.empty(ln_R.shape, np.float32)
        np.put_along_axis(scores, order, ndtri((np.arange(len(R)) + 0.5) / len(R))[None], axis=1)
        quantiles = np.take_along_axis(
            ln_R, order[:, (ndtr(np.append(SCORES, 0)) * len(R)).astype(int)], axis=1
        )
        distances = np.maximum(np.abs(quantiles[:, :-1] - quantiles[:, -1:]), _LEAST_DISTANCE)
        return Summary(ln_R.mean(axis=1), np.log(distances), *_given_depth(scores.T))

    def copula(self, modes: Array) -> "Copula":
        """The distribution whose u after the first are these `score_modes`, whitened."""
        shared = modes @ self.covariance
        variances, axes = np.linalg.eigh(shared @ modes.T)
        loadings = (axes / np.sqrt(np.maximum(variances, 1e-9))) @ axes.T @ shared
        return Copula(self.mean, self.ln_distances, self.trend, self.ln_scatter, loadings)


def _given_depth(scores: Array) -> tuple[Array, Array, Array]:
    """The last three parts of a `Summary`, from normal scores of shape (sample, node)."""
    u_1 = scores[:, [DEPTH_NODE]]
    steps, slopes = _steps(u_1).astype(np.float32), u_1.T @ scores / np.sum(u_1**2)
    penalty = _STEP_PENALTY * len(steps) * np.diag(np.isfinite(_STEP_CENTRES))
    to_heights = np.linalg.solve(steps.T @ steps + penalty, steps.T).astype(np.float32)
    heights = to_heights @ (scores - u_1 * slopes)
    residuals = scores - u_1 * slopes - steps @ heights
    # Each iteration is one of Fisher's scoring, for residuals whose mean size is exp(steps @ ln_scatter).
    sizes = np.hypot(residuals, _LEAST_SCATTER)
    ln_scatter = to_heights @ np.log(sizes)
    for _ in range(_SCATTER_ITERATIONS):
        ln_sizes = steps @ ln_scatter
        ln_scatter = to_heights @ (ln_sizes + sizes * np.exp(-ln_sizes) - 1)
    standardised = sizes * np.exp(-steps @ ln_scatter)
    spread = np.sqrt(np.mean(standardised**2, axis=0))
    ln_scatter[0] += np.log(spread)
    even = np.copysign(standardised, residuals) * (np.sqrt(np.mean(sizes**2, axis=0)) / spread)
    return np.vstack([slopes, heights]), ln_scatter, even.T @ even / len(even)


def score_modes(covariance: Array) -> Array:
    """The fewest principal components that hold nearly all the scatter where it matters. Shape (mode, node)."""
    variances, axes = np.linalg.eigh(covariance * np.outer(IMPORTANCE, IMPORTANCE))
    variances, axes = variances[::-1], axes.T[::-1]
    lost = (covariance.diagonal() - np.cumsum(variances[:, None] * axes**2, axis=0))[:, FOR_LENSING]
    count = min(1 + int(np.sum(lost.max(axis=1) > _VARIANCE_LOST)), MOST_PARAMETERS - 1)
    modes = (axes * IMPORTANCE)[:count]
    return modes * np.sign(modes[np.arange(count), np.abs(modes).argmax(axis=1)])[:, None]


def _quantile_functions(ln_distances: Array) -> Array:
    """Curves of zero mean on `_FINE`, of shape (node, score). They are monotonic splines with straight ends."""
    scores = np.sort(np.append(SCORES, 0))
    quantiles = np.sort(np.insert(np.sign(SCORES) * np.exp(ln_distances), 0, 0, axis=1))
    inside = _FINE.clip(scores[0], scores[-1])
    lower, upper = (quantiles[:, [2, -1]] - quantiles[:, [0, -3]]).T[..., None] / (scores[2] - scores[0])
    curves = PchipInterpolator(scores, quantiles, axis=1)(inside)
    curves += np.where(_FINE < 0, lower, upper) * (_FINE - inside)
    return curves - (curves @ _NORMAL)[:, None]


class _Lines(NamedTuple):
    """Each node's curve, as straight lines between the scores `_FINE`. A place is a score in steps of those."""

    intercepts: Array  # (node * segment,)
    slopes: Array
    starts: Array  # (node,): the index of the segment at the place 0

    @staticmethod
    def through(curves: Array) -> "_Lines":
        slopes = np.diff(curves)
        intercepts = curves[:, :-1] - slopes * _FINE[:-1] / _FINE_STEP
        return _Lines(intercepts.ravel(), slopes.ravel(), slopes.shape[1] * (np.arange(len(slopes)) + 0.5))

    def __call__(self, places: Array) -> Array:
        segment = (np.minimum(np.maximum(places, -_LAST_PLACE), _LAST_PLACE) + self.starts).astype(int)
        return self.intercepts.take(segment) + self.slopes.take(segment) * places


@dataclass(frozen=True, eq=False)
class Copula:
    """The first four parts are those of a `Summary`. `loadings`, of shape (mode, node), give the scatter's shapes."""

    mean: Array
    ln_distances: Array
    trend: Array
    ln_scatter: Array
    loadings: Array

    @property
    def size(self) -> int:
        """The number of unit normals u."""
        return 1 + len(self.loadings)

    def __call__(self, u: Array) -> Array:
        """ln R on `GRID`, of shape (..., z, k), for u of shape (..., `size`)."""
        slopes, heights, loadings = self._in_places
        steps = _steps(u[..., :1])
        places = u @ slopes + steps @ heights + np.exp(steps @ self.ln_scatter) * (u @ loadings)
        return self._lines(places).reshape(*u.shape[:-1], len(GRID.z), -1)

    @property
    def ln_mean_R(self) -> Array:
        """ln of the mean of R, of shape (z, k)."""
        return np.log(np.exp(self._curves) @ _NORMAL).reshape(len(GRID.z), -1)

    @cached_property
    def _in_places(self) -> tuple[Array, Array, Array]:
        """The trend's slopes and heights, and unit loadings. The slopes and the loadings have a row for each u."""
        slopes, loadings = np.zeros((2, self.size, len(self.mean)))
        slopes[0] = self.trend[0]
        loadings[1:] = self.loadings / (np.linalg.norm(self.loadings, axis=0) + 1e-30)
        return slopes / _FINE_STEP, self.trend[1:] / _FINE_STEP, loadings / _FINE_STEP

    @cached_property
    def _curves(self) -> Array:
        return self.mean[:, None] + _quantile_functions(self.ln_distances)

    @cached_property
    def _lines(self) -> _Lines:
        """From what the u give to ln R. That is not quite normal, so its own distribution is summed over u_1 first."""
        u_1 = _FINE[::2, None]
        centre, scatter = (
            u_1 * self.trend[0] + _steps(u_1) @ self.trend[1:],
            np.exp(_steps(u_1) @ self.ln_scatter),
        )
        blurred = np.hypot(scatter, _FINE_STEP)  # which smooths over the steps of the sum
        shares = _NORMAL[::2] @ ndtr((_COARSE[:, None, None] - centre) / blurred) / _NORMAL[::2].sum()
        scores = _COARSE_TO_FINE @ ndtri(shares.clip(1e-9, 1 - 1e-9))
        return _Lines.through(_Lines.through(self._curves)(scores / _FINE_STEP).T)
