"""The real CosmoSIS, with the standard library's DES Y3. It needs COSMOSIS_ROOT_DIRECTORY, and two minutes."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cobaya import get_model
from cobaya.yaml import yaml_load_file
from numpy.testing import assert_allclose

from cobaya_ksz import load_posterior
from cobaya_ksz.cli import main
from cobaya_ksz.cosmosis import SECTION

pytest.importorskip("cosmosis.runtime.pipeline")
if "COSMOSIS_ROOT_DIRECTORY" not in os.environ:
    pytest.skip("needs cosmosis-standard-library; set COSMOSIS_ROOT_DIRECTORY", allow_module_level=True)

LIBRARY = Path(os.environ["COSMOSIS_ROOT_DIRECTORY"])
EXAMPLE = "examples/des-y3_and_kids-1000"
DES = (
    "consistency camb extrapolate fits_nz_des photoz_bias_des fast_pt ksz_suppression choose_des_ia IA "
    "pk_to_cl_des add_intrinsic 2pt_shear shear_m_bias 2pt_like"
)
QUICK_CAMB = "[camb]\nmode = power\nkmax = 4.0\nnz = 12\nnz_mid = 6\n"
FIXED = "[cosmological_parameters]\nomch2 = 0.12\nombh2 = 0.022\nh0 = 0.7\nn_s = 0.96\nS_8 = 0.8\nmnu = 0.06"
SIZE = load_posterior("desi_act").size


@pytest.fixture
def keep_camb_accuracy():
    """This replaces the suite's own fixture. The library's CAMB module needs CAMB 1, which lacks that setting."""


@pytest.fixture
def write(tmp_path, capsys, monkeypatch):
    """Writes the library's joint example, for DES alone and with the lines that our command prints."""
    monkeypatch.chdir(LIBRARY)
    assert main(["cosmosis", "desi_act"]) == 0
    section, our_values, our_priors = capsys.readouterr().out.split("\n\n")
    lines = Path(f"{EXAMPLE}-values.ini").read_text().splitlines()
    gravity_only = "\n".join(line for line in lines if "logt_agn" not in line)

    def write(modules=DES, ini="", values="", priors=our_priors):
        (tmp_path / "values.ini").write_text(f"{gravity_only}\n{our_values}\n{values}")
        (tmp_path / "priors.ini").write_text(f"%include {EXAMPLE}-priors.ini\n{priors}")
        (tmp_path / "run.ini").write_text(
            f"%include {EXAMPLE}.ini\n{section}\n[camb]\nhalofit_version = mead2020\n"
            f"[pipeline]\nmodules = {modules}\nlikelihoods = {'2pt' * ('2pt_like' in modules)}\ndebug = F\n"
            f"values = {tmp_path}/values.ini\npriors = {tmp_path}/priors.ini\n"
            f"extra_output = {SECTION}/ksz_R_k1 {SECTION}/ksz_R_k5 {SECTION}/ksz_range_margin\n"
            f"[test]\nsave_dir =\n[output]\nfilename = {tmp_path}/chain.txt\n{ini}"
        )
        return str(tmp_path / "run.ini")

    return write


def run(ini):
    program = "import sys, cosmosis.main; sys.exit(cosmosis.main.main())"
    done = subprocess.run([sys.executable, "-c", program, ini], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def read_chain(path):
    names = path.read_text().split("\n")[0].lower().lstrip("#").split()
    return dict(zip(names, np.loadtxt(path).T, strict=True))


def cosmic_shear(root, block):
    """Our own likelihood, with the same data, cuts and cosmology."""
    options = {}
    for part in ("des_y3", "des_y3_cuts"):
        options |= yaml_load_file(str(root / "yaml" / "parts" / f"{part}.yaml"))["cobaya_ksz.CosmicShear"]
    data = LIBRARY / "likelihood" / "des-y3_and_kids-1000" / options["data"]
    names = {"H0": "hubble", "ombh2": "ombh2", "omch2": "omch2", "As": "a_s", "ns": "n_s", "mnu": "mnu"}
    return get_model(
        {
            "theory": {
                "camb": {"extra_args": {"halofit_version": "mead2020", "neutrino_hierarchy": "normal"}},
                "cobaya_ksz.KSZSuppression": {"posterior": "desi_act"},
            },
            "likelihood": {"cobaya_ksz.CosmicShear": options | {"data": str(data), "k_max_per_Mpc": 10}},
            "params": {ours: block["cosmological_parameters", theirs] for ours, theirs in names.items()},
        }
    )


def test_des_y3_has_the_chi2_of_cosmic_shear_and_R_reaches_tatt(write, root):
    from cosmosis.runtime.pipeline import LikelihoodPipeline

    # With a shortcut, the modules before ours run at the first point only.
    ini = write(ini=f"[pipeline]\nshortcut = {SECTION}\n[camb]\nmode = power\n")
    pipeline = LikelihoodPipeline(ini)

    def evaluate(u, **alignments):
        given = {f"ksz_u_{i}": value for i, value in enumerate(u, 1)} | alignments
        point = [given.get(each.name, each.start) for each in pipeline.parameters]
        return pipeline.run_parameters(point, all_params=True)

    nla = {"a1_des": 0.4, "alpha1_des": 1.0}
    points = [np.zeros(SIZE), 2.5 * np.eye(SIZE)[0], *np.random.default_rng(0).normal(size=(2, SIZE))]
    blocks = [evaluate(u, **nla) for u in points]
    model, chi2 = cosmic_shear(root, blocks[0]), []
    for u, block in zip(points, blocks, strict=True):
        given = {f"ksz_u_{i}": value for i, value in enumerate(u, 1)} | {
            "shear_A_IA": 0.4,
            "shear_eta_IA": 1.0,
        }
        loglike, derived = model.loglike(
            {name: given.get(name, 0.0) for name in model.parameterization.sampled_params()}
        )
        derived = dict(zip(model.parameterization.derived_params(), derived, strict=True))
        chi2.append((block["data_vector", "2pt_chi2"], -2 * loglike))
        for name in ("ksz_R_k1", "ksz_R_k5"):
            assert block[SECTION, name] == pytest.approx(derived[name], abs=1e-4)
    print("chi2 in CosmoSIS and in CosmicShear:", np.round(chi2, 2).tolist())
    assert_allclose(*np.transpose(chi2), atol=1)
    # Their difference hardly depends on u, so both take up the same change of R.
    assert np.ptp(np.diff(chi2)) < 0.2 * np.ptp(np.array(chi2)[:, 0])

    # TATT's further terms are built from the linear spectrum, so u moves its spectra as it moves NLA's.
    tatt = [evaluate(u, **nla, a2_des=-0.8, bias_ta_des=1.0) for u in points[:2]]
    print("chi2 with TATT:", [round(block["data_vector", "2pt_chi2"], 2) for block in tatt])
    assert abs(tatt[0]["data_vector", "2pt_chi2"] - chi2[0][0]) > 1
    for section in ("intrinsic_power", "matter_intrinsic_power"):
        changes = [pair[1][section, "p_k"] - pair[0][section, "p_k"] for pair in (tatt, blocks)]
        assert_allclose(*changes, atol=1e-6 * np.abs(changes[1]).max())
        assert np.abs(changes[1] / blocks[0][section, "p_k"]).max() > 0.03


def test_in_a_fast_step_R_reaches_galaxies_unless_their_module_is_gravity_only(write):
    from cosmosis.runtime.pipeline import LikelihoodPipeline

    projection = (
        "file = structure/projection/project_2d.py\nell_min_logspaced = 100.\nell_max_logspaced = 3000.\n"
        "n_ell_logspaced = 4\nlingal-lingal = source_des-source_des"
    )
    ini = (
        f"[before]\n{projection}:before\n[after]\n{projection}\nlingal-shear = source_des-source_des\n"
        f"[{SECTION}]\ngravity_only = before\n{QUICK_CAMB}kmax_extrapolate = 100.\n"
        f"[pipeline]\nfast_slow = T\nfirst_fast_module = {SECTION}\n"
    )
    bias = "[bias_source_des]\nb1 = 1.5\nb2 = 1.5\nb3 = 1.5\nb4 = 1.5"
    varied = ["cosmological_parameters--n_s", f"{SECTION}--ksz_u_1"]
    pipeline = LikelihoodPipeline(
        write(f"consistency camb fits_nz_des before {SECTION} after", ini, bias), only=varied
    )
    pipeline.setup_fast_subspaces()
    blocks = [pipeline.run_parameters([0.95, u]) for u in (-1.0, 1.0)]
    log = map(blocks[1].get_log_entry, range(blocks[1].get_log_count()))
    assert [entry[1] for entry in log if entry[0] == "MODULE-START"] == [SECTION, "after", "Results"]
    first, second = (block["galaxy_cl", "bin_2_2"] / block["galaxy_cl_before", "bin_2_2"] for block in blocks)
    assert_allclose(first[0], 1, atol=0.01)
    assert 0.7 < first[-1] < 0.95
    lensing = blocks[1]["galaxy_shear_cl", "bin_2_4"] / blocks[0]["galaxy_shear_cl", "bin_2_4"]
    assert abs(lensing[-1] - 1) > 0.02
    assert_allclose(lensing, second / first, atol=0.01)


def test_a_chain_samples_unit_normals_and_keeps_the_derived_R(write, tmp_path):
    sampler = f"[runtime]\nsampler = apriori\n[apriori]\nnsample = 200\n[pipeline]\nshortcut = {SECTION}\n"
    status, log = run(write(f"consistency camb {SECTION}", QUICK_CAMB + sampler, FIXED))
    assert status == 0, log
    chain = read_chain(tmp_path / "chain.txt")
    assert chain[f"{SECTION}--ksz_u_1"].std() == pytest.approx(1, abs=0.25)
    R = chain[f"{SECTION}--ksz_r_k1"]
    assert 0.85 < R.mean() < 0.97
    assert 0.01 < R.std() < 0.05


def test_a_nested_sampler_gives_the_weighted_prior(write, tmp_path):
    """A further module measures R(1 h/Mpc) = 0.90 +- 0.02."""
    (tmp_path / "measured.py").write_text(
        "def setup(options): return 0\n"
        "def execute(block, _):\n"
        f"    block['likelihoods', 'measured_like'] = -((block['{SECTION}', 'ksz_R_k1'] - 0.9) ** 2) / 8e-4\n"
        "    return 0\n"
    )
    ini = (
        f"{QUICK_CAMB}[measured]\nfile = {tmp_path}/measured.py\n[pipeline]\nshortcut = {SECTION}\n"
        "likelihoods = measured\n[nautilus]\nn_live = 400\nn_eff = 1000\nn_networks = 1\nseed = 0\n"
        "[apriori]\nnsample = 2000\n[runtime]\nsampler = "
    )
    chains = []
    for sampler in ("apriori", "nautilus"):
        status, log = run(write(f"consistency camb {SECTION} measured", ini + sampler, FIXED))
        assert status == 0, log
        chains.append(read_chain(tmp_path / "chain.txt"))
    prior, nested = (chain[f"{SECTION}--ksz_r_k1"] for chain in chains)
    expected = np.average(prior, weights=np.exp(-((prior - 0.9) ** 2) / 8e-4))
    assert prior.mean() - expected > 0.015
    assert np.average(nested, weights=np.exp(chains[1]["log_weight"])) == pytest.approx(expected, abs=0.003)


def test_a_cosmology_outside_the_range_is_a_rejected_point(write):
    ini = QUICK_CAMB + "[test]\nfatal_errors = F\n"
    _, log = run(write(f"consistency camb {SECTION}", ini, "[cosmological_parameters]\nS_8 = 1.25"))
    assert "Point rejected: S8 is 1.25" in log
    assert "Traceback" not in log


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ini": "[camb]\nhalofit_version = mead2020_feedback"}, "counted twice"),
        ({"values": "[halo_model_parameters]\nA = 2.0 3.13 3.13"}, "counted twice"),
        ({"values": "[halo_model_parameters]\nlogT_AGN = 7.8"}, "counted twice"),
        ({"priors": ""}, "ksz_u_1 has a flat prior"),
        ({"modules": f"consistency camb fast_pt IA {SECTION}"}, "The module IA uses the non-linear spectrum"),
    ],
)
def test_a_fault_stops_the_run_with_one_message(write, options, message):
    options = {"modules": f"consistency camb {SECTION}"} | options
    status, log = run(write(**options | {"ini": QUICK_CAMB + options.get("ini", "")}))
    assert (status, log.count(message)) == (1, 1), log
    assert "Traceback" not in log
    assert "Running sampler" not in log
