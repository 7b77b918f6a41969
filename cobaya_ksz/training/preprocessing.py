"""The two maps from features to a network's inputs."""

import warnings

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.network.features import A_BB, GALAXIES, Whitening
from cobaya_ksz.models.network.perceptron import Affine
from cobaya_ksz.training.examples import Examples
from cobaya_ksz.training.recipe import Recipe
from cobaya_ksz.training.targets import smoothed_curves
from cobaya_ksz.training.tensorflow_fit import fit_perceptron


def discriminant_components(features: Array, curves: Array) -> Affine:
    """Standardisation, LDA on the labels of Eq. 19, and PCA, as the one linear map that they make."""
    from sklearn.decomposition import PCA
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    labels = (1e5 * curves.min(axis=1)).astype(int)
    # z is constant within a class, which the default solver cannot take. Shrinkage keeps all components.
    lda = LinearDiscriminantAnalysis(solver="eigen", shrinkage=1e-4)
    with warnings.catch_warnings():
        # Where every sample has its own feedback, some labels occur once.
        warnings.filterwarnings("ignore", "Only one sample|The number of unique classes")
        pipeline = make_pipeline(StandardScaler(), lda, PCA(whiten=True, svd_solver="full")).fit(
            features, labels
        )
    mean = features.mean(axis=0)
    return Affine(mean, pipeline.transform(mean + np.eye(len(mean))))


def fit_whitening(examples: Examples, recipe: Recipe) -> Whitening:
    """A network of the recipe's shape gives the mean of a_bb for each (a_gg, z)."""
    features = examples.features
    galaxies = Affine.whitening(features[:, GALAXIES])
    g, a_bb = galaxies(features[:, GALAXIES]), features[:, A_BB]
    centre = a_bb.mean(axis=0)
    mean = fit_perceptron(g, a_bb - centre, examples.validation, recipe.network, seed=recipe.seed).plus(
        centre
    )
    return Whitening(galaxies, mean, np.linalg.inv(Affine.whitening(a_bb - mean.bulk(g)).matrix))


def fit_inputs(examples: Examples, recipe: Recipe) -> Affine | Whitening:
    """The map that the recipe's `features` names."""
    if recipe.features == "whitened":
        return fit_whitening(examples, recipe)
    return discriminant_components(examples.features, smoothed_curves(examples.training_set))
