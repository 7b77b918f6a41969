"""Continuous mixtures of the runs, so that the network learns a slope and not a staircase."""

from dataclasses import replace

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.physics.flamingo import Run
from cobaya_ksz.training.training_set import Samples, TrainingSet

OVERSHOOT = 0.3  # how far a mixture of two runs goes beyond either
PURE_SHARE = 0.1
SHELLS_PER_WORLD = 6


def feedback_groups(runs: tuple[Run, ...]) -> list[list[int]]:
    """Indices of the runs, grouped by feedback model."""
    groups: dict[str, list[int]] = {}
    for index, run in enumerate(runs):
        groups.setdefault(run.same_feedback_as, []).append(index)
    return list(groups.values())


def draw_mixture(runs: tuple[Run, ...], rng: np.random.Generator) -> Array:
    """Weights of the runs. Each feedback model is as likely as another, however many cosmologies it has."""
    groups = feedback_groups(runs)
    chosen = [rng.choice(groups[group]) for group in rng.permutation(len(groups))[:2]]
    step = 0.0 if rng.random() < PURE_SHARE or len(groups) == 1 else rng.uniform(-OVERSHOOT, 1 + OVERSHOOT)
    weights = np.zeros(len(runs))
    weights[chosen[0]] += 1 - step
    weights[chosen[-1]] += step
    return weights


def _mixed(weights: Array, spectra: Array) -> Array:
    """Linear, like R. The floor keeps a noisy spectrum positive beyond the runs."""
    return np.maximum(np.tensordot(weights, spectra, 1), 0.2 * spectra.min(axis=0)).astype(np.float32)


def mix_runs(training_set: TrainingSet, worlds: int, per_world: int, rng: np.random.Generator) -> TrainingSet:
    """Mix the spectra of pure runs that share their redshifts and HODs. Stellar-mass samples stay as they are."""
    by_hod = training_set.samples[~training_set.samples.by_stellar_mass]
    _, slot = np.unique(np.column_stack([by_hod.z, by_hod.hod]), axis=0, return_inverse=True)
    row_of = np.full((len(training_set.runs), slot.max() + 1), -1)
    row_of[by_hod.run, slot] = np.arange(len(by_hod))
    row_of = row_of[:, (row_of >= 0).all(axis=0)]
    parts = [training_set.samples[training_set.samples.by_stellar_mass]]
    for world in range(worlds):
        weights = draw_mixture(training_set.runs, rng)
        rows = row_of[np.flatnonzero(weights)][:, rng.integers(row_of.shape[1], size=per_world)]
        cl_bb, cl_gg = (_mixed(weights[weights != 0], cl[rows]) for cl in (by_hod.cl_bb, by_hod.cl_gg))
        labels = {
            "weights": np.tile(weights, (per_world, 1)),
            "world": np.full(per_world, len(weights) + world),
        }
        parts.append(replace(by_hod[rows[0]], cl_bb=cl_bb, cl_gg=cl_gg, **labels))
    return replace(training_set, samples=Samples.concatenate(parts))
