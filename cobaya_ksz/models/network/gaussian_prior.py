"""A Gaussian prior on a_bb: that of the training set, given the galaxies."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.network.domain import GalaxyDomain
from cobaya_ksz.models.network.features import Whitening, with_constant
from cobaya_ksz.models.network.galaxy_draws import GalaxyDraws
from cobaya_ksz.models.network.perceptron import Affine, Perceptron
from cobaya_ksz.models.network.unknowns import Unknowns, square_root, unit_normals

_HALF_RANGE = 1.5  # of each scaled input of `HODKnowledge` in the training set


def hod_inputs(hods: Array, z: Array | float) -> Array:
    """Rows of an HOD and its redshift, with f_ic as a logarithm."""
    return np.column_stack([hods[:, :5], np.log(hods[:, 5]), np.broadcast_to(z, len(hods))])


def hod_scaling(low: Array, high: Array) -> Affine:
    """Takes `hod_inputs` between these ends to the range that `HODKnowledge` expects."""
    return Affine((low + high) / 2, np.diag(2 * _HALF_RANGE / (high - low + 1e-6)))


@dataclass(frozen=True, eq=False)
class HODKnowledge:
    """The prior once the HOD is known. It says more than a_gg, which HODs of different mean mass can share."""

    scaling: Affine  # of `hod_inputs`
    mean: Perceptron
    covariance: Array  # as `GaussianPrior.covariance`

    def shift(self, hods: Array, z: Array | float) -> Array:
        """The mean of (anomaly, error). An HOD just outside the training set gets that of its edge."""
        return self.mean(np.clip(self.scaling(hod_inputs(hods, z)), -_HALF_RANGE, _HALF_RANGE))


@dataclass(frozen=True, eq=False)
class GaussianPrior:
    """The anomaly of a_bb and, if it is sampled, the network's error, are jointly Gaussian.

    With t = (1, whitened galaxies), their covariance is the sum of t_p t_q covariance[p, :, q, :].
    """

    whitening: Whitening
    covariance: Array
    given_hod: HODKnowledge

    @property
    def samples_error(self) -> bool:
        """Whether the network's own error has parameters."""
        return self.covariance.shape[1] > 4

    def covers(self, draws: GalaxyDraws) -> Array:
        """Marks the HODs within a tenth of each range of the training set."""
        assert draws.hods is not None
        scaled = self.given_hod.scaling(hod_inputs(draws.hods, draws.mean[-1]))[:, :-1]
        return np.all(np.abs(scaled) <= 1.2 * _HALF_RANGE, axis=1)

    def unknowns(
        self, draws: GalaxyDraws, domain: GalaxyDomain, to_inputs: Callable[[Array], Array]
    ) -> Unknowns:
        """Unit normals: four for a_bb, and up to four for the a_gg of an uncertain HOD."""
        size, terms = self.covariance.shape[1], with_constant(self.whitening.galaxies(draws.mean))
        if draws.hods is None:
            shifts, tensor = np.zeros((1, size)), self.covariance
        else:
            shifts, tensor = self.given_hod.shift(draws.hods, draws.mean[-1]), self.given_hod.covariance
        values = np.column_stack([shifts[:, :4], draws.features, shifts[:, 4:]])
        by_hod = draws.slopes(values, domain)
        # What an uncertain HOD changes without changing a_gg joins the scatter.
        covariance = np.einsum("p,paqb,q->ab", terms, tensor, terms) + draws.unexplained_covariance(
            shifts, domain
        )
        factor = square_root(covariance)
        return Unknowns(
            unit_normals("spectrum", "s", 4) + unit_normals("clustering", "g", len(by_hod)),
            centre=draws.weights @ values,
            loading=np.concatenate([np.insert(factor[:4], [4] * 5, 0, axis=1), by_hod]),
            error=factor[4:, 4:],
        )
