import numpy as np
import pyccl as ccl
import pytest

from cobaya_ksz.physics import halos as ours
from cobaya_ksz.physics.cosmology import CosmologyParameters, compute_cosmology
from cobaya_ksz.physics.settings import HaloSettings
from cobaya_ksz.physics.spectra import shell_spectra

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
    used = (halos.mass_Msun_h > 1e11) & (halos.mass_Msun_h < 1e15)
    mass = halos.mass_Msun_h[used] / H
    per_dex = halos.number_density[:: ours.NODE_STRIDE][used] / 0.005 * H**3
    assert per_dex == pytest.approx(ccl.halos.MassFuncTinker08(mass_def=M200M)(peer, mass, A), rel=0.02)
    assert halos.bias[used] == pytest.approx(
        ccl.halos.HaloBiasTinker10(mass_def=M200M)(peer, mass, A), rel=0.01
    )
    concentration = ccl.halos.ConcentrationBhattacharya13(mass_def=M200M)(peer, mass, A)
    assert halos.concentration[used] == pytest.approx(concentration, rel=0.01)


def test_nfw_transform(cosmology, peer):
    halos, k = ours.halos_at(cosmology, Z), np.geomspace(0.1, 20, 9)
    profile = ccl.halos.HaloProfileNFW(
        mass_def=M200M, concentration=ccl.halos.ConcentrationConstant(6, mass_def=M200M)
    )
    mass = halos.mass_Msun_h[16] / H
    expected = profile.fourier(peer, k * H, mass, A) / mass
    assert ours.nfw_transform(k * halos.radius_Mpc_h[16], 6.0) == pytest.approx(expected, rel=2e-3)


def test_galaxy_spectrum(cosmology, peer):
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
    plain = HaloSettings(concentration=1, satellite_concentration=1, galaxy_join=1, miscentred=0)
    hod = np.array([[12.8, 13.9, 0.05, 1.0, 1.5, 1.0]])
    _, cl_gg = shell_spectra(cosmology, Z, hod, ell_bb=ell, ell_gg=ell, settings=plain)
    assert cl_gg[0] == pytest.approx(power / (chi**2 * depth), rel=0.02)
