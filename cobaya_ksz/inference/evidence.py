"""How the evidence Z of the data changes with cosmology.

The posterior is too curved for an estimate from its peak, so samples are reweighted from a cosmology nearby. To have
one nearby, samples are carried along a lattice in sigma8 and the signal's amplitude, as far as a chain needs it. Each
node has its own seed, so Z depends on the cosmology alone, and not on where the chain has been.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import CosmologyError
from cobaya_ksz.inference.problem import Problem
from cobaya_ksz.inference.sampler import STAGE_MEMORY, Draws, Swarm
from cobaya_ksz.physics.cosmology import Cosmology

_WIDEST_STEPS = (0.09, 0.2)  # in ln sigma8 and ln amplitude
_PROBES, _LAST_STEP_PARTICLES = 24, 1200
# The share of effective particles that must be left: half a step from a node; and in a stage towards a node, or towards
# a cosmology, before moves are called in.
_HALF_STEP_KEPT, _NODE_KEPT, _LAST_STEP_KEPT = 0.35, 0.2, 0.04
_NODES_KEPT = 300


def _mean_residuals(problem: Problem, x: Array) -> Array:
    return problem.all_residuals(x).mean(axis=0)


class _Node:
    """Samples of one problem's posterior, and its ln Z over the fiducial one."""

    def __init__(self, problem: Problem, x: Array, ln_ratio: float) -> None:
        self.problem, self.x, self.ln_ratio = problem, x, ln_ratio
        self.probes, self._chi2 = x[:: len(x) // _PROBES], problem.chi2(x)
        self._residuals = _mean_residuals(problem, self.probes)
        moved = np.array(
            [_mean_residuals(problem, self.probes + step) for step in 1e-4 * np.eye(problem.size)]
        )
        slopes = (moved - self._residuals) / 1e-4
        self._response = -np.linalg.solve(np.eye(problem.size) + slopes @ slopes.T, slopes)
        if problem.has_walls:  # a shift would leave part of the new posterior without samples
            self._response[:] = 0

    def towards(self, problem: Problem, count: int, seed: list[int]) -> tuple[Swarm, Array]:
        """A swarm bound for another problem, and the shift that a linear model would give its samples.

        The swarm works in x less that shift, where it has less far to go.
        """
        shift = self._response @ (_mean_residuals(problem, self.probes) - self._residuals)

        def shifted(x: Array) -> Array:
            return problem.chi2(x + shift) + (2 * x + shift) @ shift

        rng = np.random.default_rng(seed)
        return Swarm(
            self.x[-count:], self._chi2[-count:], self.problem.chi2, shifted, problem.blocks, rng
        ), shift


def _cross(swarm: Swarm, kept: float) -> float:
    if not swarm.cross(kept):
        raise CosmologyError(
            "the kSZ data lie too far from any feedback there for their evidence to be found."
        )
    return swarm.ln_evidence_ratio


class Evidence:
    """`problem_in` gives the problem in a cosmology. `draws` are its samples in `fiducial`, and `z` the galaxies'."""

    def __init__(
        self, problem_in: Callable[[Cosmology], Problem], fiducial: Cosmology, draws: Draws, z: float
    ) -> None:
        self._problem_in, self._fiducial, self._z = problem_in, fiducial, z
        self._origin = _Node(problem_in(fiducial), draws.x, 0.0)
        self._signal = self._mean_signal(self._origin.problem)
        self._steps = np.array([self._step(axis) for axis in np.diag(_WIDEST_STEPS)]).sum(axis=0)
        self._nodes: dict[tuple[int, int], _Node] = {}

    def ln_ratio(self, problem: Problem, cosmology: Cosmology) -> float:
        """ln Z of the problem in this cosmology, minus ln Z in the fiducial one."""
        grown = [float(each.sigma(8.0) * each.growth(self._z)) for each in (cosmology, self._fiducial)]
        i, j = (
            np.rint([np.log(grown[0] / grown[1]), self._ln_amplitude(problem)] / self._steps)
            .astype(int)
            .tolist()
        )
        node = self._node(i, j)
        return node.ln_ratio + _cross(node.towards(problem, _LAST_STEP_PARTICLES, [0])[0], _LAST_STEP_KEPT)

    def _step(self, step: Array) -> Array:
        """Shortened until plain reweighting reaches half of it, as precise data need."""
        for _ in range(5):
            if (
                self._origin.towards(self._problem_at(*step / 2), _LAST_STEP_PARTICLES, [0])[0].kept()
                > _HALF_STEP_KEPT
            ):
                break
            step = 0.7 * step
        return step

    def _node(self, i: int, j: int) -> _Node:
        if not (i or j):
            return self._origin
        if (i, j) not in self._nodes:
            inwards = 1 - 1 / max(abs(i), abs(j))
            parent, problem = (
                self._node(round(i * inwards), round(j * inwards)),
                self._problem_at(*self._steps * (i, j)),
            )
            swarm, shift = parent.towards(problem, len(parent.x), [i % 2**16, j % 2**16])
            ln_ratio = parent.ln_ratio + _cross(swarm, _NODE_KEPT)
            swarm.mix(STAGE_MEMORY)
            if len(self._nodes) >= _NODES_KEPT:
                del self._nodes[next(iter(self._nodes))]
            self._nodes[i, j] = _Node(problem, swarm.x + shift, ln_ratio)
        return self._nodes[i, j]

    def _problem_at(self, ln_sigma8: float, ln_amplitude: float) -> Problem:
        """Both are over their fiducial values."""
        power = self._fiducial.linear_power_Mpc3 * np.exp(2 * ln_sigma8)
        problem = self._problem_in(replace(self._fiducial, linear_power_Mpc3=power))
        return replace(
            problem, projection=problem.projection * np.exp(ln_amplitude - self._ln_amplitude(problem))
        )

    def _mean_signal(self, problem: Problem) -> Array:
        return _mean_residuals(problem, self._origin.probes)[: len(problem.data)] + problem.data

    def _ln_amplitude(self, problem: Problem) -> float:
        """Of the signal at fixed parameters, over the fiducial one."""
        return float(np.log(np.linalg.norm(self._mean_signal(problem)) / np.linalg.norm(self._signal)))
