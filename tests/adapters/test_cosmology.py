"""The cosmology that is read from the Boltzmann code, and that kSZ data must not constrain."""

from functools import cache

import numpy as np
import pytest
from cobaya import get_model
from cobaya.sampler import get_sampler
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp, ndtri, softmax
from scipy.stats import qmc

from cobaya_ksz.models.unit_normals import UnitNormals
from cobaya_ksz.physics.cosmology import CosmologyParameters, compute_cosmology

THEORY, LIKELIHOOD = "cobaya_ksz.KSZSuppression", "cobaya_ksz.KSZLikelihood"
ELSEWHERE = CosmologyParameters(h=0.72, Omega_m=0.28, Omega_b=0.043, A_s=1.8e-9, n_s=0.95)


def in_names_of(code):
    values = {name: ELSEWHERE.camb_arguments()[name] for name in ("H0", "ombh2", "omch2", "mnu", "As", "ns")}
    if code == "classy":
        values |= {
            "omega_b": values.pop("ombh2"),
            "omega_cdm": values.pop("omch2"),
            "m_ncdm": values.pop("mnu"),
        }
        values |= {"N_ncdm": 1, "N_ur": 2.0308}
    return values


@pytest.mark.parametrize(
    ("code", "asks", "tolerance"),
    [
        ("camb", None, 2e-5),
        ("camb", {"Pk_grid": {"z": [0.8, 2.0], "k_max": 3, "nonlinear": False}}, 3e-4),
        ("camb", {"Pk_grid": {"z": [0.8], "k_max": 0.2, "nonlinear": False}}, 2e-5),
        ("classy", None, 3e-4),
    ],
    ids=["camb", "others' grid", "others' short grid", "classy"],
)
def test_R_is_that_of_the_sampled_cosmology(code, asks, tolerance, make_info, centre):
    model = get_model(make_info(code, asks=asks, params=in_names_of(code)))
    point, analysis = centre(model), model.theory[THEORY].analysis
    loglikes, derived = model.loglikes(point, as_dict=True)
    theta = np.array([point[each.name] for each in analysis.parameters])
    prediction = analysis.in_cosmology(compute_cosmology(ELSEWHERE))
    expected, R = prediction.suppression(theta), [derived["ksz_R_k1"], derived["ksz_R_k5"]]
    assert_allclose(R, [expected.R_k1, expected.R_k5], atol=tolerance)
    assert abs(analysis.in_cosmology(None).suppression(theta).R_k5 - expected.R_k5) > 10 * tolerance
    terms = [derived[name] for name in ("ksz_chi2", "ksz_galaxy_chi2", "ksz_ln_evidence_ratio")]
    assert_allclose(
        terms, [*prediction.terms(theta), prediction.ln_evidence_ratio], rtol=100 * tolerance, atol=0.05
    )
    ln_likelihood = loglikes[LIKELIHOOD] - derived["ksz_ln_prior_correlation"]
    assert -2 * ln_likelihood == pytest.approx(np.dot(terms, [1, 1, 2]))
    asked = model.theory[THEORY].get_baryon_suppression(np.array([1, 5]) * ELSEWHERE.h, analysis.z)
    assert_allclose(asked[0], R, atol=1e-6)


@pytest.mark.parametrize(
    "booking",
    [
        {"f_idm": 0.5, "m_idm": 1e9},
        {"omega_cdm": 0.06, "omega_dcdmdr": 0.06, "Gamma_dcdm": 0.01},
        {"omega_cdm": 0.06, "N_ncdm": 1, "omega_ncdm": 0.06, "m_ncdm": 1e5, "T_ncdm": 0.05},
    ],
    ids=["interacting", "decaying", "warm"],
)
def test_class_may_book_dark_matter_under_another_name(booking, make_info, centre):
    """Each of these is cold dark matter in all but name."""
    models = (get_model(make_info("classy", params=params)) for params in ({}, booking))
    cold, other = (model.loglikes(centre(model), as_dict=True)[1] for model in models)
    assert other["ksz_R_k5"] == pytest.approx(cold["ksz_R_k5"], abs=5e-4)
    assert other["ksz_chi2"] == pytest.approx(cold["ksz_chi2"], abs=0.5)


def test_a_cosmology_in_which_the_model_fails_is_a_rejected_point(make_info, centre, caplog):
    model = get_model(make_info("camb", params={"As": None, "sigma8": {"prior": [0, 2], "ref": 0.8}}))
    assert model.logpost(centre(model) | {"sigma8": 0.01}) == -np.inf
    assert "Point rejected: " in caplog.text
    assert np.isfinite(model.logpost(centre(model)))


@pytest.mark.parametrize("order", [1, -1])
def test_without_shear_camb_takes_sigma8_and_stays_linear(order, make_info, centre, caplog):
    info = make_info("camb", params={"As": None, "sigma8": 0.75})
    info["theory"] = dict(list(info["theory"].items())[::order])
    model = get_model(info)
    assert np.isfinite(model.logpost(centre(model)))
    assert model.theory["camb.transfers"].get_CAMB_transfers()[0].NonLinear == "NonLinear_none"
    assert "do not appear to be actually used" not in caplog.text


def test_class_takes_Omega_b_as_an_input(make_info, centre):
    h = 0.6736
    by_density, by_fraction = (
        get_model(make_info("classy", params=params))
        for params in ({}, {"omega_b": None, "Omega_b": 0.02237 / h**2})
    )
    assert_allclose(by_fraction.loglike(centre(by_fraction))[1], by_density.loglike(centre(by_density))[1])


def test_ksz_data_alone_leave_a_best_fit_of_sigma8_alone(make_info, centre):
    """The highest posterior that SciPy finds over the kSZ parameters is the same for each sigma8."""
    model = get_model(make_info("camb", params={"As": None, "sigma8": {"prior": [0, 2], "ref": 0.8}}))
    sampler = get_sampler({"minimize": {"seed": 0}}, model)
    start = np.array(list(centre(model).values())[1:])
    widths = np.array(list(model.parameterization.get_sampled_params_proposals().values())[1:], dtype=float)
    bounds = (model.prior.bounds()[1:] - start[:, None]) / widths[:, None] * (1 - 1e-9)

    def lowest(sigma8):
        return minimize(
            lambda x: -sampler.logp([sigma8, *(start + widths * x)]),
            0 * start,
            bounds=bounds,
            options={"eps": 1e-5},
        ).fun

    assert np.ptp([lowest(sigma8) for sigma8 in (0.7, 0.8, 0.9)]) < 0.02


def test_ksz_data_alone_leave_the_priors_of_sigma8_and_Omega_b_alone(make_info):
    """Gauss-Hermite quadrature over sigma8 = 0.80 +- 0.07, and over Omega_b = 0.049 +- 0.004.

    In each cosmology the evidence is the plain mean of Cobaya's likelihood over draws from the priors.
    """
    flat = {"prior": [0, 2], "ref": 1}
    model = get_model(make_info("camb", params={"As": None, "sigma8": flat, "ombh2": flat}))
    analysis = model.theory[THEORY].analysis
    priors = [each.name for each in analysis.parameters]
    draws = UnitNormals(analysis.parameters)(ndtri(qmc.Sobol(len(priors), seed=0).random(4096)))

    @cache
    def marginalised(sigma8, Omega_b):
        cosmology = {"sigma8": 0.8 + 0.07 * sigma8, "ombh2": (0.049 + 0.004 * Omega_b) * 0.6736**2}
        points = (cosmology | dict(zip(priors, draw, strict=True)) for draw in draws)
        results = [model.loglike(point) for point in points]
        loglike = np.array([value for value, _ in results])
        allowed = np.isfinite(loglike)
        derived = dict(
            zip(model.derived_params, np.array([row for _, row in results])[allowed].T, strict=True)
        )
        loglike[allowed] -= derived["ksz_ln_prior_correlation"]  # the draws have it
        weights = softmax(loglike[allowed])
        assert 1 / np.sum(weights**2) > 100
        undivided = logsumexp(-(derived["ksz_chi2"] + derived["ksz_galaxy_chi2"]) / 2)
        return logsumexp(loglike), undivided, weights @ derived["ksz_R_k1"]

    nodes, weights = hermegauss(3)

    def unmoved(posterior):
        mean = posterior @ nodes
        return abs(mean) < 0.1 and abs(np.sqrt(posterior @ nodes**2 - mean**2) - 1) < 0.1

    for name, axis in {"sigma8": (1, 0), "Omega_b": (0, 1)}.items():
        *ln_evidences, R = np.transpose([marginalised(*at) for at in np.outer(nodes, axis)])
        posterior, undivided = softmax(ln_evidences + np.log(weights), axis=1)
        print(
            f"{name} moves by {posterior @ nodes:.3f} sigma, and undivided by {undivided @ nodes:.3f}. R(1) = {R}"
        )
        assert unmoved(posterior)
        assert not unmoved(undivided)  # so this test would notice a missing division
        assert np.all(np.diff(R) < 0)  # more expected signal for the same data means more feedback
