"""The `default` recipe: R at every redshift, a Gaussian prior, and the network's own error."""

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.features import MODEL_ELL, continued_basis, interpolation_matrix
from cobaya_ksz.models.model import DefaultModel
from cobaya_ksz.models.network import Network
from cobaya_ksz.models.prior import (
    GaussianPrior,
    HODKnowledge,
    context_terms,
    hod_inputs,
    limited,
    shape_terms,
)
from cobaya_ksz.models.response import CosmologyResponse
from cobaya_ksz.models.suppression import SuppressionBasis
from cobaya_ksz.training.covariances import (
    own_covariance,
    residual_trend,
    shared_covariance,
    unseen_feedback_covariance,
)
from cobaya_ksz.training.mixing import feedback_groups
from cobaya_ksz.training.preprocessing import COMPONENTS, Examples, common_fields, whitening
from cobaya_ksz.training.recipe import Recipe
from cobaya_ksz.training.tensorflow_fit import fit_mean
from cobaya_ksz.training.training_set import TrainingSet


def principal_components(training_set: TrainingSet) -> tuple[SuppressionBasis, Array]:
    """The basis of R(k, z), and each sample's coefficients, scaled so that the first has unit variance."""
    weights, z, k = training_set.samples.weights, training_set.R_z, training_set.R_k_h_per_Mpc
    run_R = training_set.run_R.reshape(len(training_set.runs), -1)
    centred = weights - weights.mean(axis=0)
    # The runs differ most where no survey looks. Those parts must not use up the components.
    importance = np.outer(np.where(z <= 1.5, 1, 0.3), np.where(k <= 10.1, 1, 0.2)).ravel()
    variance, mixtures = np.linalg.eigh(centred.T @ centred / len(centred))
    spread = (mixtures * np.sqrt(variance.clip(0))).T @ run_R
    _, sizes, directions = np.linalg.svd(spread * importance, full_matrices=False)
    directions = directions[:COMPONENTS][sizes[:COMPONENTS] > 1e-4 * sizes[0]]
    coefficients = centred @ (run_R * importance) @ directions.T / sizes[0]
    mean = (weights.mean(axis=0) @ run_R).reshape(len(z), len(k))
    components = (directions * sizes[0] / importance).reshape(-1, len(z), len(k))
    return SuppressionBasis(z, k, mean, components), coefficients


def ln_spectra(training_set: TrainingSet) -> Array:
    """ln C_bb of each sample on `MODEL_ELL`."""
    to_nodes = interpolation_matrix(np.log(MODEL_ELL), np.log(training_set.ell_bb))
    return np.log(training_set.samples.cl_bb, dtype=float) @ to_nodes


def fit_networks(
    a_bb: Array, galaxies: Array, target: Array, validation: Array, recipe: Recipe
) -> tuple[Network, Array, Network]:
    """The mean of a_bb given the whitened galaxies, its scatter, and the network from both to R."""
    mean = fit_mean(galaxies, a_bb, validation, recipe.network, seed=recipe.seed)
    residual = a_bb - mean.bulk(galaxies)
    to_anomaly = whitening(residual).matrix
    inputs = np.concatenate([limited(residual @ to_anomaly), galaxies], axis=1)
    return (
        mean,
        np.linalg.inv(to_anomaly),
        fit_mean(inputs, target, validation, recipe.network, seed=recipe.seed),
    )


def _fit_hod_knowledge(
    examples: Examples, unknowns: Array, context: Array, recipe: Recipe
) -> tuple[HODKnowledge, Array]:
    """Also the shared covariance, which is measured best once the HOD's part is taken out."""
    samples = examples.training_set.samples
    inputs = hod_inputs(samples.hod, samples.z)
    low, high = inputs.min(axis=0), inputs.max(axis=0)
    scaled = HODKnowledge.scale(inputs, low, high)
    mean = fit_mean(scaled, unknowns, examples.validation, recipe.network, seed=recipe.seed)
    left = unknowns - mean.bulk(scaled)
    shared = shared_covariance(left, context, samples.world)
    return HODKnowledge(low, high, mean, own_covariance(left, context, shared)), shared


def fit_default(examples: Examples, recipe: Recipe, response: CosmologyResponse) -> DefaultModel:
    examples = examples[examples.fitted]
    training_set, common = examples.training_set, common_fields(examples, recipe)
    galaxies = common["domain"].whiten(examples.galaxies)
    basis, target = principal_components(training_set)
    mean, scatter, network = fit_networks(examples.a_bb, galaxies, target, examples.validation, recipe)

    anomaly = (examples.a_bb - mean.bulk(galaxies)) @ np.linalg.inv(scatter)
    residual = target - network.bulk(np.concatenate([limited(anomaly), galaxies], axis=1))
    unknowns = np.concatenate([anomaly, residual], axis=1)
    context, terms = context_terms(galaxies), shape_terms(anomaly, galaxies)
    given_hod, shared = _fit_hod_knowledge(examples, unknowns, context, recipe)
    own = own_covariance(unknowns, context, shared)
    groups = feedback_groups(training_set.runs)
    shared[0, 4:, 0, 4:] += unseen_feedback_covariance(terms, target, training_set.samples.weights, groups)

    departure = ln_spectra(training_set) - examples.a_bb @ continued_basis(MODEL_ELL)
    shape = np.linalg.lstsq(terms, departure, rcond=1e-6)[0]
    prior = GaussianPrior(
        mean=mean,
        scatter=scatter,
        shared=shared,
        own=own,
        given_hod=given_hod,
        residual_trend=residual_trend(residual, target - residual),
        shape=shape,
        shape_covariance=np.cov((departure - terms @ shape).T),
    )
    return DefaultModel(**common, network=network, basis=basis, prior=prior, response=response)
