"""The cubic log-polynomials that compress each spectrum to four numbers (Eqs. 17 and 18)."""

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.physics.interpolation import spline_matrix
from cobaya_ksz.physics.ranges import BB_RANGE

BAND_WIDTH = 10
PIVOT_ELL = 3000.0


def cubic_basis(ell: Array) -> Array:
    """Powers of ln(ell/3000), of shape (4, ell): `a @ cubic_basis(ell)` is ln C of Eq. 17."""
    return np.log(ell / PIVOT_ELL) ** np.arange(4)[:, None]


def continued_basis(ell: Array) -> Array:
    """`cubic_basis` inside `BB_RANGE`, and its tangents outside, where a cubic would run away."""
    edge = np.clip(ell, *BB_RANGE)
    basis = cubic_basis(edge)
    basis[1:] += np.arange(1, 4)[:, None] * basis[:-1] * np.log(ell / edge)
    return basis


def fit_cubic(ell: Array, cl: Array, ell_range: tuple[int, int], *, even: bool = False) -> Array:
    """The coefficients of Eq. 18, of shape (sample, 4), for positive spectra of shape (sample, ell).

    Eq. 18 weighs each band by its number of modes. From ell = 50 to 6000, that gives 0.02% of the weight to
    ell < 100, where the cubic is then free to miss by a factor of two. `even` weighs each step in ln(ell) alike.
    """
    bands = np.arange(*ell_range, dtype=float).reshape(-1, BAND_WIDTH)
    # Averaging the interpolated spectrum over each band serves tables finer and coarser than the bands.
    to_bands = spline_matrix(np.log(bands), np.log(ell), degree=1, hold=False).mean(axis=1).T
    centres = np.exp(np.log(bands).mean(axis=1))
    basis, weight = cubic_basis(centres), 1 / centres if even else (2 * centres + 1) * BAND_WIDTH / 2
    projector = np.linalg.solve((basis * weight) @ basis.T, basis * weight).T
    coefficients = []
    for start in range(0, len(cl), 2048):
        ln_cl = np.log(np.asarray(cl[start : start + 2048], dtype=float)) @ to_bands
        a = ln_cl @ projector
        # Eq. 18 is in relative error. Its minimum is a few Newton steps from that in the logarithm.
        for _ in range(5):
            ratio = np.exp(np.clip(a @ basis - ln_cl, -0.5, 0.5))
            a -= (ratio * (ratio - 1)) @ projector
        coefficients.append(a)
    return np.concatenate(coefficients)
