"""The parameters that the Theory declares, and what a step in them costs."""

import numpy as np
import pytest
from cobaya import get_model, run
from cobaya.log import LoggedError
from cobaya.theories.camb import CAMB

from cobaya_ksz import KSZSuppression
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.measurement import load_measurement
from cobaya_ksz.physics.cosmology import from_camb_results

THEORY, LIKELIHOOD = "cobaya_ksz.KSZSuppression", "cobaya_ksz.KSZLikelihood"
SPECTRUM = {name: {"z": [0, 0.5, 1, 1.5], "k_max": 2} for name in ("Pk_grid", "Pk_interpolator")}
SIGMA8 = {"As": None, "sigma8": {"prior": [0.7, 0.9], "ref": 0.8, "proposal": 0.01}}


def point_widths(model):
    return model.parameterization.get_sampled_params_proposals()


@pytest.fixture
def calls(monkeypatch):
    """Counts the runs of CAMB and of `in_cosmology`."""
    counts = {"calculate": 0, "in_cosmology": 0}

    def count(owner, name):
        original = getattr(owner, name)

        def counted(*args, **kwargs):
            counts[name] += bool(args[1:])  # not the fiducial cosmology, which is at hand
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, counted)

    count(CAMB, "calculate")
    count(Analysis, "in_cosmology")
    return counts


@pytest.mark.parametrize("name", ["wide", "paper"])
def test_alone_it_gives_the_analysis_and_its_priors(name, make_info, centre):
    model = get_model(make_info(model=name))
    analysis, point = model.theory[THEORY].analysis, centre(model)
    theta = np.array([point[each.name] for each in analysis.parameters])
    (chi2, galaxy_chi2), R = analysis.in_cosmology().terms(theta), analysis.in_cosmology().suppression(theta)
    result = model.logposterior(point, as_dict=True)
    assert result["loglikes"] == {LIKELIHOOD: pytest.approx(-(chi2 + galaxy_chi2) / 2)}
    terms = {"ksz_chi2": chi2, "ksz_galaxy_chi2": galaxy_chi2, "ksz_ln_evidence_ratio": 0}
    expected = {"ksz_R_k1": R.R_k1, "ksz_R_k5": R.R_k5, "ksz_R_k1_z0": R(R.h, 0).item()} | terms
    assert {name: result["derived"][name] for name in expected} == pytest.approx(expected)
    for each, pdf, at in zip(analysis.parameters, model.prior.pdf, theta, strict=True):
        near = at + 0.1 * point_widths(model)[each.name]
        change = (((at - each.mean) / each.sigma) ** 2 - ((near - each.mean) / each.sigma) ** 2) / 2
        assert pdf.logpdf(near) - pdf.logpdf(at) == pytest.approx(change, abs=1e-9)
        assert pdf.support() == pytest.approx((each.low, each.high))
    expected = sum(pdf.logpdf(at) for pdf, at in zip(model.prior.pdf, theta, strict=True))
    assert result["logpriors"] == {"0": pytest.approx(expected, abs=1e-10)}


def test_the_params_block_fixes_a_parameter_or_changes_its_prior(make_info, centre):
    free = get_model(make_info(model="wide"))
    point = centre(free)
    first, last = list(point)[0], list(point)[-1]
    point[first] += 0.3
    bounds = [point[last] - 1, point[last] + 1]
    changed = get_model(make_info(model="wide", params={last: {"prior": bounds}, first: point[first]}))
    rest = {name: value for name, value in point.items() if name != first}
    assert changed.loglike(rest)[0] == free.loglike(point)[0]
    assert changed.logpost(rest | {last: bounds[1] + 0.1}) == -np.inf


def test_a_wider_prior_does_not_lead_beyond_the_models_limits(make_info, centre, caplog):
    analysis = get_model(make_info()).theory[THEORY].analysis
    limited = next(each for each in analysis.parameters if np.isfinite(each.low))
    model = get_model(make_info(params={limited.name: {"prior": [-100, 100]}}))
    assert model.logpost(centre(model) | {limited.name: limited.low - 0.01}) == -np.inf
    assert f"Point rejected: {limited.name} is" in caplog.text


def test_overlapping_samples_as_independent_or_with_a_joint_covariance(make_info, own_example, centre):
    first, folder = load_measurement(own_example), own_example.parent
    second = folder / "second.yaml"
    np.savetxt(
        folder / "second.txt",
        np.loadtxt(folder / "stack.txt") * [1, 1.02],
        header="theta_arcmin T_muK_arcmin2",
    )
    second.write_text(first.path.read_text().replace("stack.txt", "second.txt"))
    files = [str(own_example), str(second)]
    with pytest.raises(LoggedError, match="overlap"):
        get_model(make_info(measurement=files))

    def loglike(correlation):
        path = folder / "joint.txt"
        np.savetxt(path, np.kron([[1, correlation], [correlation, 1]], first.covariance))
        model = get_model(make_info(measurement=files, joint_covariance=str(path)))
        return model.loglike(point)[0]

    independent = get_model(make_info(measurement=files, independent=True))
    point = centre(independent)
    expected = independent.loglike(point)[0]
    assert loglike(0.0) == pytest.approx(expected, rel=1e-4)
    assert loglike(0.9) != pytest.approx(expected, rel=1e-2)


def test_steps_in_the_galaxies_and_velocities_rerun_no_shear(make_info, centre):
    model = get_model(make_info("camb", asks=SPECTRUM) | {"timing": True})
    analysis, point, shear = model.theory[THEORY].analysis, centre(model), model.likelihood["probe"]
    values = [model.logpost(point)]
    for name, width in point_widths(model).items():
        point[name] += 0.1 * width
        before = shear.timer.n
        values.append(model.logpost(point))
        assert shear.timer.n - before == (len(values) <= 1 + analysis.n_suppression), name
    assert name == "ksz_velocity_factor"
    assert len(set(values)) == len(values) > 2 + analysis.n_suppression
    assert model.theory["camb"].timer.n == model.theory[f"{THEORY}.cosmology"].timer.n == 1


def test_a_ksz_step_reruns_nothing_slow_in_either_cached_cosmology(make_info, centre, calls):
    model = get_model(make_info("camb", asks=SPECTRUM, params=SIGMA8))
    start = centre(model)
    name = list(start)[1]
    points = [
        start | {name: start[name] + step, "sigma8": s8} for step in (0, 0.2, 0.4) for s8 in (0.75, 0.85)
    ]

    def results(point, **options):
        result = model.logposterior(point, **options)
        power = model.provider.get_Pk_interpolator().P(0.5, 1.5), model.provider.get_Pk_grid()[2][1, -1]
        return [result.loglike, *map(float, power)]

    calls.update(calculate=0, in_cosmology=0)
    alternating = np.array([results(point) for point in points])
    assert calls == {"calculate": 2, "in_cosmology": 2}
    assert all(len(set(column)) == len(points) for column in alternating.T)
    for i in (2, 5):
        np.testing.assert_allclose(results(points[i], cached=False), alternating[i], rtol=1e-9)


def test_the_ksz_parameters_are_fast_and_can_be_dragged(make_info, calls):
    info = make_info("camb", params=SIGMA8)
    info["theory"]["camb"]["speed"] = 5
    info["sampler"] = {"mcmc": {"drag": True, "max_samples": 5, "measure_speeds": False, "seed": 1}}
    _, sampler = run(info)
    names = [each.name for each in sampler.model.theory[THEORY].analysis.parameters]
    assert sampler.drag
    assert sampler.slow_params == ["sigma8"]
    assert sorted(sampler.fast_params) == sorted(names)
    # Each step visits one new cosmology, and may have lost its own from Cobaya's cache of six.
    assert calls["calculate"] <= 3 * sampler.n_steps_raw + 1 < sampler.n_steps_raw * sampler.drag_interp_steps


def test_a_fault_in_a_step_stops_the_run(make_info, centre, monkeypatch):
    model = get_model(make_info())
    monkeypatch.setattr(KSZSuppression, "calculate", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.logposterior(centre(model))


def test_lensing_and_gas_fractions_reach_cobaya_without_ksz(make_info, centre, lensing_and_x_rays):
    files = list(map(str, lensing_and_x_rays))
    model, analysis = get_model(make_info("camb", measurement=files)), Analysis.from_files(files)
    point = centre(model)
    assert {"ksz_mass_bias", "ksz_ln_halo_concentration"} < set(point)
    derived = model.loglike(point, return_derived=True)[1]
    chi2 = dict(zip(model.parameterization.derived_params(), derived, strict=True))["ksz_chi2"]
    cosmology = from_camb_results(model.provider.get_CAMBdata())
    assert chi2 == pytest.approx(
        analysis.in_cosmology(cosmology).terms([point[p.name] for p in analysis.parameters]).chi2
    )
