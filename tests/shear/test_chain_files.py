"""Reading a chain's files: its weights, its R, its best fit, its convergence, and what may be wrong with them."""

from pathlib import Path

import numpy as np
import pytest
from cobaya import get_model, run
from cobaya.output import get_output
from scipy.signal import lfilter

from cobaya_ksz import load_chain
from cobaya_ksz.chains.convergence import effective_samples, r_minus_1
from cobaya_ksz.cli import main
from cobaya_ksz.inference.analysis import Analysis

STACK = Path(__file__).parents[1] / "adapters/mock_stack/stack.yaml"


def test_effective_samples_and_r_minus_1_of_a_known_process():
    """Each value keeps 0.9 of the last, so 19 rows make one sample."""
    rng = np.random.default_rng(0)
    chains, ones = list(lfilter([1], [1, -0.9], rng.standard_normal((4, 50_000)))), [np.ones(50_000)] * 4
    assert effective_samples(chains, ones) == pytest.approx(200_000 / 19, rel=0.15)
    assert effective_samples(chains, [3 * each for each in ones]) == pytest.approx(200_000 / 19, rel=0.15)
    # The chains differ only along a narrow diagonal, which no single parameter shows.
    offsets, narrow = np.array([-1, -1, 1, 1]), rng.standard_normal((4, 50_000))
    pairs = [
        np.column_stack([c, c + 0.01 * (n + at)]) for c, n, at in zip(chains, narrow, offsets, strict=True)
    ]
    assert r_minus_1(pairs, ones) == pytest.approx(offsets.var(ddof=1), rel=0.03)


def test_a_chain_gives_its_weighted_S8_and_R(write_chain, tmp_path):
    chain = load_chain(f"{write_chain(tmp_path / 'c')}.1.txt")
    assert chain.convergence.converged and len(chain.weights) == 6400
    assert chain.interval("S8") == pytest.approx((0.8, 0.78, 0.82), abs=2e-3)
    k, z = np.array([0.7, 4.0]), np.array([0.2, 1.5])
    shape, (mean, sigma) = k**2 / (4 + k**2) / (1 + z[:, None] / 4), chain.R(k, z)
    np.testing.assert_allclose(1 - mean, 0.2 * shape, rtol=0.02)
    np.testing.assert_allclose(sigma, 0.03 * shape, rtol=0.05)
    np.testing.assert_allclose(1 - chain.R_quantiles(k, z[0], [0.1587])[0], 0.23 * shape[0], rtol=0.02)


def test_S8_follows_from_sigma8_and_a_fixed_omegam(write_chain, tmp_path):
    prefix = write_chain(tmp_path / "c", 400)
    replacing("updated.yaml", "  S8:", "  omegam: 0.243\n  sigma8:")(prefix)
    chain = load_chain(prefix)
    np.testing.assert_allclose(chain["S8"], 0.9 * chain["sigma8"])


def test_too_few_effective_samples_are_unconverged_whatever_r_minus_1(write_chain, tmp_path):
    state = load_chain(write_chain(tmp_path / "c", 400)).convergence
    assert not state._replace(r_minus_1=0.0, effective_samples=499).converged
    assert state._replace(r_minus_1=0.0, effective_samples=500).converged


def test_the_best_fit_beside_a_chain_is_that_of_its_best_row(toy_info, toy_survey, tmp_path, capsys):
    info = toy_info(toy_survey, {"S8": {"prior": [0.6, 1], "ref": 0.83, "proposal": 0.01}, "shear_eta_IA": 0})
    # One block, so that no accepted step is thinned away; and a last rejected proposal cannot be the best.
    options = {"max_samples": 100, "seed": 0, "oversample_power": 0, "measure_speeds": False}
    sampler = run(info | {"sampler": {"mcmc": options}, "output": str(tmp_path / "c")})[1]
    chain = load_chain(tmp_path / "c", burn_in=0)
    rows = [*chain.samples.samples[:, :2], sampler.current_point.values]
    model = get_model(info)
    best = model.logposterior(max(rows, key=model.logpost))
    np.testing.assert_allclose(
        chain.shear_fits["shear"].model,
        model.likelihood["cobaya_ksz.CosmicShear"].current_state["values"],
        rtol=1e-5,
    )
    assert main(["report", str(tmp_path / "c")]) == 0
    assert f"{-2 * best.loglike:.1f} for 36" in capsys.readouterr().out
    assert all(
        (tmp_path / f"c_report_{name}.png").stat().st_size > 10_000 for name in ("triangle", "shear_fit")
    )


def ksz_alone(prefix, rows, model="default"):
    return {
        "theory": {"cobaya_ksz.KSZSuppression": {"measurement": str(STACK), "model": model}},
        "likelihood": {"cobaya_ksz.KSZLikelihood": None},
        "sampler": {"mcmc": {"max_samples": rows, "seed": 0, "measure_speeds": False}},
        "output": str(prefix),
    }


@pytest.mark.parametrize(
    ("model", "k_max", "tolerance"),
    # The gas model's R comes back to the file's digits. A network's loses FLAMINGO's wiggles: the manual says 1%.
    [("default", 100, 1e-6), ("paper", 10, 0.01)],
)
def test_a_chain_gives_back_the_R_of_each_row_between_its_nodes(model, k_max, tolerance, tmp_path):
    run(ksz_alone(tmp_path / "c", 60, model))
    chain, analysis = load_chain(tmp_path / "c"), Analysis.from_files(STACK, model)
    theta = np.column_stack([chain[each.name] for each in analysis.parameters])
    k, z = np.geomspace(0.01, k_max, 100), np.linspace(0, 3.2, 30)
    np.testing.assert_allclose(chain.R_samples(k, z), analysis.in_cosmology().R(theta, k, z), atol=tolerance)


def test_a_chain_with_fixed_feedback_gives_its_one_R(tmp_path):
    analysis = Analysis.from_files(STACK)
    theta = analysis.start.mean[: analysis.n_suppression]
    fixed = {each.name: float(value) for each, value in zip(analysis.parameters, theta, strict=False)}
    run(ksz_alone(tmp_path / "c", 60) | {"params": fixed})
    mean, sigma = load_chain(tmp_path / "c").R([0.7, 4], [0.3])
    np.testing.assert_allclose(mean, analysis.in_cosmology().R(theta[None], [0.7, 4], 0.3)[0], atol=1e-6)
    assert sigma.max() < 1e-6
    assert main(["report", str(tmp_path / "c")]) == 0


def replacing(end, old, new, count=-1):
    def change(prefix):
        path = prefix.with_name(f"c.{end}")
        path.write_text(path.read_text().replace(old, new, count) if old else path.read_text()[:new])

    return change


def setting(column, value):
    def change(prefix):
        table = np.loadtxt(f"{prefix}.2.txt")
        table[30, column] = value
        np.savetxt(f"{prefix}.2.txt", table)

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (replacing("updated.yaml", "ksz_R", "other_R"), "is a chain of another model"),
        (lambda prefix: prefix.with_name("c.updated.yaml").unlink(), "There is no Cobaya chain"),
        (replacing("updated.yaml", "params:", "params: ["), "not the file that Cobaya wrote"),
        (replacing("updated.yaml", "  ksz_R_k0p1_z0:\n    derived: true\n", ""), "do not belong together"),
        (replacing("updated.yaml", "mcmc: {}", "polychord: {}"), "no Markov chain"),
        (replacing("updated.yaml", "mcmc: {}", "mcmc: {temperature: 2}"), "Cool it first"),
        (replacing("2.txt", "0 0 0 0\n", "0 0 x 0\n"), "c.2.txt is damaged"),
        (replacing("2.txt", " 0 0 0 0\n", " 0 0 0\n", 1), "c.2.txt is damaged"),
        (replacing("2.txt", None, 0), "c.2.txt has almost no rows"),
        (setting(0, np.nan), "c.2.txt has nan as weight, in row 31"),
        (setting(0, -1), "c.2.txt has -1.0 as weight, in row 31"),
        (setting(2, np.nan), "c.2.txt has nan as S8, in row 31"),
        (setting(4, np.inf), "c.2.txt has inf as ksz_R_k1, in row 31"),
    ],
)
def test_a_bad_chain_gets_one_message_and_no_output(write_chain, change, message, tmp_path, capsys):
    change(prefix := write_chain(tmp_path / "c", 50))
    assert main(["report", str(prefix)]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("*report*"))


def test_a_chains_best_fit_is_kept_from_a_minimizer_and_from_other_models(toy_info, toy_survey, tmp_path):
    free = {"S8": {"prior": [0.6, 1], "ref": 0.86, "proposal": 0.001}, "shear_eta_IA": 0}
    info = toy_info(toy_survey, free) | {"output": str(tmp_path / "c")}
    sampler = run(info | {"sampler": {"mcmc": {"max_samples": 10, "seed": 0, "measure_speeds": False}}})[1]
    kept = (tmp_path / "c.shear_fit.npz").read_bytes()
    run(info | {"sampler": {"minimize": {"method": "scipy"}}})
    with get_output(prefix=info["output"], resume=True):
        get_model(toy_info(toy_survey, free)).logposterior([0.8, 0])
    sampler.model.logposterior([0.8, 0])
    assert (tmp_path / "c.shear_fit.npz").read_bytes() == kept
    assert (
        np.load(tmp_path / "c.minimize.shear_fit.npz")["chi2"]
        < 0.01
        < np.load(tmp_path / "c.shear_fit.npz")["chi2"]
    )


@pytest.mark.parametrize(("cut", "rows"), [(1, 100), (3, 99), (16, 99), (200, 99)])
def test_a_last_row_that_a_kill_cut_short_is_left_out(write_chain, cut, rows, tmp_path):
    """Only its end of line may be missing. Three characters less would still be a number."""
    path = Path(f"{write_chain(tmp_path / 'c', 50)}.2.txt")
    np.savetxt(path, table := np.loadtxt(path), "%15.8e")
    path.write_bytes(path.read_bytes()[:-cut])
    S8 = load_chain(tmp_path / "c", burn_in=0)["S8"]
    assert len(S8) == rows and S8[-1] == table[rows - 51, 2]


def test_a_file_far_shorter_than_the_others_is_named(write_chain, tmp_path, capsys):
    path = Path(f"{write_chain(tmp_path / 'c', 400, columns={})}.2.txt")
    np.savetxt(path, np.loadtxt(path)[:20])
    assert main(["report", str(tmp_path / "c")]) == 0
    assert f"WARNING: {path} has under a tenth" in capsys.readouterr().out


@pytest.mark.parametrize("at_edge", [0, 200])
def test_a_chain_that_leans_on_the_stored_range_is_warned_of(write_chain, at_edge, tmp_path, capsys, recwarn):
    prefix = write_chain(tmp_path / "c", 400, columns={"ksz_range_margin": ""})
    table = np.loadtxt(f"{prefix}.2.txt")
    table[400 - at_edge :, 5] = 1e-4
    np.savetxt(f"{prefix}.2.txt", table)
    load_chain(prefix)
    assert main(["report", str(prefix)]) == 0
    assert sum("at the edge" in str(each.message) for each in recwarn) == bool(at_edge)
    assert capsys.readouterr().out.count("at the edge of the stored posterior's range") == bool(at_edge)


def test_a_derived_parameter_that_nothing_quotes_may_lack_a_value(write_chain, tmp_path):
    expected = load_chain(prefix := write_chain(tmp_path / "c", 400, columns={"z_drag": ""})).interval("S8")
    setting(5, np.nan)(prefix)
    assert load_chain(prefix).interval("S8") == expected
    assert main(["report", str(prefix)]) == 0
