from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from cobaya_ksz import fit, load_model
from cobaya_ksz.adapters.evaluation import BestFit
from cobaya_ksz.errors import CosmologyError
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.inference.sampler import sample
from cobaya_ksz.measurement import Galaxies, Gaussian
from cobaya_ksz.models.runs import gas_model, run_feedback
from cobaya_ksz.physics.cosmology import CosmologyParameters, compute_cosmology
from cobaya_ksz.validation.gas_model.mocks import blank_stack, observe
from cobaya_ksz.validation.gas_model.self_tests import mean_pull
from cobaya_ksz.validation.network.paper_figures import with_published_box


@pytest.fixture(scope="module")
def box():
    return with_published_box(load_model("paper"))


def cosmology_with(sigma8, **changes):
    return compute_cosmology(CosmologyParameters(**changes)).with_sigma8(sigma8)


def centre(analysis):
    problem = analysis.in_cosmology().problem
    return problem.to_theta(np.zeros(problem.size))


def ln_mean_likelihood(prediction, x):
    """ln Z by brute force, from samples of the prior."""
    return logsumexp(-prediction.problem.chi2(x) / 2, b=1 / len(x))


def test_the_fiducial_cosmology_changes_nothing(make_stack):
    analysis = Analysis.from_files(make_stack())
    given, absent = (analysis.in_cosmology(c) for c in (compute_cosmology(), None))
    assert given.terms(centre(analysis)) == pytest.approx(absent.terms(centre(analysis)))
    assert given.ln_evidence_ratio == pytest.approx(0, abs=1e-3)


def test_R_follows_the_baryon_fraction_and_takes_k_in_inverse_Mpc(make_stack):
    analysis = Analysis.from_files(make_stack())
    fiducial = analysis.in_cosmology().suppression(centre(analysis))
    more = replace(
        compute_cosmology(), Omega_b=1.1 * 0.0486, Omega_cdm=compute_cosmology().Omega_cb - 1.1 * 0.0486
    )
    other = analysis.in_cosmology(more).suppression(centre(analysis))
    assert 1 - other.R_k1 == pytest.approx(1.1 * (1 - fiducial.R_k1), rel=0.003)
    other = analysis.in_cosmology(cosmology_with(0.8, h=0.74)).suppression(centre(analysis))
    assert other(5 * 0.74, analysis.z).item() == pytest.approx(other.R_k5)


def test_true_velocities_bring_in_sigma_v_once_more(bandpowers):
    analyses = [Analysis.from_files(replace(bandpowers, exact_velocities=exact)) for exact in (True, False)]
    exact, reconstructed = (a.in_cosmology(cosmology_with(0.9)).problem.signal(centre(a)) for a in analyses)
    assert exact / reconstructed == pytest.approx(0.9 / 0.807, rel=2e-3)


@pytest.mark.parametrize(
    "changes", [{"sigma8": 0.66}, {"sigma8": 0.9}, {"sigma8": 0.7, "Omega_m": 0.4, "Omega_b": 0.065}]
)
def test_the_evidence_is_the_likelihoods_mean_over_the_prior(make_stack, changes):
    """So that, with it divided out, the data cannot move cosmology."""
    analysis = Analysis.from_files(make_stack(run="Jet_fgas-4sigma"))
    x = np.random.default_rng(0).standard_normal((60_000, len(analysis.parameters)))
    here, fiducial = analysis.in_cosmology(cosmology_with(**changes)), analysis.in_cosmology()
    expected = ln_mean_likelihood(here, x) - ln_mean_likelihood(fiducial, x)
    assert here.ln_evidence_ratio == pytest.approx(expected, abs=0.15)


def test_the_evidence_of_precise_data_is_right_where_the_spectrum_has_another_shape(bandpowers):
    """No node is like this cosmology. Reweighting the nearest one's samples in one stage is low by 1.2."""
    analysis = Analysis.from_files(bandpowers)
    here = analysis.in_cosmology(cosmology_with(0.66, Omega_m=0.4, Omega_b=0.045, h=0.7))
    direct, fiducial = (
        np.mean([sample(each.problem, 1000, np.random.default_rng(seed)).ln_evidence for seed in range(3)])
        for each in (here, analysis.in_cosmology())
    )
    assert direct - fiducial < -10
    assert here.ln_evidence_ratio == pytest.approx(direct - fiducial, abs=0.6)


@pytest.mark.parametrize("sigma8", [0.6, 1.05])
def test_the_evidence_is_right_for_galaxies_as_light_as_their_satellites_allow(make_stack, sigma8):
    """That limit is a soft constraint on their parameters, and it moves with sigma8."""
    galaxies = Galaxies(np.array([0.8, 1.6]), None, log_mean_halo_mass=Gaussian(12.2, 0.1))
    (stack,) = observe(gas_model(), [blank_stack(galaxies)], run_feedback("fgas-4sigma"), 0.5)
    analysis = Analysis.from_files(stack)
    x = np.random.default_rng(0).standard_normal((60_000, len(analysis.parameters)))
    here, fiducial = analysis.in_cosmology(cosmology_with(sigma8)), analysis.in_cosmology()
    expected = ln_mean_likelihood(here, x) - ln_mean_likelihood(fiducial, x)
    assert here.ln_evidence_ratio == pytest.approx(expected, abs=0.3)


def test_the_evidence_of_the_model_paper_is_right_at_the_end_of_a_shear_surveys_posterior(make_stack):
    analysis = Analysis.from_files(make_stack(), model="paper")
    fiducial = analysis.in_cosmology()
    here = analysis.in_cosmology(cosmology_with(0.55, Omega_m=0.55, Omega_b=0.04))
    x = fiducial.problem.draw_prior(60_000, np.random.default_rng(0))
    expected = ln_mean_likelihood(here, x) - ln_mean_likelihood(fiducial, x)
    assert here.ln_evidence_ratio == pytest.approx(expected, abs=0.3)


def test_precise_data_well_inside_the_papers_box_have_the_same_evidence_in_any_cosmology(bandpowers, box):
    """The prior of a_bb is flat there, and a cosmology only shifts a_bb."""
    analysis = Analysis.from_files(bandpowers, box)
    here = analysis.in_cosmology(cosmology_with(0.9, Omega_m=0.24, Omega_b=0.042, h=0.75))
    assert here.ln_evidence_ratio == pytest.approx(0, abs=0.5)


def test_no_sample_beats_a_maximum_that_lies_against_the_papers_box(bandpowers, root):
    """The box is that of a network whose spectra have no scatter, which is narrow enough to be met."""
    cosmology = cosmology_with(0.55, Omega_m=0.55, Omega_b=0.04, h=0.7)
    posterior = fit(bandpowers, root / "tests/data/format_2/paper.npz", cosmology=cosmology, samples=1000)
    prediction, draws = posterior.prediction, posterior.draws
    theta = prediction.problem.to_theta(draws.x)
    assert prediction.problem.constraints(theta).min(axis=1).mean() < 0.01
    assert prediction.peak.chi2 <= np.min(draws.chi2 + np.sum(draws.x**2, axis=1))
    highest = -draws.chi2.min() / 2  # every prior is flat, and the mock's fiducial chi2 is 0
    assert highest - 0.05 <= BestFit(posterior.analysis).ln_ratio(prediction) < highest + 2


def test_the_evidence_of_lensing_and_gas_fractions_is_that_of_plain_sampling(lensing_and_x_rays):
    analysis = Analysis.from_files(lensing_and_x_rays)
    x = np.random.default_rng(0).standard_normal((100_000, len(analysis.parameters)))
    here, fiducial = analysis.in_cosmology(cosmology_with(0.72, Omega_b=0.065)), analysis.in_cosmology()
    expected = ln_mean_likelihood(here, x) - ln_mean_likelihood(fiducial, x)
    assert here.ln_evidence_ratio == pytest.approx(expected, abs=0.3)  # each has a noise of about 0.06


def test_the_evidence_does_not_depend_on_where_a_chain_has_been(make_stack):
    first, second = (Analysis.from_files(make_stack()) for _ in range(2))
    assert np.isfinite(second.in_cosmology(cosmology_with(0.92)).ln_evidence_ratio)
    here = cosmology_with(0.86, Omega_b=0.043)
    assert first.in_cosmology(here).ln_evidence_ratio == second.in_cosmology(here).ln_evidence_ratio


def test_R_is_unbiased_at_a_corner_of_the_box_only_if_the_fit_knows_the_cosmology():
    model, corner = gas_model(), cosmology_with(0.9, Omega_m=0.26, h=0.74, Omega_b=0.058)
    universes = model.run_feedback[[0, 4]]
    fiducial = mean_pull(model, model.cosmology, universes)
    assert mean_pull(model, corner, universes) == pytest.approx(fiducial, abs=0.3)
    assert np.all(mean_pull(model, corner, universes, told=False) - fiducial > 1)  # far beyond that 0.3


@pytest.mark.parametrize(
    "changes",
    [
        {"sigma8": 0.45, "Omega_m": 0.9, "Omega_b": 0.03, "h": 0.55, "n_s": 0.87},
        {"sigma8": 1.3, "Omega_m": 0.1, "Omega_b": 0.04, "h": 0.9, "n_s": 1.07},
        {"sigma8": 0.5, "Omega_m": 0.5, "w": -0.4, "mnu_eV": 0.9},
    ],
)
def test_the_ends_of_a_shear_surveys_priors_give_a_physical_R(make_stack, changes):
    R = fit(make_stack(), cosmology=cosmology_with(**changes), samples=400).R_samples(
        [1e-3, 0.3, 1], [0, 0.7, 3]
    )
    assert np.all(R > 0)
    assert R[..., 0] == pytest.approx(1, abs=1e-3)
    assert np.median(R, axis=0).max() < 1.02


@pytest.mark.parametrize(
    ("sigma8", "reason"), [(0.05, "too few halos"), (4.0, "too much matter"), (np.nan, "positive number")]
)
def test_a_cosmology_in_which_the_halo_model_fails_is_refused_with_its_reason(make_stack, sigma8, reason):
    with pytest.raises(CosmologyError, match=reason):
        Analysis.from_files(make_stack()).in_cosmology(cosmology_with(sigma8))
