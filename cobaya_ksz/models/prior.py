"""What the training set says of a_bb, and of the galaxies that it covers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.features import products, with_constant
from cobaya_ksz.models.network import Affine, Network

ANOMALY_LIMIT = 6.0
CONTEXT_LIMIT = 2.5
# Most feedback left out of training is predicted well, and some is not. So the residual has heavy tails: its
# size is itself drawn. The spread is set by coverage on mocks, and the norm keeps the variance as measured.
TAIL_SPREAD = 1.2
_nodes, _weights = np.polynomial.hermite_e.hermegauss(80)
TAIL_NORM = float(np.average(np.exp(2 * TAIL_SPREAD * np.tanh(_nodes)), weights=_weights) ** -0.5)


def residual_size(unit_normal: Array) -> Array:
    """The factor on the network's residual. Its mean square is 1."""
    return TAIL_NORM * np.exp(TAIL_SPREAD * np.tanh(unit_normal))


def context_terms(galaxies: Array) -> Array:
    """The smooth, bounded functions of whitened galaxy features on which covariances and responses depend."""
    return with_constant(CONTEXT_LIMIT * np.tanh(galaxies / CONTEXT_LIMIT))


def shape_terms(anomaly: Array, galaxies: Array) -> Array:
    """What the spectrum's departure from its cubic is regressed on."""
    context = context_terms(galaxies)
    return products(np.concatenate([context, limited(anomaly)], axis=-1), context)


def limited(anomaly: Array) -> Array:
    """Far from the training set, what is learnt from it levels off, and R stays physical."""
    return ANOMALY_LIMIT * np.tanh(anomaly / ANOMALY_LIMIT)


def hod_inputs(hods: Array, z: Array | float) -> Array:
    """Rows of an HOD and its redshift, with f_ic as a logarithm."""
    return np.column_stack([hods[:, :5], np.log(hods[:, 5]), np.broadcast_to(z, len(hods))])


@dataclass(frozen=True, eq=False)
class OwnCovariance:
    """The part of the unknowns' covariance that a sample shares with no other."""

    matrix: Array  # (unknown, unknown)
    ln_size: Array  # (context_terms,): how it changes with the galaxies

    def __call__(self, galaxies: Array) -> Array:
        return self.matrix * np.exp(context_terms(galaxies) @ self.ln_size)


@dataclass(frozen=True, eq=False)
class HODKnowledge:
    """What an HOD says of the unknowns. HODs of different mean mass can share one a_gg."""

    low: Array  # of `hod_inputs` in the training set
    high: Array
    mean: Network
    own: OwnCovariance  # what is left once the HOD is known

    def __call__(self, hods: Array, z: Array | float) -> Array:
        return self.mean(np.clip(self.scale(hod_inputs(hods, z), self.low, self.high), -1.5, 1.5))

    def contains(self, hods: Array, z: float) -> Array:
        """Within a tenth of each range of the training set."""
        return np.all(np.abs(self.scale(hod_inputs(hods, z), self.low, self.high)[:, :6]) <= 1.8, axis=1)

    @staticmethod
    def scale(inputs: Array, low: Array, high: Array) -> Array:
        return 3 * (inputs - (low + high) / 2) / (high - low + 1e-6)


@dataclass(frozen=True, eq=False)
class GaussianPrior:
    """a_bb = mean(galaxies) + anomaly @ scatter, with the anomaly of unit variance over the training set.

    A sample's unknowns are its anomaly and the network's residual. They have a part that all samples in one
    universe share, which is linear in `context_terms`, and a part of their own.
    """

    mean: Network
    scatter: Array  # (4, 4)
    shared: Array  # (term, unknown, term, unknown)
    own: OwnCovariance
    given_hod: HODKnowledge
    residual_trend: Array  # a residual r becomes r + tanh(R's first coefficient) r @ residual_trend
    shape: Array  # (shape_terms, MODEL_ELL): ln C_bb minus its continued cubic
    shape_covariance: Array  # (MODEL_ELL, MODEL_ELL): what that regression misses

    def shared_covariance(self, galaxies: Array) -> Array:
        """Between the unknowns of samples in one universe. Shape (sample, unknown, sample, unknown)."""
        terms = context_terms(galaxies)
        return np.einsum("ip,paqb,jq->iajb", terms, self.shared, terms, optimize=True)


@dataclass(frozen=True, eq=False)
class BoxPrior:
    """The paper's prior: each of the features p_n lies inside its range in the training set."""

    features: Affine  # from (a_bb, a_gg, z)
    low: Array
    high: Array


@dataclass(frozen=True, eq=False)
class GalaxyDomain:
    """The galaxies of the training set: all within `radius` of one of `points`, once whitened."""

    whiten: Affine  # of (a_gg, z)
    points: Array
    radius: float
    z_range: Array

    def contains(self, features: Array) -> Array:
        return self._tree.query(self.whiten(features))[0] <= self.radius

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.points)
