"""From a training set of either source to a model."""

from dataclasses import replace

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.model import Model
from cobaya_ksz.models.response import CosmologyResponse
from cobaya_ksz.training.accuracy import relative_errors, summarise_errors
from cobaya_ksz.training.fit_default import fit_default
from cobaya_ksz.training.fit_paper import fit_paper
from cobaya_ksz.training.fit_response import fit_response, to_fiducial_cosmology
from cobaya_ksz.training.mixing import mix_runs
from cobaya_ksz.training.preprocessing import Examples, make_examples
from cobaya_ksz.training.recipe import Recipe
from cobaya_ksz.training.training_set import TrainingSet

SAMPLES_PER_MIXED_WORLD = 24


def prepare(training_set: TrainingSet, recipe: Recipe, response: CosmologyResponse | None) -> Examples:
    """`paper` has no response, and takes a set as it is. `default` needs one cosmology and mixed runs."""
    if response is not None:
        training_set = to_fiducial_cosmology(training_set, response)
        if np.isin(training_set.samples.weights, (0, 1)).all():
            rng = np.random.default_rng([recipe.seed, 2])
            training_set = mix_runs(training_set, recipe.worlds, SAMPLES_PER_MIXED_WORLD, rng)
    return make_examples(training_set, recipe)


def fit_examples(examples: Examples, recipe: Recipe, response: CosmologyResponse | None) -> Model:
    return fit_paper(examples, recipe) if response is None else fit_default(examples, recipe, response)


def train(training_set: TrainingSet, recipe: Recipe) -> tuple[Model, Array]:
    """The recipe's model, and its relative errors on the samples held out."""
    response = fit_response(recipe) if recipe.method == "default" else None
    examples = prepare(training_set, recipe, response)
    model = fit_examples(examples, recipe, response)
    errors = relative_errors(model, examples[examples.test])
    return replace(
        model, record=model.record | {"validation": {"test_set": summarise_errors(errors)}}
    ), errors
