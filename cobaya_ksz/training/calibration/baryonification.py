"""Gas profiles of baryonification (Schneider et al. 2019; Giri and Schneider 2021), as targets for W(k|M)."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from cobaya_ksz.arrays import Array
from cobaya_ksz.physics.cosmology import Cosmology
from cobaya_ksz.physics.gas import GasShape, GasWindow
from cobaya_ksz.physics.halos import (
    NODE_MASS_MSUN_H,
    halos_at,
    overdensity_mass_Msun_h,
    overdensity_radius_Mpc_h,
)

# The ranges of Giri and Schneider's emulator. Masses are M200c in Msun/h.
RANGES = {"log_Mc": (11, 15), "mu": (0, 2), "theta_ej": (2, 8), "gamma": (1, 4), "delta": (3, 11)}
_Z = 0.5  # its parameters do not evolve, so it says nothing of how the gas does
_K_H_PER_MPC = np.geomspace(0.3, 7, 8)
_RADII = np.geomspace(1e-3, 50, 700)  # over R200c
_CLUSTER = int(np.abs(np.log10(NODE_MASS_MSUN_H) - 14.5).argmin())
_USED = (NODE_MASS_MSUN_H > 10**12.3) & (NODE_MASS_MSUN_H < 10**14.8)


def draw_universes(count: int, seed: int) -> list[dict[str, float]]:
    """A Latin hypercube over `RANGES`."""
    rows = qmc.scale(
        qmc.LatinHypercube(len(RANGES), seed=seed).random(count), *np.transpose(list(RANGES.values()))
    )
    return [dict(zip(RANGES, row, strict=True)) for row in rows.tolist()]


@dataclass(frozen=True, eq=False)
class WindowErrors:
    """The model's W minus a universe's gas over its gravity-only halos, each 1 at k = 0. Shape (datum, n)."""

    window: GasWindow
    target: Array  # (z, node, k)
    cluster_share: float  # gas over matter inside R500c at 3e14 Msun, each over its total

    @staticmethod
    def build(universe: dict[str, float], cosmology: Cosmology, stars: GasShape) -> "WindowErrors":
        halos, r, p = halos_at(cosmology, _Z), _RADII, universe
        mass = overdensity_mass_Msun_h(halos, 200)[..., None]
        radius = overdensity_radius_Mpc_h(halos, 200)[..., None]
        concentration = radius * (halos.concentration / halos.radius_Mpc_h)[..., None]
        waves = np.sinc((radius * _K_H_PER_MPC)[..., None] * r / np.pi)
        beta = 3 / (1 + (10 ** p["log_Mc"] / mass) ** p["mu"])
        gas = (1 + r / 0.1) ** -beta * (1 + (r / p["theta_ej"]) ** p["gamma"]) ** (
            (beta - p["delta"]) / p["gamma"]
        )
        matter = 1 / (r * (1 + r * concentration) ** 2 * (1 + (r / 4) ** 2) ** 2)
        u_gas, u_matter = (
            (waves @ (rho * r**3)[..., None])[..., 0] / (rho @ r**3)[..., None] for rho in (gas, matter)
        )
        inside = [
            (rho[0, _CLUSTER] * r**3)[r < 0.65].sum() / (rho[0, _CLUSTER] @ r**3) for rho in (gas, matter)
        ]
        share = inside[0] / inside[1]
        return WindowErrors(
            GasWindow.build(halos, stars, np.append(0, _K_H_PER_MPC)), u_gas / u_matter, float(share)
        )

    @property
    def plausible(self) -> bool:
        """False in the corners of `RANGES` where gas is more bound than matter, or where clusters have under half
        of the least gas that X-rays have found in them (0.078 of their mass: Bucko et al. 2026)."""
        return bool(self.target[:, _USED].max() < 1.05 and self.cluster_share > 0.28)

    def __call__(self, feedback: Array) -> Array:
        window = self.window(feedback)
        return (window[:, :, 1:] / window[:, :, :1] - self.target[..., None])[:, _USED].reshape(
            -1, feedback.shape[1]
        )
