"""A trained model: everything that inference needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.network import Network
from cobaya_ksz.models.prior import BoxPrior, GalaxyDomain, GaussianPrior, limited
from cobaya_ksz.models.response import CosmologyResponse
from cobaya_ksz.models.suppression import SuppressionBasis
from cobaya_ksz.physics.cosmology import Cosmology

_SOURCES = {
    "halo_model": "halo-model spectra paired with FLAMINGO's measured R, not on lightcones",
    "lightcones": "lightcones",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """`record` holds the recipe, the seed, the training set's provenance and the validation figures."""

    name: str
    source: str
    record: dict[str, Any]
    cosmology: Cosmology
    domain: GalaxyDomain
    network: Network
    basis: SuppressionBasis
    run_names: tuple[str, ...]
    run_z: Array
    run_k_h_per_Mpc: Array
    run_R: Array  # (run, z, k): the simulations, to set a result against
    fingerprint: str = ""

    @property
    def description(self) -> str:
        return f"model '{self.name}', trained on {_SOURCES[self.source]}"

    def network_inputs(self, a_bb: Array, galaxies: Array) -> Array:
        """From rows of a_bb and of (a_gg, z)."""
        raise NotImplementedError

    def coefficients(self, a_bb: Array, galaxies: Array) -> Array:
        """The network's estimate of R, for many rows, as coefficients of `basis` in single precision."""
        starts = range(0, len(a_bb), 2**16)
        blocks = (self.network_inputs(a_bb[i : i + 2**16], galaxies[i : i + 2**16]) for i in starts)
        return np.concatenate([self.network.bulk(block) for block in blocks])


@dataclass(frozen=True, eq=False, kw_only=True)
class PaperModel(Model):
    """The paper's recipe: R at the sample's redshift, a box prior, and no dependence on cosmology."""

    prior: BoxPrior

    def network_inputs(self, a_bb: Array, galaxies: Array) -> Array:
        return self.prior.features(np.concatenate([a_bb, galaxies], axis=-1))


@dataclass(frozen=True, eq=False, kw_only=True)
class DefaultModel(Model):
    """R at every redshift, with a Gaussian prior, the network's own error, and a response to cosmology."""

    prior: GaussianPrior
    response: CosmologyResponse

    def network_inputs(self, a_bb: Array, galaxies: Array) -> Array:
        whitened = self.domain.whiten(galaxies)
        anomaly = (a_bb - self.prior.mean.bulk(whitened)) @ np.linalg.inv(self.prior.scatter)
        return np.concatenate([limited(anomaly), whitened], axis=-1)
