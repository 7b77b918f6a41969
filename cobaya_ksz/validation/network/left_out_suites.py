"""A network on a gas model's prior, trained and tested with each simulation code left out of that prior."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.measurement import KSZMeasurement
from cobaya_ksz.models.gas.model import GasModel
from cobaya_ksz.models.network.model import NetworkModel
from cobaya_ksz.models.sample import GalaxySample
from cobaya_ksz.physics.constants import SHELL_DEPTH_Z
from cobaya_ksz.training.calibration.population import Shrinkage, with_population
from cobaya_ksz.training.examples import make_examples
from cobaya_ksz.training.gas_source import build_training_set
from cobaya_ksz.training.pipeline import fit_examples
from cobaya_ksz.training.recipe import Recipe
from cobaya_ksz.validation.coverage import SCORED_K_H_PER_MPC
from cobaya_ksz.validation.gas_model.left_out import Case, left_out_codes

_PRIOR_DRAWS = 2**15


def _trained_near(z: float, gas: GasModel, recipe: Recipe) -> NetworkModel:
    """The recipe's network of this gas model. To save time it has only the shells around z."""
    nearby = replace(recipe, z_range=(max(z - 2 * SHELL_DEPTH_Z, SHELL_DEPTH_Z), z + SHELL_DEPTH_Z))
    model = fit_examples(make_examples(build_training_set(nearby, gas), nearby), nearby, gas)
    return replace(model, domain=replace(model.domain, z_range=np.array([0, np.inf])))


def _scores(analysis: Analysis, case: Case, rng: np.random.Generator) -> dict[str, Array]:
    prediction = analysis.in_cosmology(case.likelihood.run.cosmology())
    problem = prediction.problem
    theta = problem.to_theta(rng.standard_normal((_PRIOR_DRAWS, problem.size)))
    R = prediction.R(theta, SCORED_K_H_PER_MPC, [*case.z.values()])
    return case.scores(problem.signal(theta), R, problem.noise.whiten)


def left_out_suite_scores(
    recipe: Recipe, folders: Sequence[Path], like: KSZMeasurement, rng: np.random.Generator
) -> dict[str, dict[str, Array]]:
    """For each code and test, rows of rank, error and quoted error. Shapes (run, observation, 3, k)."""
    found = {}
    for code in left_out_codes(folders, like, Shrinkage(), rng):
        if stacks := [case for case in code.cases if case.probe == "a stack"]:
            gas = with_population(code.model, code.fits, Shrinkage(), name="left out", record={})
            model = _trained_near(GalaxySample.of(like, gas.cosmology).z, gas, recipe)
            analysis = Analysis.from_files(like, model)
            runs = [_scores(analysis, case, rng) for case in stacks]
            found[code.code] = {test: np.array([run[test] for run in runs]) for test in runs[0]}
    return found
