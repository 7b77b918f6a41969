"""The parts of `cobaya-ksz validate`. Each returns its section of the report, and writes its figure."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from cobaya_ksz.arrays import Array
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.inference.galaxies import GalaxySample
from cobaya_ksz.inference.posterior import sample_posterior
from cobaya_ksz.inference.signal import GaussianSignal
from cobaya_ksz.measurement import HODPrior, MeasurementSet
from cobaya_ksz.models.model import DefaultModel, Model
from cobaya_ksz.plots.validation import plot_coverage, plot_error_panels, plot_errors
from cobaya_ksz.training.accuracy import K_H_PER_MPC, relative_errors, summarise_errors, true_R
from cobaya_ksz.training.halo_source import draw_worlds
from cobaya_ksz.training.pipeline import fit_examples
from cobaya_ksz.training.preprocessing import Examples
from cobaya_ksz.training.recipe import Recipe
from cobaya_ksz.training.training_set import TrainingSet
from cobaya_ksz.validation import coverage, mocks, overview, retraining, universes
from cobaya_ksz.validation.cosmology_bias import cosmology_bias

SIGNAL_TO_NOISE = (15, 50, 150)
Section = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Setup:
    model: Model
    recipe: Recipe
    examples: Examples
    like: MeasurementSet | None  # real measurements, whose bins and covariances the mocks borrow
    mocks: int
    fold_size: int
    seed: int
    prefix: Path

    def figure(self, part: str) -> Path:
        return Path(f"{self.prefix}_{part}.png")

    def rng(self) -> np.random.Generator:
        """A stream that training never used, and the same whichever parts are run."""
        return np.random.default_rng([self.seed, 99])


def _fig2(setup: Setup) -> Section:
    return overview.suppression_against_signal(setup.examples, setup.figure("fig2"), setup.model.description)


def _fig3(setup: Setup) -> Section:
    return overview.spectra_and_suppression(setup.model, setup.examples, setup.figure("fig3"))


def _test_set(setup: Setup) -> Section:
    errors = relative_errors(setup.model, setup.examples[setup.examples.test])
    plot_errors(K_H_PER_MPC, {"test set": errors}, setup.figure("test_set"), title=setup.model.description)
    return summarise_errors(errors)


def _quoted_error(model: DefaultModel, features: Array) -> Array:
    """The error on R that is left when the spectra are known exactly."""
    residual = GaussianSignal.build(model, [GalaxySample(features, np.ones(1))]).residual
    return np.linalg.norm(residual @ model.basis.on_grid(K_H_PER_MPC, features[-1])[1:, 0], axis=0)


def _stellar_mass(setup: Setup) -> Section:
    model, examples = setup.model, setup.examples[setup.examples.training_set.samples.by_stellar_mass]
    if not len(examples.a_bb):
        return {"skipped": "the training set has no samples cut in stellar mass"}
    errors = relative_errors(model, examples)
    plot_errors(
        K_H_PER_MPC, {"stellar-mass cut": errors}, setup.figure("stellar_mass"), title=model.description
    )
    section: Section = summarise_errors(errors)
    if isinstance(model, DefaultModel):
        pulls = (
            errors * true_R(examples.training_set) / [_quoted_error(model, row) for row in examples.galaxies]
        )
        section["median_error_in_quoted_sigma"] = float(np.abs(np.median(pulls, axis=0)).max())
        section["share_inside_quoted_sigma"] = float((np.abs(pulls) < 1).mean(axis=0).min())
    return section


def _bandpower_scores(
    model: Model, unseen: TrainingSet, level: float, count: int, rng: np.random.Generator
) -> Array:
    return coverage.score_mocks(
        model, unseen, partial(mocks.exact_bandpowers, signal_to_noise=level), count, rng
    )


def _leave_out(setup: Setup) -> Section:
    examples, rng, runs = setup.examples, setup.rng(), setup.examples.training_set.runs
    response = setup.model.response if isinstance(setup.model, DefaultModel) else None
    by_run, panels, scores, weights = {}, [], [], []
    for fold in tqdm(retraining.folds(examples, setup.fold_size), desc="folds", disable=None):
        kept, errors = examples[fold.kept], {}
        if not kept.validation.any():
            continue
        model = fit_examples(kept, setup.recipe, response)
        for run in fold.tested:
            unseen, name = examples[retraining.pure_samples(examples, run)], runs[run].name
            if not len(unseen.a_bb):
                continue
            errors[name] = relative_errors(model, unseen)
            scores.append(
                _bandpower_scores(model, unseen.training_set, 50, -(-setup.mocks // len(runs)), rng)
            )
            twins = sum(other.same_feedback_as == runs[run].same_feedback_as for other in runs)
            weights.append(np.full(len(scores[-1]), 1 / twins))
            by_run[name] = summarise_errors(errors[name]) | {
                "removed_from_training": [runs[index].name for index in fold.removed],
                "coverage": coverage.summarise_scores(scores[-1]),
            }
        panels += [errors] * bool(errors)
    if not by_run:
        return {"skipped": "it needs three feedback models or more, and unmixed samples of them"}
    plot_error_panels(
        K_H_PER_MPC, panels, setup.figure("leave_out"), title=f"Runs left out of {setup.model.description}"
    )
    return {
        "rule": "A fold drops every sample with any weight on its runs, or on a run with the same feedback.",
        "runs": by_run,
        "coverage_each_run_alike": coverage.summarise_scores(np.concatenate(scores)),
        "coverage_each_feedback_alike": coverage.summarise_scores(
            np.concatenate(scores), np.concatenate(weights)
        ),
    }


def _ablations(setup: Setup) -> Section:
    names = tqdm(retraining.ABLATIONS, desc="ablations", disable=None)
    errors = {name: retraining.ablation_errors(setup.examples, setup.recipe, name) for name in names}
    panels = [{name: values} for name, values in errors.items()]
    plot_error_panels(
        K_H_PER_MPC,
        panels,
        setup.figure("ablations"),
        title=f"Features left out of {setup.model.description}",
    )
    return {name: summarise_errors(values) for name, values in errors.items()}


def _unseen(setup: Setup, rng: np.random.Generator) -> TrainingSet:
    """A new universe for each mock where the halo model can make them, or else the test set."""
    training_set = setup.examples.training_set
    if training_set.source != "halo_model" or setup.recipe.method != "default":
        return training_set.subset(setup.examples.test)
    return replace(
        training_set, samples=draw_worlds(replace(setup.recipe, worlds=setup.mocks, hods_per_shell=1), rng)
    )


def _coverage(setup: Setup) -> Section:
    model, rng = setup.model, setup.rng()
    unseen = _unseen(setup, rng)
    scores = {
        f"bandpowers, S/N {level}": _bandpower_scores(model, unseen, level, setup.mocks, rng)
        for level in SIGNAL_TO_NOISE
    }
    if setup.like and isinstance(model, DefaultModel):
        parts = []
        for real in setup.like.measurements:
            distance = np.abs(unseen.samples.z - real.galaxies.z.mean())
            nearby, count = (
                unseen.subset(distance < distance.min() + 0.1),
                -(-setup.mocks // len(setup.like.measurements)),
            )
            parts.append(
                coverage.score_mocks(model, nearby, partial(mocks.exact_like, real, rng=rng), count, rng)
            )
        scores["with the real covariances"] = np.concatenate(parts)
    plot_coverage(
        {name: values[:, 0] for name, values in scores.items()},
        setup.figure("coverage"),
        title=model.description,
    )
    return {name: coverage.summarise_scores(values) for name, values in scores.items()}


def _real_setup(setup: Setup) -> Section:
    like, model, rng = setup.like, setup.model, setup.rng()
    if not (like and all(isinstance(m.galaxies.clustering, HODPrior) for m in like.measurements)):
        return {"skipped": "it needs --like, with an `hod` in every file"}
    analyses = {m.path.name: Analysis.from_files(m, model) for m in like.measurements}
    if len(analyses) > 1:
        analyses["together"] = Analysis(like, model)
    section = {}
    for name, analysis in analyses.items():
        R, sigma = sample_posterior(analysis).R(coverage.K_H_PER_MPC)
        section[name] = {
            "coverage_on_halo_model_mocks": universes.coverage_in_universes(analysis, setup.mocks, rng),
            "fit": {"z": analysis.z, "R": R[0].tolist(), "R_sigma": sigma[0].tolist()},
            "fit_by_brute_force": universes.brute_force_posterior(analysis, 4 * setup.mocks, rng),
        }
    return section


def _cosmology(setup: Setup) -> Section:
    count, corners = max(setup.mocks // 12, 4), min(max(setup.mocks // 8, 2), 16)
    return cosmology_bias(setup.model, setup.recipe, setup.examples.training_set, count, corners, setup.rng())


PARTS: dict[str, Callable[[Setup], Section]] = {
    "fig2": _fig2,
    "fig3": _fig3,
    "test_set": _test_set,
    "stellar_mass": _stellar_mass,
    "coverage": _coverage,
    "cosmology": _cosmology,
    "real_setup": _real_setup,
    "ablations": _ablations,
    "leave_out": _leave_out,
}
