"""Cobaya's own DES Y1 shear likelihood, unmodified."""

import re

import numpy as np
import pytest
from cobaya import get_model, run
from cobaya.yaml import yaml_load_file

from cobaya_ksz import KSZSuppression

THEORY = "cobaya_ksz.KSZSuppression"
NUISANCE = {f"DES_DzS{i}": shift for i, shift in enumerate([0.002, -0.015, 0.007, -0.018], start=1)}
NUISANCE |= {f"DES_m{i}": 0.012 for i in range(1, 5)} | {"DES_AIA": 1, "DES_alphaIA": 1}


def toy(k, z):
    return 1 - 0.2 * (k / 2) ** 2 / (1 + (k / 2) ** 2) / (1 + z[:, None])


def test_reference_chi2_with_and_without_a_toy_suppression(make_info, shared, centre, monkeypatch):
    info = make_info("camb", extra_args={"halofit_version": "mead2020"}, params=NUISANCE | {"tau": 0.0544})
    info["likelihood"]["des_y1.shear"] = None
    model = get_model(info, packages_path=str(shared / "cobaya_packages"))
    point = centre(model)
    for R, reference in [(toy, 234.3847), (lambda k, z: np.ones((len(z), len(k))), 234.4460)]:
        monkeypatch.setattr(KSZSuppression, "get_baryon_suppression", staticmethod(R))
        point[next(iter(point))] += 0.01  # a new step, in CAMB's cached cosmology
        chi2 = -2 * model.loglikes(point, as_dict=True)[0]["des_y1.shear"]
        assert chi2 == pytest.approx(reference, abs=1e-3)


@pytest.mark.parametrize("name", ["ksz_des_y1_shear", "paper_des_y1_shear"])
def test_the_shipped_inputs_sample_real_data_and_report_reads_them(name, root, shared, command, tmp_path):
    info = yaml_load_file(str(root / "yaml" / f"{name}.yaml"))
    bins = [2] if info["theory"][THEORY].get("model") == "paper" else [1, 2, 3, 4]
    info["theory"][THEORY]["measurement"] = [str(shared / "desi_dr2_act_dr6" / f"z{i}.yaml") for i in bins]
    info["params"] |= NUISANCE | {"omch2": 0.115, "logA": {"value": 3.0, "drop": True}}
    info["sampler"]["mcmc"] |= {"max_samples": 150, "seed": 1, "measure_speeds": False}
    info["timing"] = True
    _, sampler = run(info, packages_path=str(shared / "cobaya_packages"), output=str(tmp_path / "c"))
    chain = sampler.samples().data
    assert chain["chi2__des_y1.shear"].between(220, 260).all()
    assert chain["chi2__des_y1.shear"].nunique() == chain["ksz_R_k1"].nunique() > 10
    assert sampler.model.theory["camb"].timer.n == 2  # Cobaya empties its caches after the first point
    printed = command("cobaya-ksz", "report", "c", cwd=tmp_path)
    assert re.search(r"ksz_R_k1 +0\.[89]", printed)
    assert (tmp_path / "c_report_triangle.png").stat().st_size > 10_000
