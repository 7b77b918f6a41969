"""How well the model fits, whether several samples agree, and how R stands to the simulations."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtrc

from cobaya_ksz.arrays import Array
from cobaya_ksz.inference.data_model import DataModel
from cobaya_ksz.inference.peak import Peak
from cobaya_ksz.measurement.types import Apertures, MeasurementSet
from cobaya_ksz.models.model import Model
from cobaya_ksz.models.suppression import resample_R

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
    ends = np.cumsum([0, *(len(measurement.data) for measurement in data.measurements)])
    return [slice(*pair) for pair in zip(ends[:-1], ends[1:], strict=True)]


def fit_quality(
    data: MeasurementSet, data_model: DataModel, peak: Peak, rows: slice = slice(None)
) -> FitQuality:
    """Of the peak, in some of the data. They lose their share of the fitted parameters as degrees of freedom."""
    values = np.concatenate([measurement.data for measurement in data.measurements])[rows]
    cholesky = data_model.cholesky[rows]
    chi2 = _chi2(values - data_model.model(peak.x)[rows], cholesky @ cholesky.T)
    slopes = data_model.jacobian(peak.x)
    leverage = np.einsum("ij,ji->i", slopes, np.linalg.solve(peak.precision, slopes.T))
    freedom = len(values) - peak.fitted_parameters * leverage[rows].sum() / leverage.sum()
    return FitQuality(
        chi2, _chi2(values, data.covariance[rows, rows]), len(values), float(chdtrc(freedom, chi2))
    )


def agreement(slices: list[slice], data_model: DataModel, peak: Peak) -> float:
    """The p-value of the samples' amplitudes under one feedback, however strong that is."""
    model = data_model.model(peak.x)
    covariance = data_model.cholesky @ data_model.cholesky.T
    compress = block_diag(*(np.linalg.solve(covariance[rows, rows], model[rows]) for rows in slices))
    compress /= (compress @ model)[:, None]
    slopes = compress @ data_model.cholesky @ data_model.jacobian(peak.x)
    values = data_model.cholesky @ data_model.data
    amplitudes = compress @ (values - model) + slopes @ peak.x  # from the prior's centre, to first order
    # The prior's widest direction moves all samples together. What is orthogonal to it tests agreement.
    contrasts = np.linalg.eigh(slopes @ slopes.T)[1][:, :-1].T
    spread = contrasts @ (compress @ covariance @ compress.T + slopes @ slopes.T) @ contrasts.T
    return float(chdtrc(len(slices) - 1, _chi2(contrasts @ amplitudes, spread)))


def simulated_R(model: Model, k_h_per_Mpc: Array, z: float) -> Array:
    """R of the runs behind a model. Shape (run, k)."""
    return resample_R(model.run_R, model.run_z, model.run_k_h_per_Mpc, np.array([z]), k_h_per_Mpc)[:, 0]


def beyond_simulations(model: Model, R_k1: Array, z: float) -> float:
    """The share of samples of R(1 h/Mpc) outside the range of the simulated runs."""
    runs = simulated_R(model, np.ones(1), z)
    return float(np.mean((R_k1 < runs.min()) | (R_k1 > runs.max())))


def range_notes(model: Model, R_k1: Array, z: float) -> list[str]:
    runs = simulated_R(model, np.ones(1), z)[:, 0]
    position = (R_k1.mean() - runs.min()) / np.ptp(runs)
    share, notes = beyond_simulations(model, R_k1, z), []
    if share > 0.16 or position < 0.4:
        end, run = ("strong", runs.argmin()) if position < 0.5 else ("weak", runs.argmax())
        notes.append(
            f"The result lies at the {end} end of the simulated feedback, and {share:.0%} of the posterior lies beyond "
            f"the simulations ({model.run_names[run]} has R(1 h/Mpc) = {runs[run]:.3f}). There R is an extrapolation."
        )
    return notes


def fit_notes(data: MeasurementSet, data_model: DataModel, peak: Peak) -> list[str]:
    notes = []
    for measurement, rows in zip(data.measurements, data_slices(data), strict=True):
        quality = fit_quality(data, data_model, peak, rows)
        if quality.p_value < POOR:
            notes.append(
                f"Poor fit to {measurement.path.name}: chi2 = {quality.chi2:.1f} for {quality.n_data} points "
                f"(p = {quality.p_value:.2g}). The error on R assumes that the model and the covariance are right."
            )
        if (
            isinstance(measurement.binning, Apertures)
            and np.count_nonzero(measurement.covariance) == quality.n_data > 1
        ):
            notes.append(
                f"{measurement.path.name} treats its apertures as independent. Those of a stack are strongly "
                "correlated, so the error on R is wrong: give `covariance` or `correlation`."
            )
        if quality.chi2_null - quality.chi2 < 4:
            notes.append(
                f"{measurement.path.name} shows no kSZ signal at 2 sigma. R from a null test has no meaning."
            )
    distance = np.sqrt(max(-2 * float(data_model.log_prior(peak.x)), 0))
    if chdtrc(max(peak.fitted_parameters, 1), distance**2) < 0.003:
        notes.append(
            f"The data pull the model {distance:.1f} sigma from the centre of its prior, beyond the simulations. "
            "Do not trust R before checking `velocity_factor`, the units and the galaxies."
        )
    if len(data.measurements) > 1 and (p_value := agreement(data_slices(data), data_model, peak)) < POOR:
        notes.append(f"The samples disagree about the feedback (p = {p_value:.2g}). Fit them one by one.")
    return notes
