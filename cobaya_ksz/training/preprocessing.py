"""From a training set to what both recipes fit: features, splits, and the galaxies covered."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.features import BB_RANGE, GG_RANGE, fit_cubic, galaxy_features
from cobaya_ksz.models.network import Affine
from cobaya_ksz.models.prior import GalaxyDomain
from cobaya_ksz.physics.constants import SHELL_DEPTH_Z
from cobaya_ksz.physics.cosmology import compute_cosmology
from cobaya_ksz.training.recipe import Recipe
from cobaya_ksz.training.training_set import TrainingSet

HELD_OUT_SHARE = 0.05
COMPONENTS = 6


@dataclass(frozen=True, eq=False)
class Examples:
    """A training set with each sample's features and role. Stellar-mass samples have no role."""

    training_set: TrainingSet
    a_bb: Array
    galaxies: Array  # (a_gg, z)
    fitted: Array  # seen in training, `validation` included
    validation: Array  # chooses the checkpoint
    test: Array  # never seen

    def __getitem__(self, index: Array) -> "Examples":
        rows = {name: value[index] for name, value in vars(self).items() if name != "training_set"}
        return Examples(self.training_set.subset(index), **rows)


def make_examples(training_set: TrainingSet, recipe: Recipe) -> Examples:
    """`paper` holds out single samples. `default` holds out whole worlds, so that their settings are new."""
    samples = training_set.samples
    by_hod = ~samples.by_stellar_mass
    labels = np.arange(len(samples)) if recipe.method == "paper" else samples.world
    shuffled = np.random.default_rng(recipe.seed).permutation(np.unique(labels[by_hod]))
    count = max(1, round(HELD_OUT_SHARE * len(shuffled)))
    test = by_hod & np.isin(labels, shuffled[:count])
    return Examples(
        training_set=training_set,
        a_bb=fit_cubic(training_set.ell_bb, samples.cl_bb, BB_RANGE),
        galaxies=galaxy_features(fit_cubic(training_set.ell_gg, samples.cl_gg, GG_RANGE), samples.z),
        fitted=by_hod & ~test,
        validation=by_hod & np.isin(labels, shuffled[count : 2 * count]),
        test=test,
    )


def whitening(x: Array) -> Affine:
    """To zero mean and unit covariance. A column that never varies is left near zero."""
    covariance = np.atleast_2d(np.cov(x.T)) + 1e-10 * np.eye(x.shape[1])
    return Affine(x.mean(axis=0), np.linalg.inv(np.linalg.cholesky(covariance)).T)


def galaxy_domain(galaxies: Array) -> GalaxyDomain:
    """A few thousand of the samples, and the distance within which nearly all others lie of one."""
    whiten = whitening(galaxies)
    points = whiten(galaxies[:: max(2, len(galaxies) // 6000)])
    radius = float(np.quantile(KDTree(points).query(whiten(galaxies))[0], 0.995))
    z = galaxies[:, -1] / SHELL_DEPTH_Z
    z_range = np.round(np.array([np.floor(z.min()), np.ceil(z.max())]) * SHELL_DEPTH_Z, 6)
    return GalaxyDomain(whiten, points.astype(np.float32), radius, z_range)


def common_fields(examples: Examples, recipe: Recipe) -> dict[str, Any]:
    """The fields of a `Model` that do not depend on the method. The runs are those that it has seen."""
    training_set = examples.training_set
    seen = np.flatnonzero(np.any(training_set.samples.weights != 0, axis=0))
    # Mixtures of lightcones repeat their HODs, which would make the set look denser than it is.
    _, distinct = np.unique(
        np.column_stack([training_set.samples.z, training_set.samples.hod]), axis=0, return_index=True
    )
    return {
        "name": recipe.name,
        "source": training_set.source,
        "record": {"recipe": recipe.as_mapping(), "seed": recipe.seed, "provenance": training_set.provenance},
        "cosmology": compute_cosmology(),
        "domain": galaxy_domain(examples.galaxies[np.sort(distinct)]),
        "run_names": tuple(training_set.runs[index].name for index in seen),
        "run_z": training_set.R_z,
        "run_k_h_per_Mpc": training_set.R_k_h_per_Mpc,
        "run_R": training_set.run_R[seen],
    }
