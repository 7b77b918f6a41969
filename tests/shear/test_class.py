"""CosmicShear with CLASS in place of CAMB."""

import shutil

import numpy as np
import pytest
from cobaya import get_model, run
from cobaya.yaml import yaml_load_file

SHEAR, THEORY = "cobaya_ksz.CosmicShear", "cobaya_ksz.KSZSuppression"
CAMB_LINES, CLASS_LINE = "camb:\n    extra_args: !defaults [parts/camb]", "classy: !defaults [parts/classy]"
COSMOLOGY = {"S8": 0.78, "omch2": 0.12, "ombh2": 0.0224, "H0": 68, "ns": 0.965, "sigma8": 0.807}


@pytest.fixture
def load(root, tmp_path, monkeypatch):
    """A shipped input, with CLASS swapped in as the manual says."""
    shutil.copytree(root / "yaml", tmp_path / "yaml")
    monkeypatch.chdir(root)
    assert CLASS_LINE in (root / "docs" / "shear.md").read_text(encoding="utf-8")

    def info(name, code):
        path, text = tmp_path / "yaml" / "swapped.yaml", (root / "yaml" / f"{name}.yaml").read_text()
        path.write_text(text.replace(CAMB_LINES, CLASS_LINE) if code == "classy" else text)
        loaded = yaml_load_file(str(path))
        assert code in loaded["theory"]
        return loaded | {"output": None}

    return info


def chi2(info):
    model = get_model(info)
    point = dict(zip(model.prior.params, model.prior.reference(random_state=0), strict=True))
    point |= {name: value for name, value in COSMOLOGY.items() if name in point}
    return -2 * model.loglikes(point, return_derived=False)


def test_the_demo_has_the_same_chi2_with_either_code(load):
    """The point comes from a sampled fit, so it varies. Over 30 points, the precise kSZ mock differs by up to 0.5."""
    ksz, shear = chi2(load("demo_full", "classy")) - chi2(load("demo_full", "camb"))
    assert abs(ksz) < 1 and abs(shear) < 0.05


@pytest.mark.parametrize("with_ksz", [False, True])
def test_des_and_kids_have_the_same_chi2_with_either_code(with_ksz, load, shared, monkeypatch):
    monkeypatch.chdir(shared / "shear")
    kids, found = load("kids_1000_ksz", "camb")["likelihood"][SHEAR], []
    for code in ("camb", "classy"):
        info = load("des_y3_full", code)
        info["likelihood"]["kids"] = kids | {"class": SHEAR, "prefix": "kids"}
        info["theory"][THEORY]["measurement"] = sorted(map(str, shared.glob("desi_dr2_act_dr6/z?.yaml")))
        if not with_ksz:
            del info["theory"][THEORY], info["likelihood"]["cobaya_ksz.KSZLikelihood"]
        found.append(chi2(info))
    print(f"chi2 with CAMB {found[0].round(2)}, and with CLASS {found[1].round(2)}")
    np.testing.assert_allclose(*found, atol=1)


def test_the_demo_runs_a_chain_with_class(load):
    info = load("demo", "classy")
    info["theory"]["classy"]["extra_args"] |= {"N_ncdm": 0, "N_ur": 3.044}  # which is much faster
    del info["params"]["mnu"]
    info["params"]["sigma8"]["proposal"] = 1e-3
    info["sampler"] = {"mcmc": {"max_samples": 3, "measure_speeds": False, "oversample_power": 0, "seed": 0}}
    sample = run(info)[1].products()["sample"]
    assert len(sample) == 3 and np.isfinite(sample["minuslogpost"]).all()
    assert (abs(sample["ksz_R_k1"] - 0.9) < 0.15).all()


def plain_info(path, code, extra_args, **params):
    names = ("omega_b", "omega_cdm") if code == "classy" else ("ombh2", "omch2")
    params |= {"H0": 68, "ns": 0.965, "shear_A_IA": 0, "shear_eta_IA": 0} | dict(
        zip(names, (0.0224, 0.115), strict=True)
    )
    return {
        "theory": {code: {"extra_args": extra_args}},
        "likelihood": {SHEAR: {"data": str(path)}},
        "params": params | ({"mnu": 0} if code == "camb" else {}),
    }


@pytest.mark.parametrize(
    ("in_class", "in_camb", "As"), [({}, "mead2020", 2.1e-9), ({"non_linear": "halofit"}, "takahashi", 1e-9)]
)
def test_class_needs_no_option_for_galaxies_beyond_its_non_linear_redshifts(
    in_class, in_camb, As, two_point, tmp_path
):
    contents = two_point()
    contents["nz_source"].data["Z_MID"] *= 3  # up to z = 6, and bin 2 peaks at 2.5
    contents.writeto(path := tmp_path / "2pt.fits")
    values = []
    for code, extra_args in (("classy", in_class), ("camb", {"halofit_version": in_camb})):
        model = get_model(plain_info(path, code, extra_args, As=As))
        model.add_requirements({"sigma8_z": {"z": [0]}})  # which makes Cobaya set CLASS up again
        assert np.isfinite(model.logposterior({}).logpost)
        values.append(model.likelihood[SHEAR].current_state["values"])
    np.testing.assert_allclose(*values, rtol=5e-3)


def test_a_point_that_class_rejects_is_logged(toy_survey, caplog):
    model = get_model(plain_info(toy_survey, "classy", {}, As=2e-9, tau=5))
    assert model.logposterior({}).logpost == -np.inf
    assert "Point rejected by CLASS" in caplog.text
