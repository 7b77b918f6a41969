"""Stellar fractions in a fit, against FLAMINGO's tables."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cobaya.model import get_model

from cobaya_ksz import InputError, fit
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.measurement import Gaussian
from cobaya_ksz.models.interface import Observed
from cobaya_ksz.models.runs import gas_model, run_feedback
from cobaya_ksz.physics import flamingo
from cobaya_ksz.physics.gas import Feedback
from cobaya_ksz.probes.stellar_fraction import STELLAR_FRACTION_ERROR, StellarFractions

STARS, R500C = Feedback._fields.index("ln_stars"), flamingo.APERTURES.index("500c")
EXACT = {"imf": "exact", "intracluster_light": "included"}


def stars_of(run, error=0.1, **keys):
    table = flamingo.baryon_fractions()[run][0]
    used = (table.log10_M500c_Msun > 13) & (table.log10_M500c_Msun < 15)
    stars, masses = table.stars[used, R500C], table.log10_M500c_Msun[used]
    covariance = np.diag((error * stars) ** 2)
    return StellarFractions(Path(run), stars, covariance, masses, 0 * masses + table.z, Gaussian(1.0), **keys)


def ln_stars(files):
    samples = fit(files, samples=1000).samples[:, STARS]
    return samples.mean(), samples.std()


def typical(files):
    problem = Analysis.from_files(files).in_cosmology().problem
    return problem.signal(problem.to_theta(np.zeros(problem.size)))


def test_the_stated_error_is_what_flamingo_shows():
    model, misses = gas_model(), []
    for name in model.simulations.names:
        tables = flamingo.baryon_fractions()[name]
        log_mass, z, stars = np.hstack(
            [[t.log10_M500c_Msun, 0 * t.stars[:, 0] + t.z, t.stars[:, R500C]] for t in tables]
        )
        used = (log_mass > 12.5) & (log_mass < 15)
        masses = 10 ** log_mass[used] * model.cosmology.h
        fraction = model.bind(Observed([])).quoted_fraction(masses, z[used], of_stars=True)
        misses.append(np.log(fraction(run_feedback(name)[:, None], 0.0, 0.0)[:, 0] / stars[used]))
    assert np.sqrt(np.mean(np.square(misses))) == pytest.approx(STELLAR_FRACTION_ERROR, abs=0.005)


def test_a_runs_stars_move_and_narrow_the_amount_of_stars():
    runs, found = ("L1_m9", "Mstar-1sigma"), []
    for run in runs:
        mean, sigma = ln_stars(stars_of(run, **EXACT))
        assert abs(mean - run_feedback(run)[STARS]) < sigma < 0.08  # four points of 10%, and the model's 6%
        found.append(mean)
    measured = np.log(stars_of(runs[0]).data / stars_of(runs[1]).data).mean()
    assert measured > 0.15
    assert found[0] - found[1] == pytest.approx(measured, rel=0.35)  # the prior pulls them together


def test_an_unknown_imf_does_not_average_down():
    surveys = [
        stars_of(run, 0.01, imf="chabrier", intracluster_light="included", survey=run)
        for run in ("L1_m9", "Jet")
    ]
    prior = fit(surveys[0], samples=1000).prior_samples[:, STARS].std()
    allowance = np.hypot(np.log(1.7) / 2, STELLAR_FRACTION_ERROR)
    assert ln_stars(surveys)[1] == pytest.approx((prior**-2 + allowance**-2) ** -0.5, rel=0.12)


@pytest.mark.parametrize(
    ("keys", "factor", "parameters"),
    [
        ({}, 1, []),
        ({"imf": "chabrier"}, 1.7**-0.5, ["imf"]),
        ({"imf": "salpeter"}, 1.7**0.5, ["imf"]),
        ({"imf": "unknown"}, 1, ["imf", "stellar_calibration"]),
        ({"intracluster_light": "excluded"}, 0.74, ["intracluster_light"]),
        ({"intracluster_light": "unknown"}, 0.86, ["intracluster_light", "stellar_calibration"]),
    ],
)
def test_each_way_of_counting_has_its_factor_and_its_freedom(keys, factor, parameters):
    stars = stars_of("L1_m9", **EXACT | keys)
    assert typical(stars) / typical(stars_of("L1_m9", **EXACT)) == pytest.approx(factor, rel=0.01)
    analysis = Analysis.from_files(stars)
    assert [each.name for each in analysis.parameters[analysis.n_suppression :]] == [
        f"ksz_ln_{n}" for n in parameters
    ]


def test_the_authors_h():
    stars = stars_of("L1_m9", **EXACT)
    # Stellar masses go as the square of the distance, and total masses as the distance.
    theirs = replace(stars, h=0.75, log10_M500c_Msun=stars.log10_M500c_Msun + np.log10(0.681 / 0.75))
    assert typical(theirs) / typical(stars) == pytest.approx(0.681 / 0.75, rel=1e-3)


def test_the_gas_and_stars_of_one_survey_have_one_mass_bias():
    analysis = Analysis.from_files(["chiu2018_stars", "akino2022", "akino2022_stars"])
    problem, names = analysis.in_cosmology().problem, [each.name for each in analysis.parameters]
    assert [name for name in names if "mass_bias" in name] == ["ksz_mass_bias_1", "ksz_mass_bias_2"]
    theta = problem.to_theta(np.zeros((2, problem.size)))
    theta[1, names.index("ksz_mass_bias_2")] = 0.8
    assert np.not_equal(*problem.signal(theta)).tolist() == [False] * 2 + [True] * 4


def test_a_network_refuses_stars():
    for files in (["akino2022_stars"], ["example", "akino2022_stars"]):
        with pytest.raises(InputError, match=r"akino2022_stars.*stellar_fraction.*network.*`default`"):
            Analysis.from_files(files, "paper")


def test_cobaya_samples_bundled_stars_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["akino2022", "akino2022_stars"]
    model = get_model(
        {
            "theory": {"cobaya_ksz.KSZSuppression": {"measurement": names}},
            "likelihood": {"cobaya_ksz.KSZLikelihood": None},
        }
    )
    analysis = Analysis.from_files(names)
    point = dict(zip([each.name for each in analysis.parameters], analysis.start.mean, strict=True))
    assert model.loglikes(point, as_dict=True)[1]["ksz_chi2"] == pytest.approx(
        analysis.in_cosmology().terms(analysis.start.mean).chi2
    )
    assert np.isfinite(model.logprior(point))
    assert model.logprior(point | {"ksz_ln_intracluster_light": -0.01}) == -np.inf
