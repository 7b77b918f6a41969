"""The likelihood and R in one cosmology: the part of a sampler's step that must be fast."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cobaya_ksz.arrays import Array
from cobaya_ksz.emulator.suppression import SuppressionBasis, keep_positive
from cobaya_ksz.inference.data_model import DataModel
from cobaya_ksz.inference.peak import Peak
from cobaya_ksz.inference.signal import BoxSignal


@dataclass(frozen=True, eq=False)
class Prediction:
    """`theta` is in the order of `Analysis.parameters`. It is `loc + scale * x`."""

    data_model: DataModel
    peak: Peak
    basis: SuppressionBasis
    loc: Array
    scale: Array
    derived_grid: Array  # the basis at 1 and 5 h/Mpc and the mean redshift. Shape (1 + component, 2)
    h: float
    baryon_scale: float = 1.0  # the factor on 1 - R
    error_growth: float = 1.0
    ln_evidence_ratio: float = 0.0  # against the fiducial cosmology

    def coefficients(self, x: Array) -> Array:
        """Of `basis`, for standardised parameters with any leading axes."""
        signal = self.data_model.signal
        return signal.coefficients(x[..., : signal.size], self.error_growth * x[..., self.data_model.size :])

    def R(self, theta: Array, k_h_per_Mpc: ArrayLike, z: ArrayLike) -> Array:
        """Shape (..., z, k)."""
        coefficients = self.coefficients((theta - self.loc) / self.scale)
        return self.basis.R(coefficients, k_h_per_Mpc, z, scale=self.baryon_scale)

    def evaluate(self, theta: ArrayLike) -> "Point":
        x, data_model = (theta - self.loc) / self.scale, self.data_model
        chi2, coefficients = float(data_model.chi2(x[: data_model.size])), self.coefficients(x)
        # With the evidence divided out, cosmology changes R but the kSZ data cannot move cosmology.
        loglike = -chi2 / 2 - self.ln_evidence_ratio
        if isinstance(data_model.signal, BoxSignal):
            loglike += float(data_model.signal.log_prior(x[:4]))
        deficit = self.derived_grid[0] + coefficients @ self.derived_grid[1:]
        R_k1, R_k5 = keep_positive(1 - self.baryon_scale * deficit).tolist()
        return Point(chi2, loglike, R_k1, R_k5, coefficients, self)


@dataclass(frozen=True, eq=False, slots=True)
class Point:
    """One point of a chain. `R_k1` and `R_k5` are R at 1 and 5 h/Mpc, at the galaxies' mean redshift."""

    chi2: float
    loglike: float
    R_k1: float
    R_k5: float
    coefficients: Array
    prediction: Prediction

    def suppression(self, k_per_Mpc: ArrayLike, z: ArrayLike) -> Array:
        """R of shape (z, k)."""
        prediction = self.prediction
        k_h_per_Mpc = np.divide(k_per_Mpc, prediction.h)
        return prediction.basis.R(self.coefficients, k_h_per_Mpc, z, scale=prediction.baryon_scale)
