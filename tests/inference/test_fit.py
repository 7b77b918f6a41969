import json
import runpy
from dataclasses import replace

import emcee
import getdist
import numpy as np
import pytest

from cobaya_ksz import InputError, fit
from cobaya_ksz.cli import main
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.measurement import Gaussian
from cobaya_ksz.models.features import MODEL_ELL
from cobaya_ksz.physics.cosmology import compute_cosmology

K = [1.0, 5.0]


@pytest.mark.parametrize("model", ["default", "paper"])
def test_example_returns_its_truth(example, flamingo_R, model):
    (R,), (sigma,) = fit(example, model).R(K)
    assert np.all(np.abs(R - flamingo_R("L1_m9", 0.6)) < sigma)


def test_another_halo_models_mock_returns_its_truth(shared):
    (R,), (sigma,) = fit(shared / "mock/fiducial.yaml").R(K)
    assert np.all(np.abs(R - [0.979, 0.866]) < 1.5 * sigma)
    assert sigma[0] <= 0.012


@pytest.mark.parametrize("run", ["fgas+2sigma", "fgas-8sigma"])
def test_stack_returns_its_truth(make_stack, flamingo_R, run):
    posterior = fit(make_stack(run=run, error=0.03, velocity_factor=Gaussian(1)))
    (R,), (sigma,) = posterior.R(K)
    assert np.all(np.abs(R - flamingo_R(run, 0.7)) < sigma)
    assert np.all(sigma < 0.8 * posterior.R(K, prior=True)[1])
    assert posterior.summary()["chi2"] < 1


@pytest.mark.parametrize(
    ("index", "chi2_null", "poor"), [(0, 105.8, True), (1, 112.4, True), (2, 91.7, False), (3, 30.0, False)]
)
def test_real_bins(real_bins, index, chi2_null, poor):
    posterior = fit(real_bins[index])
    summary, notes = posterior.summary(), " ".join(posterior.notes())
    assert summary["chi2_null"] == pytest.approx(chi2_null, abs=0.05)
    assert 0.92 <= summary["R"][1] < summary["prior_R"][1] <= 0.98  # Kovač et al.: a suppression of 2 to 8%
    assert ("Poor fit" in notes) == poor
    assert index == 3 or "strong end" in notes


def test_sampler_agrees_with_emcee(make_stack):
    posterior = fit(make_stack(error=0.05))
    data_model, rng = posterior.prediction.data_model, np.random.default_rng(0)
    sampler = emcee.EnsembleSampler(
        64, data_model.size, lambda x: data_model.log_prior(x) - data_model.chi2(x) / 2, vectorize=True
    )
    sampler.run_mcmc(
        emcee.State(
            0.1 * rng.standard_normal((64, data_model.size)),
            random_state=np.random.RandomState(0).get_state(),
        ),
        4000,
    )
    chain = sampler.get_chain(discard=1000, flat=True)
    assert np.abs(posterior.draws.x.mean(axis=0) - chain.mean(axis=0)) / chain.std(axis=0) == pytest.approx(
        0, abs=0.12
    )
    assert posterior.draws.x.std(axis=0) == pytest.approx(chain.std(axis=0), rel=0.08)


@pytest.mark.parametrize("model", ["default", "paper"])
def test_one_point_is_a_row_of_many(example, model):
    posterior = fit(example, model)
    k, z = np.array(K) * 0.681, posterior.analysis.z
    for row in (0, 17):
        point = posterior.prediction.evaluate(posterior.samples[row])
        assert point.chi2 == pytest.approx(posterior.draws.chi2[row]) == -2 * point.loglike
        assert [point.R_k1, point.R_k5] == pytest.approx(posterior.R_samples(K)[row, 0], abs=1e-6)
        assert point.suppression(k, z) == pytest.approx(posterior.R_samples(K)[row], abs=1e-6)


def test_paper_likelihood_is_equation_23(bandpowers):
    analysis = Analysis.from_files(bandpowers, "paper")
    a, prediction = np.array([parameter.ref for parameter in analysis.parameters]), analysis.in_cosmology()
    bands = bandpowers.binning
    model = bands.windows @ np.exp(
        np.polynomial.polynomial.polyval(np.log(bands.ell / 3000), a + [0.02, 0, 0, 0])
    )
    expected = np.sum((model - bandpowers.data) ** 2 / np.diag(bandpowers.covariance))
    assert prediction.evaluate(a + [0.02, 0, 0, 0]).chi2 == pytest.approx(expected, abs=0.01)
    assert prediction.evaluate(a + [0, 0, 0, 5]).loglike == -np.inf


def test_velocity_factor_scales_the_model(bandpowers):
    halved = replace(
        bandpowers,
        data=bandpowers.data / 2,
        covariance=bandpowers.covariance / 4,
        velocity_factor=Gaussian(0.5),
    )
    assert fit(halved).R(K)[0] == pytest.approx(fit(bandpowers).R(K)[0], abs=1e-4)


def test_a_deep_sample_has_the_features_of_its_shell(bandpowers):
    """At constant comoving density, C_gg falls as one over the sample's volume."""
    cosmology, galaxies, ends = compute_cosmology(), bandpowers.galaxies, np.array([0.4927, 0.6927])
    volumes = [np.diff(cosmology.distance_Mpc(z) ** 3)[0] for z in (galaxies.z[[0, -1]], ends)]
    spectrum = replace(galaxies.clustering, cl=galaxies.clustering.cl * volumes[0] / volumes[1])
    deep = replace(bandpowers, galaxies=replace(galaxies, z=ends, dn_dz=None, clustering=spectrum))
    thin, thick = (Analysis.from_files(measurement).galaxies[0] for measurement in (bandpowers, deep))
    assert thick.features == pytest.approx(thin.features, abs=0.005)
    assert thick.depth_factor[MODEL_ELL > 1000] == pytest.approx(1, abs=0.01)


def test_useless_data_return_the_prior(bandpowers):
    posterior = fit(replace(bandpowers, covariance=bandpowers.covariance * 1e8))
    assert np.array(posterior.R(K)) == pytest.approx(np.array(posterior.R(K, prior=True)), abs=0.002)


def test_apply_multiplies_by_R(example):
    posterior, k, z = fit(example), np.geomspace(0.01, 30, 5), [0, 1]
    power = np.outer([1, 0.4], k**-2)
    assert posterior.apply(power, k, z) == pytest.approx(power * posterior.R(k / 0.681, z)[0])
    assert posterior.apply(power[0], k, 0, sample=3) == pytest.approx(
        power[0] * posterior.R_samples(k / 0.681, 0)[3, 0]
    )
    with pytest.raises(InputError, match=r"\(z, k\)"):
        posterior.apply(power.T, k, z)
    with pytest.raises(InputError, match="redshift only"):
        fit(example, "paper").apply(power, k, z)


def test_command_writes_json_chain_and_figures(example, tmp_path, capsys):
    words = ["fit", str(example), "--json", "-o", str(tmp_path / "new/run.1")]
    assert main(words) == 0
    summary = json.loads(capsys.readouterr().out)
    keys = (
        "z k_h_per_Mpc R R_sigma prior_R prior_R_sigma chi2 chi2_null n_data p_value beyond_simulations model"
    )
    assert list(summary) == keys.split()
    chain = getdist.loadMCSamples(str(tmp_path / "new/run.1"), no_cache=True)
    assert (chain.mean("ksz_R_k1"), chain.std("ksz_R_k5")) == pytest.approx(
        (summary["R"][1], summary["R_sigma"][3])
    )
    assert {"run.1_R.png", "run.1_data.png"} < {path.name for path in (tmp_path / "new").iterdir()}

    (tmp_path / "new/run.1.txt").write_text("mine")
    assert main(words) == 2
    assert "--force" in capsys.readouterr().err
    assert (tmp_path / "new/run.1.txt").read_text() == "mine"
    assert main([*words, "--force"]) == 0


def test_the_poor_fit_comes_from_the_outer_apertures(root, real_bins):
    rows = runpy.run_path(str(root / "examples/diagnose_stack.py"))["diagnose"](str(real_bins[1]))
    chi2 = {name: float(cell.split()[0]) for name, cell in rows.items()}
    assert chi2["no change"] > 18
    assert chi2["any sum of Gaussian clouds"] > 10
    assert chi2["the inner five apertures alone"] < 7
