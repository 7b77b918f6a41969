"""Do the quoted intervals hold the true R as often as they claim?"""

from typing import Any

import numpy as np

from cobaya_ksz.arrays import Array

SCORED_K_H_PER_MPC = np.array([1.0, 5.0])


def score(R_samples: Array, truth: Array) -> Array:
    """Rows of rank, error and quoted error; a column for each k. The rank is the share of samples below the truth."""
    return np.array([(R_samples < truth).mean(axis=0), R_samples.mean(axis=0) - truth, R_samples.std(axis=0)])


def summarise_scores(scores: Array, weights: Array | None = None) -> dict[str, Any]:
    """Of shape (mock, 3, k), with NaN for the mocks that `fit` refused. Each list runs over `SCORED_K_H_PER_MPC`."""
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
        "mean_pull": mean(error / sigma).tolist(),
        "rms_pull": np.sqrt(mean((error / sigma) ** 2)).tolist(),
        "ln_density": mean(-((error / sigma) ** 2) / 2 - np.log(sigma * np.sqrt(2 * np.pi))).tolist(),
        "rms_quoted": np.sqrt(mean(sigma**2)).tolist(),
    }
