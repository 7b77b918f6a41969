"""The parts of a stored posterior, each against a closed form."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtri

from cobaya_ksz.errors import CosmologyError, InputError
from cobaya_ksz.models.gas.ratio import GRID
from cobaya_ksz.physics.cosmology import CosmologyParameters, compute_cosmology, from_camb_results
from cobaya_ksz.stored.copula import DEPTH_NODE, Summary, score_modes
from cobaya_ksz.stored.cosmologies import CosmologyRange, describe_cosmology, edge_notes
from cobaya_ksz.stored.regression import Regression
from cobaya_ksz.stored.reweighting import Anchor, Pool

FIDUCIAL = {"Omega_m": 0.3, "S8": 0.8, "Omega_b": 0.05, "h": 0.7, "sigma8": 0.8, "f_b": 0.17, "mnu_eV": 0.06}
FIDUCIAL |= {"Omega_k": 0.0, "w_pivot": -1.0, "w_a": 0.0, "n_s": 0.96}


def test_the_copula_keeps_skewed_tails_and_correlations():
    """At each node -ln R is lognormal, and its score turns from one hidden normal to another along k."""
    rng, angle = np.random.default_rng(0), np.linspace(0, np.pi / 2, len(GRID.k_h_per_Mpc))
    scores = rng.standard_normal((20_000, 2)) @ [np.cos(angle), np.sin(angle)]
    depth = np.linspace(0.02, 0.1, len(GRID.z))[:, None]
    summary = Summary.of(np.exp(-depth * np.exp(0.5 * scores[:, None])))
    copula = summary.copula(score_modes(summary.covariance.astype(float)))
    assert copula.size == 2
    found = np.log(-copula(rng.standard_normal((40_000, 2))).clip(max=-1e-9) / depth) / 0.5
    levels = np.array([0.025, 0.5, 0.975])
    assert np.abs(np.quantile(found, levels, axis=0).T - ndtri(levels)).max() < 0.1
    assert np.corrcoef(found[:, 0, [0, 9, 18]].T)[0] == pytest.approx(np.cos(angle[[0, 9, 18]]), abs=0.03)
    assert np.exp(copula.ln_mean_R[0]) == pytest.approx(np.exp(-0.02 * np.exp(0.125)), abs=3e-4)
    assert np.isfinite(copula(np.array([[40.0, -40.0], [-1e6, 0.0]]))).all()


def test_the_copula_keeps_a_shape_that_tightens_and_bends_as_feedback_weakens():
    """ln R is t at the node of u_1. At the others it is t + 0.1 t^2, with a scatter of 0.6 / (1 + e^t)."""
    rng, size = np.random.default_rng(0), len(GRID.z) * len(GRID.k_h_per_Mpc)
    t, e = rng.standard_normal((2, 40_000, 1))
    ln_R = np.where(np.arange(size) == DEPTH_NODE, t, t + 0.1 * t**2 + 0.6 * e / (1 + np.exp(t)))
    summary = Summary.of(np.exp(0.01 * ln_R))
    copula = summary.copula(score_modes(summary.covariance.astype(float)))
    for u_1 in (-2, 0, 2):
        u = np.column_stack([np.full(4000, u_1), rng.standard_normal((4000, copula.size - 1))])
        found = 100 * copula(u).reshape(len(u), -1)
        assert found[:, DEPTH_NODE] == pytest.approx(u_1, abs=0.1)
        assert found[:, 0].mean() == pytest.approx(u_1 + 0.1 * u_1**2, abs=0.1)
        assert found[:, 0].std() == pytest.approx(0.6 / (1 + np.exp(u_1)), rel=0.2)


def test_the_regression_follows_a_smooth_function_and_averages_its_noise():
    rng = np.random.default_rng(0)

    def function(x):
        return np.stack([np.sin(x[..., 0]) + x[..., 1], x[..., 0] * x[..., 1], 5 + 0 * x[..., 2]], axis=-1)

    x, new = rng.uniform(-1.7, 1.7, (96, 4)), rng.uniform(-1.4, 1.4, (50, 4))
    fitted = Regression.fit(x, function(x) + 0.05 * rng.standard_normal((96, 3)), np.ones(3))
    assert np.std([fitted(each) for each in new] - function(new)) < 0.025


def test_the_pool_gives_the_evidence_and_the_moments_of_normal_posteriors():
    """Cosmology i has the density exp(-(x - centre)^2 / 2 sigma^2 + height). Two anchors serve all nine."""
    rng, centres, heights = np.random.default_rng(0), np.linspace(-2, 2, 9), np.linspace(0, 30, 9)
    sigmas, wider = np.linspace(0.6, 1, 9), 1.5

    def ln_density(x, i, factor=1.0):
        return heights[i] - (x[:, 0] - centres[i]) ** 2 / (2 * (factor * sigmas[i]) ** 2)

    pool, truth = Pool(9), heights + np.log(sigmas * np.sqrt(2 * np.pi))
    for i, wrong_by in ((2, 0.3), (6, -0.3)):  # the pool must mend the anchors' own estimates
        x = centres[i] + wider * sigmas[i] * rng.standard_normal((3000, 1))
        densities = [np.array([ln_density(x, j), ln_density(x, j, wider)]) for j in range(9)]
        pool.add([Anchor(i, x, truth[i] + np.log(wider) + wrong_by)], densities)
    assert np.ptp(pool.ln_evidences - truth) < 0.1
    for i in range(9):
        x = pool.offsets(i, 4000)
        assert (x.mean(), x.std()) == pytest.approx((centres[i], sigmas[i]), abs=0.06)


def test_a_stuck_particle_makes_no_tail_and_counts_as_one_sample():
    """Thirty copies of one far sample have 13% of the weight."""
    x = np.r_[np.random.default_rng(0).standard_normal(2970), np.full(30, 8.0)][:, None]
    pool, wide = Pool(1), -(x[:, 0] ** 2) / 2
    pool.add([Anchor(0, x, 0.0)], [np.array([wide + np.log(15) * (x[:, 0] == 8), wide])])
    assert pool.effective_samples[0] == pytest.approx(3420**2 / (450**2 + 2970), rel=1e-3)
    assert np.quantile(pool.offsets(0, 4000), 0.975) == pytest.approx(1.96, abs=0.15)


def test_a_cosmology_is_described_by_the_parameters_that_made_it():
    parameters = CosmologyParameters(h=0.75, Omega_m=0.25, n_s=0.9, mnu_eV=0.15, w=-0.7, w_a=-1.0, sigma8=0.9)
    found = describe_cosmology(compute_cosmology(parameters, coarse=True))
    assert (found["h"], found["Omega_m"], found["sigma8"]) == pytest.approx((0.75, 0.25, 0.9), abs=1e-3)
    assert (found["mnu_eV"], found["Omega_k"]) == pytest.approx((0.15, 0), abs=1e-3)
    assert (found["w_pivot"], found["w_a"], found["n_s"]) == pytest.approx((-0.931, -1.0, 0.9), abs=0.02)


def test_curvature_is_seen_and_refused():
    import camb

    settings = camb.set_params(**CosmologyParameters().camb_arguments(), omk=0.02, WantCls=False)
    settings.set_matter_power(redshifts=[0.0], kmax=2.4, silent=True)
    found = describe_cosmology(from_camb_results(camb.get_results(settings)))
    assert found["Omega_k"] == pytest.approx(0.02, rel=0.02)
    with pytest.raises(CosmologyError, match=r"Omega_k is 0\.020"):
        CosmologyRange.with_limits({}).margin(found)


def test_sigma8_replaces_the_amplitude_for_camb_too():
    parameters = CosmologyParameters(sigma8=0.9)
    same = replace(parameters, sigma8=None, A_s=parameters.camb_arguments()["As"])
    assert compute_cosmology(same).sigma8 == pytest.approx(0.9, rel=1e-4)


def test_the_range_is_cut_to_leave_out_a_failed_fit_and_little_else():
    kept = [
        FIDUCIAL | {"Omega_m": each, "S8": other} for each in (0.2, 0.3, 0.6) for other in (0.6, 0.8, 0.95)
    ]
    failed = FIDUCIAL | {"Omega_m": 0.12}
    held = CosmologyRange.with_limits({}).without([failed], kept)
    assert not held.holds(failed) and all(map(held.holds, kept))


def test_only_a_limit_that_can_cut_a_chain_is_an_edge():
    whole = CosmologyRange.with_limits({})
    assert whole.margin(FIDUCIAL | {"mnu_eV": 0.0}) > 0.1
    assert whole.margin(FIDUCIAL | {"Omega_m": 0.694}) == pytest.approx(0.01)
    assert not edge_notes([0.2, 0.01], [1000, 1])
    assert "50.0% of the samples lie at the edge" in edge_notes([0.2, 0.01])[0]


def test_the_fitted_cosmologies_fill_the_range():
    spread = CosmologyRange.with_limits({"Omega_m": (0.2, 0.4)}).spread(96, 0)
    assert np.quantile([each.Omega_m for each in spread], [0, 1]) == pytest.approx([0.2, 0.4], abs=0.01)
    assert np.quantile([each.mnu_eV for each in spread], [0, 1]) == pytest.approx([0, 0.65], abs=0.02)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"omega": (0, 1)}, "omega is not one of Omega_m"),
        ({"h": (0.8, 0.6)}, "h cannot run from 0.8 to 0.6"),
        ({"Omega_m": (0.0, 0.5)}, "Omega_m cannot run from 0 to"),
        ({"S8": (3.0, 4.0)}, "hardly any cosmology"),
    ],
)
def test_a_bad_range_is_refused(limits, message):
    with pytest.raises(InputError, match=message):
        CosmologyRange.with_limits(limits).spread(24, 0)
