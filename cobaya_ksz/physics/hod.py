"""The halo occupation distribution. An HOD is an array whose last axis runs over `HOD_NAMES`."""

import numpy as np
from scipy.special import erfc

from cobaya_ksz.arrays import Array

# Masses are log10 of M200m in Msun/h. No HOD outside these limits is read, drawn or sampled.
HOD_LIMITS = {
    "logM_cut": (11.0, 15.0),
    "logM_1": (11.5, 16.0),
    "sigma": (0.0, 2.0),
    "alpha": (0.0, 3.0),
    "kappa": (0.0, 10.0),
    "f_ic": (0.001, 1.0),
}
HOD_NAMES = tuple(HOD_LIMITS)
_TAIL_END = 6.0  # erfc is 2e-17 there. Further out it underflows single precision, which is slow


def occupation(hod: Array, mass_Msun_h: Array, *, resolution_dex: float = 1e-6) -> tuple[Array, Array]:
    """Mean centrals (Eq. 15) and satellites (Eq. 16), each of shape (..., mass), in halos of these M200m.

    A cut sharper than `resolution_dex` is widened to it, so that a sum over a grid of masses is smooth in M_cut.
    """
    logM_cut, logM_1, sigma, alpha, kappa, f_ic = np.moveaxis(np.asarray(hod), -1, 0)[..., None]
    widths = (logM_cut - np.log10(mass_Msun_h)) / (2**0.5 * np.maximum(sigma, resolution_dex))
    centrals = f_ic / 2 * erfc(np.minimum(widths, _TAIL_END))
    excess = (mass_Msun_h - kappa * 10**logM_cut) / 10**logM_1
    return centrals, np.abs(excess) ** alpha * (excess > 0) * centrals
