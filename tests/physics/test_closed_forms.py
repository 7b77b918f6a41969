import camb
import numpy as np
import pytest
from scipy.integrate import quad

from cobaya_ksz.physics import flamingo
from cobaya_ksz.physics.aperture import stack_matrix
from cobaya_ksz.physics.constants import ARCMIN_RAD, C_KM_S, T_CMB_MUK
from cobaya_ksz.physics.cosmology import CosmologyParameters, compute_cosmology
from cobaya_ksz.physics.fourier import K_H_PER_MPC, R_MPC_H, to_wavenumbers
from cobaya_ksz.physics.halos import halos_at
from cobaya_ksz.physics.hod import occupation
from cobaya_ksz.physics.spectra import beyond_squeezed_limit


def test_occupation_at_the_cut_and_far_above_it():
    centrals, satellites = occupation(np.array([13, 14, 0.2, 0.5, 2, 0.8]), np.array([1e13, 4.2e14]))
    assert centrals == pytest.approx([0.4, 0.8])
    assert satellites == pytest.approx([0, 2 * 0.8])


def test_transform_of_an_exponential():
    used = K_H_PER_MPC < 30
    expected = 8 * np.pi * 0.2**3 / (1 + (0.2 * K_H_PER_MPC) ** 2) ** 2
    assert to_wavenumbers(np.exp(-R_MPC_H / 0.2))[used] == pytest.approx(expected[used], rel=2e-3)


def test_stack_of_a_gaussian_cloud():
    theta, width = np.array([1.0, 2.5, 6.0]), 1.5
    ell = np.arange(1.0, 20000)
    cl = np.exp(-((ell * width * ARCMIN_RAD) ** 2) / 2)
    inside = lambda radius: 1 - np.exp(-(radius**2) / (2 * width**2))  # noqa: E731
    disc_minus_ring = (2 * inside(theta) - inside(np.sqrt(2) * theta)) / ARCMIN_RAD**2
    stack = stack_matrix(theta, ell, np.ones_like(ell), 300.0) @ cl
    assert stack == pytest.approx(T_CMB_MUK * C_KM_S / 300 * disc_minus_ring, rel=1e-4)


def test_thomson_rate_is_cambs_opacity():
    background = camb.get_background(camb.set_params(**CosmologyParameters().camb_arguments(), tau=0.054))
    opacity = background.get_background_redshift_evolution([0.6], ["opacity"])["opacity"][0]
    assert compute_cosmology().thomson_rate_per_Mpc(0.6) == pytest.approx(opacity, rel=3e-3)


def test_velocity_variance_is_that_of_cambs_velocity_field():
    settings = camb.set_params(
        **CosmologyParameters().camb_arguments(), WantCls=False, redshifts=[0.6], kmax=5
    )
    results = camb.get_results(settings)
    k, _, power = results.get_linear_matter_power_spectrum("v_newtonian_cdm", "v_newtonian_cdm", False, False)
    sigma_v = results.hubble_parameter(0.6) / 1.6 * np.sqrt(np.trapezoid(power[0], k) / 6) / np.pi
    assert compute_cosmology().sigma_v_km_s(0.6) == pytest.approx(sigma_v, rel=0.01)


@pytest.mark.parametrize("name", ["L1_m9", "LS8", "PlanckNu0p48Fix"])
def test_sigma8_of_the_runs(name):
    published = {"L1_m9": 0.807, "LS8": 0.760, "PlanckNu0p48Fix": 0.709}[name]
    cosmology = compute_cosmology(flamingo.runs()[name].cosmology)
    assert cosmology.sigma(8.0) * cosmology.Omega_cb / cosmology.Omega_m == pytest.approx(
        published, abs=0.002
    )


@pytest.mark.parametrize("index", [90, 110])
def test_momentum_convolution_by_direct_integration(index):
    cosmology, k = compute_cosmology(), K_H_PER_MPC[index]
    linear = lambda q: cosmology.linear_power(q, 0.6)  # noqa: E731
    cross = lambda p: 2 * linear(p) + 300 / (1 + p**2)  # noqa: E731
    q = np.geomspace(1e-4, 50, 4000)

    def over_q(mu):
        p = np.sqrt(k**2 + q**2 - 2 * k * q * mu)
        return (1 - mu**2) / 2 * np.trapezoid(linear(q) * (cross(p) - 2 * linear(p) * (q / p) ** 2), q)

    expected = quad(over_q, -1, 1, epsrel=1e-4)[0] / (2 / 3 * np.trapezoid(linear(q), q))
    found = beyond_squeezed_limit(cross(K_H_PER_MPC)[None], np.array([2.0]), halos_at(cosmology, 0.6))
    assert found[0, index] == pytest.approx(expected, rel=5e-3)
