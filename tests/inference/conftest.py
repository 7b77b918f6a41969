from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cobaya_ksz import load_measurement
from cobaya_ksz.measurement import Apertures, Galaxies, Gaussian, HODPrior, Measurement
from cobaya_ksz.measurement.io.stack import gaussian_beam
from cobaya_ksz.physics.aperture import stack_matrix
from cobaya_ksz.physics.cosmology import compute_cosmology
from cobaya_ksz.physics.hod import HOD_NAMES
from cobaya_ksz.physics.spectra import shell_spectra


@pytest.fixture(scope="session")
def bandpowers(example):
    return load_measurement(example)


@pytest.fixture(scope="session")
def real_bins(shared):
    return [shared / f"desi_dr2_act_dr6/z{index}.yaml" for index in (1, 2, 3, 4)]


@pytest.fixture(scope="session")
def make_stack():
    """A noise-free stack straight from the halo model, on every multipole: no cubic and no regressed wings."""

    def make(z=0.7, run="fgas-4sigma", error=0.15, **changes):
        hod, errors = np.array([12.8, 14.0, 0.25, 1.1, 0.6, 0.9]), [0.04, 0.08, 0.05, 0.1, 0.3, 0.05]
        ell, theta, cosmology = np.arange(50.0, 20000), np.linspace(1, 6, 9), compute_cosmology()
        cl = shell_spectra(cosmology, z, hod[None], ell_bb=ell, ell_gg=ell[:2], run=run)[0][0]
        beam = gaussian_beam(ell, 1.6)
        data = stack_matrix(theta, ell, beam, cosmology.sigma_v_km_s(z)) @ cl
        covariance = np.outer(data, data) * error**2 * 0.7 ** np.abs(np.subtract.outer(range(9), range(9)))
        prior = HODPrior({name: Gaussian(*pair) for name, *pair in zip(HOD_NAMES, hod, errors, strict=True)})
        galaxies = Galaxies(np.array([z - 0.025, z + 0.025]), None, prior)
        stack = Measurement(
            Path(f"z{z}.yaml"), Apertures(theta, ell, beam), data, covariance, Gaussian(1, 0.1), galaxies
        )
        return replace(stack, **changes)

    return make


@pytest.fixture(scope="session")
def flamingo_R():
    """R of a run at 1 and 5 h/Mpc, linear between the rows of the published table."""
    from cobaya_ksz.physics.flamingo import measured_response

    def R(run, z):
        redshifts, k, response = measured_response()
        return np.array([np.interp(z, redshifts, response[run][:, np.abs(k - at).argmin()]) for at in (1, 5)])

    return R
