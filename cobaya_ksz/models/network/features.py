"""The nine features (a_bb, a_gg, z), and the terms that regressions on them use."""

from dataclasses import dataclass

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.network.perceptron import Affine, Perceptron

# Along the last axis of the features.
A_BB, GALAXIES = slice(0, 4), slice(4, 9)


def galaxy_features(a_gg: Array, z: Array | float) -> Array:
    """(a_gg, z) along the last axis."""
    return np.concatenate([a_gg, np.broadcast_to(z, a_gg.shape[:-1])[..., None]], axis=-1)


def with_constant(x: Array) -> Array:
    """A 1 in front of the last axis."""
    return np.concatenate([np.ones((*x.shape[:-1], 1)), x], axis=-1)


def products(first: Array, second: Array) -> Array:
    """All products of one entry of each last axis."""
    terms = first[..., :, None] * second[..., None, :]
    return terms.reshape(*first.shape[:-1], first.shape[-1] * second.shape[-1])


@dataclass(frozen=True, eq=False)
class Whitening:
    """a_bb = mean(g) + anomaly @ scatter, where g = galaxies(a_gg, z).

    Over the training set, both g and the anomaly have zero mean and unit covariance.
    """

    galaxies: Affine
    mean: Perceptron
    scatter: Array  # (4, 4)

    def __call__(self, features: Array) -> Array:
        """(anomaly, g) from (a_bb, a_gg, z), along the last axis."""
        g = self.galaxies(features[..., GALAXIES])
        anomaly = (features[..., A_BB] - self.mean(g)) @ np.linalg.inv(self.scatter)
        return np.concatenate([anomaly, g], axis=-1)

    def a_bb(self, anomaly: Array, galaxies: Array) -> Array:
        """The cubic of C_bb that has this anomaly, for galaxies (a_gg, z)."""
        return self.mean(self.galaxies(galaxies)) + anomaly @ self.scatter
