"""The evidence for the simulations' prior over the wide one."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from cobaya_ksz import fit
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.measurement import Gaussian
from cobaya_ksz.models.runs import gas_model, run_feedback
from cobaya_ksz.validation.gas_model import mocks


def stack_and_x_rays(signal, run):
    blanks = [
        mocks.blank_stack(mocks.shell(0.7, mocks.hod_prior(mocks.LRG_HOD))),
        mocks.blank_gas_fractions(np.array([13.5, 14, 14.5]), 0.5, Gaussian(1.0)),
    ]
    stack, x_rays = mocks.observe(gas_model(), blanks, run_feedback(run), 0.1)
    return [replace(stack, data=signal * stack.data, covariance=4 * signal**2 * stack.covariance), x_rays]


@pytest.mark.parametrize(("signal", "run"), [(1, "fgas-4sigma"), (0.5, "fgas+2sigma")])
def test_the_ratio_is_that_of_plain_sampling_from_each_prior(signal, run):
    """Each of the two estimates has a noise of about 0.15."""
    files, ln_evidence = stack_and_x_rays(signal, run), []
    for model in ("default", "wide"):
        problem = Analysis.from_files(files, model).in_cosmology().problem
        x = np.random.default_rng(1).standard_normal((100_000, problem.size))
        ln_evidence.append(logsumexp(-problem.chi2(x) / 2))
    ours = Analysis.from_files(files).in_cosmology().ln_evidence_over_wide
    assert ours == pytest.approx(ln_evidence[0] - ln_evidence[1], abs=0.6)


@pytest.mark.parametrize(("signal", "run", "warns"), [(1, "fgas-4sigma", False), (0.15, "fgas+2sigma", True)])
def test_clusters_full_of_gas_beside_empty_groups_prefer_the_wide_prior(signal, run, warns):
    notes = fit(stack_and_x_rays(signal, run), samples=400).notes()
    assert any("prefer the prior of the model `wide`" in note for note in notes) == warns


def test_the_sensitivity_has_the_fit_of_wide_and_wide_has_no_ratio():
    varied = fit("bucko2026", samples=2000).sensitivity()["the prior of the model wide"]
    wide = fit("bucko2026", "wide", samples=2000)
    assert np.array(varied.R([1, 5])) == pytest.approx(np.array(wide.R([1, 5])), abs=0.006)
    assert wide.summary()["ln_evidence_over_wide"] is None
