"""Abundance, bias and structure of halos, by M200m. Lengths are comoving."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import sici

from cobaya_ksz.arrays import Array
from cobaya_ksz.physics.constants import CRITICAL_DENSITY_H2_MSUN_MPC3
from cobaya_ksz.physics.cosmology import Cosmology

COLLAPSE_DENSITY = 1.686
# Occupations are integrated on the fine grid, which resolves the sharpest cut. Profiles vary slowly with
# mass, so they are computed on the nodes, and `TO_NODES` carries the fine grid's weights over to them.
MASS_MSUN_H = np.logspace(10.4, 15.8, 1081)
NODE_STRIDE = 36
TO_NODES = CubicSpline(np.log(MASS_MSUN_H[::NODE_STRIDE]), np.eye(31))(np.log(MASS_MSUN_H))


def tinker_multiplicity(sigma: Array, z: float) -> Array:
    """f(sigma) of Tinker et al. 2008, at 200 times the mean density."""
    alpha = 10 ** -((0.75 / np.log10(200 / 75)) ** 1.2)
    amplitude, a, b = 0.186 * (1 + z) ** -0.14, 1.47 * (1 + z) ** -0.06, 2.57 * (1 + z) ** -alpha
    return amplitude * ((sigma / b) ** -a + 1) * np.exp(-1.19 / sigma**2)


def tinker_bias(peak_height: Array) -> Array:
    """Linear bias of Tinker et al. 2010, at 200 times the mean density."""
    y = np.log10(200)
    cutoff = np.exp(-((4 / y) ** 4))
    a = 0.44 * y - 0.88
    low = (1 + 0.24 * y * cutoff) * peak_height**a / (peak_height**a + COLLAPSE_DENSITY**a)
    return 1 - low + 0.183 * peak_height**1.5 + (0.019 + 0.107 * y + 0.19 * cutoff) * peak_height**2.4


def bhattacharya_concentration(peak_height: Array, growth: float) -> Array:
    """c200m of Bhattacharya et al. 2013."""
    return 9.0 * growth**1.15 * peak_height**-0.29


def nfw_mass(x: Array) -> Array:
    """Mass inside x scale radii, up to a constant."""
    return np.log1p(x) - x / (1 + x)


def nfw_transform(k_radius: Array, concentration: Array) -> Array:
    """Fourier transform of an NFW profile of unit mass that ends at the halo's radius."""
    x = k_radius / concentration
    (si_inner, ci_inner), (si_outer, ci_outer) = sici(x), sici(x + k_radius)
    terms = np.sin(x) * (si_outer - si_inner) + np.cos(x) * (ci_outer - ci_inner)
    return (terms - np.sin(k_radius) / (x + k_radius)) / nfw_mass(concentration)


@dataclass(frozen=True, eq=False)
class Halos:
    """The halos of one cosmology and redshift."""

    cosmology: Cosmology
    z: float
    mean_density: float  # of cold matter, in (Msun/h) / (Mpc/h)^3
    number_density: Array  # per (Mpc/h)^3, in each step of MASS_MSUN_H
    mass_Msun_h: Array  # this and the rest: on the nodes
    radius_Mpc_h: Array
    bias: Array
    concentration: Array

    def on_nodes(self, per_halo: Array) -> Array:
        """Quadrature weights w such that `w @ f(nodes)` is the integral of n(M) per_halo(M) f(M)."""
        return (per_halo * self.number_density) @ TO_NODES


@lru_cache(maxsize=8)
def _variance(cosmology: Cosmology) -> CubicSpline:
    mass = np.logspace(10, 16.2, 48)
    radius = np.cbrt(3 * mass / (4 * np.pi * CRITICAL_DENSITY_H2_MSUN_MPC3 * cosmology.Omega_cb))
    return CubicSpline(np.log(mass), np.log(cosmology.sigma(radius)))


def halos_at(cosmology: Cosmology, z: float) -> Halos:
    density = CRITICAL_DENSITY_H2_MSUN_MPC3 * cosmology.Omega_cb
    ln_mass, ln_sigma, growth = np.log(MASS_MSUN_H), _variance(cosmology), float(cosmology.growth(z))
    sigma = np.exp(ln_sigma(ln_mass)) * growth
    per_ln_mass = tinker_multiplicity(sigma, z) * density / MASS_MSUN_H * -ln_sigma(ln_mass, 1)
    mass, peak_height = MASS_MSUN_H[::NODE_STRIDE], COLLAPSE_DENSITY / sigma[::NODE_STRIDE]
    return Halos(
        cosmology=cosmology,
        z=z,
        mean_density=density,
        number_density=per_ln_mass * (ln_mass[1] - ln_mass[0]),
        mass_Msun_h=mass,
        radius_Mpc_h=np.cbrt(3 * mass / (4 * np.pi * 200 * density)),
        bias=tinker_bias(peak_height),
        concentration=bhattacharya_concentration(peak_height, growth),
    )
