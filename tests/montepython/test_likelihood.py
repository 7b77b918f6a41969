"""The installed likelihood in a stand-in for MontePython, with the real CLASS."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml
from cobaya import get_model
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from cobaya_ksz.adapters.boltzmann_cosmology import class_cosmology
from cobaya_ksz.adapters.parameters import DERIVED
from cobaya_ksz.errors import CosmologyError
from cobaya_ksz.inference import analysis as analysis_module
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.montepython import NAME, installation, likelihood
from cobaya_ksz.montepython.suppressed_class import PointRatio
from cobaya_ksz.stored.cosmologies import CosmologyRange
from cobaya_ksz.stored.posterior_file import BUNDLED_POSTERIORS, load_posterior, save_posterior

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

K = np.array([2e-5, 0.013, 0.31, 1.07, 3.3, 9.1])
Z = np.array([0.0, 0.37, 1.9])


def shear(cosmo, data):
    return np.array([[cosmo.pk(k, z) for k in K] for z in Z])


def cautious_shear(cosmo, data):
    try:
        return cosmo.pk(1.0, 0.0) + cosmo.fo.k_size
    except Exception:
        return 0.0


def ksz_point(run):
    return {name: run.mcmc_parameters[name]["current"] for name in run.lkl[NAME].nuisance}


def moved_by(run, steps):
    """Every kSZ parameter, this many of its proposal's widths from where it starts."""
    return {name: run.parameters[name][0] + steps * run.parameters[name][3] for name in ksz_point(run)}


@pytest.fixture(scope="module")
def analysis(example):
    return Analysis.from_files(example)


@pytest.fixture
def copy(example, tmp_path):
    return shutil.copytree(example.parent, tmp_path / "copy") / example.name


@pytest.mark.parametrize("mixed", [False, True], ids=["kSZ", "with lensing and X-rays"])
def test_chi2_and_R_are_those_of_cobaya(start, example, class_settings, mixed, lensing_and_x_rays):
    files = [str(each) for each in (example, *(lensing_and_x_rays if mixed else ()))]
    run = start(shear=shear, arguments=files)
    point = moved_by(run, 0.1)
    values = run.step(**point)

    def probe(_self=None):
        probe.R = _self.provider.get_baryon_suppression(K, Z)
        return 0.0

    spectra = {"z": [0, 2], "k_max": 10.0, "nonlinear": True}
    model = get_model(
        {
            "theory": {
                "classy": {"path": "global", "extra_args": {"non_linear": "halofit"}},
                "cobaya_ksz.KSZSuppression": {"measurement": files},
            },
            "likelihood": {
                "cobaya_ksz.KSZLikelihood": None,
                "probe": {"external": probe, "requires": {"baryon_suppression": None, "Pk_grid": spectra}},
            },
            "params": {name: class_settings[name] for name in ("h", "omega_b", "omega_cdm", "A_s", "n_s")},
        }
    )
    cobaya = model.logposterior(point, as_dict=True)
    assert run.derived_lkl == pytest.approx({name: cobaya["derived"][name] for name in DERIVED}, abs=1e-4)
    for name in ("ksz_R_k1", "ksz_R_k5"):
        assert run.derived_lkl[name] == pytest.approx(cobaya["derived"][name], abs=1e-6)
    assert probe.R.min() < 0.95
    assert_allclose(values["shear"], probe.R * shear(run.cosmo, None), rtol=2e-6)

    # The priors count once: a step changes our value as it changes Cobaya's posterior.
    moved = moved_by(run, 0.5)
    change = model.logpost(moved) - cobaya["logpost"]
    assert run.step(**moved)[NAME] - values[NAME] == pytest.approx(change, abs=1e-3)
    assert abs(model.logprior(moved) - model.logprior(point)) > 0.1


def test_a_fast_step_reruns_exactly_the_likelihoods_that_receive_R(start, capsys):
    calls = []

    def clustering(cosmo, data):
        calls.append(cosmo.pk_lin(0.1, 0.0) * cosmo.h())

    def keeps_cosmo(cosmo, data, kept=[]):  # noqa: B006
        kept.append(cosmo)
        return shear(kept[0], data)

    def keeps_spectra(cosmo, data, kept={}):  # noqa: B006
        if data.need_cosmo_update:
            kept["power"] = shear(cosmo, data)
        return kept["power"]

    run = start(clustering=clustering, a=shear, b=keeps_cosmo, c=keeps_spectra)
    before = run.step()
    assert "P(k) of: a, b, c\n" in (log := capsys.readouterr().out)
    assert "do not receive R: clustering\n" in log
    moved = moved_by(run, 0.5)
    after = run.step(**moved)
    fresh = start(folder="fresh", a=shear).step(**moved)
    assert not np.allclose(before["a"], after["a"], rtol=1e-4)
    for name in "abc":
        assert_allclose(after[name], fresh["a"], rtol=1e-12)
    assert after[NAME] == fresh[NAME]
    assert len(calls) == 1
    assert not run.need_cosmo_update


def test_the_parameters_that_leave_R_alone_have_a_block_that_reruns_no_shear(start, analysis):
    calls = []
    run = start(shear=lambda cosmo, data: calls.append(cosmo.pk(1.0, 0.0)))
    assert run.block_parameters == [0, analysis.n_suppression, len(analysis.parameters)]
    assert run.over_sampling == [1, 4, 4]
    before = run.step()[NAME]
    assert run.step(**dict(list(moved_by(run, 0.5).items())[analysis.n_suppression :]))[NAME] != before
    assert len(calls) == 1


def test_a_cosmology_in_which_the_model_fails_is_a_rejected_point(start, monkeypatch, capsys):
    in_cosmology = Analysis.in_cosmology

    def fragile(self, cosmology=None):
        if cosmology and cosmology.h > 0.75:
            raise CosmologyError("no halos")
        return in_cosmology(self, cosmology)

    monkeypatch.setattr(Analysis, "in_cosmology", fragile)
    run = start("data.cosmo_arguments['h'] = 0.8", shear=shear, bao=lambda cosmo, data: cosmo.h())
    assert run.step()[NAME] == run.boundary_loglike
    assert "Point rejected: no halos" in capsys.readouterr().out
    good, fresh = run.step(h=0.7), start(folder="fresh", shear=shear).step()
    assert good[NAME] == fresh[NAME] > run.boundary_loglike
    assert_allclose(good["shear"], fresh["shear"], rtol=1e-12)
    assert run.step(h=0.8) == {"shear": run.boundary_loglike, "bao": 0.8, NAME: run.boundary_loglike}


def test_a_slow_step_follows_the_cosmology(start):
    run = start(shear=shear)
    before, after = run.step(), run.step(A_s=1.8e-9)
    fresh = start("data.cosmo_arguments['A_s'] = 1.8e-9", folder="fresh", shear=shear).step()
    assert after[NAME] == fresh[NAME] != before[NAME]
    assert_allclose(after["shear"], fresh["shear"], rtol=1e-12)


def test_scales_are_applied_and_fixed_parameters_have_no_prior(start, analysis):
    first = analysis.parameters[0]
    value = first.mean + first.sigma
    plain = start().step(**{first.name: value})[NAME]
    fixed = start(
        f"data.parameters['{first.name}'] = [{value * 100}, None, None, 0, 0.01, 'nuisance']", folder="b"
    )
    assert fixed.step()[NAME] == pytest.approx(plain + 0.5)


def test_the_prior_has_its_correlations(start, analysis):
    run, prior, ln_prior = start(), analysis.model.prior, []
    points = np.random.default_rng(0).multivariate_normal(prior.mean, prior.covariance / 4, 3)
    for point in points:
        value = run.step(**dict(zip(prior.names, point, strict=True)))[NAME]
        ln_prior.append(value + (run.derived_lkl["ksz_chi2"] + run.derived_lkl["ksz_galaxy_chi2"]) / 2)
    expected = multivariate_normal(prior.mean, prior.covariance).logpdf(points)
    assert_allclose(np.diff(ln_prior), np.diff(expected), atol=1e-6)


@pytest.mark.parametrize(
    "given",
    [{}, {"P_k_max_h/Mpc": 0.2}, {"output": "mPk", "P_k_max_h/Mpc": 0.2}, {"output": "mPk", "z_pk": 0}],
)
def test_it_gets_all_it_needs_from_class_and_leaves_others_requests_alone(start, given):
    lines = (
        "[data.cosmo_arguments.pop(key) for key in ('output', 'non_linear', 'z_max_pk', 'P_k_max_1/Mpc')]\n"
    )
    run, full = start(lines + f"data.cosmo_arguments.update({given})"), start(folder="b")
    assert run.step()[NAME] == pytest.approx(full.step()[NAME], abs=0.05)
    assert run.derived_lkl["ksz_R_k5"] == pytest.approx(full.derived_lkl["ksz_R_k5"], abs=1e-4)
    if "output" in given:
        assert run.cosmo_arguments.keys() - given.keys() == {"h", "omega_b", "omega_cdm", "A_s", "n_s"}
        assert given.items() <= run.cosmo_arguments.items()


def test_interacting_dark_matter_without_a_coupling_is_cold(start):
    cold, other = start(), start("data.cosmo_arguments.update(f_idm=0.5, m_idm=1e9)", folder="b")
    assert other.step()[NAME] == pytest.approx(cold.step()[NAME], abs=0.05)
    assert other.derived_lkl["ksz_R_k5"] == pytest.approx(cold.derived_lkl["ksz_R_k5"], abs=1e-4)


def test_another_likelihood_may_have_a_parameter_that_starts_with_ksz(start):
    planck = {"loglkl": lambda cosmo, data: -1.0, "nuisance": ["ksz_norm"]}
    run = start("data.parameters['ksz_norm'] = [3.0, 0, 10, 1, 1, 'nuisance']", planck=planck)
    assert run.step()["planck"] == -1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("data.experiments.reverse()", "once, and last"),
        (f"data.experiments += ['{NAME}']", "once, and last"),
        ("data.parameters['c_min'] = [3.0, 2, 3.13, 1, 1, 'cosmo']", "twice.*c_min"),
        ("data.cosmo_arguments['hmcode_version'] = '2020_baryonic_feedback'", "twice.*hmcode_version"),
        ("data.cosmo_arguments['feedback model'] = 'owls_agn'", "twice.*feedback model"),
        ("data.parameters['A_bary'] = [0.75, 0.5, 1, 0.5, 1, 'nuisance']", "twice.*A_bary"),
        ("del data.parameters[next(iter(data.parameters))]", "needs the nuisance parameters ksz_"),
        ("next(iter(data.parameters.values())).extend(['gaussian', 0, 1])", "prior of ksz_.* twice"),
        (
            "data.parameters['ksz_signal_1'] = [0, -6, 6, 1, 1, 'nuisance']",
            "is not a parameter.*R depends on ksz_",
        ),
        ("data.parameters['ksz_R_k05'] = [1, None, None, 0, 1, 'derived_lkl']", "Did you mean ksz_R_k5"),
        ("data.parameters['ksz_R_k1'][-1] = 'derived'", "derived_lkl"),
        (f"{NAME}.modle = 'paper'", "Did you mean `model`"),
        (f"{NAME}.independent = 'no'", "true or false"),
        (f"{NAME}.measurement = []", "No kSZ measurement"),
        (f"{NAME}.measurement = [3]", "name in quotes"),
        (f"{NAME}.measurement = 'missing.yaml'", "missing.yaml"),
        (f"{NAME}.measurement *= 2", "twice|same"),
    ],
)
def test_refused_at_start_up(start, refused, line, message):
    with refused(message):
        start(line, shear=shear)


def test_other_likelihoods_may_not_repeat_feedback_or_priors(start, refused):
    first = next(iter(ksz_point(start())))
    with refused(r"twice.*kids\.baryon_feedback = False"):
        start(folder="a", kids={"loglkl": shear, "baryon_feedback": True})
    with refused(f"prior of {first} .* from kids"):
        start(folder="b", kids={"loglkl": shear, "gaussian_prior_name": [first]})


def test_importance_sampling_is_refused(start, refused):
    with refused("Importance sampling"):
        start(method="IS")


def test_a_refusal_cannot_be_swallowed(start, refused):
    with refused("cautious reads cosmo.fo"):
        start(cautious=cautious_shear).step()


def test_paper_serves_shear_within_its_box(start, example):
    run = start(arguments=(example, "--model", "paper"), shear=shear)
    R = run.step()["shear"] / shear(run.cosmo, None)
    assert np.all((R[:, -2] > 0.7) & (R[:, -2] < 0.99))
    first = next(iter(ksz_point(run)))
    assert run.step(**{first: run.parameters[first][2] + 1})[NAME] == run.boundary_loglike


def test_a_restart_notices_changed_data(start, refused, copy):
    first = start(arguments=[copy]).step()
    assert start(arguments=[copy]).step() == first
    copy.write_text(yaml.safe_dump(yaml.safe_load(copy.read_text()) | {"velocity_factor": [0.93, 0.05]}))
    with refused("changed since"):
        start(arguments=[copy])


def test_a_restart_notices_a_changed_model(start, refused, example, root, tmp_path):
    models = root / "cobaya_ksz" / "data" / "models"
    own = shutil.copy(models / "default.npz", tmp_path / "own.npz")
    start(arguments=[example, "--model", own])
    shutil.copy(models / "paper.npz", own)
    with refused("changed since"):
        start(arguments=[example, "--model", own])


def test_the_folder_of_a_failed_start_is_refused(start, refused):
    with refused("counted twice"):
        start(kids={"loglkl": shear, "use_BCemu": True})
    with refused("failed to start"):
        start(kids=shear)


def test_single_values_of_R_agree_with_the_grid_everywhere(analysis):
    prediction = analysis.in_cosmology(None)
    suppression = prediction.suppression(analysis.start.mean[: analysis.n_suppression])
    ratio = PointRatio(suppression)
    k, z = np.append(0, np.geomspace(1e-6, 1e4, 2000)), np.array([0, 0.03, 0.71, 2.99, 3.4, 50])
    assert_allclose([[ratio.at(each, at) for each in k] for at in z], suppression(k, z), rtol=1e-6)


def test_redshifts_given_as_z_pk_stay_available(start):
    run = start("del data.cosmo_arguments['z_max_pk']; data.cosmo_arguments['z_pk'] = '0, 2.0'", shear=shear)
    assert np.all(run.step()["shear"] > 0)


def test_reference_samples_that_did_not_converge_stop_the_run(start, refused, monkeypatch):
    start(folder="first")
    sample = analysis_module.sample
    monkeypatch.setattr(analysis_module, "sample", lambda *given: replace(sample(*given), converged=False))
    with refused("the posterior did not converge"):
        start()


STORED = ("--posterior", "desi_act")


def test_a_stored_posterior_gives_R_and_adds_only_its_prior(start):
    run, stored = start(arguments=STORED, shear=shear), load_posterior("desi_act")
    assert run.block_parameters == [0, stored.size]
    for u, change in zip(
        np.random.default_rng(0).normal(size=(3, stored.size)), ({}, {}, {"A_s": 1.8e-9}), strict=True
    ):
        values = run.step(**dict(zip(ksz_point(run), u, strict=True)), **change)
        here = stored.in_cosmology(class_cosmology(run.cosmo, run.cosmo.pars))
        assert_allclose(values["shear"] / shear(run.cosmo, None), here.R(u, K / 0.7, Z), rtol=2e-6)
        assert values[NAME] == pytest.approx(-u @ u / 2)
        R_k1, R_k5 = here.R(u, [1, 5], stored.z)[0]
        expected = {"ksz_R_k1": R_k1, "ksz_R_k5": R_k5, "ksz_range_margin": here.margin}
        assert run.derived_lkl == pytest.approx(expected)


def test_beyond_the_stored_range_a_point_is_rejected_and_near_it_a_run_is_warned(
    start, monkeypatch, capsys, solved, class_settings
):
    S8 = solved(class_settings).S8()
    stored = load_posterior("desi_act")
    narrow = replace(stored, range=CosmologyRange({"S8": (0.995 * S8, 2 * S8)}))
    monkeypatch.setattr(installation, "load_posterior", lambda name: narrow)
    monkeypatch.setattr(likelihood, "_FIRST_CHECK", 1)
    run = start(arguments=STORED, shear=shear)
    assert run.step()[NAME] == 0
    assert "at the edge" in capsys.readouterr().out
    assert run.step(A_s=1.8e-9) == dict.fromkeys(["shear", NAME], run.boundary_loglike)
    assert "Point rejected: S8 is" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{NAME}.measurement = ['example']", "`posterior` and `measurement` are both given"),
        (f"{NAME}.model = 'paper'", "`posterior` and `model` are both given"),
        (f"{NAME}.posterior = 'default'", "is a model"),
        ("del data.parameters['ksz_u_2']", "needs the nuisance parameters ksz_u_2"),
        ("data.parameters['ksz_u_99'] = [0, -6, 6, 1, 1, 'nuisance']", "ksz_u_99 is not a parameter"),
        ("data.cosmo_arguments['c_min'] = 2.3", "twice.*c_min"),
    ],
)
def test_refused_with_a_stored_posterior(start, refused, line, message):
    with refused(message):
        start(line, arguments=STORED, shear=shear)


def test_a_restart_notices_another_posterior(start, refused, tmp_path):
    own = shutil.copy(BUNDLED_POSTERIORS["desi_act"], tmp_path / "own.npz")
    start(arguments=["--posterior", own])
    save_posterior(replace(load_posterior(own), z=0.1), own)
    with refused("own.npz changed since"):
        start(arguments=["--posterior", own])
