"""How well the model fits, whether several samples agree, and how R stands to the simulations."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtrc

from cobaya_ksz.arrays import Array
from cobaya_ksz.fitting import Minimum
from cobaya_ksz.inference.problem import Problem
from cobaya_ksz.measurement.types import MeasurementSet
from cobaya_ksz.models.interface import Model

POOR = 0.05


@dataclass(frozen=True)
class FitQuality:
    chi2: float
    chi2_null: float
    n_data: int
    p_value: float


def _chi2(difference: Array, covariance: Array) -> float:
    return float(np.sum(np.linalg.solve(np.linalg.cholesky(covariance), difference) ** 2))


def data_slices(data: MeasurementSet) -> list[slice]:
    """Each file's rows of the joint data vector."""
    ends = np.cumsum([0, *(len(measurement.data) for measurement in data.measurements)])
    return [slice(*pair) for pair in zip(ends[:-1], ends[1:], strict=True)]


def _leverage(peak: Minimum) -> Array:
    """Each residual's share of the directions that the fit constrains."""
    return np.einsum("ij,ji->i", peak.jacobian, np.linalg.solve(peak.precision, peak.jacobian.T))


def fit_quality(
    data: MeasurementSet, problem: Problem, peak: Minimum, rows: slice = slice(None)
) -> FitQuality:
    """Of the peak, in some of the data. They lose their share of the fitted parameters as degrees of freedom."""
    count, cholesky = len(problem.data), problem.cholesky[rows]
    values = np.concatenate([measurement.data for measurement in data.measurements])[rows]
    chi2 = _chi2(cholesky @ peak.residuals[:count], cholesky @ cholesky.T)
    freedom = len(values) - _leverage(peak)[:count][rows].sum()
    return FitQuality(
        chi2, _chi2(values, data.covariance[rows, rows]), len(values), float(chdtrc(freedom, chi2))
    )


def agreement(slices: list[slice], problem: Problem, peak: Minimum) -> float:
    """The p-value of the files' amplitudes under one feedback, however strong that is. It is linear about the peak."""
    count, covariance = len(problem.data), problem.cholesky @ problem.cholesky.T
    model = problem.cholesky @ (peak.residuals[:count] + problem.data)
    compress = block_diag(*(np.linalg.solve(covariance[rows, rows], model[rows]) for rows in slices))
    compress = compress / (compress @ model)[:, None] @ problem.cholesky
    # Before the kSZ data are seen, x has this covariance, and its centre lies this far from the peak.
    slopes, galaxies = compress @ peak.jacobian[:count], peak.jacobian[count:]
    prior = np.linalg.inv(np.eye(len(peak.x)) + galaxies.T @ galaxies)
    offset = prior @ (peak.x + peak.residuals[count:] @ galaxies)
    amplitudes, spread = slopes @ offset - compress @ peak.residuals[:count], slopes @ prior @ slopes.T
    # The prior's widest direction moves all samples together. What is orthogonal to it tests agreement.
    contrasts = np.linalg.eigh(spread)[1][:, :-1].T
    return float(
        chdtrc(
            len(slices) - 1,
            _chi2(contrasts @ amplitudes, contrasts @ (compress @ compress.T + spread) @ contrasts.T),
        )
    )


def simulated_R(model: Model, k_h_per_Mpc: Array, z: float) -> Array:
    """R of the runs behind a model. Shape (run, k)."""
    return model.simulations.grid.resample(model.simulations.R, k_h_per_Mpc, z)[:, 0]


def beyond_simulations(model: Model, R_k1: Array, z: float) -> float:
    """The share of samples of R(1 h/Mpc) outside the range of the simulated runs."""
    runs = simulated_R(model, np.ones(1), z)
    return float(np.mean((R_k1 < runs.min()) | (R_k1 > runs.max())))


def range_notes(model: Model, R: Array, z: float) -> list[str]:
    """Say where R, as rows of its values at 1 and 5 h/Mpc, is in the runs' strongest third or weaker than all."""
    notes, k = [], np.array([1.0, 5.0])
    for at, values, runs in zip(k, R.T, simulated_R(model, k, z).T, strict=True):
        position = (values.mean() - runs.min()) / np.ptp(runs)
        if not 1 / 3 < position < 1:
            strong = position < 0.5
            run = runs.argmin() if strong else runs.argmax()
            share = np.mean(values < runs[run] if strong else values > runs[run])
            notes.append(
                f"R({at:g} h/Mpc) lies at the {'strong' if strong else 'weak'} end of FLAMINGO's feedback: "
                f"{share:.0%} of the posterior is beyond {model.simulations.names[run]}, which has {runs[run]:.3f}."
            )
    return notes


def fit_notes(data: MeasurementSet, problem: Problem, peak: Minimum) -> list[str]:
    """Poor fits, missing signals, a strained prior, and samples that disagree."""
    notes = []
    for measurement, rows in zip(data.measurements, data_slices(data), strict=True):
        quality = fit_quality(data, problem, peak, rows)
        if quality.p_value < POOR:
            notes.append(
                f"Poor fit to {measurement.path.name}: chi2 = {quality.chi2:.1f} for {quality.n_data} points "
                f"(p = {quality.p_value:.2g}). The error on R assumes that the model and the covariance are right."
            )
        if quality.chi2_null - quality.chi2 < 4:
            notes.append(
                f"{measurement.path.name} shows no kSZ signal at 2 sigma. R from a null test has no meaning."
            )
    distance = float(np.linalg.norm(peak.x))
    if chdtrc(max(_leverage(peak).sum(), 1), distance**2) < 0.003:
        notes.append(
            f"The data pull the model {distance:.1f} sigma from the centre of its prior. "
            "Do not trust R before checking `velocity_factor`, the units and the galaxies."
        )
    if len(data.measurements) > 1 and (p_value := agreement(data_slices(data), problem, peak)) < POOR:
        notes.append(f"The samples disagree about the feedback (p = {p_value:.2g}). Fit them one by one.")
    return notes
