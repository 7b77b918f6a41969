"""Measuring, in the halo model, how C_bb responds to cosmology at a fixed observed galaxy spectrum."""

from dataclasses import replace

import numpy as np
from scipy.stats import qmc
from tqdm import tqdm

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.features import GG_RANGE, MODEL_ELL, fit_cubic, galaxy_features, interpolation_matrix
from cobaya_ksz.models.response import (
    CosmologyResponse,
    baryon_fraction_ratio,
    cosmology_offsets,
    ln_prefactor_ratio,
)
from cobaya_ksz.physics.cosmology import Cosmology, CosmologyParameters, compute_cosmology
from cobaya_ksz.physics.settings import HaloSettings
from cobaya_ksz.training.halo_source import ELL_GG, add_scatter, draw_redshifts, shell_samples
from cobaya_ksz.training.mixing import draw_mixture
from cobaya_ksz.training.preprocessing import whitening
from cobaya_ksz.training.recipe import Recipe
from cobaya_ksz.training.training_set import Samples, TrainingSet

RANGES = {
    "sigma8": (0.62, 1.0),
    "Omega_m": (0.23, 0.40),
    "h": (0.60, 0.78),
    "Omega_b": (0.037, 0.062),
    "n_s": (0.90, 1.04),
    "w": (-1.25, -0.75),
}
_SHELLS, _HODS = 40, 16


def cosmology_with(sigma8: float, **parameters: float) -> Cosmology:
    cosmology = compute_cosmology(CosmologyParameters(**parameters))
    found = cosmology.sigma(8.0) * cosmology.Omega_cb / cosmology.Omega_m
    return replace(cosmology, linear_power_Mpc3=cosmology.linear_power_Mpc3 * (sigma8 / found) ** 2)


def twin_samples(
    recipe: Recipe, cosmologies: tuple[Cosmology, ...], shells: int, hods: int, rng: np.random.Generator
) -> list[Samples]:
    """The same feedback, settings, HODs and scatter in each cosmology."""
    draws = [
        (draw_mixture(recipe.runs, rng), HaloSettings.draw(rng), z, recipe.draw_hods(hods, rng))
        for z in draw_redshifts(recipe, shells, rng)
    ]
    seed, twins = rng.integers(2**32), []
    for cosmology in cosmologies:
        parts = [
            shell_samples(recipe.runs, weights, halo, cosmology, z, hod) for weights, halo, z, hod in draws
        ]
        twins.append(add_scatter(Samples.concatenate(parts), np.random.default_rng(seed)))
    return twins


def _galaxies(samples: Samples, ell_gg: Array = ELL_GG) -> Array:
    return galaxy_features(fit_cubic(ell_gg, samples.cl_gg, GG_RANGE), samples.z)


def fit_response(recipe: Recipe) -> CosmologyResponse:
    """Twin samples differ in both spectra. The change in C_bb that their C_gg does not explain is the response."""
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures

    rng, fiducial = np.random.default_rng([recipe.seed, 1]), compute_cosmology()
    design = qmc.scale(
        qmc.LatinHypercube(len(RANGES), seed=rng).random(recipe.cosmologies),
        *np.transpose([*RANGES.values()]),
    )
    pairs, offsets, prefactors = [], [], []
    for row in tqdm(design, desc="cosmologies", disable=None):
        cosmology = cosmology_with(**dict(zip(RANGES, row, strict=True)))
        pairs.append(twin_samples(recipe, (fiducial, cosmology), _SHELLS, _HODS, rng))
        offsets.append(cosmology_offsets(cosmology, fiducial, pairs[-1][0].z))
        prefactors.append(ln_prefactor_ratio(cosmology, fiducial, pairs[-1][0].z))
    here, there = (Samples.concatenate(list(side)) for side in zip(*pairs, strict=True))
    galaxies_here, galaxies_there = _galaxies(here), _galaxies(there)
    whiten = whitening(galaxies_here)
    expected = make_pipeline(PolynomialFeatures(4), Ridge()).fit(whiten(galaxies_here), np.log(here.cl_bb))
    explained = expected.predict(whiten(galaxies_there)) - expected.predict(whiten(galaxies_here))
    change = np.log(there.cl_bb / here.cl_bb) - explained - np.concatenate(prefactors)[:, None]
    blank = CosmologyResponse(whiten, np.empty(0))
    terms = blank.terms(np.concatenate(offsets), galaxies_there)
    return replace(blank, coefficients=Ridge(alpha=10, fit_intercept=False).fit(terms, change).coef_.T)


def to_fiducial_cosmology(training_set: TrainingSet, response: CosmologyResponse) -> TrainingSet:
    """Undo in C_bb and R what inference will apply for a sampled cosmology, so that it counts once."""
    samples, fiducial = training_set.samples, compute_cosmology()
    cl_bb, run_R = samples.cl_bb.copy(), training_set.run_R.copy()
    to_grid = interpolation_matrix(np.log(training_set.ell_bb), np.log(MODEL_ELL))
    for index in np.unique(samples.cosmology):
        if (parameters := training_set.runs[index].cosmology) != CosmologyParameters():
            cosmology, rows = compute_cosmology(parameters), samples.cosmology == index
            ln_ratio = response.ln_ratio(cosmology, fiducial, _galaxies(samples[rows], training_set.ell_gg))
            cl_bb[rows] /= np.exp(ln_ratio @ to_grid)
            run_R[index] = 1 - (1 - run_R[index]) / baryon_fraction_ratio(cosmology, fiducial)
    moved = replace(
        samples, cl_bb=cl_bb, cosmology=0 * samples.cosmology, sigma_v_km_s=fiducial.sigma_v_km_s(samples.z)
    )
    return replace(training_set, samples=moved, run_R=run_R)
