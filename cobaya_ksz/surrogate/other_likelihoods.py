"""The surrogate's guess at the likelihoods and priors that a user adds, whose shapes may be anything."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial import KDTree

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.interface import Parameter
from cobaya_ksz.surrogate.polynomials import Polynomials, SmoothLikelihood, depth_weights

# In ln likelihood: how far a guess may rise above the best example, how far below it errors stop mattering, the rms
# error up to which one polynomial is good enough, and how low a point that is ruled out is taken to be.
_HEADROOM, _RELEVANT_DEPTH, _SMOOTH_ERROR, _RULED_OUT = 1.0, 8.0, 0.2, 60.0
_HELD_OUT_EVERY, _WITNESSES = 4, 3


class _Neighbours:
    """Finds the examples nearest to a point, in some columns of theta, each in units of its scatter."""

    def __init__(self, columns: Array, theta: Array) -> None:
        self._columns, self._scale = columns, theta[:, columns].std(axis=0) + 1e-300
        self.places, self.rows = np.unique(self.place(theta), axis=0, return_index=True)
        self._tree = KDTree(self.places)

    def place(self, theta: Array) -> Array:
        return theta[:, self._columns] / self._scale

    def nearest(self, places: Array, count: int) -> Array:
        """Indices into `places`, of shape (point, neighbour), the nearest first."""
        return self._tree.query(places, range(1, 1 + min(count, len(self.places))))[1]


def _quadratic_terms(steps: Array) -> Array:
    first, second = np.triu_indices(steps.shape[-1])
    return np.concatenate([steps, steps[..., first] * steps[..., second]], axis=-1)


class _LocalLikelihood:
    """A parabola through each example, fitted to its neighbours. A point takes that of the nearest example.

    It follows any number of peaks, and tails of any kind, given examples there.
    """

    def __init__(self, columns: Array, theta: Array, values: Array) -> None:
        self._examples = examples = _Neighbours(columns, theta)
        self._values = values[examples.rows]
        near = examples.nearest(examples.places, len(columns) * (len(columns) + 3) + 3)
        steps, around = examples.places[near] - examples.places[:, None], self._values[near]
        distances = np.linalg.norm(steps, axis=-1)
        self._reach = distances[:, -1:] + 1e-300
        weights = depth_weights(np.abs(around - self._values[:, None])) / (0.3 + distances / self._reach)
        terms = weights[..., None] * _quadratic_terms(steps / self._reach[..., None])
        rises = weights * (around - self._values[:, None])
        self._coefficients = np.vecdot(np.linalg.pinv(terms, rcond=1e-6), rises[:, None])

    def __call__(self, theta: Array) -> Array:
        places = self._examples.place(theta)
        own = self._examples.nearest(places, 1)[:, 0]
        terms = _quadratic_terms((places - self._examples.places[own]) / self._reach[own])
        return self._values[own] + np.vecdot(terms, self._coefficients[own])


def _is_smooth(parameters: Sequence[Parameter], columns: Array, theta: Array, values: Array) -> bool:
    """Whether one polynomial predicts examples that it has not seen well, or at least better than parabolas do."""
    rows = np.sort(_Neighbours(columns, theta).rows)
    held_out, kept = rows[::_HELD_OUT_EVERY], np.delete(rows, slice(None, None, _HELD_OUT_EVERY))
    if len(kept) < 2:
        return True
    smooth = SmoothLikelihood(Polynomials(parameters, columns, theta[kept]), theta[kept], values[kept])
    local = _LocalLikelihood(columns, theta[kept], values[kept])
    weights = depth_weights(values.max() - values[held_out])
    errors = [np.abs(weights * (fit(theta[held_out]) - values[held_out])) for fit in (smooth, local)]
    return bool(np.sqrt(np.mean(errors[0] ** 2)) < _SMOOTH_ERROR or errors[0].mean() < errors[1].mean())


class OtherLikelihoods:
    """The sum of their ln L, for rows of theta. `columns` has those of theta on which each depends.

    The examples' `values` have the shape (row of theta, likelihood), and are -inf where a point is ruled out.
    `rough_columns` are those in which the result may have several peaks, or jumps.
    """

    def __init__(
        self, parameters: Sequence[Parameter], columns: Sequence[Array], theta: Array, values: Array
    ) -> None:
        allowed, every = np.isfinite(values).all(axis=1), np.unique(np.concatenate(columns))
        self._edges = None if allowed.all() else _Neighbours(every, theta)
        self._allowed, self._best = np.asarray(allowed), values[allowed].max(axis=0)
        self._fits: list[Callable[[Array], Array]] = []
        rough, theta = set(every if self._edges else ()), theta[allowed]
        for own, exact in zip(columns, values[allowed].T, strict=True):
            if _is_smooth(parameters, own, theta, exact):
                self._fits.append(SmoothLikelihood(Polynomials(parameters, own, theta), theta, exact))
            else:
                self._fits.append(_LocalLikelihood(own, theta, exact))
                rough.update(own)
        self.rough_columns = np.array(sorted(rough), int)

    def __call__(self, theta: Array) -> Array:
        total = np.minimum(
            [fit(theta) - best for fit, best in zip(self._fits, self._best, strict=True)], _HEADROOM
        ).sum(axis=0)
        if self._edges:
            # In doubt a point counts as allowed: that wastes a proposal, where the opposite would miss some posterior.
            near = self._edges.rows[self._edges.nearest(self._edges.place(theta), _WITNESSES)]
            total -= _RULED_OUT * ~self._allowed[near].any(axis=1)
        return total

    def predicts(self, theta: Array, values: Array) -> bool:
        """Whether it is seldom wrong about new examples where the likelihood is high, and never much too low there."""
        exact = np.sum(values - self._best, axis=1)
        if not (allowed := np.isfinite(exact)).any():
            return False
        floor = np.quantile(exact[allowed], 0.75) - _RELEVANT_DEPTH
        missing = np.maximum(exact[allowed], floor) - np.maximum(self(theta[allowed]), floor)
        return bool(np.mean(np.abs(missing) > 1) < 0.15 and missing.max() < 3)
