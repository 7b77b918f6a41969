"""A synthetic sky whose spectra are known in closed form, painted without any spherical transform.

Halos are Poisson points. Each holds two galaxies at its centre, and gas particles scattered about it by
a Gaussian, which stands for the profile and the beam together.
"""

from dataclasses import dataclass

import healpy as hp
import numpy as np
import pytest
import yaml
from pixell import enmap

from cobaya_ksz.maps import estimators, measure
from cobaya_ksz.maps.template import Catalogue

C_KM_S, SIGMA_V_KM_S, PARTICLES = 299792.458, 300.0, 8


def gaussian_map(cl, nside, rng):
    size = hp.Alm.getsize(len(cl) - 1)
    alm = (rng.standard_normal(size) + 1j * rng.standard_normal(size)) / np.sqrt(2)
    return hp.alm2map(hp.almxfl(alm, np.sqrt(cl)), nside)


@dataclass(frozen=True)
class Sky:
    nside: int
    halos: int
    optical_depth_sr: float
    gas_rad: float
    beam_rad: float
    cl_cmb: np.ndarray  # of b
    noise_per_pixel: float
    velocity_ell: float = 0  # the scale over which halos move together, if they do

    def cl_bb(self, ell):
        return (
            self.optical_depth_sr
            * (SIGMA_V_KM_S / C_KM_S) ** 2
            * np.exp(-ell * (ell + 1) * self.gas_rad**2 / 2)
        )

    def beam(self, ell):
        return np.exp(-ell * (ell + 1.0) * self.beam_rad**2 / 2)

    @property
    def cl_gg(self):
        return 4 * np.pi / self.halos  # twice the galaxies' shot noise

    def mask(self, rng, holes=300):
        """A cap with sharp edges, a strip of half weight, and holes."""
        z = hp.pix2vec(self.nside, np.arange(12 * self.nside**2))[2]
        mask = np.where(z > 0.1, np.where(z > 0.3, 1, 0.5), 0).astype(np.float32)
        for centre in rng.standard_normal((holes, 3)):
            mask[hp.query_disc(self.nside, centre, 2.5 * hp.nside2resol(self.nside))] = 0
        return mask

    def coherent_velocities(self, theta, phi, scale_ell, rng):
        field = gaussian_map(np.exp(-((np.arange(4 * scale_ell) / scale_ell) ** 2)), self.nside // 4, rng)
        return hp.get_interp_val(field, theta, phi) * SIGMA_V_KM_S / field.std()

    def draw(self, rng, geometry=None):
        """The full-sky catalogue, and the map of b with the CMB and noise that varies fivefold.

        The map is in HEALPix, or on a pixell `geometry` that spans all longitudes.
        """
        centres = rng.standard_normal((self.halos, 3))
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
        if self.velocity_ell:
            velocity = self.coherent_velocities(*hp.vec2ang(centres), self.velocity_ell, rng)
        else:
            velocity = SIGMA_V_KM_S * rng.standard_normal(self.halos)
        b_map = gaussian_map(self.cl_cmb * self.beam(np.arange(len(self.cl_cmb))) ** 2, self.nside, rng)
        area = np.broadcast_to(hp.nside2pixarea(self.nside), b_map.shape)
        if geometry:
            b_map = hp.get_interp_val(b_map, *np.degrees(enmap.posmap(*geometry)[::-1]), lonlat=True).ravel()
            area = np.ravel(enmap.pixsizemap(*geometry))
        weight = self.optical_depth_sr * velocity / C_KM_S / PARTICLES
        for _ in range(PARTICLES):
            gas = centres + np.hypot(self.gas_rad, self.beam_rad) * rng.standard_normal(centres.shape)
            pixels, inside = self.pixels(gas, geometry)
            np.add.at(b_map, pixels, weight[inside] / area[pixels])
        depth = np.linspace(0.5, 2.7, len(b_map), dtype=np.float32)
        b_map += self.noise_per_pixel * depth * rng.standard_normal(len(b_map), dtype=np.float32)
        theta, phi = hp.vec2ang(np.repeat(centres, 2, axis=0))
        catalogue = Catalogue(theta, phi, np.repeat(velocity, 2), np.ones(2 * self.halos))
        b_map = b_map.astype(np.float32)
        return catalogue, enmap.ndmap(b_map.reshape(geometry[0]), geometry[1]) if geometry else b_map

    def pixels(self, vectors, geometry):
        """The pixels of those vectors that lie on the map, and which those are."""
        if not geometry:
            return hp.vec2pix(self.nside, *vectors.T), slice(None)
        theta, phi = hp.vec2ang(vectors)
        row, column = np.rint(enmap.sky2pix(*geometry, [np.pi / 2 - theta, phi])).astype(int)
        inside = (row >= 0) & (row < geometry[0][0])
        return np.ravel_multi_index((row[inside], column[inside]), geometry[0], mode="wrap"), inside

    def settings(self, **changes):
        """For files named g.npz, cmb.fits and mask.fits."""
        files = {"catalogue": "g.npz", "map": "cmb.fits", "mask": "mask.fits"}
        fwhm_arcmin = 2.35482 * np.degrees(self.beam_rad) * 60
        fixed = {"temperature_unit": "b", "velocity_factor": 1, "ell_range": [60, 180], "bands": 8}
        return files | fixed | {"beam_fwhm_arcmin": float(fwhm_arcmin)} | changes

    @staticmethod
    def columns(catalogue, rng):
        return {
            "ra_deg": np.degrees(catalogue.phi_rad),
            "dec_deg": 90 - np.degrees(catalogue.theta_rad),
            "z": np.repeat(rng.uniform(0.5, 0.7, len(catalogue.weights) // 2), 2),
            "v_r_km_s": catalogue.v_r_km_s,
        }

    def expected(self, measurement):
        return measurement.binning.windows @ self.cl_bb(measurement.binning.ell)


@pytest.fixture
def small(monkeypatch):
    """Stop the galaxies' spectrum at a low multipole."""
    monkeypatch.setattr(estimators, "GALAXY_ELL_MAX", 700)
    monkeypatch.setattr(measure, "_MARGIN", 60)


@pytest.fixture
def measured(tmp_path):
    """Measure with these settings, whose paths are relative to `tmp_path`."""

    def run(settings):
        (tmp_path / "settings.yaml").write_text(yaml.safe_dump(settings))
        return measure.measure(tmp_path / "settings.yaml", tmp_path / "m.yaml", report=lambda line: None)

    return run


@pytest.fixture(scope="session")
def sky_class():
    return Sky


@pytest.fixture(scope="session")
def sky():
    """Small, but with a CMB whose power falls by 1e6, so that the mask's edges matter."""
    ell = np.arange(192.0)
    return Sky(64, 8000, 1.5e-6, 0.004, 0.0035, 1e-10 / (1 + (ell / 8) ** 2) ** 2.5, 2e-6)
