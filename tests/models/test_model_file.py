import subprocess
import sys

import numpy as np
import pytest
from cobaya_ksz.models.suppression import keep_positive

from cobaya_ksz import InputError, load_model
from cobaya_ksz.models.model_file import save_model
from cobaya_ksz.physics.flamingo import measured_response


@pytest.fixture
def shipped(root):
    return root / "cobaya_ksz/data/models/default.npz"


@pytest.mark.parametrize("name", ["default", "paper"])
def test_shipped_models_open_whole_and_say_where_they_come_from(name, root, tmp_path):
    model = load_model(name)
    assert "not on lightcones" in model.description
    assert model.record["provenance"]["R_borrowed_from"]["LS8"] == "L1_m9"
    save_model(model, tmp_path / "copy.npz")
    with (
        np.load(root / f"cobaya_ksz/data/models/{name}.npz") as before,
        np.load(tmp_path / "copy.npz") as after,
    ):
        assert sorted(before) == sorted(after)
        assert all(np.array_equal(before[key], after[key]) for key in before)


def test_paper_has_the_papers_network():
    model = load_model("paper")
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
    with pytest.raises(InputError, match="Give default, paper or the path"):
        load_model("defualt")


def test_components_hold_every_measured_run():
    basis, (z, k, response) = load_model().basis, measured_response()
    used = np.ix_(z <= 1.5, k <= 10.1)
    design = np.array([component[used].ravel() for component in basis.components]).T
    for R in response.values():
        coefficients = np.linalg.lstsq(design, (R - basis.mean)[used].ravel())[0]
        assert basis.R(coefficients, k, z)[used] == pytest.approx(R[used], abs=0.002)


def test_R_beyond_the_tables():
    basis, coefficients = load_model().basis, np.array([2.0, 0.1, 0, 0, 0, 0])
    R = basis.R(coefficients, [0, 1e-4, basis.k_h_per_Mpc[-1], 5000], [3, 1100])
    assert R[:, :2] == pytest.approx(1, abs=1e-7)
    assert R[:, 2:] == pytest.approx(R[0, 2], abs=1e-12)
    with pytest.raises(InputError, match="not negative"):
        basis.R(coefficients, [np.nan], [0])


def test_R_stays_positive_and_rising():
    R = keep_positive(np.linspace(-1, 1, 201))
    assert R[0] > 0.1
    assert np.all(np.diff(R) > 0)
    assert R[150:] == pytest.approx(np.linspace(0.5, 1, 51))


def test_a_fit_needs_no_training_library_and_no_sampler(example):
    code = "import sys, cobaya_ksz; cobaya_ksz.fit(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, example], capture_output=True, text=True, check=True)
    assert "scipy" in loaded.stdout.split()
    assert not {"tensorflow", "sklearn", "cobaya", "camb", "healpy", "cobaya_ksz.training"} & set(
        loaded.stdout.split()
    )


@pytest.mark.parametrize("name", ["default", "paper"])
def test_network_is_a_plain_perceptron(name):
    network = load_model(name).network
    hidden = x = np.random.default_rng(0).standard_normal((1500, 9))
    for weight, bias in zip(network.weights[:-1], network.biases[:-1], strict=True):
        hidden = np.maximum(hidden @ weight + bias, 0) if name == "paper" else np.tanh(hidden @ weight + bias)
    expected = hidden @ network.weights[-1] + network.biases[-1] + x @ network.linear
    assert network(x) == pytest.approx(expected, abs=1e-9)
    assert network.bulk(x) == pytest.approx(expected, abs=1e-3)
