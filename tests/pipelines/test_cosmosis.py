"""The CosmoSIS module on a stand-in for the datablock, and `cobaya-ksz cosmosis`."""

import shutil
from configparser import ConfigParser
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cobaya_ksz import InputError, load_posterior
from cobaya_ksz.cli import main
from cobaya_ksz.cosmosis import MODULE_FILE, SECTION
from cobaya_ksz.cosmosis.ksz_suppression import block_cosmology, cleanup, execute, setup
from cobaya_ksz.physics.cosmology import CosmologyParameters, compute_cosmology
from cobaya_ksz.stored.posterior import StoredPosterior
from cobaya_ksz.stored.posterior_file import BUNDLED_POSTERIORS

STORED = load_posterior("desi_act")
U = np.random.default_rng(0).normal(size=STORED.size)
FILES = {
    "camb": "boltzmann/camb/camb_interface.py",
    "class": "boltzmann/class/class_interface.py",
    "extrapolate": "boltzmann/extrapolate/extrapolate_power.py",
    "fast_pt": "structure/fast_pt/fast_pt_interface.py",
    "bacco": "structure/baccoemu/baccoemu_interface.py",
    "owls": "structure/owls/owls_interface.py",
    "scaling": "structure/baryon_power_scaling/baryonic_interface.py",
    "amod": "structure/amod/amod.py",
    "ksz": str(MODULE_FILE),
    "ksz_again": str(MODULE_FILE),
}


@pytest.fixture
def start(make_block):
    """Sets the module up in a pipeline with these modules and options."""

    def start(modules="camb fast_pt ksz", own=(), **options):
        sections = {name: {"file": FILES[name]} | options.get(name, {}) for name in modules.split()}
        own = {"posterior": "desi_act"} | dict(own)
        return setup(make_block(pipeline={"modules": modules}, module_options=own, **sections))

    return start


def scale_power(block, factor):
    block["matter_power_lin", "p_k"] = factor * block["matter_power_lin", "p_k"]
    return block


def test_it_multiplies_the_non_linear_spectra_and_no_other(start, camb_block):
    block = camb_block(U)
    z, k, linear = block.get_grid("matter_power_lin", "z", "k_h", "p_k")
    block.replace_grid("weyl_curvature_power_nl", "z", z[:2], "k_h", k[::2], "p_k", linear[:2, ::2])
    assert execute(block, start()) == 0
    R = STORED.R(U, k, z, compute_cosmology())
    assert R.min() < 0.95
    assert_allclose(block["matter_power_nl", "p_k"] / (2 * linear), R, atol=1e-4)
    assert_allclose(block["weyl_curvature_power_nl", "p_k"] / linear[:2, ::2], R[:2, ::2], atol=1e-4)
    assert block["matter_power_lin", "p_k"] is linear
    here = STORED.in_cosmology(compute_cosmology())
    derived = [block[SECTION, name] for name in ("ksz_R_k1", "ksz_R_k5", "ksz_range_margin")]
    assert_allclose(derived, [*here.R(U, [1, 5], STORED.z)[0], here.margin], atol=1e-3)


@pytest.mark.parametrize("z_max", [2.02, 6.0, 40.0])
def test_distances_are_continued_as_camb_has_them(camb_block, z_max):
    parameters = CosmologyParameters(mnu_eV=0.3, w=-0.8, w_a=-0.6, A_s=2.4e-9)
    ours, whole = block_cosmology(camb_block(U, parameters, z_max=z_max)), compute_cosmology(parameters)
    z = np.linspace(0.3, 3, 10)
    assert_allclose(ours.hubble_km_s_Mpc, whole.hubble_km_s_Mpc, rtol=3e-3)  # neutrinos are not radiation
    for name in ("distance_Mpc", "growth", "growth_rate"):
        assert_allclose(getattr(ours, name)(z), getattr(whole, name)(z), rtol=1e-3)


def test_the_cosmology_is_kept_until_it_changes(start, camb_block, monkeypatch):
    calls, original = [], StoredPosterior.in_cosmology
    monkeypatch.setattr(StoredPosterior, "in_cosmology", lambda *given: calls.append(1) or original(*given))
    module, blocks = start(), [camb_block(U), camb_block(-U), scale_power(camb_block(U), 0.8), camb_block(U)]
    assert [execute(block, module) for block in blocks] == [0] * 4
    R = [block[SECTION, "ksz_R_k5"] for block in blocks]
    assert (len(calls), len(set(R)), R[3]) == (3, 3, R[0])


def test_a_cosmology_outside_the_range_is_rejected_and_the_edge_is_named(start, camb_block, capsys):
    module, S8 = start(), compute_cosmology().sigma8 * (0.306 / 0.3) ** 0.5
    highest = STORED.range.limits["S8"][1]
    for _ in range(2):
        assert execute(scale_power(camb_block(U), (1.01 * highest / S8) ** 2), module) == 1
        assert "Point rejected: S8 is" in capsys.readouterr().err
    assert execute(camb_block(U), module) == cleanup(module) == 0
    assert "edge" not in capsys.readouterr().err
    assert execute(scale_power(camb_block(U), (0.998 * highest / S8) ** 2), module) == cleanup(module) == 0
    assert "at the edge" in capsys.readouterr().err


@pytest.mark.parametrize("u_1", [-1.5, -2.5])
def test_a_run_that_pulls_R_far_is_told(u_1, start, camb_block, capsys):
    module = start()
    assert execute(camb_block(np.r_[u_1, U[1:]]), module) == cleanup(module) == 0
    assert ("pull R 2.5 sigma" in capsys.readouterr().err) == (u_1 == -2.5)


@pytest.mark.parametrize(
    ("modules", "options", "message"),
    [
        ("camb ksz", {"camb": {"halofit_version": "mead2020_feedback"}}, "twice.*camb.*mead2020_feedback"),
        ("class ksz", {"class": {"class_hmcode_version": "2020_baryonic_feedback"}}, "twice.*hmcode_version"),
        ("class ksz", {"class": {"class_c_min": 2.3}}, "twice.*c_min"),
        ("camb owls ksz", {}, "twice.*owls"),
        ("camb ksz scaling", {}, "twice.*scaling"),
        ("camb ksz amod", {}, "twice.*amod"),
        ("camb bacco ksz", {"bacco": {"mode": "nonlinear+baryons"}}, "twice.*mode = nonlinear"),
        ("camb ksz ksz", {}, "twice.*List it once"),
        ("camb ksz ksz_again", {}, "twice.*List it once"),
        ("ksz camb", {}, "move ksz after camb"),
        ("camb ksz extrapolate", {}, "move ksz after extrapolate"),
        ("camb ksz bacco", {}, "move ksz after bacco"),
        ("camb ksz", {"own": {"posterior": "default"}}, "is a model"),
    ],
)
def test_refused_in_the_ini_file(start, modules, options, message):
    with pytest.raises(InputError, match=message):
        start(modules, **options)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        (("halo_model_parameters", "logT_AGN"), 7.8, "twice.*logt_agn"),
        (("halo_model_parameters", "A"), 2.2, "twice.*a = 2.2"),
        (("halo_model_parameters", "eta"), 0.7, "twice.*eta = 0.7"),
        ((SECTION, "ksz_R_k1"), 0.9, "twice.*already"),
        ((SECTION, "ksz_u_99"), 0.0, "has ksz_u_99"),
        ((SECTION, "ksz_u_2"), None, "lacks ksz_u_2"),
        (("matter_power_nl", "p_k"), None, "No module before this one gives matter_power_nl"),
        (("distances", "z"), np.linspace(0, 1, 150), "from z = 0 to 2 at least"),
        (("distances", "z"), np.linspace(0.1, 3, 150), "from z = 0 to 2 at least"),
        (("matter_power_lin", "k_h"), np.geomspace(1e-4, 1.2, 200), "kmax of 4"),
    ],
)
def test_refused_in_the_datablock(start, camb_block, key, value, message):
    block = camb_block(U)
    block[key] = value
    if value is None:
        del block.values[key]
    with pytest.raises(InputError, match=message):
        execute(block, start())


def test_gravity_only_settings_pass(start, camb_block):
    block = camb_block([0] * STORED.size)
    block["halo_model_parameters", "A"], block["halo_model_parameters", "eta"] = 3.13, 0.98 - 0.12 * 3.13
    options = {"camb": {"halofit_version": "mead2016"}, "bacco": {"mode": "nonlinear"}}
    assert execute(block, start("camb bacco extrapolate ksz fast_pt", **options)) == 0


@pytest.mark.parametrize(
    "use", [("READ-OK", "matter_power_nl", "p_k"), ("COPY", "matter_power_nl", "galaxy_power")]
)
def test_a_module_may_not_use_the_spectrum_before_R(start, camb_block, use):
    def after(*modules):
        block = camb_block(U)
        for name in modules:
            block.log_access("MODULE-START", name, "")
            block.log_access(*use)
            if name == "emulator":
                block["matter_power_nl", "p_k"] = block["matter_power_nl", "p_k"]
        return block

    assert execute(after("emulator", "fast_pt"), start()) == 0
    with pytest.raises(InputError, match="The module clustering uses the non-linear spectrum before R"):
        execute(after("fast_pt", "clustering"), start())
    assert execute(after("clustering"), start(own={"gravity_only": "clustering"})) == 0


def test_the_command_prints_a_section_values_and_priors(
    tmp_path, monkeypatch, capsys, make_block, camb_block
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(BUNDLED_POSTERIORS["desi_act"], "mine.npz")
    for given, printed in (("desi_act", "desi_act"), ("mine.npz", str(tmp_path / "mine.npz"))):
        assert main(["cosmosis", given]) == 0
        parts = []
        for text in capsys.readouterr().out.split("\n\n"):
            (parser := ConfigParser()).read_string(text)
            parts.append(dict(parser[SECTION]))
        options, values, priors = parts
        assert (Path(options["file"]).is_file(), options["posterior"]) == (True, printed)
        assert priors == dict.fromkeys(values, "gaussian 0.0 1.0")
        block = camb_block([float(each.split()[1]) for each in values.values()])
        assert execute(block, setup(make_block(module_options=options))) == 0
    shutil.copy("mine.npz", "50%.npz")
    for given, message in (("50%.npz", "cannot read a path"), ("missing.npz", "missing.npz")):
        assert main(["cosmosis", given]) == 2
        assert message in capsys.readouterr().err
