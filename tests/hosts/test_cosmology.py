"""The cosmology that is read from the Boltzmann code, and that kSZ data must not constrain."""

import numpy as np
import pytest
from cobaya import get_model
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_t

from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.physics.cosmology import CosmologyParameters, compute_cosmology

THEORY = "cobaya_ksz.KSZSuppression"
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
        ("camb", None, 1e-5),
        ("camb", {"Pk_grid": {"z": [0.8, 2.0], "k_max": 1, "nonlinear": False}}, 3e-4),
        ("classy", None, 3e-4),
    ],
)
def test_R_is_that_of_the_sampled_cosmology(code, asks, tolerance, make_info, example, centre):
    model = get_model(make_info(code, asks=asks, params=in_names_of(code)))
    point = centre(model)
    loglike, derived = model.loglike(point)
    analysis = Analysis.from_files(example)
    theta = np.array([point[each.name] for each in analysis.parameters])
    expected = analysis.in_cosmology(compute_cosmology(ELSEWHERE)).evaluate(theta)
    assert_allclose(derived, [expected.R_k1, expected.R_k5], atol=tolerance)
    assert loglike == pytest.approx(expected.loglike, rel=100 * tolerance, abs=1000 * tolerance)
    assert abs(analysis.in_cosmology(None).evaluate(theta).R_k5 - expected.R_k5) > 10 * tolerance
    R = model.theory[THEORY].get_baryon_suppression(np.array([1, 5]) * ELSEWHERE.h, analysis.z)
    assert_allclose(R[0], derived, atol=1e-6)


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


def marginalise(model, cosmology, start, draws):
    """ln evidence and mean R(1 h/Mpc) by importance sampling, and ln evidence without its division."""
    names = list(start)

    def logposterior(theta):
        return model.logposterior(cosmology | dict(zip(names, theta, strict=True)))

    def minus_logpost(theta):
        return -logposterior(theta).logpost

    peak = minimize(minus_logpost, list(start.values()), options={"eps": 1e-4, "gtol": 1e-2}).x
    steps = 0.05 * np.eye(len(peak))
    along = np.array([minus_logpost(peak + step) for step in steps])
    both = np.array([[minus_logpost(peak + a + b) for a in steps] for b in steps])
    hessian = (both - np.add.outer(along, along) + minus_logpost(peak)) / 0.05**2
    # The same draws serve every cosmology, so most of their noise cancels.
    unit, factor = multivariate_t(np.zeros(len(peak)), df=20, seed=1), np.linalg.cholesky(hessian)
    offsets = unit.rvs(draws)
    results = [logposterior(theta) for theta in peak + offsets @ np.linalg.inv(factor)]
    ln_weights = [each.logpost for each in results] - unit.logpdf(offsets) - np.log(factor.diagonal()).sum()
    assert 1 / np.sum(softmax(ln_weights) ** 2) > draws / 10
    prediction = model.theory[THEORY].current_state["point"].prediction
    ln_evidence = logsumexp(ln_weights)
    R = softmax(ln_weights) @ [each.derived[0] for each in results]
    return ln_evidence, R, ln_evidence + prediction.ln_evidence_ratio


@pytest.mark.parametrize("bins", [[2], [1, 2, 3, 4]], ids=["one bin", "four bins"])
def test_real_data_move_R_with_cosmology_and_leave_its_prior_alone(bins, make_info, shared, centre):
    """Gauss-Hermite quadrature over sigma8 = 0.8 +- 0.07 and Omega_b = 0.049 +- 0.004."""
    flat = {"prior": [0, 2], "ref": 1}
    files = [str(shared / "desi_dr2_act_dr6" / f"z{i}.yaml") for i in bins]
    model = get_model(
        make_info("camb", measurement=files, params={"As": None, "sigma8": flat, "ombh2": flat})
    )
    start = {name: value for name, value in centre(model).items() if name.startswith("ksz_")}
    nodes, weights = hermegauss(3)
    grid = np.array([(s, b) for b in nodes for s in nodes])
    cosmologies = [{"sigma8": 0.8 + 0.07 * s, "ombh2": (0.049 + 0.004 * b) * 0.6736**2} for s, b in grid]
    ln_evidence, R, ln_undivided = np.transpose(
        [marginalise(model, each, start, 2000) for each in cosmologies]
    )

    def moments(ln_likelihood):
        posterior = softmax(ln_likelihood + np.log(np.outer(weights, weights).ravel()))
        return posterior @ grid, np.sqrt(posterior @ grid**2 - (posterior @ grid) ** 2)

    shift, width = moments(ln_evidence)
    print(f"shift {shift}, width {width}, undivided {moments(ln_undivided)[0]}, R(1) {R.reshape(3, 3)}")
    assert np.all(abs(shift) < 0.15)
    assert np.all(abs(width - 1) < 0.15)
    assert abs(moments(ln_undivided)[0]).max() > 0.15
    # More expected signal for the same data means more feedback.
    R = R.reshape(3, 3)
    assert np.all(np.diff(R, axis=0) < 0)
    assert np.all(np.diff(R, axis=1) < 0)
