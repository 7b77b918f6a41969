"""Networks trained again with less: without two runs (Fig. 6), or without some features (Fig. 10)."""

from dataclasses import dataclass, replace

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.network.perceptron import Affine
from cobaya_ksz.training.accuracy import R_at_own_redshift, true_R
from cobaya_ksz.training.examples import Examples
from cobaya_ksz.training.preprocessing import fit_inputs
from cobaya_ksz.training.recipe import Recipe
from cobaya_ksz.training.targets import TARGETS

# The columns of (a_bb, a_gg, z) that are kept.
ABLATIONS = {"no a_gg": [0, 1, 2, 3, 8], "only a_gg[0]": [0, 1, 2, 3, 4, 8], "no a_bb": [4, 5, 6, 7, 8]}


@dataclass(frozen=True, eq=False)
class Fold:
    """`removed` are the runs tested and every run with their feedback. No sample of `kept` mixes one in."""

    tested: list[int]
    removed: list[int]
    kept: Array


def folds(examples: Examples, size: int = 2) -> list[Fold]:
    """Every run once, with its neighbours: the runs most like it. At least two feedback models are kept."""
    groups = examples.training_set.feedback_groups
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
    examples = replace(examples, features=examples.features[:, ABLATIONS[name]])
    fitted, test = examples[examples.fitted], examples[examples.test]
    # Whitening predicts a_bb from the galaxies. Without a_bb, only the galaxies are left to whiten.
    galaxies_alone = recipe.features == "whitened" and 0 not in ABLATIONS[name]
    to_inputs = Affine.whitening(fitted.features) if galaxies_alone else fit_inputs(fitted, recipe)
    target = TARGETS[recipe.target](fitted.training_set, recipe.components)
    network = target.fit(to_inputs(fitted.features), fitted.validation, recipe)
    R = R_at_own_redshift(target.basis, network(to_inputs(test.features)), test.training_set.samples.z)
    return R / true_R(test.training_set) - 1
