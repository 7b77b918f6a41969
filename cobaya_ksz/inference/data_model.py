"""The Gaussian likelihood of the data (Eq. 23), as a function of standardised parameters."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from cobaya_ksz.arrays import Array
from cobaya_ksz.inference.signal import GaussianSignal, Signal
from cobaya_ksz.measurement.types import Measurement, MeasurementSet
from cobaya_ksz.models.features import MODEL_ELL


def velocity_groups(measurements: tuple[Measurement, ...]) -> list[list[int]]:
    """The measurements behind each sampled velocity factor: those of one survey, or one without a label."""
    groups: dict[str | int, list[int]] = {}
    for index, measurement in enumerate(measurements):
        if measurement.velocity_factor.sigma:
            groups.setdefault(measurement.survey or index, []).append(index)
    return list(groups.values())


@dataclass(frozen=True, eq=False)
class DataModel:
    """x holds the signal's numbers, then a unit normal for each velocity factor. Leading axes are free."""

    signal: Signal
    velocity_mean: Array  # (sample,)
    velocity_loading: Array  # (factor, sample)
    projection: Array  # (sample * MODEL_ELL, datum), whitened
    data: Array  # whitened
    cholesky: Array  # of the covariance: it undoes the whitening

    @staticmethod
    def build(signal: Signal, data: MeasurementSet, projections: list[Array]) -> "DataModel":
        measurements, covariance = data.measurements, data.covariance
        groups = velocity_groups(measurements)
        mean = np.array([measurement.velocity_factor.mean for measurement in measurements])
        loading = np.zeros((len(groups), len(measurements)))
        for row, group in enumerate(groups):
            loading[row, group] = measurements[group[0]].velocity_factor.sigma
        if isinstance(signal, GaussianSignal):
            # Nine features do not fix the whole spectrum. What they leave open is an error of the model.
            spectra = np.exp(signal.ln_spectra(np.zeros(signal.size))) * mean[:, None]
            slopes = [matrix * spectrum for matrix, spectrum in zip(projections, spectra, strict=True)]
            covariance = covariance + block_diag(
                *(s @ signal.model.prior.shape_covariance @ s.T for s in slopes)
            )
        cholesky = np.linalg.cholesky(covariance)
        projection = solve_triangular(cholesky, block_diag(*projections), lower=True).T
        values = solve_triangular(cholesky, np.concatenate([m.data for m in measurements]), lower=True)
        return DataModel(signal, mean, loading, np.ascontiguousarray(projection), values, cholesky)

    @property
    def size(self) -> int:
        return self.signal.size + len(self.velocity_loading)

    def rescaled(self, ln_factor: Array) -> "DataModel":
        """With each sample's spectrum multiplied by a curve. Shape (sample, `MODEL_ELL`)."""
        return replace(self, projection=self.projection * np.exp(ln_factor).reshape(-1, 1))

    def whitened_model(self, x: Array) -> Array:
        split = self.signal.size
        velocity = self.velocity_mean + x[..., split:] @ self.velocity_loading
        spectra = np.exp(self.signal.ln_spectra(x[..., :split]))
        spectra *= velocity[..., None]
        return spectra.reshape(*x.shape[:-1], len(self.velocity_mean) * len(MODEL_ELL)) @ self.projection

    def model(self, x: Array) -> Array:
        """In the units of the measurements, concatenated."""
        return self.whitened_model(x) @ self.cholesky.T

    def chi2(self, x: Array) -> Array:
        difference = self.whitened_model(x) - self.data
        return np.vecdot(difference, difference)

    def jacobian(self, x: Array) -> Array:
        """Of `whitened_model` at one point. Shape (datum, x)."""
        steps = 1e-4 * np.eye(len(x))
        above, below = self.whitened_model(x + np.array([steps, -steps]))
        return (above - below).T / 2e-4

    def log_prior(self, x: Array) -> Array:
        split = self.signal.size
        return self.signal.log_prior(x[..., :split]) - 0.5 * np.sum(x[..., split:] ** 2, axis=-1)

    def draw_prior(self, count: int, rng: np.random.Generator) -> Array:
        velocities = rng.standard_normal((count, len(self.velocity_loading)))
        return np.concatenate([self.signal.draw(count, rng), velocities], axis=1)
