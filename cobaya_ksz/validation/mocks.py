"""Noisy mock measurements of samples whose R is known."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.forecast.noise import cmb_spectrum, instrument_noise
from cobaya_ksz.inference.projection import projection
from cobaya_ksz.measurement import Bands, Galaxies, GalaxySpectrum, Gaussian, Measurement
from cobaya_ksz.measurement.io.bandpowers import top_hat_bands
from cobaya_ksz.models.features import BB_RANGE
from cobaya_ksz.physics.constants import SHELL_DEPTH_Z
from cobaya_ksz.training.fit_default import ln_spectra
from cobaya_ksz.training.training_set import TrainingSet

_PATH = Path("mock")


@cache
def _paper_survey() -> tuple[Bands, Array]:
    """The 20 bands of section III, and the shape of their errors."""
    edges = np.linspace(*BB_RANGE, 21).astype(int)
    bands = top_hat_bands(edges[:-1], edges[1:] - 1)
    noise = cmb_spectrum(BB_RANGE[1])[bands.ell.astype(int)] + instrument_noise(bands.ell, 5.0, 1.5)
    return bands, np.sqrt(bands.windows @ (noise / bands.ell))


def _galaxies(one: TrainingSet) -> Galaxies:
    shell = one.samples.z[0] + np.array([-0.5, 0.5]) * SHELL_DEPTH_Z
    return Galaxies(shell, None, GalaxySpectrum(one.ell_gg, one.samples.cl_gg[0].astype(float), _PATH))


def _signal(measurement: Measurement, one: TrainingSet) -> Array:
    return projection(measurement, one.samples.sigma_v_km_s[0]) @ np.exp(ln_spectra(one)[0])


def exact_bandpowers(one: TrainingSet, signal_to_noise: float) -> Measurement:
    """Noise-free bandpowers of a set's first sample, with true velocities."""
    bands, shape = _paper_survey()
    blank = Measurement(
        _PATH, bands, np.empty(0), np.empty(0), Gaussian(1.0), _galaxies(one), exact_velocities=True
    )
    signal = _signal(blank, one)
    sigma = shape * np.linalg.norm(signal / shape) / signal_to_noise
    return replace(blank, data=signal, covariance=np.diag(sigma**2))


def exact_like(template: Measurement, one: TrainingSet, rng: np.random.Generator) -> Measurement:
    """A set's first sample with a real measurement's bins and covariance, and a velocity factor from its prior."""
    factor = rng.normal(template.velocity_factor.mean, template.velocity_factor.sigma)
    return replace(template, data=factor * _signal(template, one), galaxies=_galaxies(one))


def with_noise(measurement: Measurement, rng: np.random.Generator) -> Measurement:
    noise = np.linalg.cholesky(measurement.covariance) @ rng.standard_normal(len(measurement.data))
    return replace(measurement, data=measurement.data + noise)
