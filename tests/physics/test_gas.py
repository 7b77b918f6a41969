import numpy as np
import pytest

from cobaya_ksz.physics.cosmology import compute_cosmology
from cobaya_ksz.physics.fourier import K_H_PER_MPC
from cobaya_ksz.physics.gas import halo_cross_spectra, mixed_fractions
from cobaya_ksz.physics.halos import halos_at
from cobaya_ksz.physics.settings import RANGES, HaloSettings
from cobaya_ksz.physics.spectra import matter_cross_spectra, shell_spectra

# P(ionised gas x CDM) / P(CDM) in FLAMINGO at z = 0.5 and k = 1, 3, 5 h/Mpc, from the SimulationStacker notes.
MEASURED = {"L1_m9": [0.831, 0.500, 0.301], "fgas-8sigma": [0.700, 0.303, 0.177]}


def gas_over_matter(run, settings):
    halos = halos_at(compute_cosmology(), 0.5)
    gas = halo_cross_spectra(halos, mixed_fractions({run: 1.0}, 0.5), settings)
    matter, ionised = matter_cross_spectra(halos, gas, settings)
    return np.interp([1, 3, 5], K_H_PER_MPC, ionised / matter)


@pytest.mark.parametrize("run", MEASURED)
def test_gas_follows_flamingo_to_ten_per_cent(run):
    assert gas_over_matter(run, HaloSettings()) == pytest.approx(MEASURED[run], rel=0.1)


@pytest.mark.parametrize("run", MEASURED)
def test_training_variations_bracket_flamingo(run):
    rng = np.random.default_rng(0)
    draws = [gas_over_matter(run, HaloSettings.draw(rng)) for _ in range(200)]
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    assert np.all((low < MEASURED[run]) & (high > MEASURED[run]))


def test_default_settings_are_the_middles_of_their_ranges():
    assert vars(HaloSettings()) == pytest.approx({name: np.mean(ends) for name, ends in RANGES.items()})


def test_another_halo_model_has_the_same_conventions(shared):
    low, high, cl_bb, sigma = np.loadtxt(shared / "mock/fiducial_bb.txt").T
    ell_gg, cl_gg = np.loadtxt(shared / "mock/fiducial_gg.txt").T
    hod = np.array([[12.8, 14.0, 10**-0.6, 0.9, 0.8, 0.95]])
    bb, gg = shell_spectra(
        compute_cosmology(), 0.6, hod, ell_bb=(low + high) / 2, ell_gg=ell_gg, squeezed=True
    )
    assert gg[0] == pytest.approx(cl_gg, rel=0.04)
    assert np.average(bb[0] / cl_bb, weights=(cl_bb / sigma) ** 2) == pytest.approx(1, abs=0.1)
