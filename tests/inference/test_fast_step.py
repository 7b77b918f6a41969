"""One point at a time must give what the vectorised code gives."""

from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.training.fit_response import cosmology_with


@pytest.mark.parametrize("kind", ["bandpowers", "stack", "three samples"])
@pytest.mark.parametrize("cosmology", [None, {"sigma8": 1.0, "Omega_m": 0.14, "Omega_b": 0.07}])
def test_evaluate_equals_the_vectorised_code(kind, cosmology, bandpowers, make_stack):
    measurements = {
        "bandpowers": [bandpowers],
        "stack": [make_stack()],
        "three samples": [make_stack(0.4), bandpowers, make_stack(0.9, error=0.1)],
    }[kind]
    analysis = Analysis.from_files(measurements)
    prediction = analysis.in_cosmology(cosmology and cosmology_with(**cosmology))
    x = (
        np.random.default_rng(0).normal(size=(40, len(analysis.parameters)))
        * np.geomspace(0.1, 8, 40)[:, None]
    )
    theta = prediction.loc + prediction.scale * x
    points = [prediction.evaluate(row) for row in theta]

    chi2 = prediction.data_model.chi2(x[:, : prediction.data_model.size])
    assert_allclose([point.chi2 for point in points], chi2, rtol=1e-9)
    assert_allclose([point.coefficients for point in points], prediction.coefficients(x), atol=1e-9)
    R = prediction.R(theta, [1.0, 5.0], analysis.z)[:, 0]
    assert_allclose([(point.R_k1, point.R_k5) for point in points], R, atol=1e-10)
    k, z = np.geomspace(0.01, 50, 7), [0.0, 1.3]
    on_grid = [point.suppression(k * prediction.h, z) for point in points]
    assert_allclose(on_grid, prediction.R(theta, k, z), atol=1e-10)
    assert cosmology is None or R.min() < 0.5


def test_an_evaluated_prediction_can_be_copied(bandpowers):
    analysis = Analysis.from_files(bandpowers)
    prediction = analysis.in_cosmology()
    prediction.evaluate(np.zeros(len(analysis.parameters)))
    theta = np.ones(len(analysis.parameters))
    assert deepcopy(prediction).evaluate(theta).chi2 == prediction.evaluate(theta).chi2
