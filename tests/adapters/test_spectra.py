"""What likelihoods get, against a second run that has the Boltzmann code alone."""

import numpy as np
import pytest
from cobaya import get_model
from cobaya.theories.cosmo import BoltzmannBase, PowerSpectrumInterpolator
from numpy.testing import assert_allclose, assert_array_equal

from cobaya_ksz.adapters.cobaya_spectra import SuppressibleInterpolator

THEORY = "cobaya_ksz.KSZSuppression"
MATTER = ("delta_tot", "delta_tot")
VELOCITY = ("delta_tot", "v_newtonian_cdm")
PAIRS = {
    "camb": [MATTER, ("delta_nonu", "delta_nonu"), ("Weyl", "Weyl"), ("delta_tot", "Weyl")],
    "classy": [MATTER, ("delta_nonu", "delta_nonu"), ("Weyl", "Weyl")],
}


def both_names(**request):
    return {"Pk_grid": request, "Pk_interpolator": dict(request)}


def evaluated(info, centre):
    model = get_model(info)
    assert np.isfinite(model.logposterior(centre(model)).logpost)
    return model


def assert_suppressed(ours, plain, pair=MATTER):
    k, z, power = ours.provider.get_Pk_grid(pair)
    plain_k, plain_z, plain_power = plain.provider.get_Pk_grid(pair)
    assert_array_equal(k, plain_k)
    assert_array_equal(z, plain_z)
    R = ours.theory[THEORY].get_baryon_suppression(k, z)
    assert R.min() < 0.99
    assert_allclose(power, R * plain_power, rtol=1e-9)


@pytest.fixture(scope="module", params=list(PAIRS))
def runs(request, make_info, centre):
    """The code's name, and runs with and without us. No redshift is zero, where we need the spectrum."""
    code = request.param
    pairs = PAIRS[code] + [VELOCITY] * (code == "camb")
    asks = both_names(z=np.linspace(0.2, 2, 10), k_max=8, nonlinear=[True, False], vars_pairs=pairs)
    return code, *(evaluated(make_info(code, asks=asks, ksz=ksz), centre) for ksz in (True, False))


def test_nonlinear_grids_get_R(runs):
    code, ours, plain = runs
    for pair in PAIRS[code]:
        assert_suppressed(ours, plain, pair)


@pytest.mark.parametrize("limits", [{}, {"extrap_kmax": 2000}, {"extrap_kmin": 1e-7, "extrap_kmax": 50}])
def test_nonlinear_interpolators_get_R(runs, limits):
    code, ours, plain = runs
    R = ours.theory[THEORY].get_baryon_suppression
    for pair in PAIRS[code]:
        got, original = (model.provider.get_Pk_interpolator(pair, **limits) for model in (ours, plain))
        for name in ("k", "z", "kmin", "kmax", "input_kmax", "islog", "logsign"):
            assert_array_equal(getattr(got, name), getattr(original, name))
        k, z = np.unique([got.kmin, *got.k, got.kmax]), got.z
        assert_allclose(got.P(z, k), R(k, z) * original.P(z, k), rtol=1e-9)
        k, z = np.geomspace(got.kmin, got.kmax, 300), np.linspace(got.zmin, got.zmax, 37)
        error = abs(got.P(z, k) / (R(k, z) * original.P(z, k)) - 1)
        assert error[:, k < 10].max() < 2e-5
        assert error.max() < 1e-2  # R has a kink where it starts to hold its last value


def test_linear_spectra_are_untouched(runs):
    code, ours, plain = runs
    for pair in PAIRS[code]:
        grids = (model.provider.get_Pk_grid(pair, nonlinear=False) for model in (ours, plain))
        for got, original in zip(*grids, strict=True):
            assert_allclose(got, original, rtol=1e-12)
        got, original = (
            model.provider.get_Pk_interpolator(pair, False, None, 100) for model in (ours, plain)
        )
        assert got.P(0.7, 60.0) == pytest.approx(original.P(0.7, 60.0), rel=1e-12)


@pytest.mark.parametrize("runs", ["camb"], indirect=True)
def test_the_cross_spectrum_is_negative_and_velocities_pass_through(runs):
    _, ours, plain = runs
    assert ours.provider.get_Pk_interpolator(("Weyl", "delta_tot")).logsign == -1
    assert_allclose(
        ours.provider.get_Pk_grid(VELOCITY)[2], plain.provider.get_Pk_grid(VELOCITY)[2], rtol=1e-12
    )


def test_a_spectrum_that_crosses_zero_is_multiplied():
    z, k = np.linspace(0, 1, 5), np.geomspace(0.01, 10, 30)
    power = np.outer(1 + z, np.log(k))
    table = SuppressibleInterpolator(PowerSpectrumInterpolator(z, k, power))
    product = table.times(lambda k, z: 1 / np.add.outer(1 + z, k))
    assert_allclose(product.P(z, k), power / np.add.outer(1 + z, k), atol=1e-12)


@pytest.mark.parametrize("code", list(PAIRS))
@pytest.mark.parametrize("later", [False, True], ids=["at the start", "added later"])
def test_a_short_grid_stays_short(code, later, make_info, centre):
    """Below 1/Mpc, a higher k_max changes CAMB's non-linear spectrum by percents."""
    asks = {"Pk_grid": {"z": [0.5, 1.0], "k_max": 0.9}}
    ours = evaluated(make_info(code, asks=None if later else asks), centre)
    if later:
        ours.add_requirements(asks)
        ours.logposterior(centre(ours))
    assert_suppressed(ours, evaluated(make_info(code, asks=asks, ksz=False), centre))


@pytest.mark.parametrize("code", list(PAIRS))
@pytest.mark.parametrize(
    ("asks", "read"),
    [
        (
            {"sigma_R": {"z": [0.5], "R": [4.0, 8.0], "k_max": 1.5}},
            lambda provider: provider.get_sigma_R()[2],
        ),
        ({"fsigma8": {"z": [0.5]}}, lambda provider: provider.get_fsigma8(0.5)),
        ({"unlensed_Cl": {"tt": 100}}, lambda provider: provider.get_unlensed_Cl()["tt"]),
    ],
    ids=["sigma_R", "fsigma8", "Cl"],
)
def test_other_products_are_those_of_a_run_without_us(code, asks, read, make_info, centre):
    extra_args = {"lens_potential_accuracy": 0} if code == "camb" else {"non_linear": "none"}
    ours, plain = (
        evaluated(make_info(code, asks=asks, ksz=ksz, extra_args=extra_args), centre) for ksz in (True, False)
    )
    assert_allclose(read(ours.provider), read(plain.provider), rtol=1e-12)


def test_a_cmb_emulator_may_stand_beside_camb(make_info, centre):
    class Emulator(BoltzmannBase):
        params = {"amplitude": None}
        extra_args: dict = {}

        def get_allow_agnostic(self):
            return False

        def get_Cl(self, ell_factor=False, units="FIRASmuK2"):
            return {"tt": [1.0]}

    def model(ksz):
        asks = {"Cl": {"tt": 2}, "Pk_grid": {"z": [0.5], "k_max": 2}}
        info = make_info("camb", asks=asks, ksz=ksz, params={"amplitude": 1})
        info["theory"]["camb"]["provides"] = ["Pk_grid"]
        info["theory"]["emulator"] = {"external": Emulator, "provides": ["Cl"]}
        return evaluated(info, centre)

    assert_suppressed(model(ksz=True), model(ksz=False))


@pytest.mark.parametrize("order", [1, -1])
def test_any_order_with_sigma8_as_input(order, make_info, centre):
    options = {"asks": {"Pk_grid": {"z": [0.5], "k_max": 2}}, "params": {"As": None, "sigma8": 0.75}}
    info = make_info("camb", **options)
    for block in ("theory", "likelihood"):
        info[block] = dict(list(info[block].items())[::order])
    assert_suppressed(evaluated(info, centre), evaluated(make_info("camb", ksz=False, **options), centre))


def test_baryon_suppression_needs_no_boltzmann_code(make_info, centre):
    model = get_model(make_info(asks={"baryon_suppression": None}))
    derived = model.logposterior(centre(model), as_dict=True)["derived"]
    z, fiducial_h = model.theory[THEORY].analysis.z, 0.681
    R = model.provider.get_baryon_suppression([1e-5, fiducial_h, 5 * fiducial_h, 100, 5000], [z, 3, 10])
    assert R.shape == (3, 5)
    assert_allclose(R[0, :3], [1, derived["ksz_R_k1"], derived["ksz_R_k5"]], atol=1e-6)
    assert_allclose(R[:, 3], R[:, 4])
    assert_allclose(R[1], R[2])
