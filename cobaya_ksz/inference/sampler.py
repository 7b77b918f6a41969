"""Independent posterior samples by sequential Monte Carlo, with every particle moved at once."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp

from cobaya_ksz.arrays import Array
from cobaya_ksz.inference.data_model import DataModel

_MAX_MOVES = 600
FINAL_MEMORY = 0.15


@dataclass(frozen=True, eq=False)
class Draws:
    """`memory` is the largest correlation, over parameters and chi2, with the last resampling."""

    x: Array
    chi2: Array
    ln_evidence: float
    memory: float
    r_minus_1: float

    @property
    def converged(self) -> bool:
        return self.memory <= FINAL_MEMORY + 3 / np.sqrt(len(self.x))

    @property
    def effective_samples(self) -> float:
        """Particles that descend from one ancestor are correlated by the square of `memory`."""
        return len(self.x) / (1 + 2 * self.memory**2)


def _next_step(chi2: Array, remaining: float) -> float:
    """The rise in the likelihood's exponent that halves the effective number of particles."""

    def excess(step: float) -> float:
        return 2 * logsumexp(-step * chi2 / 2) - logsumexp(-step * chi2) - np.log(len(chi2) / 2)

    return remaining if excess(remaining) >= 0 else brentq(excess, 0, remaining, xtol=1e-30, rtol=1e-3)


def _mix(
    data_model: DataModel, x: Array, chi2: Array, beta: float, goal: float, rng: np.random.Generator
) -> tuple[Array, Array, float]:
    """Metropolis moves that leave the particles' own Gaussian invariant, until they forget their start."""
    centre, factor = x.mean(axis=0), np.linalg.cholesky(np.atleast_2d(np.cov(x.T))).T
    unit = (x - centre) @ np.linalg.inv(factor)

    def excess(unit: Array, chi2: Array) -> Array:
        return data_model.log_prior(centre + unit @ factor) - beta * chi2 / 2 + np.vecdot(unit, unit) / 2

    def standardised(unit: Array, chi2: Array) -> Array:
        columns = np.column_stack([unit, chi2])
        return (columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-300)

    start, level, step = standardised(unit, chi2), excess(unit, chi2), 0.9
    for move in range(_MAX_MOVES):
        trial = np.sqrt(1 - step**2) * unit + step * rng.standard_normal(unit.shape)
        trial_chi2 = data_model.chi2(centre + trial @ factor)
        trial_level = excess(trial, trial_chi2)
        accept = np.log(rng.random(len(x))) < trial_level - level
        unit[accept], chi2[accept], level[accept] = trial[accept], trial_chi2[accept], trial_level[accept]
        step = min(1.0, step * np.exp(accept.mean() - 0.35))
        memory = float((start * standardised(unit, chi2)).mean(axis=0).max())
        if move > 0 and memory < goal:
            break
    return centre + unit @ factor, chi2, memory


def _r_minus_1(first: Array, second: Array) -> float:
    """Gelman and Rubin's statistic for two sets of particles, along the worst direction."""
    shift = first.mean(axis=0) - second.mean(axis=0)
    return float(shift @ np.linalg.solve(np.atleast_2d(np.cov(first.T) + np.cov(second.T)) / 2, shift) / 2)


def sample(data_model: DataModel, count: int, rng: np.random.Generator) -> Draws:
    """Start from the prior and switch the likelihood on in steps."""
    x = data_model.draw_prior(count, rng)
    chi2, beta, ln_evidence = data_model.chi2(x), 0.0, 0.0
    while beta < 1:
        step = _next_step(chi2 - chi2.min(), 1 - beta)
        beta = 1.0 if step == 1 - beta else beta + step
        total = logsumexp(-step * chi2 / 2)
        ln_evidence += total - np.log(count)
        cumulative = np.cumsum(np.exp(-step * chi2 / 2 - total))
        chosen = np.searchsorted(cumulative, (np.arange(count) + rng.random()) / count).clip(max=count - 1)
        x, chi2, _ = _mix(data_model, x[chosen], chi2[chosen], beta, 0.45, rng)
    final, chi2, memory = _mix(data_model, x, chi2, 1.0, FINAL_MEMORY + 1 / np.sqrt(count), rng)
    order = rng.permutation(count)
    return Draws(final[order], chi2[order], float(ln_evidence), memory, _r_minus_1(x, final))
