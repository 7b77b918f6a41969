"""How well the model fits the data, and how far the data move each parameter from its prior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, ndtri

from cobaya_ksz.arrays import Array
from cobaya_ksz.fitting import Minimum
from cobaya_ksz.inference.problem import Problem
from cobaya_ksz.measurement.types import MeasurementSet
from cobaya_ksz.models.interface import Parameter
from cobaya_ksz.models.unit_normals import UnitNormals

_QUANTILES = ndtri((np.arange(2000) + 0.5) / 2000)


@dataclass(frozen=True)
class FitQuality:
    chi2: float
    chi2_null: float
    n_data: int
    p_value: float


@dataclass(frozen=True)
class Pull:
    """A parameter's posterior beside its prior. `pull` is (mean - prior_mean) / prior_sigma."""

    name: str
    mean: float
    sigma: float
    prior_mean: float
    prior_sigma: float
    pull: float


def _chi2(difference: Array, covariance: Array) -> float:
    return float(np.sum(np.linalg.solve(np.linalg.cholesky(covariance), difference) ** 2))


def leverage(peak: Minimum) -> Array:
    """Each residual's share of the directions that the fit constrains."""
    return np.einsum("ij,ji->i", peak.jacobian, np.linalg.solve(peak.precision, peak.jacobian.T))


def fit_quality(
    data: MeasurementSet, problem: Problem, peak: Minimum, parts: Sequence[Array]
) -> list[FitQuality]:
    """Of the peak, in these rows of the data. A part loses its share of the fitted parameters as degrees of freedom."""
    count, qualities = len(problem.data), []
    missed, fitted = problem.noise.coloured(peak.residuals[:count]), leverage(peak)[:count]
    for rows in parts:
        chi2, size = _chi2(missed[rows], problem.noise.covariance[np.ix_(rows, rows)]), len(missed[rows])
        null = _chi2(problem.data[rows], data.covariance[np.ix_(rows, rows)])
        qualities.append(FitQuality(chi2, null, size, float(chdtrc(size - fitted[rows].sum(), chi2))))
    return qualities


def pulls(parameters: Sequence[Parameter], theta: Array) -> list[Pull]:
    """From posterior samples with a column for each parameter. A prior's moments are those within its limits."""
    prior = UnitNormals([replace(each, joint=None) for each in parameters])(
        np.outer(_QUANTILES, np.ones(len(parameters)))
    )
    moments = np.column_stack([theta.mean(axis=0), theta.std(axis=0), prior.mean(axis=0), prior.std(axis=0)])
    return [
        Pull(each.name, mean, sigma, centre, width, (mean - centre) / width)
        for each, (mean, sigma, centre, width) in zip(parameters, moments.tolist(), strict=True)
    ]
