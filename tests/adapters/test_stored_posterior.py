"""`posterior:` and `evidence:` in Cobaya."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from cobaya import get_model, run
from cobaya.log import LoggedError

from cobaya_ksz import load_chain, load_posterior
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.io.bundled import BUNDLED_POSTERIORS
from cobaya_ksz.physics.cosmology import CosmologyParameters, compute_cosmology
from cobaya_ksz.stored.cosmologies import CosmologyRange
from cobaya_ksz.stored.posterior_file import save_posterior

THEORY, LIKELIHOOD = "cobaya_ksz.KSZSuppression", "cobaya_ksz.KSZLikelihood"
SPECTRUM = {"z": [0, 0.5, 1, 1.5], "k_max": 3}
PARAMETERS = CosmologyParameters(Omega_m=0.27, A_s=2.5e-9)
CAMB = {name: value for name, value in PARAMETERS.camb_arguments().items() if name != "num_massive_neutrinos"}


def alone(posterior="desi_act", **options):
    return {"theory": {THEORY: {"posterior": str(posterior), **options}}, "likelihood": {"one": None}}


def measuring_R():
    """A likelihood that finds R(1 h/Mpc) = 0.90 +- 0.02."""
    like = {"external": lambda _self: -((_self.provider.get_param("ksz_R_k1") - 0.9) ** 2) / 8e-4}
    return alone() | {"likelihood": {"R": like | {"requires": ["ksz_R_k1"]}}}


def test_the_spectrum_is_multiplied_by_the_stored_R_and_a_far_cosmology_is_rejected(make_info, caplog):
    info = make_info(
        "camb", asks={"Pk_grid": SPECTRUM}, ksz=False, params=CAMB | {"As": {"prior": [1e-9, 9e-9]}}
    )
    plain = get_model(info)
    info["theory"] |= alone()["theory"]
    model, u = get_model(info), np.linspace(-1.5, 1.5, 10)
    assert list(model.parameterization.sampled_params()) == ["As", *(f"ksz_u_{i}" for i in range(1, 11))]
    assert "Qu et al." in caplog.text
    plain.logposterior([2.5e-9]), model.logposterior([2.5e-9, *u])
    k, z, power = model.provider.get_Pk_grid()
    expected = load_posterior("desi_act").R(u, k / PARAMETERS.h, z, compute_cosmology(PARAMETERS))
    assert power / plain.provider.get_Pk_grid()[2] == pytest.approx(expected, abs=1e-4)
    assert expected.min() < 0.85
    assert model.logposterior([8e-9, *u]).logpost == -np.inf
    assert "Point rejected: S8 is 1.3" in caplog.text and "holds from 0.58 to 1" in caplog.text


def brute_force():
    """The mean of R(1 h/Mpc) after `measuring_R`, and its ln Z."""
    stored = load_posterior("desi_act")
    u = np.random.default_rng(0).standard_normal((40_000, 10))
    R = stored.R(u, 1, stored.z, compute_cosmology()).ravel()
    likelihood = np.exp(-((R - 0.9) ** 2) / 8e-4)
    expected = np.average(R, weights=likelihood)
    assert R.mean() - expected > 0.015
    return expected, np.log(likelihood.mean())


def test_polychord_combines_it_with_other_data(tmp_path):
    pytest.importorskip("pypolychord")
    options = {"nlive": 200, "num_repeats": "1d", "seed": 1, "path": "global", "measure_speeds": False}
    sampler = run(measuring_R() | {"sampler": {"polychord": options}, "output": str(tmp_path / "c")})[1]
    (expected, ln_evidence), rows = brute_force(), sampler.products()["sample"]
    assert np.average(rows["ksz_R_k1"], weights=rows["weight"]) == pytest.approx(expected, abs=0.003)
    assert sampler.logZ == pytest.approx(ln_evidence, abs=3 * sampler.logZstd)


def test_a_chain_and_a_minimizer_combine_it_with_other_data(tmp_path):
    stored, (expected, _) = load_posterior("desi_act"), brute_force()
    mcmc = {"max_samples": 2500, "seed": 0, "measure_speeds": False, "learn_proposal": False}
    run(measuring_R() | {"sampler": {"mcmc": mcmc}, "output": str(tmp_path / "c")})
    chain = load_chain(tmp_path / "c")
    assert chain.R([1], [stored.z])[0] == pytest.approx(expected, abs=0.005)
    best = run(measuring_R() | {"sampler": {"minimize": {"method": "scipy", "seed": 0}}})[1].products()[
        "minimum"
    ]
    assert best["ksz_R_k1"] == pytest.approx(expected, abs=0.005)


def test_a_chain_at_the_edge_is_told_and_a_changed_file_stops_its_resume(tmp_path, caplog):
    stored, path = load_posterior("desi_act"), tmp_path / "narrow.npz"
    save_posterior(replace(stored, range=CosmologyRange.with_limits({"Omega_m": (0.1, 0.307)})), path)
    info = alone(path) | {"sampler": {"mcmc": {"max_samples": 20}}, "output": str(tmp_path / "c")}
    run(info)
    assert "100.0% of the samples lie at the edge" in caplog.text
    shutil.copy(BUNDLED_POSTERIORS["desi_act"], path)
    with pytest.raises(LoggedError, match="stored posterior .* changed since this chain was started"):
        run(info, resume=True)


def test_a_chain_that_is_pulled_far_is_told(tmp_path, caplog):
    pull = {"far": "lambda ksz_u_1: -50 * (ksz_u_1 - 3) ** 2"}
    info = alone() | {
        "prior": pull,
        "params": {"ksz_u_1": {"prior": {"dist": "norm", "loc": 0, "scale": 1}, "ref": 3}},
        "output": str(tmp_path / "c"),
    }
    run(info | {"sampler": {"mcmc": {"max_samples": 60}}})
    assert "sigma from what the gas data give" in caplog.text
    assert "sigma from what the gas data give" in load_chain(tmp_path / "c").range_notes[0]


def test_the_full_likelihood_reads_its_evidence_from_an_export(make_info, example, centre, tmp_path):
    """The bundled file stands in for an export of the mock, so that ours and the lattice's can be told apart."""
    stored, path = load_posterior("desi_act"), tmp_path / "mock.npz"
    record = stored.record | {"analysis_fingerprint": Analysis.from_files(example).fingerprint}
    save_posterior(replace(stored, record=record), path)
    model = get_model(make_info("camb", params=CAMB | {"As": 3.3e-9}, evidence=str(path)))
    derived = model.logposterior(centre(model), as_dict=True)["derived"]
    expected = stored.ln_evidence_ratio(compute_cosmology(replace(PARAMETERS, A_s=3.3e-9)))
    assert derived["ksz_ln_evidence_ratio"] == pytest.approx(expected, abs=0.02) and expected < -1
    with pytest.raises(LoggedError, match="evidence: desi_act was exported from other data"):
        get_model(make_info(evidence="desi_act"))


@pytest.mark.parametrize(
    ("info", "message"),
    [
        (alone(measurement="example"), "`posterior`.* and `measurement` are both given"),
        (alone(model="paper"), "`posterior`.* and `model` are both given"),
        (alone(evidence="desi_act"), "Remove `evidence`"),
        (alone() | {"likelihood": {LIKELIHOOD: None}}, "would count them twice"),
        (alone("paper"), "is a model"),
        (alone() | {"params": {"ksz_u_11": 0}}, "ksz_u_11 is not a parameter of the posterior 'desi_act'"),
    ],
)
def test_bad_input_gets_one_error(info, message):
    with pytest.raises(LoggedError, match=message):
        get_model(info)
