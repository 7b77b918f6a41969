"""Checks that shear data and their covariance have a size that a survey can have."""

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.two_point.statistics import COSEBIS, SHEAR_L

_ASYMMETRY = 0.05  # in correlation. The covariance of KiDS-1000's correlation functions has 0.02
# The shear's spectrum, to a factor of ten or so, for sources between z = 0.3 and 3
_TYPICAL_SPECTRUM = 2e-10 * (1000 / (SHEAR_L + 20)) ** 1.2
_ENOUGH_POINTS = 10
_GIVE_COVARIANCE = (
    "Give the covariance in the square of the values' unit, "
    "and not its inverse, the correlation matrix or the errors."
)


def is_covariance(matrix: Array) -> bool:
    """Whether a square matrix is nearly symmetric, and positive definite."""
    if not (np.isfinite(matrix).all() and (np.diag(matrix) > 0).all()):
        return False
    errors = np.sqrt(np.diag(matrix))
    correlation = matrix / errors / errors[:, None]
    if abs(correlation - correlation.T).max() > _ASYMMETRY:
        return False
    try:
        # Each point must keep more variance, given those before it, than rounding could leave.
        return bool(np.linalg.cholesky((correlation + correlation.T) / 2).diagonal().min() > 1e-6)
    except np.linalg.LinAlgError:
        return False


def check_data(points: Array, covariance: Array, windows: Array) -> list[str]:
    """Raise `InputError` for values or errors that cannot be those of cosmic shear. Returns warnings."""
    if not np.isfinite(points["value"]).all():
        raise InputError("some values are not finite. Remove them with `scale_cuts`.")
    if not is_covariance(covariance):
        raise InputError(
            "the covariance is not symmetric and positive definite. Check that no point is there twice, and that it "
            "comes from more realisations than there are points."
        )
    errors = np.sqrt(covariance.diagonal())
    data, typical = points["value"] / errors, windows @ _TYPICAL_SPECTRUM / errors
    expected = np.linalg.norm(typical)
    # With noise, the mean square of value / error is 1 or more. A mock without noise has the signal's.
    mean_square = np.mean(data**2) if data.any() and len(data) >= _ENOUGH_POINTS else 1
    found = data @ typical / expected
    if found > max(5, 100 * expected):
        raise InputError(
            f"the values are {found / expected:.0e} times those of cosmic shear. Give xi, C_ell or E_n in rad^2 "
            "itself, with no factor such as ell^2 or a power of ten."
        )
    # A bin's correlation with itself is positive, but for noise and the higher COSEBIs.
    high_mode = (points["statistic"] == COSEBIS) & (points["position"] > 2)
    with_itself = (np.ptp(points["bins"], axis=1) == 0) & ~high_mode & (typical > 0)
    lowest = data[with_itself].min(initial=0)
    is_quiet = mean_square < 0.5 and len(data) >= 5 * _ENOUGH_POINTS
    if expected < 0.01 or mean_square < 0.01 or (is_quiet and lowest < 0):
        raise InputError(
            f"the covariance gives errors of about {np.median(errors):.1e}, far above both the values and the signal "
            f"of cosmic shear. {_GIVE_COVARIANCE}"
        )
    if np.median(abs(typical)) > 1e4 or np.median(abs(data)) > 3000:
        raise InputError(
            f"the covariance gives errors of about {np.median(errors):.1e}, far below those of any survey. "
            f"{_GIVE_COVARIANCE}"
        )
    if lowest < -10:
        raise InputError(
            f"a bin's correlation with itself is {-lowest:.0f} errors below zero. Check the values' sign, and that "
            "the covariance is in the square of their unit."
        )
    if is_quiet:
        return [
            f"The values are only {mean_square**0.5:.2f} of their errors, in rms. Unless this is a mock without "
            "noise, the covariance is too large."
        ]
    return []
