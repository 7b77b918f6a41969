"""How the evidence Z of the data changes with cosmology.

The posterior is too curved for an estimate from its peak. So samples are carried over from one in a cosmology
nearby. To have one nearby, they are first carried along a lattice in sigma8 and the signal's amplitude, as far as a
chain needs it. Each node has its own seed, so Z depends on the cosmology alone and not on where the chain has been.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import CosmologyError
from cobaya_ksz.inference.problem import Problem
from cobaya_ksz.inference.sampler import Draws, Swarm
from cobaya_ksz.physics.cosmology import Cosmology

_LN_SIGMA8_STEP, _LN_AMPLITUDE_STEP = 0.06, 0.14
_PROBES = 24
_LAST_STEP_PARTICLES, _LAST_STEP_KEPT = 1000, 0.1
_NODES_KEPT = 200


def _residuals(problem: Problem, x: Array) -> Array:
    return np.concatenate(problem.residuals(problem.to_theta(x))[:2], axis=-1)


class _Node:
    """Samples of one problem's posterior, and its ln Z over the fiducial one."""

    def __init__(self, problem: Problem, x: Array, chi2: Array, ln_ratio: float) -> None:
        self.problem, self.x, self.chi2, self.ln_ratio = problem, x, chi2, ln_ratio
        self.probes = x[:: len(x) // _PROBES]
        self._residuals = _residuals(problem, self.probes).mean(axis=0)
        moved = np.array(
            [_residuals(problem, self.probes + step).mean(axis=0) for step in 1e-4 * np.eye(problem.size)]
        )
        slopes = (moved - self._residuals) / 1e-4
        self._response = -np.linalg.solve(np.eye(problem.size) + slopes @ slopes.T, slopes)

    def carry(self, problem: Problem, count: int, kept: float, seed: list[int]) -> tuple[Swarm, Array]:
        """Take samples to another problem. They are shifted first, as a linear model would shift them.

        The swarm's x plus the shift, which is returned too, are samples of that problem.
        """
        x, shift = (
            self.x[-count:],
            self._response @ (_residuals(problem, self.probes).mean(axis=0) - self._residuals),
        )
        # Against a wall, a shift would leave part of the new posterior without samples.
        if problem.has_walls:
            shift = np.zeros(problem.size)

        def shifted(x: Array) -> Array:
            return problem.chi2(x + shift) + (2 * x + shift) @ shift

        swarm = Swarm(
            x, self.chi2[-count:], self.problem.chi2, shifted, problem.blocks, np.random.default_rng(seed)
        )
        if not swarm.cross(kept):
            raise CosmologyError(
                "the kSZ data lie too far from any feedback there for their evidence to be found."
            )
        return swarm, shift


class Evidence:
    """`problem_in` gives the problem in a cosmology. `draws` are its samples in `fiducial`, and `z` the galaxies'."""

    def __init__(
        self, problem_in: Callable[[Cosmology], Problem], fiducial: Cosmology, draws: Draws, z: float
    ) -> None:
        self._problem_in, self._fiducial, self._z = problem_in, fiducial, z
        self._origin = _Node(problem_in(fiducial), draws.x, draws.chi2, 0.0)
        self._signal = self._mean_signal(self._origin.problem)
        self._nodes: dict[tuple[int, int], _Node] = {}

    def ln_ratio(self, problem: Problem, cosmology: Cosmology) -> float:
        """ln Z of the problem in this cosmology, minus ln Z in the fiducial one."""
        grown = [float(each.sigma(8.0) * each.growth(self._z)) for each in (cosmology, self._fiducial)]
        i = round(np.log(grown[0] / grown[1]) / _LN_SIGMA8_STEP)
        node = self._node(i, round(self._ln_amplitude(problem) / _LN_AMPLITUDE_STEP))
        return (
            node.ln_ratio
            + node.carry(problem, _LAST_STEP_PARTICLES, _LAST_STEP_KEPT, seed=[0])[0].ln_evidence_ratio
        )

    def _node(self, i: int, j: int) -> _Node:
        """sigma8 is i steps from the fiducial one, and the signal j steps."""
        if not (i or j):
            return self._origin
        if (i, j) not in self._nodes:
            steps = max(abs(i), abs(j))
            parent = self._node(round(i * (steps - 1) / steps), round(j * (steps - 1) / steps))
            power = self._fiducial.linear_power_Mpc3 * np.exp(2 * i * _LN_SIGMA8_STEP)
            problem = self._problem_in(replace(self._fiducial, linear_power_Mpc3=power))
            factor = np.exp(j * _LN_AMPLITUDE_STEP - self._ln_amplitude(problem))
            problem = replace(problem, projection=factor * problem.projection)
            swarm, shift = parent.carry(problem, len(parent.x), 0.3, seed=[i % 2**16, j % 2**16])
            swarm.mix()
            if len(self._nodes) >= _NODES_KEPT:
                del self._nodes[next(iter(self._nodes))]
            x = swarm.x + shift
            self._nodes[i, j] = _Node(problem, x, problem.chi2(x), parent.ln_ratio + swarm.ln_evidence_ratio)
        return self._nodes[i, j]

    def _mean_signal(self, problem: Problem) -> Array:
        return problem.residuals(problem.to_theta(self._origin.probes)).data.mean(axis=0) + problem.data

    def _ln_amplitude(self, problem: Problem) -> float:
        """Of the signal at fixed parameters, over the fiducial one."""
        return float(np.log(np.linalg.norm(self._mean_signal(problem)) / np.linalg.norm(self._signal)))
