"""Noise-free stacks of universes that are not draws from the prior: FLAMINGO's runs, and baryonification."""

from collections.abc import Iterable

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.inference.posterior import fit
from cobaya_ksz.inference.simulations import simulated_R
from cobaya_ksz.measurement import KSZMeasurement
from cobaya_ksz.models.gas.model import GasModel
from cobaya_ksz.models.runs import gas_model
from cobaya_ksz.training.calibration.fits_file import read_fits
from cobaya_ksz.training.calibration.wide_prior import baryonification_fits
from cobaya_ksz.validation.coverage import SCORED_K_H_PER_MPC, score
from cobaya_ksz.validation.gas_model.mocks import observe

_SAMPLES = 1000


def _fitted_R(
    model: GasModel, like: KSZMeasurement, feedback: Iterable[Array], seed: int
) -> tuple[Array, float]:
    """Samples of shape (universe, sample, k), and their redshift."""
    posteriors = [
        fit(observe(model, [like], each, 0), model, samples=_SAMPLES, seed=seed) for each in feedback
    ]
    return np.array([each.R_samples(SCORED_K_H_PER_MPC)[:, 0] for each in posteriors]), posteriors[
        0
    ].analysis.z


def flamingo_scores(model: GasModel, like: KSZMeasurement, seed: int, count: int) -> Array:
    """Of stacks with the errors of `like`. Their feedback is fitted to each run's gas, and the truth is its R."""
    R, z = _fitted_R(model, like, gas_model("wide").run_feedback[:count], seed)
    return np.array(list(map(score, R, simulated_R(model, SCORED_K_H_PER_MPC, z))))


def baryonification_scores(model: GasModel, like: KSZMeasurement, seed: int, count: int) -> Array:
    """The same of universes that X-rays allow. The truth is the gas model's R for their gas, with the mean B."""
    wide, fits = gas_model("wide"), read_fits()
    theta = np.array(
        [
            np.r_[run.feedback, wide.prior.mean[len(run.feedback) :]]
            for run in baryonification_fits(fits.runs, fits)
        ]
    )
    R, z = _fitted_R(model, like, theta[:count], seed)
    ratio = wide.suppression(wide.cosmology)
    return np.array(list(map(score, R, ratio.grid.resample(ratio(theta), SCORED_K_H_PER_MPC, z)[:, 0])))
