"""Is R right when the universe is not the fiducial one, and the chain is told so?"""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from tqdm import tqdm

from cobaya_ksz.errors import InputError
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.models.features import MODEL_ELL
from cobaya_ksz.models.model import Model
from cobaya_ksz.models.response import baryon_fraction_ratio
from cobaya_ksz.physics.cosmology import Cosmology
from cobaya_ksz.training.fit_response import cosmology_with, twin_samples
from cobaya_ksz.training.halo_source import ELL_GG
from cobaya_ksz.training.recipe import Recipe
from cobaya_ksz.training.training_set import TrainingSet
from cobaya_ksz.validation.mocks import exact_bandpowers

BOX = {"sigma8": (0.70, 0.90), "Omega_m": (0.26, 0.36), "h": (0.62, 0.74), "Omega_b": (0.040, 0.058)}


def _fitted_R(model: Model, one: TrainingSet, cosmologies: list[Cosmology | None]) -> list[float]:
    """R(1 h/Mpc) at the peak for noise-free data, under each assumed cosmology."""
    try:
        analysis = Analysis.from_files(exact_bandpowers(one, 50), model)
    except InputError:
        return [np.nan] * len(cosmologies)
    values = []
    for prediction in map(analysis.in_cosmology, cosmologies):
        x = np.pad(prediction.peak.x, (0, len(analysis.parameters) - len(prediction.peak.x)))
        values.append(prediction.evaluate(prediction.loc + prediction.scale * x).R_k1)
    return values


def cosmology_bias(
    model: Model,
    recipe: Recipe,
    training_set: TrainingSet,
    count: int,
    corners: int,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """At corners of `BOX`: R from halo-model mocks, against that from their twins in the fiducial cosmology."""
    points = [dict(zip(BOX, corner, strict=True)) for corner in product(*BOX.values())][:: -(-16 // corners)]
    cosmologies = [cosmology_with(**point) for point in points]
    twins = twin_samples(recipe, (model.cosmology, *cosmologies), count, 1, rng)
    sets = [replace(training_set, samples=samples, ell_bb=MODEL_ELL, ell_gg=ELL_GG) for samples in twins]
    rows = np.arange(count)[:, None]
    fiducial = np.array([_fitted_R(model, sets[0].subset(row), [None]) for row in rows])
    results = []
    for point, cosmology, mocks in zip(
        points, tqdm(cosmologies, desc="corners", disable=None), sets[1:], strict=True
    ):
        found = np.array([_fitted_R(model, mocks.subset(row), [cosmology, None]) for row in rows])
        expected = 1 - baryon_fraction_ratio(cosmology, model.cosmology) * (1 - fiducial)
        told, ignored = np.nanmean(found - expected, axis=0).tolist()
        results.append(point | {"bias": told, "bias_if_ignored": ignored})
    worst = {
        f"largest_{key}": max(abs(result[key]) for result in results) for key in ("bias", "bias_if_ignored")
    }
    return worst | {"mocks_per_corner": count, "corners": results}
