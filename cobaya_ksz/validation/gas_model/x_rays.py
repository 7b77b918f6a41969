"""FLAMINGO's own gas fractions as data, alone and with its stars, which must return its measured R."""

from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.inference.posterior import fit
from cobaya_ksz.inference.simulations import simulated_R
from cobaya_ksz.measurement import GasFractions, Gaussian, Measurement
from cobaya_ksz.models.gas.model import GasModel
from cobaya_ksz.physics import flamingo
from cobaya_ksz.probes.stellar_fraction import StellarFractions
from cobaya_ksz.validation.coverage import SCORED_K_H_PER_MPC, score

X_RAY_ERROR, STAR_ERROR, X_RAY_LOG_MASSES = 0.05, 0.1, np.array([13.25, 13.75, 14.25, 14.75])
_500C = flamingo.APERTURES.index("500c")


def flamingo_fractions(table: flamingo.BaryonFractions) -> tuple[GasFractions, StellarFractions]:
    """A run's groups and clusters at one redshift: their gas to 5% and their stars to 10%, at exact masses."""
    used = np.isin(table.log10_M500c_Msun, X_RAY_LOG_MASSES)
    gas, stars = (table.baryons - table.stars)[used, _500C], table.stars[used, _500C]
    places = table.log10_M500c_Msun[used], np.full(len(gas), table.z), Gaussian(1.0)
    return (
        GasFractions(Path("gas"), gas, np.diag((X_RAY_ERROR * gas) ** 2), *places),
        StellarFractions(
            Path("stars"),
            stars,
            np.diag((STAR_ERROR * stars) ** 2),
            *places,
            imf="exact",
            intracluster_light="included",
        ),
    )


def x_ray_scores(
    model: GasModel, z: float, *, samples: int, seed: int, stars: bool = False
) -> dict[str, Array]:
    """Each run's `score` at z = 0, 0.5 or 1."""
    scores = {}
    for name, truth in zip(model.simulations.names, simulated_R(model, SCORED_K_H_PER_MPC, z), strict=True):
        (table,) = (each for each in flamingo.baryon_fractions()[name] if each.z == z)
        files: list[Measurement] = [*flamingo_fractions(table)[: 1 + stars]]
        posterior = fit(files, model, samples=samples, seed=seed)
        scores[name] = score(posterior.R_samples(SCORED_K_H_PER_MPC)[:, 0], truth)
    return scores
