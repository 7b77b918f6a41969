"""Cobaya's own commands, on the kSZ data alone."""

import shutil

import numpy as np
import pytest
from cobaya import bib, doc, get_model, load_samples, run
from cobaya.log import LoggedError
from cobaya.yaml import yaml_dump, yaml_load
from scipy.optimize import minimize

import cobaya_ksz

THEORY, LIKELIHOOD = "cobaya_ksz.KSZSuppression", "cobaya_ksz.KSZLikelihood"


def mcmc(samples, **options):
    return {"sampler": {"mcmc": {"max_samples": samples, "seed": 1, "measure_speeds": False, **options}}}


@pytest.fixture
def chain(make_info, own_example, root, tmp_path):
    """The input of a short chain that has been run, on copies of the data and the model."""
    model = shutil.copy(next((root / "cobaya_ksz" / "data").glob("*/default.npz")), tmp_path / "model.npz")
    info = make_info(measurement=str(own_example), model=str(model)) | {"output": str(tmp_path / "out" / "c")}
    run(info | mcmc(30))
    return info


def test_doc_prints_the_options(capsys):
    assert doc.doc_script([THEORY]) == 0
    options = yaml_load(capsys.readouterr().out)["theory"][THEORY]
    assert {"measurement", "model", "joint_covariance", "independent"} < set(options)
    assert doc.doc_script([LIKELIHOOD]) == 0
    assert "Gaussian likelihood of kSZ" in capsys.readouterr().out


def test_bib_cites_the_paper_and_flamingo(root, capsys):
    bib.bib_script([str(root / "yaml" / "ksz_alone.yaml")])
    printed = capsys.readouterr().out
    assert printed.count("Inferring the Impacts of Baryonic Feedback") == 2
    assert printed.count("2511.20595") == printed.count("Madhavacheril") == 2
    assert "@misc{Schaye2023" in printed


@pytest.mark.parametrize("name", ["ksz_alone", "demo"])
def test_shipped_inputs_pass_cobayas_test(name, command, root, tmp_path):
    printed = command("cobaya-run", "--test", f"yaml/{name}.yaml", "-o", tmp_path / "c", cwd=root)
    assert "Test initialization successful" in printed


def test_resume_from_the_input_and_from_the_prefix(chain):
    first = load_samples(chain["output"])[0].data
    run(chain | mcmc(50), resume=True)
    run(chain["output"], override=mcmc(70))
    resumed = load_samples(chain["output"])[0].data
    assert len(resumed) == 70
    np.testing.assert_allclose(resumed[:30], first)


def change_data(options):
    measurement = cobaya_ksz.load_measurement(options["measurement"])
    with open(measurement.path, "a") as stream:
        stream.write("\nsurvey: renamed\n")


def change_model(options):
    with np.load(options["model"]) as contents:
        arrays = dict(contents)
    largest = max(arrays, key=lambda name: arrays[name].size)
    arrays[largest].flat[0] += 1e-3
    np.savez(options["model"], **arrays)


@pytest.mark.parametrize("change", [change_data, change_model])
def test_a_changed_file_stops_resume_and_post_and_keeps_the_chain(change, chain, tmp_path):
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    change(chain["theory"][THEORY])
    again = {
        "remove": {"likelihood": LIKELIHOOD},
        "add": {"likelihood": {LIKELIHOOD: None}},
        "suffix": "again",
    }
    for info in (
        chain | mcmc(50) | {"resume": True},
        chain["output"],
        {"output": chain["output"], "post": again},
    ):
        with pytest.raises(LoggedError, match="changed since this chain was started"):
            run(info, allow_changes=True)
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize(
    "remove", [{}, {"likelihood": LIKELIHOOD}, {"likelihood": LIKELIHOOD, "theory": THEORY}]
)
def test_post_refuses_another_measurement(remove, chain, own_example):
    """It would keep the old R, under new weights."""
    other = {"measurement": str(shutil.copy(own_example, own_example.with_name("other.yaml")))}
    change_data(other)
    add = {"theory": {THEORY: chain["theory"][THEORY] | other}}
    add |= {"likelihood": {LIKELIHOOD: None}} if remove else {}
    with pytest.raises(LoggedError, match="other.yaml.* changed since this chain was started"):
        run({"output": chain["output"], "post": {"suffix": "other", "remove": remove, "add": add}})


def test_post_adds_a_prior_and_keeps_every_column(chain):
    before = load_samples(chain["output"])[0].data
    first = before.columns[2]
    add = {"prior": {"tilt": f"lambda {first}: {first}"}}
    run({"output": chain["output"], "post": {"suffix": "tilt", "add": add}})
    after = load_samples(chain["output"] + ".post.tilt")[0].data
    kept = [name for name in before if name.startswith(("ksz_", "chi2"))]
    np.testing.assert_allclose(after[kept], before[kept], rtol=1e-6)
    ratio = after["weight"] / before["weight"] / np.exp(before[first])
    np.testing.assert_allclose(ratio, ratio[0], rtol=1e-4)


def test_post_recomputes_the_same_likelihood_and_R(chain):
    before = load_samples(chain["output"])[0].data
    remove = {"likelihood": LIKELIHOOD, "params": ["ksz_R_k5", "ksz_chi2"]}
    add = {"likelihood": {LIKELIHOOD: None}, "params": {"ksz_R_k5": None, "ksz_chi2": None}}
    _, result = run({"output": chain["output"], "post": {"suffix": "again", "remove": remove, "add": add}})
    for column in ("chi2", "ksz_chi2", "ksz_R_k1", "ksz_R_k5", "weight"):
        np.testing.assert_allclose(
            result.samples()[0][column], before[column], rtol=1e-3
        )  # the file is rounded


def test_post_adds_a_likelihood_that_gets_R(make_info, tmp_path):
    info = make_info("camb", params={"As": None, "sigma8": 0.8}) | {"output": str(tmp_path / "c")}
    run(info | mcmc(10))
    z = cobaya_ksz.fit(info["theory"][THEORY]["measurement"]).analysis.z

    def shear(_self):
        k, _, power = _self.provider.get_Pk_grid()
        gravity_only = _self.provider.model.theory["camb"].get_Pk_grid()[2]
        return -np.interp(0.6736, k, power[-1] / gravity_only[-1]) / 2

    add = {"likelihood": {"shear": {"external": shear, "requires": {"Pk_grid": {"z": [z], "k_max": 2}}}}}
    _, result = run({"output": info["output"], "post": {"suffix": "shear", "output": None, "add": add}})
    np.testing.assert_allclose(result.samples()[0]["chi2__shear"], result.samples()[0]["ksz_R_k1"], atol=3e-4)


def test_minimize_finds_the_maximum(make_info, centre, tmp_path):
    """Of three parameters. They have a curved ridge, on which Cobaya's own tolerance would stop 0.2 short."""
    point = centre(get_model(make_info()))
    free = [name for name in point if name in ("ksz_ln_r_core", "ksz_ln_r_ejected", "ksz_logM_cut")]
    info = make_info(params={name: at for name, at in point.items() if name not in free})
    info["output"] = str(tmp_path / "c")
    run(info | mcmc(30))
    _, sampler = run(info | {"sampler": {"minimize": {"seed": 1}}})
    best = minimize(lambda x: -sampler.model.logpost(x), [point[name] for name in free], method="Nelder-Mead")
    assert sampler.products()["minimum"]["minuslogpost"] == pytest.approx(best.fun, abs=0.05)


def test_a_best_fit_without_priors_is_refused(make_info):
    with pytest.raises(LoggedError, match="Remove `ignore_prior`"):
        run(make_info() | {"sampler": {"minimize": {"ignore_prior": True}}})


def test_two_mpi_processes_give_the_posterior_of_fit(make_info, example, command, tmp_path):
    (tmp_path / "c.yaml").write_text(yaml_dump(make_info() | mcmc(np.inf, Rminus1_stop=0.3)))
    printed = command("mpiexec", "-n", "2", "cobaya-run", "c.yaml", cwd=tmp_path)
    assert "The run has converged" in printed
    chains = load_samples(str(tmp_path / "c"), skip=0.2)
    assert len(chains) == 2
    samples = chains[0].to_getdist(combine_with=chains[1:])
    posterior = cobaya_ksz.fit(example)
    mean, sigma = (each[0] for each in posterior.R([1.0, 5.0], [posterior.analysis.z]))
    assert np.all(abs(samples.mean(["ksz_R_k1", "ksz_R_k5"]) - mean) < 0.3 * sigma)
    np.testing.assert_allclose([samples.std("ksz_R_k1"), samples.std("ksz_R_k5")], sigma, rtol=0.2)


def test_two_mpi_processes_resume_unless_the_data_changed(make_info, own_example, command, tmp_path):
    def cobaya_run(samples, *options, status=0):
        (tmp_path / "c.yaml").write_text(yaml_dump(make_info(measurement=str(own_example)) | mcmc(samples)))
        return command("mpiexec", "-n", "2", "cobaya-run", "c.yaml", *options, cwd=tmp_path, status=status)

    cobaya_run(20)
    assert "complete after 60 accepted steps" in cobaya_run(30, "--resume")
    change_data({"measurement": own_example})
    assert "changed since this chain was started" in cobaya_run(40, "--resume", status=1)


def test_bad_input_ends_both_mpi_processes_without_a_traceback(make_info, command, tmp_path):
    (tmp_path / "c.yaml").write_text(yaml_dump(make_info(measurement="missing.yaml") | mcmc(10)))
    printed = command("mpiexec", "-n", "2", "cobaya-run", "c.yaml", cwd=tmp_path, status=1)
    assert "missing.yaml" in printed
    assert "Traceback" not in printed
