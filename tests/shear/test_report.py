"""What `cobaya-ksz report` prints, writes and draws."""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from cobaya import get_model, run
from cobaya.yaml import yaml_load_file
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text
from scipy.special import chdtrc
from scipy.stats import kstest

from cobaya_ksz import InputError, fit, load_chain
from cobaya_ksz.chains.columns import R_GRID, ShearFit
from cobaya_ksz.chains.goodness import Goodness
from cobaya_ksz.chains.result_tables import latex_table, parameter_labels
from cobaya_ksz.cli import main
from cobaya_ksz.plots.chains import plot_shear

STACK = Path(__file__).parents[1] / "adapters/mock_stack/stack.yaml"


def test_every_output_marks_the_unconverged_chain_alone(write_chain, tmp_path, capsys, monkeypatch):
    good, bad = write_chain(tmp_path / "good" / "c"), write_chain(tmp_path / "bad" / "c", drift=0.02)
    texts = []
    monkeypatch.setattr(
        Figure,
        "savefig",
        lambda self, path, **_: (
            texts.append({each.get_text() for each in self.findobj(Text)}) or open(path, "w").close()
        ),
    )
    assert main(["report", str(good), str(bad), "-o", str(tmp_path / "r")]) == 0
    printed = capsys.readouterr().out
    assert "WARNING: bad_c is UNCONVERGED" in printed and "WARNING: good_c" not in printed
    assert len(texts) == 2 and all({"good_c", "bad_c (UNCONVERGED)"} <= each for each in texts)
    assert "$S_8$" in texts[0]
    assert (tmp_path / "r_table.txt").read_text().split()[:3] == ["good_c", "bad_c", "(UNCONVERGED)"]
    assert r"& good\_c & bad\_c (UNCONVERGED)" in (tmp_path / "r_table.tex").read_text()
    for name, marked in (("good", False), ("bad", True)):
        assert ("UNCONVERGED" in (tmp_path / f"r_{name}_c_R_band.txt").read_text()) == marked
        assert (
            "UNCONVERGED" in str(np.load(tmp_path / f"r_{name}_c_R_samples.npz")["convergence"])
        ) == marked
    shape = R_GRID.k_h_per_Mpc**2 / (4 + R_GRID.k_h_per_Mpc**2) / (1 + R_GRID.z[:, None] / 4)
    np.testing.assert_allclose(
        np.loadtxt(tmp_path / "r_good_c_R_band.txt")[:, 4], 1 - 0.2 * shape.ravel(), atol=3e-3
    )
    assert main(["report", str(good), "-o", str(tmp_path / "r")]) == 2
    assert "--force" in capsys.readouterr().err


def test_an_earlier_chain_without_the_table_of_R_is_reported(write_chain, tmp_path, capsys):
    with pytest.raises(InputError, match="holds no R"):
        load_chain(prefix := write_chain(tmp_path / "c", 400, columns={})).R(1, 0)
    assert main(["report", str(prefix)]) == 0
    assert "holds R at 1 and 5 h/Mpc only" in capsys.readouterr().out


def test_two_surveys_with_a_stored_posterior_and_A_mod_are_reported_also_after_post(
    root, toy_survey, tmp_path
):
    info = yaml_load_file(str(root / "yaml" / "des_y3_a_mod.yaml")) | {"output": str(tmp_path / "c")}
    survey = {"class": "cobaya_ksz.CosmicShear", "data": str(toy_survey), "k_max_per_Mpc": 5}
    survey["redshift_shifts"] = [[0, 0.01]] * 2
    info["likelihood"] = {name: survey | {"prefix": name} for name in ("north", "far_south")}
    info["params"]["S8"] = {"value": 0.8, "drop": True}
    run(info | {"sampler": {"mcmc": {"max_samples": 150, "seed": 0, "measure_speeds": False}}})
    chain = load_chain(tmp_path / "c")
    assert chain.model == "desi_act" and {name: each.points for name, each in chain.goodness.items()} == {
        "north": 36,
        "far_south": 36,
    }
    labels = parameter_labels([chain], brief=False)
    assert (
        labels["A_mod"] == r"A_\mathrm{mod}"
        and labels["far_south_dz_2"] == r"\Delta z_{2}^\mathrm{far-south}"
    )
    assert len(set(labels.values())) == len(labels) and "ksz_u_1" in labels
    for label in labels.values():
        MathTextParser("path").parse(f"${label}$")
    run({"output": info["output"], "post": {"suffix": "b", "add": {"prior": {"flat": "lambda A_mod: 0"}}}})
    assert load_chain(tmp_path / "c.post.b").ksz_record.z == chain.ksz_record.z


def test_every_special_character_of_a_name_is_escaped_but_a_labels_mathematics_is_kept(write_chain, tmp_path):
    chain = load_chain(write_chain(tmp_path / "c", 400, columns={}))
    table = latex_table(
        [replace(chain, name=r"a^~\<>|_&%#$x${}"), replace(chain, title=r"50% & $\Lambda_1$CDM")]
    )
    assert r"a\textasciicircum{}\textasciitilde{}\textbackslash{}\textless{}\textgreater{}\textbar{}" in table
    assert r"\_\&\%\#\$x\$\{\}" in table and r"50\% \& $\Lambda_1$CDM" in table and "$S_8$ &" in table


def test_p_values_are_uniform_for_a_linear_model_with_priors():
    """Of its eight parameters the data fix five, and the priors hold three."""
    rng, found = np.random.default_rng(0), []
    slopes = rng.standard_normal((20, 8)) * np.r_[[10] * 5, [0.01] * 3]
    covariance = np.linalg.inv(slopes.T @ slopes + np.eye(8))
    for _ in range(400):
        data = slopes @ rng.standard_normal(8) + rng.standard_normal(20)
        peak = covariance @ slopes.T @ data
        chi2 = np.sum(
            (np.vstack([peak, rng.multivariate_normal(peak, covariance, 300)]) @ slopes.T - data) ** 2, axis=1
        )
        found.append(Goodness.judged(chi2[0], 20, chi2[1:], np.ones(300)).p_value)
    assert kstest(found, "uniform").pvalue > 1e-3


def test_a_poor_fit_is_warned_of_and_options_shape_the_report(toy_info, toy_survey, tmp_path, capsys):
    """The prior excludes the mock's S8."""
    params = {"S8": {"prior": [1.2, 2], "ref": 1.205, "proposal": 0.01}, "shear_eta_IA": 0, "shear_A_IA": 0}
    sampler = {"mcmc": {"max_samples": 300, "seed": 0, "measure_speeds": False}}
    run(toy_info(toy_survey, params) | {"sampler": sampler, "output": str(tmp_path / "c")})
    chain = load_chain(tmp_path / "c")
    mean, sigma = chain.samples.mean("S8"), chain.samples.std("S8")
    options = [
        "--labels",
        r"toy $\xi_\pm$",
        "--format",
        "pdf",
        "--s8",
        str(mean - 2.5 * sigma),
        str(0.75 * sigma),
    ]
    assert main(["report", str(tmp_path / "c"), *options]) == 0
    printed = capsys.readouterr().out
    assert "WARNING: c is a poor fit to shear" in printed and r"toy $\xi_\pm$" in printed
    assert re.search(r"sigmas from S8 = .* \+2\.0\n", printed)
    lowest, highest = chdtrc([32, 36], chain.shear_fits["shear"].chi2)
    assert lowest < chain.goodness["shear"].p_value < highest
    assert all(
        (tmp_path / f"c_report_{name}.pdf").read_bytes()[:4] == b"%PDF"
        for name in ("triangle", "shear_residuals")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--labels", "a", "b"], "--labels has 2 for 1"),
        (["--labels", r"$\nonsense$"], "cannot be drawn"),
        (["--s8", "0.013", "0.83"], "then its smaller error"),
    ],
)
def test_a_bad_option_gets_one_message(write_chain, options, message, tmp_path, capsys):
    assert main(["report", str(write_chain(tmp_path / "c", 50)), *options]) == 2
    assert message in capsys.readouterr().err


def test_a_chain_with_ksz_and_shear_tells_its_model_redshift_prior_and_shear_without_feedback(
    root, toy_survey, tmp_path, capsys
):
    info = yaml_load_file(str(root / "yaml" / "demo_full.yaml"))
    info["theory"]["cobaya_ksz.KSZSuppression"]["measurement"] = str(STACK)
    info["likelihood"]["cobaya_ksz.CosmicShear"]["data"] = str(toy_survey)
    info["params"] |= {"sigma8": 0.8, "shear_A_IA": 0.5}
    sampler = {"mcmc": {"max_samples": 60, "seed": 0, "measure_speeds": False}}
    run(info | {"sampler": sampler, "output": str(tmp_path / "c")})
    chain, posterior = load_chain(tmp_path / "c"), fit(STACK)
    del info["theory"]["cobaya_ksz.KSZSuppression"], info["likelihood"]["cobaya_ksz.KSZLikelihood"]
    plain = get_model({key: info[key] for key in ("theory", "likelihood", "params")})
    plain.logposterior([])
    expected, best = (
        plain.likelihood["cobaya_ksz.CosmicShear"].current_state["values"],
        chain.shear_fits["shear"],
    )
    np.testing.assert_allclose(best.without_feedback, expected, rtol=1e-6)
    assert np.min(best.model / expected) < 0.97
    prior = posterior.prediction.R(posterior.prior_samples, R_GRID.k_h_per_Mpc, R_GRID.z)
    np.testing.assert_allclose(
        chain.ksz_record.prior_R.mean(axis=0), prior.mean(axis=0), atol=0.2 * prior.std(axis=0).max()
    )
    assert main(["report", str(tmp_path / "c")]) == 0
    printed, points = capsys.readouterr().out, len(posterior.analysis.measurements[0].data)
    for row in (
        f"redshift of R +{posterior.analysis.z:.2f}",
        "feedback model +default",
        f"chi2 of kSZ and gas .* for {points} .p = ",
    ):
        assert re.search(row, printed)


@pytest.mark.parametrize(("statistic", "drawn"), [("cl_ee", 1e7 * 200), ("pee_e", 1e7 / 200)])
def test_bandpowers_are_drawn_as_ell_times_C(statistic, drawn, monkeypatch):
    """KiDS's hold ell^2 C."""
    fields = [("statistic", "U8"), ("bins", int, 2), ("position", float), ("value", float)]
    best = ShearFit(np.array([(statistic, (0, 0), 200, 1)], fields), np.ones(1), np.ones(1), 0.0, 0.0)
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda self, *_, **__: figures.append(self))
    plot_shear(SimpleNamespace(shear_fits={"shear": best}, label="c", title=None), "shear", Path("unused"))
    assert figures[0].axes[0].lines[-1].get_ydata() == pytest.approx([drawn])
