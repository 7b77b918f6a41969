"""Do the quoted intervals hold the true R as often as they claim?"""

from collections.abc import Callable
from typing import Any

import numpy as np
from tqdm import tqdm

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.inference.posterior import fit
from cobaya_ksz.measurement import Measurement
from cobaya_ksz.models.model import Model
from cobaya_ksz.physics.constants import SHELL_DEPTH_Z
from cobaya_ksz.training.accuracy import true_R
from cobaya_ksz.training.training_set import TrainingSet
from cobaya_ksz.validation.mocks import with_noise

K_H_PER_MPC = np.array([1.0, 5.0])
SAMPLES = 600


def score(R_samples: Array, truth: Array) -> Array:
    """Rows of rank, error and quoted error; a column for each k. The rank is the share of samples below the truth."""
    return np.array([(R_samples < truth).mean(axis=0), R_samples.mean(axis=0) - truth, R_samples.std(axis=0)])


def summarise_scores(scores: Array, weights: Array | None = None) -> dict[str, Any]:
    """Of shape (mock, 3, k), with NaN for the mocks that `fit` refused. Each list runs over `K_H_PER_MPC`."""
    fitted = ~np.isnan(scores[:, 0, 0])
    counts = {"mocks": int(fitted.sum()), "refused": int((~fitted).sum())}
    if not fitted.any():
        return counts
    rank, error, sigma = scores[fitted].transpose(1, 0, 2)

    def mean(values: Array) -> Array:
        return np.average(values, axis=0, weights=None if weights is None else weights[fitted])

    return counts | {
        "inside_68": mean(np.abs(rank - 0.5) < 0.3413).tolist(),
        "inside_95": mean(np.abs(rank - 0.5) < 0.475).tolist(),
        "mean_error": mean(error).tolist(),
        "rms_error": np.sqrt(mean(error**2)).tolist(),
        "rms_quoted": np.sqrt(mean(sigma**2)).tolist(),
    }


def spread_over_worlds(unseen: TrainingSet, count: int, rng: np.random.Generator) -> Array:
    """`count` samples, from as many worlds as possible: mocks of one world share their systematics."""
    order = rng.permutation(len(unseen.samples))
    world = unseen.samples.world[order]
    turn = np.zeros(len(order))
    for label in np.unique(world):
        turn[world == label] = np.arange(np.count_nonzero(world == label))
    return np.resize(order[np.argsort(turn, kind="stable")], count)


def score_mocks(
    model: Model,
    unseen: TrainingSet,
    observe: Callable[[TrainingSet], Measurement],
    count: int,
    rng: np.random.Generator,
) -> Array:
    """Observe samples that the model never saw, add noise, and fit them as a user would."""
    low, high = model.domain.z_range + np.array([0.5, -0.5]) * SHELL_DEPTH_Z  # the whole shell must fit in
    unseen = unseen.subset((unseen.samples.z > low - 1e-6) & (unseen.samples.z < high + 1e-6))
    scores = np.full((count, 3, len(K_H_PER_MPC)), np.nan)
    for mock, index in enumerate(
        tqdm(spread_over_worlds(unseen, count, rng), desc="mocks", disable=None, leave=False)
    ):
        one = unseen.subset(np.array([index]))
        try:
            posterior = fit(with_noise(observe(one), rng), model, samples=SAMPLES, seed=mock)
        except InputError:
            continue
        scores[mock] = score(posterior.R_samples(K_H_PER_MPC)[:, 0], true_R(one, K_H_PER_MPC)[0])
    return scores
