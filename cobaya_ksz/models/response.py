"""How C_bb changes with cosmology, at fixed feedback and a fixed observed galaxy spectrum."""

from dataclasses import dataclass

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.features import products
from cobaya_ksz.models.network import Affine
from cobaya_ksz.models.prior import context_terms
from cobaya_ksz.physics.cosmology import Cosmology

# How far each of `_descriptors` moves over the cosmologies in which the response is tested.
_TESTED = np.array([0.14, 0.17, 0.09, 0.05, 0.07, 0.05])
_TESTED_BARYON_FRACTION = 0.3


def _descriptors(cosmology: Cosmology, z: Array) -> Array:
    """What halos and their projection depend on, in units of h. Shape (z, 6)."""
    small, sigma8, large = cosmology.sigma(np.array([2.0, 8.0, 30.0]))
    values = [
        sigma8 * cosmology.growth(z),
        cosmology.Omega_cb,
        cosmology.h,
        small / sigma8,
        large / sigma8,
        cosmology.distance_Mpc(z) * cosmology.h,
    ]
    return np.log(np.stack(np.broadcast_arrays(*values), axis=-1))


def cosmology_offsets(cosmology: Cosmology, fiducial: Cosmology, z: Array) -> Array:
    """The distance from the fiducial cosmology in units of the tested range, levelling off far outside it."""
    return 6 * np.tanh((_descriptors(cosmology, z) - _descriptors(fiducial, z)) / _TESTED / 6)


def ln_prefactor_ratio(cosmology: Cosmology, fiducial: Cosmology, z: Array) -> Array:
    """The part of the response that is known exactly: n_e sigma_v^2 / chi^2, and the unit of P_ge."""
    ratio = cosmology.ksz_prefactor_per_Mpc3(z) / fiducial.ksz_prefactor_per_Mpc3(z)
    return np.log(ratio * (fiducial.h / cosmology.h) ** 3)


def baryon_fraction_ratio(cosmology: Cosmology, fiducial: Cosmology) -> float:
    """The factor on 1 - R."""
    return (cosmology.Omega_b / cosmology.Omega_m) / (fiducial.Omega_b / fiducial.Omega_m)


def error_growth(cosmology: Cosmology, fiducial: Cosmology, z: Array) -> float:
    """The factor on the network's residual: 1 in the fiducial cosmology, rising smoothly to 4 far from it."""
    offsets = cosmology_offsets(cosmology, fiducial, z).mean(axis=0)
    baryons = np.log(baryon_fraction_ratio(cosmology, fiducial)) / _TESTED_BARYON_FRACTION
    return float(np.sqrt(1 + 15 * np.tanh((np.sum(offsets**4) + baryons**4) / 150)))


@dataclass(frozen=True, eq=False)
class CosmologyResponse:
    whiten: Affine  # of (a_gg, z)
    coefficients: Array  # (term, MODEL_ELL)

    def terms(self, offsets: Array, galaxies: Array) -> Array:
        context = np.concatenate([context_terms(self.whiten(galaxies)), np.tanh(offsets / 2)], axis=-1)
        return products(offsets, context)

    def ln_ratio(self, cosmology: Cosmology, fiducial: Cosmology, galaxies: Array) -> Array:
        """ln of C_bb with true velocities over its fiducial value, for rows of (a_gg, z), on `MODEL_ELL`."""
        z = galaxies[:, -1]
        halo_model = self.terms(cosmology_offsets(cosmology, fiducial, z), galaxies) @ self.coefficients
        return halo_model + ln_prefactor_ratio(cosmology, fiducial, z)[:, None]
