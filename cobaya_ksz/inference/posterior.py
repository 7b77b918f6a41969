"""The posterior on R from kSZ alone: the interface for notebooks and for `cobaya-ksz fit`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.inference import diagnostics
from cobaya_ksz.inference.analysis import Analysis, Measurements
from cobaya_ksz.inference.prediction import Prediction
from cobaya_ksz.inference.sampler import Draws, sample
from cobaya_ksz.measurement import MeasurementSet, load_measurements
from cobaya_ksz.models.model import Model
from cobaya_ksz.models.model_file import load_model
from cobaya_ksz.physics.cosmology import Cosmology

SUMMARY_K_H_PER_MPC = (0.5, 1.0, 2.0, 5.0)
SAMPLES = 4000


@dataclass(frozen=True, eq=False)
class Posterior:
    """`samples` and `prior_samples` have equal weights, and a column for each of `analysis.parameters`."""

    analysis: Analysis
    prediction: Prediction
    draws: Draws
    samples: Array
    prior_samples: Array

    def R_samples(self, k_h_per_Mpc: ArrayLike, z: ArrayLike | None = None, *, prior: bool = False) -> Array:
        """Shape (sample, z, k). Without `z`, at the galaxies' mean redshift."""
        z = self.analysis.z if z is None else z
        self._check_redshifts(z)
        return self.prediction.R(self.prior_samples if prior else self.samples, k_h_per_Mpc, z)

    def R(
        self, k_h_per_Mpc: ArrayLike, z: ArrayLike | None = None, *, prior: bool = False
    ) -> tuple[Array, Array]:
        """The mean and the standard deviation, each of shape (z, k)."""
        values = self.R_samples(k_h_per_Mpc, z, prior=prior)
        return values.mean(axis=0), values.std(axis=0)

    def apply(
        self, power: ArrayLike, k_per_Mpc: ArrayLike, z: ArrayLike, *, sample: int | None = None
    ) -> Array:
        """R times a gravity-only non-linear spectrum of shape (z, k): the mean R, or that of one sample."""
        k_h_per_Mpc = np.divide(k_per_Mpc, self.prediction.h)
        self._check_redshifts(z)
        prediction, theta = self.prediction, self.samples if sample is None else self.samples[[sample]]
        coefficients = prediction.coefficients((theta - prediction.loc) / prediction.scale).mean(axis=0)
        R = prediction.basis.R(coefficients, k_h_per_Mpc, z, scale=prediction.baryon_scale)
        if np.shape(power) not in (R.shape, R.shape[1:] if len(R) == 1 else None):
            raise InputError(f"power has the shape {np.shape(power)}. It must be (z, k) = {R.shape}.")
        return np.asarray(power) * R.reshape(np.shape(power))

    def notes(self) -> list[str]:
        """What a user must know before quoting the result."""
        analysis, prediction = self.analysis, self.prediction
        notes = diagnostics.fit_notes(analysis.data, prediction.data_model, prediction.peak)
        return notes + diagnostics.range_notes(analysis.model, self._fiducial_R_k1(), analysis.z)

    def summary(self) -> dict[str, Any]:
        """The object that `cobaya-ksz fit --json` prints."""
        analysis = self.analysis
        fit = analysis.data, self.prediction.data_model, self.prediction.peak
        (R, sigma), (prior, prior_sigma) = (self.R(SUMMARY_K_H_PER_MPC, prior=flag) for flag in (False, True))
        summary = {
            "z": analysis.z,
            "k_h_per_Mpc": list(SUMMARY_K_H_PER_MPC),
            "R": R[0].tolist(),
            "R_sigma": sigma[0].tolist(),
            "prior_R": prior[0].tolist(),
            "prior_R_sigma": prior_sigma[0].tolist(),
            **asdict(diagnostics.fit_quality(*fit)),
            "beyond_simulations": diagnostics.beyond_simulations(
                analysis.model, self._fiducial_R_k1(), analysis.z
            ),
            "model": analysis.model.name,
        }
        if len(analysis.measurements) > 1:
            bins = zip(
                analysis.measurements, analysis.galaxies, diagnostics.data_slices(analysis.data), strict=True
            )
            summary["bins"] = [
                {
                    "file": str(measurement.path),
                    "z": galaxies.z,
                    **asdict(diagnostics.fit_quality(*fit, rows)),
                }
                for measurement, galaxies, rows in bins
            ]
            summary["agreement_p_value"] = diagnostics.agreement(
                diagnostics.data_slices(analysis.data), *fit[1:]
            )
        return summary

    def _check_redshifts(self, z: ArrayLike) -> None:
        if not np.allclose(z, self.analysis.z, rtol=0, atol=0.01):
            self.analysis.require_all_redshifts()

    def _fiducial_R_k1(self) -> Array:
        """At the simulations' own baryon fraction."""
        return 1 - (1 - self.R_samples(1.0).ravel()) / self.prediction.baryon_scale


def sample_posterior(
    analysis: Analysis, *, cosmology: Cosmology | None = None, samples: int = SAMPLES, seed: int = 0
) -> Posterior:
    prediction, rng = analysis.in_cosmology(cosmology), np.random.default_rng(seed)
    if not 20 * prediction.data_model.size <= samples <= 10**6:
        raise InputError(f"samples is {samples}. Ask for {20 * prediction.data_model.size} to 1000000.")
    draws = sample(prediction.data_model, samples, rng)
    if not draws.converged:
        raise InputError(
            f"{analysis.measurements[0].path}: the posterior did not converge, as happens when the data lie far "
            "from any model. Check their units and errors, or sample them with cobaya-run."
        )
    prior = prediction.data_model.draw_prior(samples, rng)
    return Posterior(
        analysis, prediction, draws, prediction.complete(draws.x, rng), prediction.complete(prior, rng)
    )


def fit(
    measurement: Measurements | MeasurementSet,
    model: str | Path | Model = "default",
    *,
    cosmology: Cosmology | None = None,
    samples: int = SAMPLES,
    seed: int = 0,
) -> Posterior:
    """Fit one measurement, or several together, in `cosmology` or else in FLAMINGO's fiducial one."""
    data = measurement if isinstance(measurement, MeasurementSet) else load_measurements(measurement)
    analysis = Analysis(data, model if isinstance(model, Model) else load_model(model))
    return sample_posterior(analysis, cosmology=cosmology, samples=samples, seed=seed)
