"""What a fit shows of its work."""

import json
from dataclasses import replace
from pathlib import Path

import camb
import numpy as np
import pytest
from scipy import stats

from cobaya_ksz import fit
from cobaya_ksz.cli import main
from cobaya_ksz.inference.diagnostics import pulls
from cobaya_ksz.inference.tension import Linearised
from cobaya_ksz.measurement import Gaussian
from cobaya_ksz.models.interface import Parameter
from cobaya_ksz.models.runs import gas_model, run_feedback
from cobaya_ksz.physics.cosmology import CosmologyParameters
from cobaya_ksz.physics.hmcode import nearest_heating
from cobaya_ksz.validation.gas_model import mocks

MASSES = np.linspace(13.3, 14.7, 4)


def x_rays(run, bias=Gaussian(1.0)):  # noqa: B008
    return mocks.observe(
        gas_model(), [mocks.blank_gas_fractions(MASSES, 0.3, bias)], run_feedback(run), 0.05
    )[0]


@pytest.fixture(scope="module")
def posterior(make_stack):
    return fit([make_stack(), x_rays("fgas-4sigma")], samples=1000)


def test_a_pull_is_against_the_prior_within_its_limits():
    (found,) = pulls([Parameter("a", "a", 0.0, 1.0, 0.0, np.inf)], np.full((5, 1), 2.0))
    half = stats.halfnorm()
    assert found.pull == pytest.approx((2 - half.mean()) / half.std(), rel=0.01)


def test_the_run_behind_a_mock_fits_it_best(posterior):
    runs = {each.name: each for each in posterior.simulations()}
    assert runs["fgas-4sigma"].chi2 + runs["fgas-4sigma"].nuisance_chi2 < 0.1
    assert runs["fgas+2sigma"].delta_chi2 > 9
    assert not [note for note in posterior.notes() if "pull" in note or "tension" in note]


def test_the_implied_gas_and_halos_are_the_mocks(posterior):
    implied = posterior.gas_fraction(MASSES, 0.3)
    assert np.all(np.abs(implied.mean(axis=0) - x_rays("fgas-4sigma").data) < implied.std(axis=0))
    assert posterior.halo_masses()[0]["log10_M200m_Msun_h"][0] == pytest.approx(13.28, abs=0.04)  # by pyccl


def test_probes_that_disagree_are_named_and_so_is_the_strained_parameter(make_stack):
    stack = make_stack(error=0.05)
    faint = replace(stack, data=0.25 * stack.data, covariance=0.25**2 * stack.covariance)
    notes = "\n".join(fit([faint, x_rays("fgas+2sigma")], samples=400).notes())
    assert "The probes are in tension" in notes
    assert "The data pull ksz_velocity_factor by -" in notes


def test_tensions_are_uniform_when_the_data_agree():
    rng = np.random.default_rng(0)
    spread, noise = 3 * rng.standard_normal((9, 2)), 0.5 * np.eye(9) + 0.5
    draws = rng.multivariate_normal(np.zeros(9), noise + spread @ spread.T, 500)
    parts = {"first": np.arange(4), "second": np.arange(4, 9)}
    found = [Linearised(each, noise, spread, each).tensions(parts)[0].p_value for each in draws]
    assert stats.kstest(found, "uniform").pvalue > 0.001
    assert Linearised(np.r_[5 * spread[:4, 0], np.zeros(5)], noise, spread, None).tensions(parts)[0].sigma > 3


def test_the_nearest_hmcode_is_cambs_own():
    k, z, spectra = np.geomspace(0.1, 5, 9), 0.45, []
    for options in (
        {"halofit_version": "mead2020_feedback", "HMCode_logT_AGN": 7.87},
        {"halofit_version": "mead2020"},
    ):
        settings = camb.set_params(**CosmologyParameters().camb_arguments(), WantCls=False, **options)
        spectra.append(camb.get_matter_power_interpolator(settings, zs=[0, 0.2, z, 0.7], kmax=20).P(z, k))
    assert nearest_heating((spectra[0] / spectra[1])[None], k, z) == pytest.approx(7.87, abs=0.011)


@pytest.mark.parametrize(
    ("model", "wider"), [("default", "the prior of the model wide"), ("wide", "feedback prior twice as wide")]
)
def test_each_other_assumption_moves_R_the_way_it_must(make_stack, model, wider):
    """The stack's errors leave its shape loose, so that R follows its amplitude."""
    stack = make_stack(error=0.15, velocity_factor=Gaussian(1.0, 0.02))
    posterior = fit([stack, x_rays("fgas-4sigma", Gaussian(1, 0.2))], model, samples=1000)
    others, (R, sigma) = posterior.sensitivity(), posterior.R(2.0)
    assert len(others) == 6
    for name in ("predicted kSZ signal 15% lower", "halo masses 0.1 dex lighter"):
        assert others[name].R(2.0)[0] > R + 0.2 * sigma
    assert wider in others
    for name in {"feedback prior twice as wide", "without mock_z0.7"} & set(others):
        assert others[name].R(2.0)[1] > 1.1 * sigma
    assert len(others["inner half of the apertures alone"].prediction.problem.noise.used) == 5 + len(MASSES)
    alone = fit(stack, model, samples=1000).R(2.0)
    assert abs(others["without mock_x_rays"].R(2.0)[0] - alone[0]) < 0.25 * alone[1]


@pytest.mark.parametrize("model", ["default", "paper"])
def test_the_command_prints_and_draws_it_all(root, example, tmp_path, capsys, model):
    path = root / "cobaya_ksz/data/xray/bucko2026.yaml" if model == "default" else example
    words = ["fit", str(path), "--model", model, "--samples", "400", "--sensitivity"]
    assert main([*words, "-o", str(tmp_path / "a")]) == 0
    text = capsys.readouterr().out
    assert all(words in text for words in ("Nearest HMcode", "Jet_fgas-4sigma", "Sensitivity"))
    assert (tmp_path / "a_checks.png").exists()
    assert (tmp_path / "a_gas.png").exists() == (model == "default")
    assert main([*words, "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert f"{summary['sensitivity'][0]['R'][1]:.3f}" in text.split("Sensitivity")[1]


def test_a_fixed_halo_mass_is_reported_beside_the_probes_own_parameters(make_stack):
    stack = make_stack(velocity_factor=Gaussian(1.0, 0.1))
    galaxies = replace(stack.galaxies, clustering=None, log_mean_halo_mass=Gaussian(13.3))
    posterior = fit([replace(stack, galaxies=galaxies), x_rays("fgas-4sigma", Gaussian(1, 0.1))], samples=400)
    assert posterior.halo_masses()[0]["log10_M200m_Msun_h"] == pytest.approx([13.3, 0.035], abs=0.015)


def test_x_ray_sources_that_disagree_are_in_tension():
    weak, strong = (replace(x_rays(run), path=Path(run)) for run in ("fgas+2sigma", "fgas-8sigma"))
    alike = replace(weak, path=Path("alike"), data=1.01 * weak.data)
    for other, in_tension in ((strong, True), (alike, False)):
        found = fit([weak, other], samples=400).tensions()["sources"]
        assert [each.sigma > 3 for each in found] == [in_tension] * 2
