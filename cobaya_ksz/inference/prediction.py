"""The likelihood and R in one cosmology: the part of a sampler's step that must be fast."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cobaya_ksz.arrays import Array
from cobaya_ksz.inference.data_model import DataModel
from cobaya_ksz.inference.fast_step import FastStep
from cobaya_ksz.inference.peak import Peak
from cobaya_ksz.inference.signal import BoxSignal
from cobaya_ksz.models.suppression import SuppressionBasis, keep_positive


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
    shift: Array | None = None  # x - theta for the unit normals that count from this cosmology's peak

    def coefficients(self, x: Array) -> Array:
        """Of `basis`, for standardised parameters with any leading axes."""
        signal = self.data_model.signal
        return signal.coefficients(x[..., : signal.size], x[..., self.data_model.size :], self.error_growth)

    def complete(self, x: Array, rng: np.random.Generator) -> Array:
        """Rows of theta, from the x that the data see and fresh draws of the network's residual."""
        residuals = rng.standard_normal((len(x), len(self.loc) - x.shape[1]))
        return self.loc + self.scale * np.concatenate([x, residuals], axis=1)

    def R(self, theta: Array, k_h_per_Mpc: ArrayLike, z: ArrayLike) -> Array:
        """Shape (..., z, k)."""
        coefficients = self.coefficients((theta - self.loc) / self.scale)
        return self.basis.R(coefficients, k_h_per_Mpc, z, scale=self.baryon_scale)

    def evaluate(self, theta: ArrayLike) -> "Point":
        theta = np.asarray(theta, dtype=float)
        if self._fast_step:
            chi2, values = self._fast_step(theta)
            loglike = -chi2 / 2
            if self.shift is not None:  # the sampler's prior is on theta, and ours on x
                loglike -= float(self.shift.dot(theta + self.shift / 2))
        else:
            x = (theta - self.loc) / self.scale
            chi2 = float(self.data_model.chi2(x[: self.data_model.size]))
            values = self._readout[0] + self.coefficients(x) @ self._readout[1:]
            loglike = -chi2 / 2 + float(self.data_model.signal.log_prior(x[:4]))  # the walls of the box
        R_k1, R_k5 = values[-2:].tolist()
        if R_k1 < 0.5 or R_k5 < 0.5:
            R_k1, R_k5 = keep_positive(values[-2:]).tolist()
        # With the evidence divided out, cosmology changes R but the kSZ data cannot move cosmology.
        return Point(chi2, loglike - self.ln_evidence_ratio, R_k1, R_k5, values[:-2], self)

    @cached_property
    def _readout(self) -> Array:
        """From [1, coefficients] to [coefficients, R_k1, R_k5]."""
        rows = np.eye(len(self.derived_grid))
        return np.hstack([rows[:, 1:], rows[:, :1] - self.baryon_scale * self.derived_grid])

    @cached_property
    def _fast_step(self) -> FastStep | None:
        if isinstance(self.data_model.signal, BoxSignal):
            return None
        return FastStep(self.data_model, self.loc, self.scale, self.error_growth, self._readout)


class Point(NamedTuple):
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
