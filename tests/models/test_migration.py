"""Files of format 1 open, and give what they gave. `tests/data/format_1/README.md` says where they come from."""

import numpy as np
import pytest

from cobaya_ksz import InputError, fit, load_model
from cobaya_ksz.models.model_file import save_model
from cobaya_ksz.training.recipe import Recipe


@pytest.fixture(scope="module")
def stored(root):
    return root / "tests/data/format_1"


def assert_as_before(posterior, R, sigma):
    (found,), (error,) = posterior.R([1, 5])
    assert np.all(np.abs(found - R) < 0.3 * np.array(sigma))
    assert error == pytest.approx(sigma, rel=0.12)


@pytest.mark.parametrize(
    ("model", "mock", "R", "sigma"),
    [
        ("default", "bandpowers", [0.9769, 0.8630], [0.0088, 0.0193]),
        ("default", "deep", [0.9433, 0.8150], [0.0120, 0.0152]),
        ("paper", "bandpowers", [0.9803, 0.8683], [0.0042, 0.0077]),
    ],
)
def test_mocks_give_what_they_gave(stored, model, mock, R, sigma):
    assert_as_before(fit(stored / f"{mock}.yaml", stored / f"{model}.npz"), R, sigma)


@pytest.mark.parametrize(
    ("name", "R", "sigma"),
    [
        ("z1", [0.9480, 0.8152], [0.0154, 0.0192]),
        ("z2", [0.9512, 0.8245], [0.0157, 0.0202]),
        ("z3", [0.9495, 0.8252], [0.0145, 0.0185]),
        ("z4", [0.9629, 0.8501], [0.0170, 0.0258]),
    ],
)
def test_real_stacks_give_what_they_gave(stored, shared, name, R, sigma):
    assert_as_before(fit(shared / f"desi_dr2_act_dr6/{name}.yaml", stored / "default.npz"), R, sigma)


@pytest.mark.parametrize(
    ("name", "method", "prior"), [("default", "network", "gaussian"), ("paper", "paper", "box")]
)
def test_a_migrated_model_is_an_ordinary_one(stored, tmp_path, name, method, prior):
    model = load_model(stored / f"{name}.npz")
    recipe = Recipe.from_mapping(model.record["recipe"])
    assert (recipe.method, recipe.prior) == (method, prior)
    save_model(model, tmp_path / "new.npz")
    before, after = (
        fit(stored / "bandpowers.yaml", each, samples=500) for each in (model, tmp_path / "new.npz")
    )
    assert after.R([1, 5], [0, 2])[0] == pytest.approx(before.R([1, 5], [0, 2])[0], abs=1e-9)


def test_a_missing_entry_is_named(stored, tmp_path):
    with np.load(stored / "default.npz") as contents:
        np.savez(tmp_path / "bad.npz", **{key: contents[key] for key in contents if key != "prior.shared"})
    with pytest.raises(InputError, match="lacks 'prior.shared'"):
        load_model(tmp_path / "bad.npz")
