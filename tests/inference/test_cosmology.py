from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from cobaya_ksz import fit
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.inference.sampler import sample
from cobaya_ksz.physics.cosmology import compute_cosmology
from cobaya_ksz.training.fit_response import cosmology_with


def centre(analysis):
    return np.array([parameter.ref for parameter in analysis.parameters])


def test_the_fiducial_cosmology_changes_nothing(make_stack):
    analysis = Analysis.from_files(make_stack())
    given, absent = (analysis.in_cosmology(c).evaluate(centre(analysis)) for c in (compute_cosmology(), None))
    assert (given.loglike, given.R_k1) == pytest.approx((absent.loglike, absent.R_k1), abs=1e-4)


def test_R_scales_with_the_baryon_fraction_and_is_a_function_of_k_over_h(bandpowers):
    analysis = Analysis.from_files(bandpowers)
    prediction = analysis.in_cosmology(cosmology_with(0.807, Omega_b=0.056, h=0.72))
    other = prediction.evaluate(centre(analysis) - prediction.shift)
    fiducial = analysis.in_cosmology().evaluate(centre(analysis))
    assert 1 - other.R_k5 == pytest.approx((1 - fiducial.R_k5) * 0.056 / 0.0486, rel=1e-4)
    assert other.suppression(5 * 0.72, analysis.z).item() == pytest.approx(other.R_k5)


def test_true_velocities_bring_in_sigma_v_once_more(bandpowers):
    cosmology, models = cosmology_with(0.9), []
    for exact in (True, False):
        data_model = (
            Analysis.from_files(replace(bandpowers, exact_velocities=exact))
            .in_cosmology(cosmology)
            .data_model
        )
        models.append(data_model.model(np.zeros(data_model.size)))
    assert models[0] / models[1] == pytest.approx(0.9 / 0.807, rel=2e-3)


@pytest.mark.parametrize("changes", [{"sigma8": 0.65}, {"sigma8": 1.0}, {"sigma8": 0.8, "Omega_b": 0.065}])
def test_the_data_cannot_move_cosmology(real_bins, changes):
    """The likelihood, averaged over the kSZ parameters' prior, must be the same in every cosmology."""
    for chosen in (real_bins[1], real_bins):
        analysis, evidences = Analysis.from_files(chosen), []
        for prediction in (analysis.in_cosmology(), analysis.in_cosmology(cosmology_with(**changes))):
            peak, data_model = prediction.peak, prediction.data_model
            wide = replace(peak, precision=peak.precision / 1.2)
            x = wide.draw(40000, np.random.default_rng(0))
            ln_proposal = (
                np.linalg.slogdet(wide.precision)[1] - np.vecdot((x - peak.x) @ wide.precision, x - peak.x)
            ) / 2
            ln_weight = data_model.log_prior(x) - data_model.chi2(x) / 2 - ln_proposal
            evidences.append(logsumexp(ln_weight) - prediction.ln_evidence_ratio)
        assert evidences[1] == pytest.approx(evidences[0], abs=0.1)


def test_the_samplers_evidence_is_that_of_the_peak(bandpowers):
    prediction = Analysis.from_files(bandpowers).in_cosmology()
    draws = sample(prediction.data_model, 4000, np.random.default_rng(0))
    assert draws.ln_evidence == pytest.approx(prediction.peak.ln_evidence, abs=0.15)


def test_more_structure_means_more_feedback(bandpowers):
    low, high = (
        fit(bandpowers, cosmology=cosmology_with(sigma8)).R(1.0)[0].item() for sigma8 in (0.75, 0.87)
    )
    assert low - high > 0.01


@pytest.mark.parametrize(
    "changes",
    [
        {"sigma8": 0.3},
        {"sigma8": 1.6},
        {"sigma8": 1.3, "Omega_m": 0.1, "Omega_b": 0.07, "h": 0.9, "n_s": 1.07},
        {"sigma8": 0.45, "Omega_m": 0.9, "Omega_b": 0.03, "h": 0.55, "n_s": 0.87},
        {"sigma8": 0.5, "Omega_m": 0.5, "w": -0.4, "mnu_eV": 0.9},
    ],
)
def test_far_outside_the_tested_box_R_is_physical_and_less_sure(make_stack, changes):
    stack, cosmology = make_stack(), cosmology_with(**changes)
    posterior, k = fit(stack, cosmology=cosmology), np.geomspace(1e-3, 1e3, 60)
    R = posterior.R_samples(k, [0, 0.7, 3])
    assert np.all(R > 0.1)
    assert np.median(R[:, :2, k < 3], axis=0).max() < 1.02
    assert np.isfinite(posterior.prediction.evaluate(posterior.samples[0]).loglike)
    relative = posterior.R(1.0)[1].item() / posterior.prediction.baryon_scale
    assert relative > 1.5 * fit(stack).R(1.0)[1].item()


def test_R_and_the_evidence_are_smooth_in_sigma8(make_stack):
    analysis, values = Analysis.from_files(make_stack()), []
    for sigma8 in np.geomspace(0.3, 1.6, 60):
        prediction = analysis.in_cosmology(cosmology_with(sigma8))
        theta = prediction.loc + prediction.scale * np.pad(prediction.peak.x, (0, 7))
        values.append([prediction.evaluate(theta).R_k1, prediction.ln_evidence_ratio])
    assert np.all(np.abs(np.diff(values, 3, axis=0)).max(axis=0) < [1e-3, 0.03])


def test_a_posterior_in_another_cosmology_is_that_of_its_chain(bandpowers):
    """Its samples, given back to the likelihood, must fit the data. Its prior must be the fiducial one."""
    posterior = fit(bandpowers, cosmology=cosmology_with(0.9))
    assert posterior.prediction.evaluate(posterior.samples[0]).chi2 == pytest.approx(posterior.draws.chi2[0])
    assert posterior.R(1.0, prior=True)[0] == pytest.approx(fit(bandpowers).R(1.0, prior=True)[0], abs=0.001)
