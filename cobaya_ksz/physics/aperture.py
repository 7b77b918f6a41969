"""Stacked profiles: the compensated aperture filter applied to C_bb."""

import numpy as np
from scipy.special import j1

from cobaya_ksz.arrays import Array
from cobaya_ksz.physics.constants import ARCMIN_RAD, C_KM_S, T_CMB_MUK


def aperture_window_arcmin2(theta_arcmin: Array, ell: Array) -> Array:
    """Transform of a disc minus the ring of equal area around it. Shape (theta, ell)."""
    x = np.outer(theta_arcmin * ARCMIN_RAD, ell)
    return np.pi * theta_arcmin[:, None] ** 2 * (4 * j1(x) - 2 * np.sqrt(2) * j1(np.sqrt(2) * x)) / x


def stack_matrix(theta_arcmin: Array, ell: Array, beam: Array, sigma_v_km_s: float) -> Array:
    """M such that `M @ C_bb` is the stack in muK arcmin^2, for finely spaced `ell`."""
    measure = ell * np.gradient(ell) / (2 * np.pi)
    return T_CMB_MUK * C_KM_S / sigma_v_km_s * aperture_window_arcmin2(theta_arcmin, ell) * beam * measure
