import numpy as np
import pyccl as ccl
import pytest

from cobaya_ksz.models.gas.halo_model import galaxy_spectrum
from cobaya_ksz.physics import galaxies
from cobaya_ksz.physics import halos as ours
from cobaya_ksz.physics.cosmology import CosmologyParameters, compute_cosmology

H, Z = 0.681, 0.6
A = 1 / (1 + Z)
M200M = ccl.halos.MassDef200m


@pytest.fixture(scope="module")
def cosmology():
    return compute_cosmology(CosmologyParameters(mnu_eV=0.0, w=-0.9))


@pytest.fixture(scope="module")
def peer():
    return ccl.Cosmology(Omega_c=0.306 - 0.0486, Omega_b=0.0486, h=H, A_s=2.099e-9, n_s=0.967, w0=-0.9)


def test_background_and_growth(cosmology, peer):
    z = np.array([0.2, 0.6, 1.3])
    a = 1 / (1 + z)
    assert cosmology.distance_Mpc(z) == pytest.approx(peer.comoving_radial_distance(a), rel=1e-4)
    assert cosmology.growth(z) == pytest.approx(peer.growth_factor(a), rel=1e-3)
    assert cosmology.growth_rate(z) == pytest.approx(peer.growth_rate(a), rel=2e-3)
    assert cosmology.sigma(8.0) == pytest.approx(peer.sigma8(), rel=2e-3)


def test_abundance_bias_and_concentration(cosmology, peer):
    halos = ours.halos_at(cosmology, Z)
    used = (ours.NODE_MASS_MSUN_H > 1e11) & (ours.NODE_MASS_MSUN_H < 1e15)
    mass = ours.NODE_MASS_MSUN_H[used] / H
    per_dex = halos.number_density[0, ours.NODES][used] / ours.MASS_STEP_DEX * H**3
    assert per_dex == pytest.approx(ccl.halos.MassFuncTinker08(mass_def=M200M)(peer, mass, A), rel=0.02)
    assert halos.bias[0, used] == pytest.approx(
        ccl.halos.HaloBiasTinker10(mass_def=M200M)(peer, mass, A), rel=0.01
    )
    concentration = ccl.halos.ConcentrationBhattacharya13(mass_def=M200M)(peer, mass, A)
    assert halos.concentration[0, used] == pytest.approx(concentration, rel=0.01)


def test_nfw_transform(cosmology, peer):
    halos, k = ours.halos_at(cosmology, Z), np.geomspace(0.1, 20, 9)
    profile = ccl.halos.HaloProfileNFW(
        mass_def=M200M, concentration=ccl.halos.ConcentrationConstant(6, mass_def=M200M)
    )
    mass = ours.NODE_MASS_MSUN_H[9] / H
    expected = profile.fourier(peer, k * H, mass, A) / mass
    assert ours.nfw_transform(k * halos.radius_Mpc_h[9], 6.0) == pytest.approx(expected, rel=2e-3)


def test_galaxy_spectrum(cosmology, peer, monkeypatch):
    """With f_ic = 1 and a sharp cut, Eqs. 15 and 16 are the HOD of pyccl."""
    concentration = ccl.halos.ConcentrationBhattacharya13(mass_def=M200M)
    shift = -np.log10(H)
    profile = ccl.halos.HaloProfileHOD(
        mass_def=M200M,
        concentration=concentration,
        log10Mmin_0=12.8 + shift,
        siglnM_0=0.05 * np.sqrt(2) * np.log(10),
        log10M0_0=12.8 + np.log10(1.5) + shift,
        log10M1_0=13.9 + shift,
        alpha_0=1.0,
    )
    calculator = ccl.halos.HMCalculator(
        mass_function="Tinker08", halo_bias="Tinker10", mass_def=M200M, nM=1024
    )
    ell, chi = np.array([300.0, 1000, 3000, 6000]), peer.comoving_radial_distance(A)
    power = ccl.halos.halomod_power_spectrum(
        peer, calculator, (ell + 0.5) / chi, A, profile, prof_2pt=ccl.halos.Profile2ptHOD()
    )
    power += 1 / profile.get_normalization(peer, A, hmc=calculator)
    depth = np.diff(peer.comoving_radial_distance(1 / (1 + Z + np.array([-0.025, 0.025]))))
    monkeypatch.setattr(galaxies, "_JOIN", 1.0)  # pyccl adds the two terms, and centres every central
    monkeypatch.setattr(galaxies, "MISCENTRED_SHARE", 0.0)
    occupations = galaxies.grid_occupation(np.array([[12.8, 13.9, 0.05, 1.0, 1.5, 1.0]]))
    cl_gg = galaxy_spectrum(ours.halos_at(cosmology, Z), *occupations, ell)
    assert cl_gg[0, 0] == pytest.approx(power / (chi**2 * depth), rel=0.02)


def test_mass_inside_an_overdensity(cosmology, peer):
    concentration = ccl.halos.ConcentrationBhattacharya13(mass_def=M200M)
    translate = ccl.halos.mass_translator(
        mass_in=M200M, mass_out=ccl.halos.MassDef500c, concentration=concentration
    )
    found = ours.overdensity_mass_Msun_h(ours.halos_at(cosmology, Z), 500)[0, 4:16]
    assert found == pytest.approx(H * translate(peer, ours.NODE_MASS_MSUN_H[4:16] / H, A), rel=0.005)
