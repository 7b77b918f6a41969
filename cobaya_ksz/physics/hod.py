"""The halo occupation distribution. An HOD is an array whose last axis runs over `HOD_NAMES`."""

import numpy as np
from scipy.special import erfc

from cobaya_ksz.arrays import Array

HOD_NAMES = ("logM_cut", "logM_1", "sigma", "alpha", "kappa", "f_ic")


def occupation(hod: Array, mass_Msun_h: Array) -> tuple[Array, Array]:
    """Mean centrals (Eq. 15) and satellites (Eq. 16), each of shape (..., mass), in halos of these M200m."""
    logM_cut, logM_1, sigma, alpha, kappa, f_ic = np.moveaxis(np.asarray(hod), -1, 0)[..., None]
    centrals = f_ic / 2 * erfc((logM_cut - np.log10(mass_Msun_h)) / (np.sqrt(2) * sigma))
    excess = np.maximum(mass_Msun_h - kappa * 10**logM_cut, 0)
    return centrals, (excess / 10**logM_1) ** alpha * centrals
