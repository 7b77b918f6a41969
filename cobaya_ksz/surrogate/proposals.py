"""Groups of points that share their slowest parameters, so that one run of the Boltzmann code serves them all."""

from itertools import islice

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.inference.swarm import SAMPLE_MEMORY, STAGE_MEMORY, Swarm
from cobaya_ksz.surrogate.model import Surrogate

GROUPS = 1000  # drawn at once. Fewer would not show the shape of the posterior
_SPECTRA, _POINTS_PER_SPECTRUM = 2, 6  # in a group: amplitudes and tilts, and fast parameters for each
_MOVES_PER_PARAMETER, _MIXINGS, _KEPT = 1.5, 3, 0.3


class _Chains(Swarm):
    def states(self, count: int) -> list[Array]:
        """The particles, and their next states in the new posterior. Rows keep their places."""
        self.beta, states = 1.0, [self.x]
        while len(states) < count:
            for _ in islice(self._moves(states[:-1]), round(_MOVES_PER_PARAMETER * self.x.shape[1]) + 1):
                pass
            states.append(self.x)
        return states


def _trend(x: Array, held: Array) -> Array:
    """The part of each column that is linear in the columns `held`."""
    centred = x[:, held] - x[:, held].mean(axis=0)
    return centred @ np.linalg.lstsq(centred, x - x.mean(axis=0))[0]


def _copies(surrogate: Surrogate, x: Array, held: Array, count: int, rng: np.random.Generator) -> Array:
    """Shape (row, count, parameter): each row, then other samples of the surrogate that keep its columns `held`."""
    free = np.setdiff1d(np.arange(surrogate.size), held)
    if not len(free):
        return x[:, None]
    trend = _trend(x, held)[:, free]

    def whole(offsets: Array) -> Array:
        rows = x.copy()
        rows[:, free] = offsets + trend
        return rows

    def chi2(offsets: Array) -> Array:
        """The swarm takes its own coordinates for the unit normals of the prior."""
        return surrogate.chi2(whole(offsets)) + np.vecdot(2 * offsets + trend, trend)

    blocks = [np.flatnonzero(np.isin(free, block)) for block in surrogate.blocks]
    chains = _Chains(x[:, free] - trend, np.zeros(len(x)), chi2, chi2, [b for b in blocks if len(b)], rng)
    return np.stack([whole(offsets) for offsets in chains.states(count)], axis=1)


def _swarm(surrogate: Surrogate, rng: np.random.Generator) -> Swarm:
    """Particles that have gone from the prior to the surrogate. Some are copies."""
    swarm = Swarm.from_prior(surrogate.draw_prior(GROUPS, rng), surrogate.chi2, surrogate.blocks, rng)
    swarm.cross(_KEPT)
    return swarm


def draw_samples(surrogate: Surrogate, rng: np.random.Generator) -> Array:
    """`GROUPS` rows of x, in random order. Raises `InputError` if the particles do not mix."""
    swarm = _swarm(surrogate, rng)
    earlier: list[Array] = []
    # R - 1 cannot see an error that all the samples share, so the particles get time to forget how they were found.
    for goal in (STAGE_MEMORY, *[SAMPLE_MEMORY] * _MIXINGS):
        if swarm.beta < 1 or swarm.mix(goal, earlier[:-1]) >= goal:
            raise InputError(
                "cobaya_ksz.SurrogateMCMC could not sample its surrogate. Use the sampler `mcmc`."
            )
        earlier.append(swarm.x)
    return rng.permutation(swarm.x)


def draw_groups(surrogate: Surrogate, rng: np.random.Generator) -> Array:
    """theta of shape (group, point, parameter). Each point is a sample of the surrogate."""
    layout = surrogate.layout
    spectra = _SPECTRA if len(layout.cosmology) > len(layout.slowest) else 1
    x = _copies(surrogate, draw_samples(surrogate, rng), layout.slowest, spectra, rng)
    x = _copies(surrogate, x.reshape(-1, surrogate.size), layout.cosmology, _POINTS_PER_SPECTRUM, rng)
    return surrogate.to_theta(x.reshape(GROUPS, -1, surrogate.size))


def rough_groups(surrogate: Surrogate, shape: tuple[int, int, int], rng: np.random.Generator) -> Array:
    """theta of shape (group, spectrum, point, parameter), about as widely spread as the surrogate.

    They cost nothing, and are good enough to learn from.
    """
    layout, x = surrogate.layout, _swarm(surrogate, rng).x
    result = x[rng.choice(len(x), shape[0], replace=False)]
    for held, count in ((layout.slowest, shape[1]), (layout.cosmology, shape[2])):
        rows = np.vstack([x, result.reshape(-1, surrogate.size)])
        trend = _trend(rows, held)
        offsets = (x - trend[: len(x)])[rng.integers(len(x), size=(*result.shape[:-1], count))]
        others = offsets + trend[len(x) :].reshape(result.shape)[..., None, :]
        others[..., held] = result[..., None, held]
        result = others
    return surrogate.to_theta(result)
