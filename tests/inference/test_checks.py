"""Absurd covariances are refused, and unusual but honest measurements are not. No model is needed."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement import (
    Apertures,
    Bands,
    Gaussian,
    KSZMeasurement,
    MeasurementSet,
    load_measurement,
)
from cobaya_ksz.measurement.types import Selection
from cobaya_ksz.probes.checks import check_joint_covariance
from cobaya_ksz.probes.ksz import KSZ

THETA, ELL = np.linspace(1, 6, 9), np.arange(1125.0, 6000, 250)


def profile(theta=THETA, size=2.0):
    return 5 * theta**3 / (size**2 + theta**2) ** 1.5


def spectrum(knee=3000.0):
    return 2e-16 / (1 + (ELL / knee) ** 2)


def measurement(kind, signal_to_noise=10.0, seed=None, scale=1.0):
    """A mock and the expected signal. Its gas is `scale` times as extended as expected."""
    if kind == "stack":
        binning, expected, data = Apertures(THETA, ELL, ELL), profile(), profile(size=2 * scale)
        covariance = np.outer(THETA**2.5, THETA**2.5) * 0.88 ** np.abs(np.subtract.outer(range(9), range(9)))
    else:
        binning, expected, data = Bands(ELL, np.eye(20)), spectrum(), spectrum(3000 / scale)
        covariance = np.diag((expected * (1 + (2000 / ELL) ** 3)) ** 2)
    covariance = covariance * (data @ np.linalg.solve(covariance, data)) / signal_to_noise**2
    if seed is not None:
        data = data + np.linalg.cholesky(covariance) @ np.random.default_rng(seed).normal(size=len(data))
    return KSZMeasurement(Path("m.yaml"), data, covariance, binning, Gaussian(1.0), None), expected


def refused(mock, expected, message, **changes):
    with pytest.raises(InputError, match=f"m.yaml: .*{message}"):
        KSZ.check(replace(mock, **changes), expected)


@pytest.mark.parametrize("kind", ["stack", "bandpowers"])
@pytest.mark.parametrize("signal_to_noise", [0.01, 1, 10, 500])
@pytest.mark.parametrize("scale", [0.6, 1, 2])
def test_honest_mocks_pass_with_and_without_noise(kind, signal_to_noise, scale):
    for seed in (None, *range(10)):
        assert KSZ.check(*measurement(kind, signal_to_noise, seed, scale)) is None


@pytest.mark.parametrize("kind", ["stack", "bandpowers"])
def test_null_tests_pass(kind):
    signal = measurement(kind)[0].data
    for seed in (None, *range(10)):
        mock, expected = measurement(kind, seed=seed)
        assert KSZ.check(replace(mock, data=mock.data - signal), expected) is None


@pytest.mark.parametrize("kind", ["stack", "bandpowers"])
@pytest.mark.parametrize("seed", [None, 0, 1])
def test_an_inverse_is_named(kind, seed):
    mock, expected = measurement(kind, seed=seed)
    refused(mock, expected, "inverse would fit", covariance=np.linalg.inv(mock.covariance))


def test_an_inverse_in_other_units_is_named():
    (mock, expected), factor = measurement("bandpowers"), -1 / 2.7255e6 / 299792.458
    covariance = factor**2 * np.linalg.inv(mock.covariance / factor**2)
    selection = Selection(np.arange(20), factor, mock.binning.edges)
    refused(mock, expected, "signal-to-noise of about 10\\.", covariance=covariance, selection=selection)


@pytest.mark.parametrize("kind", ["stack", "bandpowers"])
@pytest.mark.parametrize(("factor", "message"), [(0.01, "far too small"), (1e4, "far too large")])
def test_errors_of_the_wrong_size(kind, factor, message):
    for seed in range(5):
        mock, expected = measurement(kind, seed=seed)
        refused(mock, expected, message, covariance=mock.covariance * factor)


def test_a_stack_needs_its_correlations_in_its_order():
    mock, expected = measurement("stack", seed=0)
    refused(mock, expected, "no correlations.*`correlation`", covariance=np.diag(np.diag(mock.covariance)))
    refused(mock, expected, "in the order of the rows", covariance=mock.covariance[::-1, ::-1])
    one = replace(
        mock, binning=Apertures(THETA[:1], ELL, ELL), data=mock.data[:1], covariance=mock.covariance[:1, :1]
    )
    assert KSZ.check(one, expected[:1]) is None


def test_a_wrong_size_is_given_in_plain_digits():
    mock, expected = measurement("stack")
    refused(mock, expected, "are 100 times", data=100 * mock.data, covariance=1e4 * mock.covariance)


def test_correlations_between_files_that_the_data_lack():
    (first, expected), (second, _) = (measurement("stack", seed=seed) for seed in (0, 1))

    def check(correlation):
        covariance = np.kron([[1, correlation], [correlation, 1]], first.covariance)
        return check_joint_covariance(MeasurementSet((first, second), covariance), np.tile(expected, 2))

    assert check(0.1) is None
    with pytest.raises(InputError, match="joint_covariance: .*correlations are wrong"):
        check(0.99)


@pytest.mark.parametrize("index", [1, 2, 3, 4])
def test_real_stacks_pass_and_their_inverses_do_not(shared, index):
    real = load_measurement(shared / "desi_dr2_act_dr6" / f"z{index}.yaml")
    expected = profile(real.binning.theta_arcmin, size=1.5)
    assert (real.data - expected) @ np.linalg.solve(real.covariance, real.data - expected) > 100
    assert KSZ.check(real, expected) is None
    with pytest.raises(InputError, match="inverse would fit"):
        KSZ.check(replace(real, covariance=np.linalg.inv(real.covariance)), expected)
