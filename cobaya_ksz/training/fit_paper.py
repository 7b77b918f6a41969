"""The paper's recipe, section II."""

from typing import Any

import numpy as np
from scipy.signal import savgol_filter

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.model import PaperModel
from cobaya_ksz.models.network import Affine, Network
from cobaya_ksz.models.prior import BoxPrior
from cobaya_ksz.models.suppression import SuppressionBasis, resample_R
from cobaya_ksz.physics.cosmology import CosmologyParameters
from cobaya_ksz.training.preprocessing import COMPONENTS, Examples, common_fields
from cobaya_ksz.training.recipe import Recipe
from cobaya_ksz.training.tensorflow_fit import fit_network
from cobaya_ksz.training.training_set import TrainingSet

K_PER_MPC = np.geomspace(0.01, 8, 200)


def smoothed_target(training_set: TrainingSet) -> Array:
    """Each sample's R at its own redshift on `K_PER_MPC`, after the Savitzky-Golay filter."""
    samples = training_set.samples
    redshifts, shell = np.unique(samples.z, return_inverse=True)
    target = np.zeros((len(samples), len(K_PER_MPC)))
    for index, (run, R) in enumerate(zip(training_set.runs, training_set.run_R, strict=True)):
        curves = resample_R(
            R, training_set.R_z, training_set.R_k_h_per_Mpc, redshifts, K_PER_MPC / run.cosmology.h
        )
        target += samples.weights[:, [index]] * savgol_filter(curves, 31, 3)[shell]
    return target


def discriminant_components(features: Array, target: Array) -> Affine:
    """Standardisation, LDA on the labels of Eq. 19, and PCA, as the one linear map that they make."""
    from sklearn.decomposition import PCA
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    labels = (1e5 * target.min(axis=1)).astype(int)
    # z is constant within a class, which the default solver cannot take. Shrinkage keeps all components.
    lda = LinearDiscriminantAnalysis(solver="eigen", shrinkage=1e-4)
    pipeline = make_pipeline(StandardScaler(), lda, PCA(whiten=True, svd_solver="full")).fit(features, labels)
    mean = features.mean(axis=0)
    return Affine(mean, pipeline.transform(mean + np.eye(len(mean))))


def fit_paper_network(
    features: Array, examples: Examples, recipe: Recipe
) -> tuple[BoxPrior, Network, SuppressionBasis]:
    from sklearn.decomposition import PCA

    target = smoothed_target(examples.training_set)
    to_inputs = discriminant_components(features, target)
    inputs = to_inputs(features)
    pca = PCA(COMPONENTS, svd_solver="full").fit(target)
    components = pca.components_ * np.sqrt(pca.explained_variance_[0])
    mean32, components32 = pca.mean_.astype(np.float32), components.astype(np.float32)

    def relative_error(R: Any, coefficients: Any) -> Any:
        """Eq. 20, in per cent so that its gradients stay well above Adam's epsilon."""
        return (100 * (coefficients @ components32 + mean32 - R) / R) ** 2

    network = fit_network(
        inputs,
        target,
        examples.validation,
        recipe.network,
        outputs=COMPONENTS,
        loss=relative_error,
        activation="relu",
        seed=recipe.seed,
    )
    basis = SuppressionBasis(
        np.zeros(1), K_PER_MPC / CosmologyParameters().h, pca.mean_[None], components[:, None]
    )
    return BoxPrior(to_inputs, inputs.min(axis=0), inputs.max(axis=0)), network, basis


def fit_paper(examples: Examples, recipe: Recipe) -> PaperModel:
    examples = examples[examples.fitted]
    prior, network, basis = fit_paper_network(
        np.column_stack([examples.a_bb, examples.galaxies]), examples, recipe
    )
    return PaperModel(**common_fields(examples, recipe), network=network, basis=basis, prior=prior)
