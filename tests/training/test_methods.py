import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from cobaya_ksz import load_model
from cobaya_ksz.models.features import with_constant
from cobaya_ksz.physics import flamingo
from cobaya_ksz.training import halo_source
from cobaya_ksz.training.accuracy import relative_errors, summarise_errors
from cobaya_ksz.training.covariances import own_covariance, shared_covariance
from cobaya_ksz.training.mixing import draw_mixture, feedback_groups
from cobaya_ksz.training.preprocessing import make_examples
from cobaya_ksz.training.recipe_file import load_recipe
from cobaya_ksz.validation import coverage, mocks
from cobaya_ksz.validation.cosmology_bias import cosmology_bias
from cobaya_ksz.validation.retraining import folds

RUNS = tuple(flamingo.runs().values())


@pytest.fixture(scope="module")
def recipe(root):
    """The shipped recipe with another seed, so that the shipped model has seen none of its samples."""
    return replace(load_recipe(root / "training/default.yaml"), seed=2024, worlds=150, hods_per_shell=1)


@pytest.fixture(scope="module")
def fresh(recipe):
    return make_examples(halo_source.build_training_set(recipe), recipe)


@pytest.mark.parametrize("name", ["default", "paper"])
def test_shipped_models_come_from_the_shipped_recipes(root, name):
    mapping = load_recipe(root / f"training/{name}.yaml").as_mapping()
    assert load_model(name).record["recipe"] == json.loads(json.dumps(mapping))


def test_shipped_model_on_fresh_samples(fresh):
    by_stellar_mass, model = fresh.training_set.samples.by_stellar_mass, load_model()
    errors = summarise_errors(relative_errors(model, fresh[~by_stellar_mass]))
    assert errors["error_68"] < 0.017
    assert errors["median_error"] < 0.004
    assert summarise_errors(relative_errors(model, fresh[by_stellar_mass]))["median_error"] < 0.01


def test_shipped_model_covers(fresh):
    unseen = fresh.training_set.subset(~fresh.training_set.samples.by_stellar_mass)
    observe = partial(mocks.exact_bandpowers, signal_to_noise=50)
    result = coverage.summarise_scores(
        coverage.score_mocks(load_model(), unseen, observe, 150, np.random.default_rng(0))
    )
    assert result["refused"] <= 4
    assert result["inside_68"] == pytest.approx([0.71, 0.71], abs=0.11)  # three binomial sigma
    assert min(result["inside_95"]) > 0.9


def test_shipped_model_follows_cosmology(recipe, fresh):
    result = cosmology_bias(load_model(), recipe, fresh.training_set, 16, 4, np.random.default_rng(0))
    assert result["largest_bias"] < 0.005
    assert result["largest_bias_if_ignored"] > 0.01


def test_no_left_out_feedback_stays_in_a_fold(fresh):
    all_folds, weights = folds(fresh), fresh.training_set.samples.weights
    assert sorted(run for fold in all_folds for run in fold.tested) == list(range(14))
    for fold in all_folds:
        seen = {RUNS[run].same_feedback_as for run in np.flatnonzero(weights[fold.kept].any(axis=0))}
        assert seen == {run.same_feedback_as for run in RUNS} - {
            RUNS[run].same_feedback_as for run in fold.tested
        }


def test_test_worlds_are_new(fresh):
    world = fresh.training_set.samples.world
    assert fresh.test.any()
    assert not set(world[fresh.test]) & set(world[fresh.fitted])


def test_mixtures_weight_the_nine_feedback_models_alike():
    rng = np.random.default_rng(0)
    weights = np.array([draw_mixture(RUNS, rng) for _ in range(8000)])
    assert [weights[:, group].sum(axis=1).mean() for group in feedback_groups(RUNS)] == pytest.approx(
        [1 / 9] * 9, abs=0.012
    )
    assert (weights.min(), weights.max()) == pytest.approx((-0.3, 1.3), abs=0.002)


def test_shared_and_own_covariance_are_recovered():
    rng = np.random.default_rng(0)
    world = np.repeat(np.arange(40000), 6)
    terms, loading = with_constant(rng.standard_normal((len(world), 1))), rng.standard_normal((3, 2, 5))
    unknowns = np.einsum("ic,cpa,ip->ia", rng.standard_normal((40000, 3))[world], loading, terms)
    unknowns += rng.standard_normal(unknowns.shape)
    shared = shared_covariance(unknowns, terms, world)
    assert shared == pytest.approx(np.einsum("cpa,cqb->paqb", loading, loading), rel=0.1, abs=0.15)
    assert own_covariance(unknowns, terms, shared).matrix == pytest.approx(np.eye(5), abs=0.15)
