"""Are the signal's sign and size, and its covariance, those of such a measurement?"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag, solve_triangular
from scipy.special import chdtr, chdtrc

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io.words import rounded
from cobaya_ksz.measurement.types import (
    Bands,
    GasFractions,
    KSZMeasurement,
    Lensing,
    Measurement,
    MeasurementSet,
)
from cobaya_ksz.physics.constants import ARCMIN_RAD, C_KM_S, T_CMB_MUK

# Feedback moves the signal by a factor of about 2. Beyond these factors the cause is a unit.
_TOO_LARGE, _TOO_SMALL = 8.0, 1 / 15
# Lensing goes about as mass^0.7, so these factors are 0.9 dex in mass, and the whole range of masses.
_LENSING_ROOM, _LENSING_ROOM_OF_ANY_MASS = 4.0, 30.0
_MAX_SIGNAL_TO_NOISE = 3000.0
# Feedback and galaxies change the signal's shape smoothly: by about a cubic in the logarithm of the scale.
_SMOOTH_TERMS = 4
# Of the chi2 of no signal, that curve leaves under 0.002 in noise-free mocks, and 0.05 or more in real stacks.
_NOISY = 0.01

_BANDPOWER_SLIPS = {
    T_CMB_MUK: "they are in microkelvin: set `temperature_unit: muK`",
    C_KM_S: "the velocities are in km/s: set `velocity_unit: km/s`",
    T_CMB_MUK * C_KM_S: "they are in muK km/s: set `temperature_unit: muK` and `velocity_unit: km/s`",
    1e-6 * T_CMB_MUK * C_KM_S: "they are in K km/s: set `temperature_unit: K` and `velocity_unit: km/s`",
    1 / T_CMB_MUK: "they are in b, or in K and not muK: correct `temperature_unit`",
    1 / C_KM_S: "the velocities are in units of c: correct `velocity_unit`",
    1 / (T_CMB_MUK * C_KM_S): "they are in b and c: remove `temperature_unit` and `velocity_unit`",
    4000**2 / (2 * np.pi): "they are ell(ell+1) C_ell / 2pi: give C_ell",
}
_STACK_SLIPS = {
    ARCMIN_RAD**2: "they are in muK steradian: name the column `T_muK_sr`",
    ARCMIN_RAD**-2: "they are in muK arcmin^2: name the column `T_muK_arcmin2`",
    1e-6: "they are in K arcmin^2: multiply by 1e6",
    1e-3: "they are in mK arcmin^2: multiply by 1e3",
    1e3: "they are in nK arcmin^2: divide by 1e3",
    3600.0: "they are in muK arcsec^2: divide by 3600",
    1 / 3600: "they are in muK deg^2: multiply by 3600",
    1e-6 * ARCMIN_RAD**2: "they are in K steradian: multiply by 1e6, and name the column `T_muK_sr`",
}


def _likely_unit(measurement: KSZMeasurement, factor: float) -> str:
    bandpowers = isinstance(measurement.binning, Bands)
    slips = _BANDPOWER_SLIPS if bandpowers else _STACK_SLIPS
    distances = {slip: abs(np.log(factor / slip)) for slip in slips}
    if near := [
        slips[slip] for slip in sorted(slips, key=distances.__getitem__) if distances[slip] < np.log(6)
    ]:
        return "Likely " + "; or ".join(near) + "."
    if bandpowers:
        return "Check their unit against `temperature_unit` (b, muK or K) and `velocity_unit` (c or km/s)."
    return "Check their unit: the column `T_muK_arcmin2` takes muK arcmin^2."


def check_signal(measurement: KSZMeasurement, expected: Array) -> None:
    """Raise `InputError` if the data or their covariance cannot be those of a kSZ measurement.

    `expected` is the data vector of a typical model. A signal that is consistent with zero is a null test, and
    passes. So does a mock without noise.
    """
    if isinstance(measurement.binning, Bands):
        _refuse_inverse_of_bands(measurement, expected)
    elif len(measurement.data) > 1:
        _check_aperture_correlations(measurement)
    significance = _check_size(measurement, expected)
    _check_scatter([measurement], measurement.covariance, expected, f"{measurement.path}: the covariance")
    if significance < -3:
        fix = (
            "Bandpowers of b = -dT/T are positive. If yours are of temperature, set `temperature_unit` "
            "(muK or K); if they are not, remove it."
            if isinstance(measurement.binning, Bands)
            else "A stack must be positive: multiply it by -1."
        )
        raise InputError(
            f"{measurement.path}: the values of `data` are of the wrong sign, at {-significance:.1f} sigma. {fix}"
        )


def check_lensing(lensing: Lensing, expected: Array) -> None:
    """Raise `InputError` if the data are far from `expected`, the lensing of typical galaxies of this description."""
    template, data = _whitened(lensing.covariance, expected, lensing.data)
    reach = float(np.linalg.norm(template))
    significance = float(template @ data) / reach
    if significance < -3:
        raise InputError(
            f"{lensing.path}: the values of `data` are negative, at {-significance:.1f} sigma. Delta Sigma is the "
            "mean inside a radius minus the value there, and is positive: multiply it by -1."
        )
    galaxies = lensing.galaxies
    known = galaxies and (galaxies.clustering or galaxies.log_mean_halo_mass)
    room, amplitude = _LENSING_ROOM if known else _LENSING_ROOM_OF_ANY_MASS, abs(significance) / reach
    if (significance > 4 and not 1 / room < amplitude < room) or not 1e-3 < reach < _MAX_SIGNAL_TO_NOISE:
        raise InputError(
            f"{lensing.path}: the values of `data` are {rounded(amplitude)} times the lensing expected of these "
            f"galaxies, and their errors {rounded(1 / reach)} times it. `DeltaSigma_h_Msun_pc2` and `sigma` take that "
            "unit: divide by 1e12 if they are per Mpc^2, and by 1e6 if per kpc^2. Check `lengths` and `galaxies` too."
        )
    _check_scatter([lensing], lensing.covariance, expected, f"{lensing.path}: the covariance")


def check_joint_covariance(data: MeasurementSet, expected: Array) -> None:
    """Raise `InputError` if the correlations between files make the chi2 absurd. `expected` spans all files."""
    if np.count_nonzero(data.covariance) > sum(np.count_nonzero(m.covariance) for m in data.measurements):
        _check_scatter(data.measurements, data.covariance, expected, "joint_covariance: the matrix")


def _whitened(covariance: Array, *vectors: Array) -> Array:
    """Shape (vector, point). An argument with two axes gives one vector for each column."""
    return solve_triangular(np.linalg.cholesky(covariance), np.column_stack(vectors), lower=True).T


def _neighbour_correlation(matrix: Array) -> float:
    sigma = np.sqrt(np.diag(matrix))
    return float(np.mean(np.diag(matrix, 1) / sigma[1:] / sigma[:-1]))


def _check_aperture_correlations(measurement: KSZMeasurement) -> None:
    """Nested apertures share their pixels: their noise is positively correlated, and grows with their area."""
    covariance, sigma = measurement.covariance, np.sqrt(np.diag(measurement.covariance))
    if np.allclose(covariance / sigma / sigma[:, None], np.eye(len(sigma)), rtol=0, atol=1e-3):
        raise InputError(
            f"{measurement.path}: the apertures have errors but no correlations. Those of a stack are strongly "
            "correlated, so the error on R would be wrong. Give the whole `covariance`, or a `correlation` "
            "matrix beside the column `sigma`, or keep one aperture with `theta_range_arcmin`."
        )
    own = _neighbour_correlation(covariance)
    if own < -0.1 and (inverse := _neighbour_correlation(np.linalg.inv(covariance))) > 0:
        raise InputError(
            f"{measurement.path}: the covariance gives neighbouring apertures a correlation of {own:.2f}, where a "
            f"stack's is positive. Its inverse would fit, with {inverse:.2f}. This is a precision matrix: invert it."
        )
    if sigma[0] > 2 * sigma[-1]:
        raise InputError(
            f"{measurement.path}: the errors fall from {rounded(sigma[0])} to {rounded(sigma[-1])} muK arcmin^2 "
            "as the aperture grows, where a stack's rise. Give the `covariance` in the order of the rows of `data`."
        )


def _refuse_inverse_of_bands(measurement: KSZMeasurement, expected: Array) -> None:
    """Errors are far below 1 in every unit of bandpowers, so an inverse hides any signal."""
    covariance, unit = measurement.covariance, measurement.selection.factor if measurement.selection else 1.0
    with_inverse = np.sqrt(expected @ covariance @ expected) / unit**2
    if np.diag(covariance).min() > unit**2 and 0.1 < with_inverse < _MAX_SIGNAL_TO_NOISE:
        chi2 = float(np.sum(_whitened(covariance, measurement.data) ** 2))
        raise InputError(
            f"{measurement.path}: the covariance gives the data a chi2 of {rounded(chi2)} against no signal. Its "
            f"inverse would fit, with a signal-to-noise of about {rounded(with_inverse)}. Give the covariance and "
            "not the precision matrix, or errors and not weights."
        )


def _check_scatter(
    measurements: Sequence[Measurement], covariance: Array, expected: Array, what: str
) -> None:
    """Compare the data's scatter about a smooth curve, which no feedback can explain, with their errors."""
    curves = []
    for m in measurements:
        ln_scale = m.scales if isinstance(m, GasFractions) else np.log(m.scales)
        curves.append(np.vander(ln_scale - ln_scale.mean(), min(_SMOOTH_TERMS, len(ln_scale))))
    values = np.concatenate([m.data for m in measurements])
    whitened = _whitened(covariance, values, expected[:, None] * block_diag(*curves))
    data, smooth = whitened[0], np.linalg.qr(whitened[1:].T)[0]
    chi2, freedom = float(np.sum((data - smooth @ (data @ smooth)) ** 2)), len(data) - smooth.shape[1]
    if not freedom or chi2 <= _NOISY * (data @ data):
        return
    too_large = chi2 > 5 * freedom and chdtrc(freedom, chi2) < 1e-9
    too_small = chi2 < freedom / 10 and chdtr(freedom, chi2) < 1e-4
    if too_large or too_small:
        raise InputError(
            f"{what} does not belong to the data: about the best smooth curve they have chi2 = {rounded(chi2)}, "
            f"where about {freedom} is expected. The errors are far too {'small' if too_large else 'large'}, or "
            "their correlations are wrong. Give the covariance of the mean, in the order of the data and the "
            "square of their unit."
        )


def _check_size(measurement: KSZMeasurement, expected: Array) -> float:
    """Fit the amplitude of the expected signal, and return its significance in sigma."""
    template, data = _whitened(measurement.covariance, expected, measurement.data)
    reach = float(np.linalg.norm(template))
    significance = float(template @ data) / reach
    amplitude, detected = abs(significance) / reach, abs(significance) > 3
    where = f"{measurement.path}: the values of `data` are"
    if (
        detected and not _TOO_SMALL < amplitude < _TOO_LARGE and abs(significance) > 4
    ) or reach > _MAX_SIGNAL_TO_NOISE:
        if _TOO_SMALL < amplitude < _TOO_LARGE:
            raise InputError(
                f"{measurement.path}: the errors imply a signal-to-noise of {rounded(reach)}, beyond any survey. "
                "Give `sigma` in the unit of the data, and `covariance` in its square."
            )
        factor = amplitude if detected else 20 / reach
        raise InputError(
            f"{where} {rounded(factor)} times the expected signal. {_likely_unit(measurement, factor)}"
        )
    # A null test scatters by its errors, or is exactly zero.
    if reach > 1 and amplitude < _TOO_SMALL and data.any() and chdtr(len(data), data @ data) < 1e-6:
        factor = float(np.linalg.norm(data)) / reach
        raise InputError(
            f"{where} {rounded(factor)} times the expected signal, and far smaller than their own errors. Data and "
            f"errors must share a unit. {_likely_unit(measurement, factor)}"
        )
    return significance
