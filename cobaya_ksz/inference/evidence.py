"""How the evidence Z of the data changes with cosmology.

The posterior is too curved for an estimate from its peak, so samples are reweighted from a cosmology nearby. To have
one nearby, samples are carried along a lattice in sigma8 and each probe's amplitude, as far as a chain needs it. Each
node has its own seed, so Z depends on the cosmology alone, and not on where the chain has been.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import CosmologyError
from cobaya_ksz.fitting import linearised
from cobaya_ksz.inference.problem import Problem
from cobaya_ksz.inference.sampler import Draws
from cobaya_ksz.inference.smc import SAMPLE_AUTOCORRELATION, SMC, STAGE_AUTOCORRELATION
from cobaya_ksz.physics.cosmology import Cosmology

_WIDEST_SIGMA8_STEP, _WIDEST_AMPLITUDE_STEP = 0.09, 0.2  # in their logarithms
_FEW_SAMPLES, _LAST_STEP_PARTICLES = 24, 1200
_HALF_STEP_KEPT = 0.35  # the share of effective particles that must be left half a step from a node
_NODES_KEPT = 300
_UNCONVERGED = "the samples for the evidence did not converge: the kSZ data lie far from any feedback there."


class _Schedule(NamedTuple):
    """A tempering schedule: the share of effective particles that a stage keeps, and their autocorrelation after it."""

    kept: float
    autocorrelation: float


# Towards a node, and from there towards a cosmology. With too few moves the particles lag behind the posterior,
# and Z comes out too low. Precise data have more nodes, and also feel the spectrum's shape, which no node follows.
# Particles under constraints cannot be shifted.
_USUAL_SCHEDULES = _Schedule(0.2, STAGE_AUTOCORRELATION), _Schedule(0.04, STAGE_AUTOCORRELATION)
_PRECISE_SCHEDULES = _Schedule(0.5, SAMPLE_AUTOCORRELATION), _Schedule(0.3, SAMPLE_AUTOCORRELATION)
_CONSTRAINED_SCHEDULES = _Schedule(0.85, 0.1), _Schedule(0.7, 0.1)


def _mean_residuals(problem: Problem, x: Array) -> Array:
    return problem.all_residuals(x).mean(axis=0)


class _Node:
    """Samples of one problem's posterior, and its ln Z over the fiducial one."""

    def __init__(self, problem: Problem, x: Array, ln_ratio: float) -> None:
        self.problem, self.x, self.ln_ratio = problem, x, ln_ratio
        self.few_samples, self._chi2 = x[:: len(x) // _FEW_SAMPLES], problem.chi2(x)
        self._residuals, slopes = linearised(
            lambda shifts: np.array([_mean_residuals(problem, self.few_samples + each) for each in shifts]),
            np.zeros(problem.size),
        )
        self._shift_per_residual = -np.linalg.solve(np.eye(problem.size) + slopes.T @ slopes, slopes.T)
        if problem.is_constrained:  # a shift would leave part of the new posterior without samples
            self._shift_per_residual[:] = 0

    def towards(self, problem: Problem, count: int, seed: list[int]) -> tuple[SMC, Array]:
        """Particles bound for another problem, and the shift that a linear model would give its samples.

        They work in x less that shift, where they have less far to go.
        """
        shift = self._shift_per_residual @ (_mean_residuals(problem, self.few_samples) - self._residuals)

        def shifted(x: Array) -> Array:
            return problem.chi2(x + shift) + (2 * x + shift) @ shift

        rng = np.random.default_rng(seed)
        return SMC(
            self.x[-count:], self._chi2[-count:], self.problem.chi2, shifted, problem.blocks, rng
        ), shift


class Evidence:
    """`problem_in` gives the problem in a cosmology, and `draws` are its samples in `fiducial`.

    `z` is the galaxies' redshift, and `probes` has the rows of each probe's data.
    """

    def __init__(
        self,
        problem_in: Callable[[Cosmology], Problem],
        fiducial: Cosmology,
        draws: Draws,
        z: float,
        probes: list[Array],
    ) -> None:
        self._problem_in, self._fiducial, self._z, self._probes = problem_in, fiducial, z, probes
        self._origin = _Node(problem_in(fiducial), draws.x, 0.0)
        self._ln_fiducial = self._ln_amplitudes(self._origin.problem)
        widest = np.diag([_WIDEST_SIGMA8_STEP, *[_WIDEST_AMPLITUDE_STEP] * len(probes)])
        self._steps = np.array([self._step(axis) for axis in widest]).sum(axis=0)
        schedules = _PRECISE_SCHEDULES if (self._steps < widest.diagonal()).any() else _USUAL_SCHEDULES
        self._node_schedule, self._last_schedule = (
            _CONSTRAINED_SCHEDULES if self._origin.problem.is_constrained else schedules
        )
        self._nodes: dict[tuple[int, ...], _Node | None] = {}  # None where the samples did not converge

    def ln_ratio(self, problem: Problem, cosmology: Cosmology) -> float:
        """ln Z of the problem in this cosmology, minus ln Z in the fiducial one.

        Raises `CosmologyError` if the samples did not converge on their way there.
        """
        grown = [float(each.sigma(8.0) * each.growth(self._z)) for each in (cosmology, self._fiducial)]
        place = np.r_[np.log(grown[0] / grown[1]), self._ln_amplitudes(problem) - self._ln_fiducial]
        node = self._node(tuple(np.rint(place / self._steps).astype(int).tolist()))
        smc = node.towards(problem, _LAST_STEP_PARTICLES, [0])[0]
        if not smc.cross(*self._last_schedule):
            raise CosmologyError(_UNCONVERGED)
        return node.ln_ratio + smc.ln_evidence_ratio

    def _step(self, step: Array) -> Array:
        """Shorten a step of the lattice until reweighting alone bridges half of it. Precise data need short steps."""
        for _ in range(5):
            if (
                self._origin.towards(self._problem_at(step / 2), _LAST_STEP_PARTICLES, [0])[0].kept()
                > _HALF_STEP_KEPT
            ):
                break
            step = 0.7 * step
        return step

    def _node(self, place: tuple[int, ...]) -> _Node:
        if not any(place):
            return self._origin
        if place not in self._nodes:
            inwards = 1 - 1 / max(map(abs, place))
            parent = self._node(tuple(round(each * inwards) for each in place))
            problem = self._problem_at(self._steps * place)
            smc, shift = parent.towards(problem, len(parent.x), [each % 2**16 for each in place])
            converged = smc.cross(*self._node_schedule) and smc.settle(self._node_schedule.autocorrelation)
            ln_ratio = parent.ln_ratio + smc.ln_evidence_ratio
            if len(self._nodes) >= _NODES_KEPT:
                del self._nodes[next(iter(self._nodes))]
            self._nodes[place] = _Node(problem, smc.x + shift, ln_ratio) if converged else None
        if (node := self._nodes[place]) is None:
            raise CosmologyError(_UNCONVERGED)
        return node

    def _problem_at(self, place: Array) -> Problem:
        """`place` has ln sigma8 and each probe's ln amplitude, over their fiducial values."""
        power = self._fiducial.linear_power_Mpc3 * np.exp(2 * place[0])
        problem = self._problem_in(replace(self._fiducial, linear_power_Mpc3=power))
        scale, missing = problem.scale.copy(), place[1:] + self._ln_fiducial - self._ln_amplitudes(problem)
        for rows, ln_factor in zip(self._probes, missing, strict=True):
            scale[rows] *= np.exp(ln_factor)
        return replace(problem, scale=scale)

    def _ln_amplitudes(self, problem: Problem) -> Array:
        """ln of each probe's signal-to-noise, at fixed parameters."""
        signal = problem.signal(problem.to_theta(self._origin.few_samples)).mean(axis=0)
        return np.log([np.linalg.norm(signal[rows] @ problem.noise.whiten[rows]) for rows in self._probes])
