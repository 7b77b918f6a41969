"""R(k, z) of the gas model in one cosmology."""

from dataclasses import dataclass

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.gas.halo_model import HaloModel
from cobaya_ksz.physics.cosmology import Cosmology
from cobaya_ksz.physics.gas import Feedback
from cobaya_ksz.physics.halos import halos_at
from cobaya_ksz.physics.interpolation import RGrid
from cobaya_ksz.physics.matter import K_NODES_H_PER_MPC
from cobaya_ksz.physics.suppression import BackReaction, BaryonClustering, total_over_dark

GRID = RGrid(np.array([0, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3]), K_NODES_H_PER_MPC[K_NODES_H_PER_MPC < 32])
_K1 = int(np.abs(GRID.k_h_per_Mpc - 1).argmin())


def lost_gas(baryon_clustering: Array) -> Array:
    """1 - x_b(1 h/Mpc), of shape (z, n), from x_b on `GRID`."""
    return 1 - baryon_clustering[:, _K1]


@dataclass(frozen=True, eq=False)
class GasSuppression:
    baryon_clustering: BaryonClustering
    back_reaction: BackReaction
    baryon_fraction: float
    fiducial_baryon_fraction: float
    grid = GRID

    @staticmethod
    def build(
        model: HaloModel, back_reaction: BackReaction, cosmology: Cosmology, fiducial: Cosmology
    ) -> "GasSuppression":
        clustering = model.baryon_clustering(halos_at(cosmology, GRID.z), GRID.k_h_per_Mpc)
        return GasSuppression(clustering, back_reaction, cosmology.baryon_fraction, fiducial.baryon_fraction)

    def __call__(self, theta: Array) -> Array:
        """R = B [1 + f_b (x_b - 1)]^2 on `GRID`, of shape (..., z, k), for the feedback and B's amplitudes."""
        columns, split = np.ascontiguousarray(theta.reshape(-1, theta.shape[-1]).T), len(Feedback._fields)
        x_b = self.baryon_clustering(columns[:split])
        ln_B = self.back_reaction.ln_factor(
            columns[split:], Feedback(*columns[:split]).ln_stars, lost_gas(x_b)
        )
        R = total_over_dark(x_b, self.baryon_fraction) * np.exp(
            self.baryon_fraction / self.fiducial_baryon_fraction * ln_B
        )
        return R.transpose(2, 0, 1).reshape(*theta.shape[:-1], *R.shape[:2])
