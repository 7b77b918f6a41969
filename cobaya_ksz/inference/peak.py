"""The posterior's peak, and the Gaussian around it."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import least_squares
from scipy.special import logsumexp

from cobaya_ksz.arrays import Array
from cobaya_ksz.inference.data_model import DataModel
from cobaya_ksz.inference.sampler import sample
from cobaya_ksz.inference.signal import GaussianSignal


@dataclass(frozen=True, eq=False)
class Peak:
    x: Array
    chi2: float
    precision: Array
    fitted_parameters: float  # how many directions the data constrain, and not the prior
    ln_evidence: float

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self.x + rng.standard_normal((count, len(self.x))) @ np.linalg.inv(
            np.linalg.cholesky(self.precision)
        )


@cache
def _unit_normals(size: int) -> Array:
    half = np.random.default_rng(0).standard_normal((512, size))
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.concatenate([half, -half])


def _ln_evidence(data_model: DataModel, x: Array, precision: Array) -> float:
    """By importance sampling from the Gaussian around the peak. Fixed draws make it smooth in cosmology."""
    unit, cholesky = _unit_normals(len(x)), np.linalg.cholesky(precision)
    draws = x + unit @ np.linalg.inv(cholesky)
    ln_weight = data_model.log_prior(draws) - data_model.chi2(draws) / 2 + np.vecdot(unit, unit) / 2
    return float(logsumexp(ln_weight, b=1 / len(unit)) - np.log(np.diag(cholesky)).sum())


def find_peak(data_model: DataModel, start: Array | None = None) -> Peak:
    size = data_model.size
    if not isinstance(data_model.signal, GaussianSignal):
        # The walls of the paper's box rule out a search by slopes.
        draws = sample(data_model, 2000, np.random.default_rng(0))
        best = np.argmin(draws.chi2 / 2 - data_model.log_prior(draws.x))
        precision = np.linalg.inv(np.cov(draws.x.T))
        fitted = min(data_model.signal.size, len(data_model.data) - 1)
        return Peak(draws.x[best], float(draws.chi2[best]), precision, fitted, draws.ln_evidence)
    result = least_squares(
        lambda x: np.concatenate([data_model.whitened_model(x) - data_model.data, x]),
        np.zeros(size) if start is None else start,
        lambda x: np.concatenate([data_model.jacobian(x), np.eye(size)]),
        method="lm",
        x_scale=1.0,
        ftol=1e-12,
        xtol=1e-10,
    )
    precision = result.jac.T @ result.jac
    return Peak(
        x=result.x,
        chi2=float(data_model.chi2(result.x)),
        precision=precision,
        fitted_parameters=float(size - np.trace(np.linalg.inv(precision))),
        ln_evidence=_ln_evidence(data_model, result.x, precision),
    )
