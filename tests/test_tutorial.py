import re
import runpy

import pyccl
import pytest

from cobaya_ksz import InputError, fit
from cobaya_ksz.ccl import KSZBaryons

COSMOLOGY = {"Omega_c": 0.261, "Omega_b": 0.049, "h": 0.67, "A_s": 2.0e-9, "n_s": 0.965}


def test_tutorial_runs_and_all_its_ways_give_one_R(root, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (root / "docs/tutorial.md").read_text(), re.DOTALL)
    (tmp_path / "tutorial.py").write_text("\n".join(blocks))
    names = runpy.run_path(str(tmp_path / "tutorial.py"))
    assert names["R"][1, 20] == pytest.approx(0.978, abs=names["sigma"][1, 20])
    R = names["posterior"].R(names["k_h_per_Mpc"], names["z"])[0]
    assert names["with_baryons"] / names["gravity_only"] == pytest.approx(R)
    plain = pyccl.Cosmology(**COSMOLOGY).nonlin_matter_power(names["k_per_Mpc"], 1 / 1.5)
    assert names["power"] / plain == pytest.approx(R[1], abs=2e-4)


def test_pyccl_may_not_count_feedback_twice(example):
    cosmology = pyccl.Cosmology(
        **COSMOLOGY, extra_parameters={"camb": {"halofit_version": "mead2020_feedback"}}
    )
    with pytest.raises(InputError, match="twice"):
        KSZBaryons(fit(example)).include_baryonic_effects(cosmology, None)
