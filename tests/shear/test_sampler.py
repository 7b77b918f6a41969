"""`SurrogateMCMC` against posteriors that are known by other means."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cobaya import get_model, run
from cobaya.log import LoggedError
from cobaya.yaml import yaml_dump, yaml_load_file

import cobaya_ksz
from cobaya_ksz.surrogate import learning, proposals
from cobaya_ksz.surrogate.model import Surrogate

SAMPLER, SHEAR = "cobaya_ksz.SurrogateMCMC", "cobaya_ksz.CosmicShear"
FREE = {
    "omegam": {"prior": [0.2, 0.4], "ref": 0.28, "proposal": 0.02},
    "S8": {"prior": {"dist": "norm", "loc": 0.8, "scale": 0.1}, "ref": 0.82, "proposal": 0.03},
    "shear_eta_IA": 0,
}


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(learning, "_ROUNDS", (6, 6, 8))


@pytest.fixture(scope="module")
def integrated(toy_info, toy_survey):
    """The mean and the width of omegam, S8 and A_IA, on a grid. The toy's model goes as S8^2."""
    model = get_model(toy_info(toy_survey, FREE))
    shear, ln_posterior = model.likelihood[SHEAR], []
    axes = np.linspace(0.2025, 0.3975, 40), np.linspace(0.4, 1.4, 200), np.linspace(-4.95, 4.95, 100)
    for omegam in axes[0]:
        model.logposterior([omegam, 1.0, 0.0])
        values = shear.current_state["prediction"](np.column_stack([axes[2], 0 * axes[2]]))
        residuals = (
            axes[1][:, None, None] ** 2 * (values @ shear.analysis.whitening.T) - shear.analysis.white_data
        )
        ln_posterior.append(-(np.sum(residuals**2, axis=-1) + ((axes[1][:, None] - 0.8) / 0.1) ** 2) / 2)
    points, weights = np.reshape(np.meshgrid(*axes, indexing="ij"), (3, -1)), np.exp(ln_posterior).ravel()
    return np.average(points, axis=1, weights=weights), np.diag(np.cov(points, aweights=weights)) ** 0.5


def test_the_chain_is_right_even_if_the_surrogate_is_not(
    toy_info, toy_survey, integrated, tmp_path, monkeypatch
):
    """The surrogate is tilted by 0.3 sigma in a slow parameter, and as much in a fast one."""
    (mean, sigma), honest = integrated, Surrogate.chi2_at
    tilt = 0.6 * np.array([1, 0, 1]) / sigma
    monkeypatch.setattr(
        Surrogate, "chi2_at", lambda self, theta, *rest: honest(self, theta, *rest) + theta @ tilt
    )
    info = toy_info(toy_survey, FREE) | {"sampler": {SAMPLER: {"seed": 0}}, "output": str(tmp_path / "c")}
    assert run(info)[1].converged
    chain = cobaya_ksz.load_chain(info["output"])
    assert chain.convergence.converged
    names = ["omegam", "S8", "shear_A_IA"]
    # With 500 effective samples, these are four standard errors.
    assert np.all(np.abs(chain.samples.mean(names) - mean) < 0.18 * sigma)
    np.testing.assert_allclose([chain.samples.std(name) for name in names], sigma, rtol=0.13)


def test_it_follows_the_narrow_ridge_of_another_likelihood(toy_info, toy_survey, monkeypatch):
    """As BAO do, it fixes one combination of the parameters far better than shear does."""
    monkeypatch.undo()  # the usual rounds
    info = toy_info(toy_survey, FREE) | {"sampler": {SAMPLER: {"max_samples": 1200, "seed": 0}}}
    info["likelihood"]["ridge"] = lambda omegam, S8: -((((omegam / S8**2 / 0.47) - 1) / 0.001) ** 2) / 2
    rows = run(info)[1].products()["sample"]
    # Most of the 200 groups must be accepted. Each brings a new cosmology, and 0.28 is four standard errors of 100.
    assert len(set(rows["S8"])) > 100
    assert np.std(rows["omegam"] / rows["S8"] ** 2 / 0.47) == pytest.approx(0.001, rel=0.28)


def test_it_resumes_and_keeps_its_rows_and_its_best_fit(toy_info, toy_survey, tmp_path):
    info = toy_info(toy_survey, FREE) | {"output": str(tmp_path / "c")}
    run(info | {"sampler": {SAMPLER: {"max_samples": 50, "seed": 0}}})
    first = cobaya_ksz.load_chain(info["output"], burn_in=0)
    run(info | {"sampler": {SAMPLER: {"max_samples": 80, "seed": 0}}}, resume=True)
    second = cobaya_ksz.load_chain(info["output"], burn_in=0)
    assert len(second.weights) == 80
    np.testing.assert_array_equal(second["S8"][:50], first["S8"])
    assert second.shear_fits["shear"].ln_posterior >= first.shear_fits["shear"].ln_posterior


def test_with_ksz_and_useless_shear_it_returns_the_prior_and_the_R_of_fit(
    two_point, root, tmp_path, monkeypatch
):
    monkeypatch.setattr(learning, "_SPECTRA", 1)
    monkeypatch.setattr(learning, "_ROUNDS", (12, 16))
    monkeypatch.setattr(proposals, "GROUPS", 400)
    monkeypatch.setattr(proposals, "_POINTS_PER_SPECTRUM", 3)
    contents, measurement = two_point(), str(root / "tests" / "adapters" / "mock_stack" / "stack.yaml")
    contents["COVMAT"].data *= 1e6
    contents.writeto(tmp_path / "2pt.fits")
    info = yaml_load_file(str(root / "yaml" / "demo.yaml"))
    info["theory"]["cobaya_ksz.KSZSuppression"]["measurement"] = measurement
    info["theory"]["camb"] = {"extra_args": {"halofit_version": "takahashi", "k_per_logint": 6}}
    info["params"]["sigma8"]["prior"] = {"dist": "norm", "loc": 0.807, "scale": 0.02}
    info["likelihood"][SHEAR] = {"data": str(tmp_path / "2pt.fits"), "k_max_per_Mpc": 5}
    run(info | {"sampler": {SAMPLER: {"max_samples": 450, "seed": 0}}, "output": str(tmp_path / "c")})
    chain, posterior = cobaya_ksz.load_chain(tmp_path / "c", burn_in=0), cobaya_ksz.fit(measurement)
    # 150 cosmologies: 0.35 sigma is four standard errors.
    assert chain["sigma8"].mean() == pytest.approx(0.807, abs=0.35 * 0.02)
    assert len(set(chain["sigma8"])) > 100
    (mean, sigma), (expected, width) = (each.R([0.8, 4, 10], [0.2, 1.3]) for each in (chain, posterior))
    assert np.all(np.abs(mean - expected) < 0.35 * width)
    np.testing.assert_allclose(sigma, width, rtol=0.3)
    at_galaxies = chain.R_samples([1, 5], posterior.analysis.z)[:, 0]
    for tabulated, name in zip(at_galaxies.T, ("ksz_R_k1", "ksz_R_k5"), strict=True):
        assert np.sqrt(np.mean((tabulated - chain[name]) ** 2)) < 0.1 * chain[name].std()


@pytest.mark.parametrize(
    ("params", "options", "message"),
    [
        ({}, {}, "1 to 8 sampled parameters besides theirs. This run has 0"),
        (FREE | {"S8": {"prior": {"dist": "cauchy"}}}, {}, "that of S8 is cauchy"),
        (FREE, {"temperature": 2}, "no `temperature`"),
    ],
)
def test_a_run_that_it_cannot_serve_is_sent_to_mcmc(params, options, message, toy_info, toy_survey):
    with pytest.raises(
        LoggedError, match=f"{message}.* use the sampler `mcmc`|{message}.* Use the sampler `mcmc`"
    ):
        run(toy_info(toy_survey, params) | {"sampler": {SAMPLER: options}})


def test_two_mpi_processes_converge_together(toy_info, toy_survey, integrated, tmp_path):
    info = toy_info(toy_survey, FREE) | {"output": "c"}
    info["theory"] = {
        f"conftest.{name}": {"python_path": str(Path(__file__).parent)} for name in ("Expansion", "Spectrum")
    }
    info["sampler"] = {
        SAMPLER: {"seed": 0, "Rminus1_stop": 0.3, "Rminus1_cl_stop": 1, "min_effective_samples": 150}
    }
    (tmp_path / "c.yaml").write_text(yaml_dump(info))
    command = [
        Path(sys.executable).with_name("mpiexec"),
        "-n",
        "2",
        sys.executable,
        "-m",
        "cobaya",
        "run",
        "c.yaml",
    ]
    subprocess.run(
        command, cwd=tmp_path, check=True, timeout=600, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}
    )
    chain = cobaya_ksz.load_chain(tmp_path / "c")
    assert len(chain.samples.getSeparateChains()) == 2 and "shear" in chain.shear_fits
    assert chain.convergence.effective_samples > 140
    assert chain.interval("S8")[0] == pytest.approx(integrated[0][1], abs=4 * integrated[1][1] / 140**0.5)
