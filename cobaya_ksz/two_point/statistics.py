"""Each data point as a weighted sum of its angular power spectrum."""

from functools import cache

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander
from scipy.fft import fht
from scipy.interpolate import CubicSpline
from scipy.special import jv

from cobaya_ksz.arrays import Array
from cobaya_ksz.physics.constants import ARCMIN_RAD
from cobaya_ksz.physics.interpolation import linear_matrix, spline_matrix

XI_PLUS, XI_MINUS, COSEBIS = "xi_plus", "xi_minus", "cosebis"
# Bandpowers of the E modes: sums of C over windows, or KiDS's integrals of ell^2 C, which come from xi+ and xi-.
BANDPOWER, KIDS_BANDPOWER = "cl_ee", "pee_e"
# L = ell + 1/2, where the spectra are computed. L C is splined between these.
SHEAR_L = np.geomspace(1.5, 5e5, 72)
_FINE_L = np.geomspace(1e-5, 1e10, 8192)
LAST_SHEAR_ELL = 1e5  # the spectra are tapered to zero above it
_APODISATION = 0.5  # the width in ln theta over which KiDS tapers each end of its range
_NODES, _WEIGHTS = leggauss(200)


@cache
def _basis() -> Array:
    """L C on `_FINE_L`, for C = 1 at each of `SHEAR_L` in turn.

    C gains the factor (ell + 2)(ell + 1) ell (ell - 1) / L^4 of a spin-2 field on the sphere.
    """
    L, ln_L = _FINE_L, np.log(_FINE_L)
    spin = np.where(SHEAR_L[0] < L, (1 - 2.25 / L**2) * (1 - 0.25 / L**2), 0)
    taper = np.cos(np.pi / 2 * np.interp(ln_L, np.log([LAST_SHEAR_ELL, SHEAR_L[-1]]), [0, 1])) ** 2
    return (spline_matrix(ln_L, np.log(SHEAR_L)) * SHEAR_L).T * spin * taper


@cache
def _correlation(order: int) -> CubicSpline:
    """xi(theta) = int dL L C J_order(L theta) / 2 pi against ln theta, for each row of `_basis`.

    L, and not ell, is the wavenumber of the flat sky. CosmoSIS takes ell for COSEBIs, which lowers them by 0.5 to 2%.
    """
    theta, step = 1 / _FINE_L[::-1], np.log(_FINE_L[1] / _FINE_L[0])
    return CubicSpline(np.log(theta), (fht(_basis(), step, order) / (2 * np.pi * theta)).T)


def _quadrature(low: float, high: float) -> tuple[Array, Array]:
    """Angles from `low` to `high`, and their weights d theta."""
    half = np.log(high / low) / 2
    theta = low * np.exp(half * (1 + _NODES))
    return theta, half * _WEIGHTS * theta


def cosebis_filter(mode: int, low: float, high: float) -> tuple[Array, Array, Array]:
    """Angles, their weights d theta, and the logarithmic filter T+ of Schneider, Eifler and Krause (2010).

    T+ is a polynomial of degree `mode` + 1 in ln theta, with int T+ theta = int T+ theta^3 = 0. The filters are
    orthogonal, each has a mean square of 1 over the range, and its highest coefficient is positive.
    """
    theta, weights = _quadrature(low, high)
    root = np.sqrt(weights / (high - low))[:, None]
    # Orthonormal polynomials, of which the wanted one must be orthogonal to the two powers and the lower modes.
    polynomials, triangle = np.linalg.qr(root * legvander(_NODES, mode + 1))
    polynomials *= np.sign(np.diag(triangle))
    moments = polynomials.T @ (root * (theta[:, None] / high) ** [1, 3])
    coefficients = np.append(moments[:-1] @ np.linalg.solve(moments[:-1].T @ moments[:-1], -moments[-1]), 1)
    return theta, weights, polynomials @ coefficients / np.linalg.norm(coefficients) / root[:, 0]


@cache
def window(statistic: str, position: float, low_arcmin: float, high_arcmin: float) -> Array:
    """w on `SHEAR_L`, such that the point is sum(w C).

    A correlation function is averaged over its bin's area. COSEBIs are E_n = int d theta theta T+ xi+, in rad^2.
    """
    low, high = low_arcmin * ARCMIN_RAD, high_arcmin * ARCMIN_RAD
    if statistic == COSEBIS:
        theta, weights, kernel = cosebis_filter(int(position), low, high)
    else:
        theta, weights = _quadrature(low, high)
        kernel = np.array(2 / (high**2 - low**2))
    return (weights * theta * kernel) @ _correlation(4 if statistic == XI_MINUS else 0)(np.log(theta))


def band_window(ell: Array, weights: Array) -> Array:
    """w on `SHEAR_L` for the bandpower sum(weights C_ell)."""
    L = ell + 0.5
    return _basis() @ (np.where(ell >= 2, weights / L, 0) @ linear_matrix(np.log(L), np.log(_FINE_L)))


@cache
def kids_band_window(ell_low: float, ell_high: float, low_arcmin: float, high_arcmin: float) -> Array:
    """w on `SHEAR_L` for a bandpower of KiDS (Joachimi et al. 2021), the mean of ell^2 C over ln ell in a band.

    It is estimated from xi+ and xi- in a range of angles with tapered ends, which blurs the band.
    """
    low, high = np.log(np.array([low_arcmin, high_arcmin]) * ARCMIN_RAD)
    ln_theta, step = np.linspace(low - _APODISATION / 2, high + _APODISATION / 2, 4000, retstep=True)
    inside = np.minimum(ln_theta - ln_theta[0], ln_theta[-1] - ln_theta)
    taper = np.sin(np.pi / 2 * np.minimum(inside / _APODISATION, 1)) ** 2
    x = np.outer([ell_low, ell_high], np.exp(ln_theta))
    # The integrals of x J_0(x) and of x J_4(x)
    integrals = {0: x * jv(1, x), 4: (x - 8 / x) * jv(1, x) - 8 * jv(2, x)}
    total = sum((taper * (at[1] - at[0])) @ _correlation(order)(ln_theta) for order, at in integrals.items())
    return np.pi * step * total / np.log(ell_high / ell_low)
