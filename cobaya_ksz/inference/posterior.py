"""The posterior on R from kSZ alone: the interface for notebooks and for `cobaya-ksz fit`."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.inference import diagnostics
from cobaya_ksz.inference.analysis import Analysis, Measurements
from cobaya_ksz.inference.prediction import Prediction, Suppression
from cobaya_ksz.inference.sampler import Draws, sample
from cobaya_ksz.measurement import MeasurementSet, load_measurements
from cobaya_ksz.models.interface import Model
from cobaya_ksz.models.model_file import load_model
from cobaya_ksz.physics.cosmology import Cosmology

SUMMARY_K_H_PER_MPC = (0.5, 1.0, 2.0, 5.0)
SAMPLES = 4000
_SAMPLE_RANGE = (100, 1_000_000)
_MOST_PRIOR_SAMPLES = 20_000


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
        theta = self.prior_samples if prior else self.samples
        return self.prediction.R(theta, k_h_per_Mpc, self.analysis.z if z is None else z)

    def R(
        self, k_h_per_Mpc: ArrayLike, z: ArrayLike | None = None, *, prior: bool = False
    ) -> tuple[Array, Array]:
        """The mean and the standard deviation, each of shape (z, k)."""
        theta, z = self.prior_samples if prior else self.samples, self.analysis.z if z is None else z
        sums = np.zeros((2, np.size(z), np.size(k_h_per_Mpc)))
        for rows in np.array_split(theta, -(-len(theta) // SAMPLES)):
            excess = self.prediction.R(rows, k_h_per_Mpc, z) - 1
            sums += excess.sum(axis=0), np.square(excess).sum(axis=0)
        mean, square = sums / len(theta)
        return 1 + mean, np.sqrt(np.maximum(square - mean**2, 0))

    def suppression(self, sample: int | None = None) -> Suppression:
        """The mean R, or that of one sample, as a function of k in 1/Mpc and z."""
        return self._mean if sample is None else self.prediction.suppression(self.samples[sample])

    def apply(
        self, power: ArrayLike, k_per_Mpc: ArrayLike, z: ArrayLike, *, sample: int | None = None
    ) -> Array:
        """R times a gravity-only non-linear spectrum of shape (z, k): the mean R, or that of one sample."""
        R = self.suppression(sample)(k_per_Mpc, z)
        if np.shape(power) not in (R.shape, R.shape[1:] if len(R) == 1 else None):
            raise InputError(f"power has the shape {np.shape(power)}. It must be (z, k) = {R.shape}.")
        return np.asarray(power) * R.reshape(np.shape(power))

    def notes(self) -> list[str]:
        """What a user must know before quoting the result."""
        analysis, prediction = self.analysis, self.prediction
        notes = diagnostics.fit_notes(analysis.data, prediction.problem, prediction.peak)
        return [
            *analysis.model.caveats,
            *notes,
            *diagnostics.range_notes(analysis.model, self._comparable_R, analysis.z),
        ]

    def summary(self) -> dict[str, Any]:
        """The object that `cobaya-ksz fit --json` prints."""
        analysis, slices = self.analysis, diagnostics.data_slices(self.analysis.data)
        fit = analysis.data, self.prediction.problem, self.prediction.peak
        prior, prior_sigma = self.R(SUMMARY_K_H_PER_MPC, prior=True)
        summary = {
            "z": analysis.z,
            "k_h_per_Mpc": list(SUMMARY_K_H_PER_MPC),
            "R": self.summary_R.mean(axis=0).tolist(),
            "R_sigma": self.summary_R.std(axis=0).tolist(),
            "prior_R": prior[0].tolist(),
            "prior_R_sigma": prior_sigma[0].tolist(),
            **asdict(diagnostics.fit_quality(*fit)),
            "beyond_simulations": diagnostics.beyond_simulations(
                analysis.model, self._comparable_R[:, 0], analysis.z
            ),
            "model": analysis.model.name,
        }
        if len(slices) > 1:
            summary["bins"] = [
                {"file": str(measurement.path), "z": z, **asdict(diagnostics.fit_quality(*fit, rows))}
                for measurement, z, rows in zip(
                    analysis.measurements, analysis.redshifts.tolist(), slices, strict=True
                )
            ]
            summary["agreement_p_value"] = diagnostics.agreement(slices, *fit[1:])
        return summary

    @cached_property
    def summary_R(self) -> Array:
        """Each sample's R at `SUMMARY_K_H_PER_MPC` and the galaxies' mean redshift."""
        return self.R_samples(SUMMARY_K_H_PER_MPC)[:, 0]

    @cached_property
    def _mean(self) -> Suppression:
        grid = self.prediction.problem.model.grid
        return Suppression(grid, self.R(grid.k_h_per_Mpc, grid.z)[0], self.prediction.h, self.analysis.z)

    @property
    def _comparable_R(self) -> Array:
        """R at 1 and 5 h/Mpc, scaled to the simulations' own baryon fraction."""
        scale = self.analysis.model.cosmology.baryon_fraction / self.prediction.cosmology.baryon_fraction
        return 1 - scale * (1 - self.summary_R[:, [1, 3]])


def sample_posterior(
    analysis: Analysis, *, cosmology: Cosmology | None = None, samples: int = SAMPLES, seed: int = 0
) -> Posterior:
    """Sample an analysis in `cosmology`, or else in its model's fiducial one."""
    if not _SAMPLE_RANGE[0] <= samples <= _SAMPLE_RANGE[1]:
        raise InputError(f"samples is {samples}. Ask for {_SAMPLE_RANGE[0]} to {_SAMPLE_RANGE[1]}.")
    prediction, rng = analysis.in_cosmology(cosmology), np.random.default_rng(seed)
    problem = prediction.problem
    draws = sample(problem, samples, rng)
    if not draws.converged:
        raise InputError(
            f"{analysis.measurements[0].path}: the posterior did not converge, as happens when the data lie far "
            "from any model. Check their units and errors, or sample them with cobaya-run."
        )
    prior = problem.draw_prior(min(samples, _MOST_PRIOR_SAMPLES), rng)
    return Posterior(analysis, prediction, draws, problem.to_theta(draws.x), problem.to_theta(prior))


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
