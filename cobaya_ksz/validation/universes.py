"""Fresh halo-model universes observed as real measurements are: their HOD priors, bins and covariance."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from cobaya_ksz.arrays import Array
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.inference.data_model import velocity_groups
from cobaya_ksz.inference.diagnostics import POOR, agreement, data_slices
from cobaya_ksz.inference.peak import find_peak
from cobaya_ksz.inference.sampler import sample
from cobaya_ksz.models.suppression import resample_R
from cobaya_ksz.physics import flamingo
from cobaya_ksz.physics.settings import HaloSettings
from cobaya_ksz.training.halo_source import add_scatter, shell_samples
from cobaya_ksz.training.mixing import draw_mixture
from cobaya_ksz.validation.coverage import K_H_PER_MPC, score, summarise_scores


def universes(
    analysis: Analysis, count: int, hods: int, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """R at `K_H_PER_MPC`, and noise-free data of shape (hods, datum) with true velocities.

    All samples of a universe share its feedback and halo-model settings. Each draws its own HODs.
    """
    cosmology, runs = analysis.model.cosmology, tuple(flamingo.runs().values())
    z, k, response = flamingo.measured_response()
    tables = np.array([response[run.same_feedback_as] for run in runs])
    run_R = resample_R(tables, z, k, np.array([analysis.z]), K_H_PER_MPC)[:, 0]
    for _ in tqdm(range(count), desc="universes", disable=None, leave=False):
        weights, settings, signals = draw_mixture(runs, rng), HaloSettings.draw(rng), []
        for galaxies, matrix in zip(analysis.galaxies, analysis.projections, strict=True):
            assert galaxies.draws is not None
            chosen = rng.choice(galaxies.draws.hods, hods, p=galaxies.draws.weights)
            samples = add_scatter(shell_samples(runs, weights, settings, cosmology, galaxies.z, chosen), rng)
            signals.append(samples.cl_bb @ matrix.T)
        yield weights @ run_R, np.concatenate(signals, axis=1)


def _velocity_factors(analysis: Analysis, rng: np.random.Generator) -> Array:
    """One for each datum. A survey has one."""
    priors = [measurement.velocity_factor for measurement in analysis.measurements]
    factors = np.array([prior.mean for prior in priors], dtype=float)
    for group in velocity_groups(analysis.measurements):
        factors[group] += priors[group[0]].sigma * rng.standard_normal()
    return np.repeat(factors, [len(measurement.data) for measurement in analysis.measurements])


def coverage_in_universes(analysis: Analysis, count: int, rng: np.random.Generator) -> dict[str, Any]:
    prediction, data = analysis.in_cosmology(), analysis.data
    cholesky, scores, p_values = np.linalg.cholesky(data.covariance), [], []
    for truth, signal in universes(analysis, count, 1, rng):
        values = signal[0] * _velocity_factors(analysis, rng) + cholesky @ rng.standard_normal(len(cholesky))
        data_model = replace(
            prediction.data_model, data=np.linalg.solve(prediction.data_model.cholesky, values)
        )
        theta = prediction.complete(sample(data_model, 25 * data_model.size + 400, rng).x, rng)
        scores.append(score(prediction.R(theta, K_H_PER_MPC, analysis.z)[:, 0], truth))
        if len(data.measurements) > 1:
            p_values.append(agreement(data_slices(data), data_model, find_peak(data_model)))
    summary = summarise_scores(np.array(scores))
    return summary | ({"flagged_as_disagreeing": float(np.mean(np.less(p_values, POOR)))} if p_values else {})


def brute_force_posterior(analysis: Analysis, count: int, rng: np.random.Generator) -> dict[str, Any]:
    """R from weighting universes by the likelihood of the data: no network, and no Gaussian prior.

    The measurements must be independent of each other.
    """
    R, signals = map(np.array, zip(*universes(analysis, count, 32, rng), strict=True))
    likelihood, draws = np.zeros(count), 200
    for _ in range(draws):
        model, product = signals * _velocity_factors(analysis, rng), np.ones(count)
        for measurement, rows in zip(analysis.measurements, data_slices(analysis.data), strict=True):
            whiten = np.linalg.inv(np.linalg.cholesky(measurement.covariance)).T
            difference = (model[..., rows] - measurement.data) @ whiten
            product *= np.exp(-np.vecdot(difference, difference) / 2).mean(axis=1)
        likelihood += product
    weight = likelihood / likelihood.sum()
    mean = weight @ R
    return {
        "R": mean.tolist(),
        "R_sigma": np.sqrt(weight @ (R - mean) ** 2).tolist(),
        "effective_universes": float(1 / (weight @ weight)),
    }
