"""Networks trained again with less: without two runs (Fig. 6), or without some features (Fig. 10)."""

from dataclasses import dataclass

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.prior import limited
from cobaya_ksz.training.accuracy import R_at_own_redshift, true_R
from cobaya_ksz.training.fit_default import fit_networks, principal_components
from cobaya_ksz.training.fit_paper import fit_paper_network
from cobaya_ksz.training.mixing import feedback_groups
from cobaya_ksz.training.preprocessing import Examples, whitening
from cobaya_ksz.training.recipe import Recipe
from cobaya_ksz.training.tensorflow_fit import fit_mean

# Whether a_bb is kept, and which columns of (a_gg, z).
ABLATIONS = {"no a_gg": (True, [4]), "only a_gg[0]": (True, [0, 4]), "no a_bb": (False, [0, 1, 2, 3, 4])}


@dataclass(frozen=True, eq=False)
class Fold:
    """`removed` are the runs tested and every run with their feedback. No sample of `kept` mixes one in."""

    tested: list[int]
    removed: list[int]
    kept: Array


def folds(examples: Examples, size: int = 2) -> list[Fold]:
    """Every run once, with its neighbours: the runs most like it. At least two feedback models are kept."""
    groups = feedback_groups(examples.training_set.runs)
    order, size = [run for group in groups for run in group], max(1, min(size, len(groups) - 2))
    result = []
    for tested in (order[start : start + size] for start in range(0, len(order), size)):
        removed = [run for group in groups if set(group) & set(tested) for run in group]
        result.append(
            Fold(tested, removed, np.abs(examples.training_set.samples.weights[:, removed]).sum(axis=1) == 0)
        )
    return result if len(groups) > 2 else []


def pure_samples(examples: Examples, run: int) -> Array:
    """Marks the HOD samples of one run, unmixed."""
    samples = examples.training_set.samples
    return (samples.weights[:, run] == 1) & ~samples.by_stellar_mass


def ablation_errors(examples: Examples, recipe: Recipe, name: str) -> Array:
    """Relative errors on the test set of a network that lacks some features."""
    keep_bb, columns = ABLATIONS[name]
    fitted, test = examples[examples.fitted], examples[examples.test]
    if recipe.method == "paper":
        seen, new = (
            np.column_stack([e.a_bb[:, : 4 * keep_bb], e.galaxies[:, columns]]) for e in (fitted, test)
        )
        prior, network, basis = fit_paper_network(seen, fitted, recipe)
        inputs = prior.features(new)
    else:
        basis, target = principal_components(fitted.training_set)
        whiten = whitening(fitted.galaxies[:, columns])
        galaxies, inputs = (whiten(e.galaxies[:, columns]) for e in (fitted, test))
        if keep_bb:
            mean, scatter, network = fit_networks(fitted.a_bb, galaxies, target, fitted.validation, recipe)
            inputs = np.column_stack([limited((test.a_bb - mean(inputs)) @ np.linalg.inv(scatter)), inputs])
        else:
            network = fit_mean(galaxies, target, fitted.validation, recipe.network, seed=recipe.seed)
    return (
        R_at_own_redshift(basis, network(inputs), test.training_set.samples.z) / true_R(test.training_set) - 1
    )
