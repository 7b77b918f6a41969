"""Posterior samples for a prior of unit normals, by sequential Monte Carlo with every particle moved at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp

from cobaya_ksz.arrays import Array
from cobaya_ksz.inference.problem import Problem

_PARTICLES = 1000
_MAX_MOVES = 3000
# How far particles must forget where they were: between two temperatures, and between two of their samples.
_ANNEALING_MEMORY, _SAMPLE_MEMORY = 0.65, 0.4


@dataclass(frozen=True, eq=False)
class Draws:
    """Rows of x of equal weight. `chi2` is the data's and the galaxies' together."""

    x: Array
    chi2: Array
    ln_evidence: float
    effective_samples: float  # of the slowest parameter
    r_minus_1: float
    converged: bool


class _Swarm:
    """Particles that sample prior x exp(-beta chi2 / 2)."""

    def __init__(self, chi2_of: Callable[[Array], Array], x: Array, rng: np.random.Generator) -> None:
        self._chi2_of, self._rng, self._step = chi2_of, rng, 0.7
        self.x, self.chi2, self.beta, self.ln_evidence = x, chi2_of(x), 0.0, 0.0
        self.moves = 0

    def cool(self) -> None:
        """Raise beta as far as halves the effective number of particles, and resample them."""
        count, excess, remaining = len(self.x), (self.chi2 - self.chi2.min()) / 2, 1 - self.beta

        def surplus(rise: float) -> float:
            return 2 * logsumexp(-rise * excess) - logsumexp(-2 * rise * excess) - np.log(count / 2)

        rise = remaining if surplus(remaining) >= 0 else brentq(surplus, 0, remaining, xtol=1e-30, rtol=1e-3)
        self.beta = 1.0 if rise == remaining else self.beta + rise
        total = logsumexp(-rise * self.chi2 / 2)
        self.ln_evidence += float(total - np.log(count))
        cumulative = np.cumsum(np.exp(-rise * self.chi2 / 2 - total))
        chosen = np.searchsorted(cumulative, (np.arange(count) + self._rng.random()) / count).clip(
            max=count - 1
        )
        self.x, self.chi2 = self.x[chosen], self.chi2[chosen]

    def mix(self, goal: float, seen: Array | None = None) -> float:
        """Move until no parameter, nor chi2, has a correlation over `goal` with its start. Returns the largest.

        The Metropolis moves leave invariant a Gaussian fitted to `seen`, by default the particles themselves.
        """
        centre, axes, widths = _gaussian(self.x if seen is None else seen)
        factor, unit = (axes * widths).T, (self.x - centre) @ axes / widths

        def level(unit: Array, x: Array, chi2: Array) -> Array:
            return (np.vecdot(unit, unit) - np.vecdot(x, x) - self.beta * chi2) / 2

        def standardised() -> Array:
            columns = np.column_stack([self.x, self.chi2])
            return (columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-300)

        self.x, self.chi2 = self.x.copy(), self.chi2.copy()
        start, now = standardised(), level(unit, self.x, self.chi2)
        for move in range(_MAX_MOVES):
            # Short steps free the particles in narrow places, and long ones serve the rest.
            step = np.minimum(self._step * np.exp(0.5 * self._rng.standard_normal((len(unit), 1))), 1)
            trial = np.sqrt(1 - step**2) * unit + step * self._rng.standard_normal(unit.shape)
            x = centre + trial @ factor
            chi2 = self._chi2_of(x)
            then = level(trial, x, chi2)
            accept = np.log(self._rng.random(len(x))) < then - now
            unit[accept], self.x[accept], self.chi2[accept], now[accept] = (
                trial[accept],
                x[accept],
                chi2[accept],
                then[accept],
            )
            self._step, self.moves = min(2.0, self._step * np.exp(accept.mean() - 0.3)), self.moves + 1
            if move % 2 and (memory := float((start * standardised()).mean(axis=0).max())) < goal:
                break
        return memory


def _gaussian(x: Array) -> tuple[Array, Array, Array]:
    """The mean, axes and widths of the rows. A width that chance could have made of the prior's is the prior's."""
    variance, axes = np.linalg.eigh(np.atleast_2d(np.cov(x.T)))
    widths = np.sqrt(np.maximum(variance, 1e-16))
    return x.mean(axis=0), axes, np.where(np.abs(widths - 1) < np.sqrt(2 * x.shape[1] / len(x)), 1, widths)


def _r_minus_1(x: Array) -> float:
    """Gelman and Rubin's statistic between the first and the second half of the rows, for the worst parameter."""
    first, second = np.array_split(x, 2)
    return float(
        np.max((first.mean(axis=0) - second.mean(axis=0)) ** 2 / (first.var(axis=0) + second.var(axis=0)))
    )


def sample(problem: Problem, count: int, rng: np.random.Generator) -> Draws:
    """Start from the prior, switch the likelihood on in steps, then let each particle run as a Markov chain."""
    particles = max(min(count, _PARTICLES), 8 * problem.size)
    swarm = _Swarm(problem.chi2, problem.draw_prior(particles, rng), rng)
    worst = 0.0
    while swarm.beta < 1 and worst < _ANNEALING_MEMORY:
        swarm.cool()
        worst = swarm.mix(_ANNEALING_MEMORY)
    x, chi2, first = np.empty((count, problem.size)), np.empty(count), swarm.x
    for start in range(0, count, particles):
        memory = swarm.mix(_SAMPLE_MEMORY, np.concatenate([first, x[max(0, start - 4 * particles) : start]]))
        x[start : start + particles], chi2[start : start + particles] = (
            swarm.x[: count - start],
            swarm.chi2[: count - start],
        )
    effective = max(min(count, particles), count * (1 - memory) / (1 + memory))
    r_minus_1 = _r_minus_1(x)
    return Draws(
        x, chi2, swarm.ln_evidence, effective, r_minus_1, swarm.beta == 1 and memory < _SAMPLE_MEMORY
    )
