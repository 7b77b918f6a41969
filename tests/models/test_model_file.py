import subprocess
import sys

import numpy as np
import pytest

from cobaya_ksz import InputError, load_model
from cobaya_ksz.models.model_file import save_model


@pytest.fixture
def shipped(root):
    return root / "cobaya_ksz/data/models/paper.npz"


@pytest.mark.parametrize("name", ["default", "wide", "paper"])
def test_shipped_models_open_whole(name, root, tmp_path):
    model = load_model(name)
    save_model(model, tmp_path / "copy.npz")
    with (
        np.load(root / f"cobaya_ksz/data/models/{name}.npz") as before,
        np.load(tmp_path / "copy.npz") as after,
    ):
        assert sorted(before) == sorted(after)
        assert all(np.array_equal(before[key], after[key]) for key in before)


def test_paper_has_the_papers_network():
    model = load_model("paper")
    assert "not on lightcones" in model.description
    assert model.record["provenance"]["R_borrowed_from"]["LS8"] == "L1_m9"
    assert [weight.shape for weight in model.network.weights] == [(9, 1024), (1024, 1024), (1024, 6)]
    assert model.record["validation"]["test_set"]["samples"] == 0.05 * 30800


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_truncated_file(shipped, tmp_path, share):
    (tmp_path / "cut.npz").write_bytes(shipped.read_bytes()[: int(share * shipped.stat().st_size)])
    with pytest.raises(InputError, match=r"cut\.npz: truncated"):
        load_model(tmp_path / "cut.npz")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "newer than this release"),
        ({"basis.mean": None}, "lacks 'basis.mean'"),
        ({"basis.mean": np.array([np.nan])}, "basis.mean is not all numbers"),
        ({"basis.mean": np.array([{}], dtype=object)}, "damaged"),
    ],
)
def test_altered_file(shipped, tmp_path, change, message):
    with np.load(shipped) as contents:
        entries = {key: value for key, value in (dict(contents) | change).items() if value is not None}
    np.savez(tmp_path / "bad.npz", **entries)
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "bad.npz")


def test_missing_file():
    with pytest.raises(InputError, match="Give default, wide, paper, network or the path"):
        load_model("defualt")


def test_R_beyond_the_tables():
    runs = load_model("paper").simulations
    R = runs.grid.resample(runs.R[0], [0, 1e-4, runs.grid.k_h_per_Mpc[-1], 5000], [3, 1100])
    assert R[:, :2] == pytest.approx(1, abs=1e-7)
    assert R[:, 2:] == pytest.approx(runs.R[0, -1, -1], abs=1e-12)
    with pytest.raises(InputError, match="not negative"):
        runs.grid.resample(runs.R, [np.nan], [0])


@pytest.mark.parametrize("name", ["default", "paper", "network"])
def test_a_fit_needs_no_training_library_and_no_sampler(example, name):
    code = "import sys, cobaya_ksz; cobaya_ksz.fit(*sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code, example, name], capture_output=True, text=True, check=True
    )
    assert "scipy" in loaded.stdout.split()
    assert not {"tensorflow", "sklearn", "cobaya", "camb", "healpy", "cobaya_ksz.training"} & set(
        loaded.stdout.split()
    )


@pytest.mark.parametrize("name", ["default", "paper"])
def test_network_is_a_plain_perceptron(root, name):
    network = load_model(root / f"tests/data/format_1/{name}.npz").network
    hidden = x = np.random.default_rng(0).standard_normal((1500, 9))
    for weight, bias in zip(network.weights[:-1], network.biases[:-1], strict=True):
        hidden = np.maximum(hidden @ weight + bias, 0) if name == "paper" else np.tanh(hidden @ weight + bias)
    expected = hidden @ network.weights[-1] + network.biases[-1] + x @ network.linear
    assert network(x) == pytest.approx(expected, abs=1e-9)
    assert network.bulk(x[:1]) == pytest.approx(expected[:1], abs=1e-3)
    assert network.bulk(x) == pytest.approx(expected, abs=1e-3)
