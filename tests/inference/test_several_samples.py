from dataclasses import replace

import numpy as np
import pytest

from cobaya_ksz import fit
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.measurement import Gaussian
from cobaya_ksz.validation.universes import brute_force_posterior, coverage_in_universes

K = [1.0, 5.0]
REDSHIFTS = (0.5, 0.7, 0.9, 1.05)


@pytest.fixture(scope="module")
def bins(make_stack):
    return [make_stack(z, survey="one") for z in REDSHIFTS]


def test_a_list_of_one_is_the_single_fit(bins):
    assert fit(bins[:1]).summary() == fit(bins[0]).summary()


def test_the_prior_counts_once(bins):
    together, alone = (np.array(fit(chosen).R(K, 0.7, prior=True)) for chosen in (bins, bins[1]))
    assert together == pytest.approx(alone, abs=0.003)


def test_samples_tighten_R_but_systematics_do_not_average_down(make_stack):
    def error(redshifts, size):
        stacks = [make_stack(z, error=size, velocity_factor=Gaussian(1)) for z in redshifts]
        return fit(stacks).R(5.0, 0.7)[1].item()

    assert error(REDSHIFTS, 0.3) < 0.9 * error([0.7], 0.3)
    assert error(REDSHIFTS, 0.02) > 0.7 * error([0.7], 0.02)  # independent posteriors would give 0.5


def test_one_velocity_factor_for_each_survey(bins):
    def factors(labels):
        analysis = Analysis.from_files(
            [replace(m, survey=label) for m, label in zip(bins, labels, strict=True)]
        )
        return [parameter.name for parameter in analysis.parameters if "velocity" in parameter.name]

    assert factors("aaaa") == ["ksz_velocity_factor"]
    assert len(factors(["a", "a", None, None])) == 3


def test_order_and_kinds_are_free(bins, bandpowers):
    first, second = (fit(chosen).R(K, 0.5) for chosen in ([bandpowers, bins[2]], [bins[2], bandpowers]))
    assert np.array(first) == pytest.approx(np.array(second), abs=0.0015)


def test_disagreement_is_reported(make_stack):
    stacks = [make_stack(z, error=0.04, survey="one") for z in REDSHIFTS]
    assert fit(stacks).summary()["agreement_p_value"] > 0.5
    stacks[1] = replace(stacks[1], data=1.8 * stacks[1].data)
    assert "disagree" in " ".join(fit(stacks).notes())


def test_joint_intervals_cover(bins):
    result = coverage_in_universes(Analysis.from_files(bins), 60, np.random.default_rng(0))
    assert result["inside_68"] == pytest.approx([0.7, 0.7], abs=0.17)  # three binomial sigma
    assert min(result["inside_95"]) >= 0.87
    assert result["flagged_as_disagreeing"] < 0.14


def test_real_bins_agree_with_a_brute_force_posterior(real_bins):
    posterior = fit(real_bins)
    (R,), (sigma,) = posterior.R(K)
    exact = brute_force_posterior(posterior.analysis, 500, np.random.default_rng(0))
    assert np.all(np.abs(R - exact["R"]) < 0.6 * sigma)
    assert np.all(sigma > 0.85 * np.array(exact["R_sigma"]))
    assert sum(part["chi2"] for part in posterior.summary()["bins"]) == pytest.approx(
        posterior.summary()["chi2"]
    )
