"""Is the signal's sign and size that of a kSZ measurement?"""

import numpy as np
from scipy.special import chdtr

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement.types import Bands, Measurement
from cobaya_ksz.physics.constants import ARCMIN_RAD, C_KM_S, T_CMB_MUK

# Feedback moves the signal by a factor of about 2. Beyond these factors the cause is a unit.
_TOO_LARGE, _TOO_SMALL = 8.0, 1 / 15
_MAX_SIGNAL_TO_NOISE = 3000.0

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


def _likely_unit(measurement: Measurement, factor: float) -> str:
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


def check_signal(measurement: Measurement, expected: Array) -> None:
    """Fit the amplitude of the prior's mean signal. One consistent with zero is a null test, and passes."""
    whiten = np.linalg.inv(np.linalg.cholesky(measurement.covariance))
    template, data = whiten @ expected, whiten @ measurement.data
    reach = float(np.linalg.norm(template))
    significance = float(template @ data) / reach
    amplitude, detected = abs(significance) / reach, abs(significance) > 3
    where = f"{measurement.path}: the values of `data` are"
    if (
        detected and not _TOO_SMALL < amplitude < _TOO_LARGE and abs(significance) > 4
    ) or reach > _MAX_SIGNAL_TO_NOISE:
        if _TOO_SMALL < amplitude < _TOO_LARGE:
            raise InputError(
                f"{measurement.path}: the errors imply a signal-to-noise of {reach:.2g}, beyond any survey. "
                "Give `sigma` in the unit of the data, and `covariance` in its square."
            )
        factor = amplitude if detected else 20 / reach
        raise InputError(
            f"{where} {factor:.1e} times the expected signal. {_likely_unit(measurement, factor)}"
        )
    # A null test scatters by its errors, or is exactly zero.
    if reach > 1 and amplitude < _TOO_SMALL and data.any() and chdtr(len(data), data @ data) < 1e-6:
        factor = float(np.linalg.norm(data)) / reach
        raise InputError(
            f"{where} {factor:.1e} times the expected signal, and far smaller than their own errors. Data and "
            f"errors must share a unit. {_likely_unit(measurement, factor)}"
        )
    if significance < -3:
        fix = (
            "Bandpowers of b = -dT/T are positive. If yours are of temperature, set `temperature_unit` "
            "(muK or K); if they are not, remove it."
            if isinstance(measurement.binning, Bands)
            else "A stack must be positive: multiply it by -1."
        )
        raise InputError(f"{where} of the wrong sign, at {-significance:.1f} sigma. {fix}")
