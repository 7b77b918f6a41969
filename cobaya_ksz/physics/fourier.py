"""The grids of the halo model, and the spherical Fourier transform between them."""

import numpy as np
from scipy.fft import fht

from cobaya_ksz.arrays import Array

R_MPC_H = np.geomspace(1e-4, 1e3, 256)
LN_STEP = float(np.log(R_MPC_H[1] / R_MPC_H[0]))
_USED = slice(20, 200)  # the ends of a logarithmic transform ring
K_H_PER_MPC = (1 / R_MPC_H[::-1])[_USED]
# A profile that stops abruptly at the smallest radius rings at low k. No mass to speak of lies there.
_TAPER = 1 / (1 + (6e-4 / R_MPC_H) ** 6)


def spherical_transform(values: Array, x: Array) -> Array:
    """The integral of values(x) sin(xy)/(xy) d^3x at y = 1/x[::-1], for a logarithmic x on the last axis."""
    return (2 * np.pi * x[::-1]) ** 1.5 * fht(values * x**1.5, np.log(x[1] / x[0]), mu=0.5)


def to_wavenumbers(profile: Array) -> Array:
    """Transform a profile on `R_MPC_H` to `K_H_PER_MPC`."""
    return spherical_transform(profile * _TAPER, R_MPC_H)[..., _USED]
