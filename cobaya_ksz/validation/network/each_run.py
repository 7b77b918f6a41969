"""Mock stacks of each FLAMINGO run, fitted as a user would. Pooled coverage can hide a run that is always missed."""

from dataclasses import replace

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.inference.posterior import fit
from cobaya_ksz.measurement import KSZMeasurement
from cobaya_ksz.models.gas.galaxy_model import checked_galaxies
from cobaya_ksz.models.gas.signal import depth_factor
from cobaya_ksz.models.interface import MODEL_ELL, Model
from cobaya_ksz.models.runs import gas_model
from cobaya_ksz.models.sample import GalaxySample
from cobaya_ksz.physics.halos import halos_at
from cobaya_ksz.probes.ksz import projection
from cobaya_ksz.validation.coverage import SCORED_K_H_PER_MPC, score, summarise_scores
from cobaya_ksz.validation.network.held_out import with_noise
from cobaya_ksz.validation.parts import Findings

_NOISY_SAMPLES, _EXACT_SAMPLES = 400, 2000


def with_feedback(template: KSZMeasurement, feedback: Array) -> KSZMeasurement:
    """The template's bins, covariance and galaxies, with the halo model's noise-free signal for this feedback."""
    halo_model, cosmology = gas_model().halo_model, gas_model().cosmology
    sample = GalaxySample.of(template, cosmology)
    galaxies = checked_galaxies(sample, cosmology)[0]
    occupations = galaxies.centrals[0].T, galaxies.satellites[0].T
    cl_bb = halo_model.ksz_spectrum(halos_at(cosmology, sample.z), feedback, *occupations, MODEL_ELL)[0, 0]
    cl_bb *= template.velocity_factor.mean * depth_factor(halo_model, cosmology, sample, feedback, galaxies)
    return replace(
        template, data=projection(template, float(cosmology.sigma_v_km_s(sample.z))).matrix @ cl_bb
    )


def recovery(
    model: Model, exact: KSZMeasurement, truth: Array, mocks: int, rng: np.random.Generator
) -> Findings:
    """How R at `SCORED_K_H_PER_MPC` comes back from a noise-free mock, and its coverage on noisy copies of it."""

    def scored(mock: KSZMeasurement, samples: int) -> Array:
        posterior = fit(mock, model, samples=samples, seed=int(rng.integers(2**31)))
        return score(posterior.R_samples(SCORED_K_H_PER_MPC)[:, 0], truth)

    _, error, sigma = scored(exact, _EXACT_SAMPLES)
    factor = exact.velocity_factor
    velocities = rng.normal(1, factor.sigma / factor.mean, mocks)
    noisy = [
        scored(with_noise(replace(exact, data=each * exact.data), rng), _NOISY_SAMPLES) for each in velocities
    ]
    found = {"true_R": truth.tolist(), "noise_free_error_in_sigma": (error / sigma).tolist()}
    return found | summarise_scores(np.reshape(noisy, (mocks, 3, len(truth))))
