import json

import pytest

from cobaya_ksz.cli import main
from cobaya_ksz.validation.gas_model import camels, self_tests


def validate(tmp_path, *words):
    assert main(["validate", "-o", str(tmp_path / "v"), *words]) == 0
    return json.loads((tmp_path / "v.json").read_text())


def test_the_parts_that_need_no_outside_data(tmp_path, monkeypatch):
    monkeypatch.setattr(self_tests, "BOX", {name: ends[:1] for name, ends in self_tests.BOX.items()})
    report = validate(tmp_path, "--mocks", "3")
    assert report["coverage"]["mocks"] == 3
    assert report["exactness"]["fit"]["R"] == pytest.approx(
        report["exactness"]["importance_sampling"]["R"], abs=0.03
    )
    assert len(report["cosmology"]["corners"]) == 1
    assert report["camels"] == {"skipped": "it needs --camels"}
    assert (tmp_path / "v_coverage.png").exists()


def test_camels_stacks_return_their_suppression(tmp_path, shared):
    found = validate(tmp_path, "--only", "camels", "--mocks", "12", "--camels", str(shared / "camels"))[
        "camels"
    ]["R"]
    assert found["mocks"] == 12
    assert min(found["inside_95"]) > 0.8


def test_a_part_of_the_networks_names_the_model_that_has_it(tmp_path, capsys):
    assert main(["validate", "-o", str(tmp_path / "v"), "--only", "fig2"]) == 2
    assert "--model paper" in capsys.readouterr().err


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_runs_without_a_truth_are_left_out(tmp_path, separator):
    header = ["h", "Omega_m", "Omega_b", "A_s", "n_s", "logM_cut"]
    header += ["T_1.833", "T_2.667", "T_3.500", "T_4.750", "T_6.000", "s_k1", "S_k5"]
    rows = [["CAMELS, as a spreadsheet saves it"], header, [], [*"12345678912", "", ""], [*"2345678912345"]]
    (tmp_path / "runs.csv").write_text("\n".join(map(separator.join, rows)))
    (run,) = camels.read_runs(tmp_path)
    assert (run["h"], run["S_k1"], run["S_k5"]) == (2, 4, 5)
