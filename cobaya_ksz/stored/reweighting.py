"""Samples of the posterior in many cosmologies, and its evidence there, from fits in a few of them.

The few are the anchors. Their samples form one pool, which is weighted for each cosmology as in the multistate Bennett
acceptance ratio (Shirts and Chodera 2008). Two things make the pool reach far. The anchors are fitted with wider
errors, which also lets their samples reach the tails. And in each cosmology the samples are counted from its own peak.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from cobaya_ksz.arrays import Array
from cobaya_ksz.inference.diagnostics import leverage
from cobaya_ksz.inference.prediction import Prediction
from cobaya_ksz.inference.problem import Problem
from cobaya_ksz.inference.sampler import sample

_ANCHOR_SAMPLES, _ITERATIONS, _CLIPPED = 3000, 50, 10
_SHARE_KEPT, _WIDEST = 0.25, 1.8


def anchor_widening(fiducial: Prediction) -> float:
    """The factor on an anchor's errors. Weighted back to the true errors, a quarter of its samples should count."""
    directions = max(float(leverage(fiducial.peak)[: len(fiducial.problem.noise.used)].sum()), 1.0)
    # For a normal posterior that share is [beta (2 - beta)]^(directions / 2), with beta = 1 / factor^2.
    beta = 1 - np.sqrt(1 - _SHARE_KEPT ** (2 / directions))
    return min(float(beta**-0.5), _WIDEST)


@dataclass(frozen=True, eq=False)
class Anchor:
    """The index of its cosmology, its samples less the peak there, and their ln Z if the sampler finds it."""

    index: int
    offsets: Array  # (row, parameter), in unit normals
    ln_evidence: float | None


def fit_anchor(index: int, widened: Problem, peak: Array, rng: np.random.Generator) -> Anchor | None:
    """Sample a problem whose errors have been widened. None if that does not converge."""
    draws = sample(widened, _ANCHOR_SAMPLES, rng)
    return Anchor(index, draws.x - peak, draws.ln_evidence) if draws.converged else None


def ln_densities(problem: Problem, x: Array, widening: float) -> Array:
    """ln of prior times likelihood at rows of x, with the true errors and then with an anchor's. Shape (2, row)."""
    terms = problem.chi2_terms(x)
    rest = terms.galaxy_chi2 + np.vecdot(x, x)
    return -np.array([terms.chi2 + rest, terms.chi2 / widening**2 + rest], np.float32) / 2


def clipped(weights: Array) -> Array:
    """These weights, or their logarithms, with the few largest made equal (Koblents and Miguez 2015).

    One stray sample could otherwise make a whole tail.
    """
    return np.minimum(weights, np.partition(weights, -_CLIPPED)[-_CLIPPED])


class Pool:
    """The samples of all anchors so far, with their weights in each of `count` cosmologies."""

    def __init__(self, count: int) -> None:
        self.anchors: list[Anchor] = []
        self.ln_evidences, self.effective_samples = np.zeros(count), np.zeros(count)
        self._densities = np.empty((count, 2, 0), np.float32)
        self._ln_anchor_evidences = np.empty(0)

    def add(self, anchors: Sequence[Anchor], densities: Sequence[Array]) -> None:
        """`densities` are each cosmology's `ln_densities` at the samples of these anchors, end to end."""
        self.anchors += anchors
        self._densities = np.concatenate([self._densities, densities], axis=2)
        widened = self._densities[[each.index for each in self.anchors], 1].astype(float)
        new = [
            self.ln_evidences[each.index] if each.ln_evidence is None else each.ln_evidence
            for each in anchors
        ]
        # The iteration ties together the evidences of anchors that overlap, and leaves the others as they start.
        ln_evidences = np.append(self._ln_anchor_evidences, new)
        for _ in range(_ITERATIONS):
            self._ln_pool = logsumexp(widened - ln_evidences[:, None], axis=0) + np.log(_ANCHOR_SAMPLES)
            ln_evidences = logsumexp(widened - self._ln_pool, axis=1)
        self._ln_anchor_evidences = ln_evidences
        self._offsets = np.concatenate([each.offsets for each in self.anchors])
        self._distinct, self._copy_of = np.unique(
            self._offsets, return_index=True, return_inverse=True, axis=0
        )[1:]
        for index, densities_here in enumerate(self._densities):
            self.ln_evidences[index] = logsumexp(densities_here[0] - self._ln_pool)
            self.effective_samples[index] = np.nan_to_num(1 / np.sum(self._weights(index) ** 2))

    def offsets(self, index: int, count: int) -> Array:
        """So many samples of equal weight for one cosmology, less its peak, by systematic resampling."""
        ends = np.cumsum(clipped(self._weights(index)))
        return self._offsets[
            self._distinct[np.searchsorted(ends, ends[-1] * (np.arange(count) + 0.5) / count)]
        ]

    def _weights(self, index: int) -> Array:
        """Of the distinct samples. A particle that got stuck has many copies, which are worth only one sample."""
        return np.bincount(
            self._copy_of, np.exp(self._densities[index, 0] - self._ln_pool - self.ln_evidences[index])
        )
