"""The error of a model's network on samples whose R is known."""

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.network.basis import SuppressionBasis
from cobaya_ksz.models.network.model import NetworkModel
from cobaya_ksz.training.examples import Examples
from cobaya_ksz.training.training_set import TrainingSet

ACCURACY_K_H_PER_MPC = np.concatenate([np.geomspace(0.05, 1, 13), [1.3, 1.6, 2, 2.5, 3, 4, 5]])


def true_R(training_set: TrainingSet, k_h_per_Mpc: Array = ACCURACY_K_H_PER_MPC) -> Array:
    """Each sample's R at its own redshift. Shape (sample, k)."""
    redshifts, shell = np.unique(training_set.samples.z, return_inverse=True)
    by_run = training_set.grid.resample(training_set.run_R, k_h_per_Mpc, redshifts)
    return np.einsum("sr,rsk->sk", training_set.samples.weights, by_run[:, shell])


def R_at_own_redshift(basis: SuppressionBasis, coefficients: Array, z: Array) -> Array:
    """Shape (sample, `ACCURACY_K_H_PER_MPC`)."""
    R = np.empty((len(z), len(ACCURACY_K_H_PER_MPC)))
    for each in np.unique(z):
        R[z == each] = basis.grid.resample(basis.R(coefficients[z == each]), ACCURACY_K_H_PER_MPC, each)[:, 0]
    return R


def predicted_R(model: NetworkModel, examples: Examples) -> Array:
    """The network's R at each example's own redshift, of shape (sample, `ACCURACY_K_H_PER_MPC`)."""
    coefficients = model.coefficients(examples.features)
    return R_at_own_redshift(model.basis, coefficients, examples.training_set.samples.z)


def relative_errors(model: NetworkModel, examples: Examples) -> Array:
    """R_model / R_true - 1, as in the paper's Fig. 5."""
    return predicted_R(model, examples) / true_R(examples.training_set) - 1


def summarise_errors(errors: Array) -> dict[str, float]:
    """Each figure is that of the worst k up to 5 h/Mpc."""
    return {
        "samples": len(errors),
        "median_error": float(np.abs(np.median(errors, axis=0)).max()),
        "error_68": float(np.quantile(np.abs(errors), 0.68, axis=0).max()),
        "error_95": float(np.quantile(np.abs(errors), 0.95, axis=0).max()),
    }
