"""Ionised gas around halos, from the baryon fractions measured in FLAMINGO.

The fractions are of everything inside an aperture, neighbours included. So they are applied to the whole
halo-matter correlation, and the result is the whole halo-gas correlation: one- and two-halo terms at once.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import expit

from cobaya_ksz.arrays import Array
from cobaya_ksz.physics import flamingo
from cobaya_ksz.physics.cosmology import Cosmology
from cobaya_ksz.physics.fourier import K_H_PER_MPC, LN_STEP, R_MPC_H, spherical_transform, to_wavenumbers
from cobaya_ksz.physics.halos import MASS_MSUN_H, Halos, nfw_mass
from cobaya_ksz.physics.settings import HaloSettings

NEUTRAL_SHARE = 0.027  # of all baryons; taken to trace matter
LOG10_M500C_MSUN = np.linspace(10.75, 15.25, 46)
_LN_R = np.log(R_MPC_H)
_2500C, _500C, _200M, _5X500C = (flamingo.APERTURES.index(a) for a in ("2500c", "500c", "200m", "5x500c"))


@dataclass(frozen=True, eq=False)
class Fractions:
    """Baryons and stars over the cosmic baryon fraction. Shape (`LOG10_M500C_MSUN`, aperture)."""

    baryons: Array
    stars: Array


@cache
def _run_tables(name: str) -> Array:
    """Shape (z, baryons or stars, mass, aperture). Beyond its highest bin a table keeps that bin's value."""
    c = flamingo.runs()[name].cosmology
    cosmic = c.Omega_b / (c.Omega_m - c.mnu_eV / 93.14 / c.h**2)
    tables = []
    for table in flamingo.baryon_fractions()[name]:
        curve = PchipInterpolator(table.log10_M500c_Msun, [table.baryons, table.stars], axis=1)
        tables.append(curve(np.minimum(LOG10_M500C_MSUN, table.log10_M500c_Msun[-1])))
    return np.array(tables) / cosmic


def mixed_fractions(weights: Mapping[str, float], z: float) -> Fractions:
    """A weighted sum of runs, linear in z between the tables at 0, 0.5 and 1, and beyond the last."""
    tables = np.sum([weight * _run_tables(name) for name, weight in weights.items()], axis=0)
    index = min(int(z / 0.5), 1)
    step = z / 0.5 - index
    return Fractions(*((1 - step) * tables[index] + step * tables[index + 1]))


@lru_cache(maxsize=8)
def _linear_correlation(cosmology: Cosmology) -> Array:
    k = np.geomspace(1e-5, 1e5, 4096)
    power = cosmology.linear_power(k) * np.exp(-k / 200)
    return np.interp(_LN_R, -np.log(k[::-1]), spherical_transform(power, k)) / (2 * np.pi) ** 3


def _surroundings(halos: Halos) -> Array:
    return 1 + np.outer(
        halos.bias, _linear_correlation(halos.cosmology) * halos.cosmology.growth(halos.z) ** 2
    )


def matter_profile(halos: Halos, settings: HaloSettings) -> Array:
    """Gravity-only density over the mean, of shape (node, `R_MPC_H`): NFW joined to linear surroundings."""
    c = (halos.concentration * settings.concentration)[:, None]
    x = R_MPC_H / halos.radius_Mpc_h[:, None]
    nfw = 200 / 3 * c**2 / (nfw_mass(c) * x * (1 + c * x) ** 2) / (1 + (x / 3) ** 4)
    return (nfw ** (1 / settings.join) + _surroundings(halos) ** (1 / settings.join)) ** settings.join


def _enclosed(profile: Array) -> Array:
    per_ln_r = 4 * np.pi * R_MPC_H**3 * profile
    return (np.cumsum(per_ln_r, axis=-1) - per_ln_r / 2) * LN_STEP


def _row_interp(x: Array, xp: Array, fp: Array) -> Array:
    return np.array([np.interp(*row) for row in zip(x, xp, fp, strict=True)])


def _read_apertures(halos: Halos, enclosed: Array, fractions: Fractions) -> tuple[Array, Array, Array]:
    """ln radius, gas and stars of each aperture, as shares of a full load of baryons. Shape (node, aperture).

    The tables use the mass of the halo after feedback, which is lighter than its gravity-only twin by the
    baryons it has lost. That changes the table's row, the aperture's radius and the fraction's denominator.
    """
    cosmology, z = halos.cosmology, halos.z
    cosmic = cosmology.Omega_b / cosmology.Omega_cb
    critical = (cosmology.hubble(z) / (100 * cosmology.h)) ** 2 / (cosmology.Omega_cb * (1 + z) ** 3)
    thresholds = np.array([2500, 1000, 500, 200, 200 / critical, 100, 50, 500]) * critical
    ln_thinning = -np.log(enclosed / (4 * np.pi / 3 * R_MPC_H**3))[:, 20:]
    ln_grid = np.broadcast_to(_LN_R[20:], ln_thinning.shape)
    kept = np.ones((len(enclosed), len(thresholds)))
    for _ in range(3):
        ln_radius = _row_interp(-np.log(thresholds / kept), ln_thinning, ln_grid)
        mass_Msun = 4 * np.pi / 3 * thresholds[_500C] * np.exp(3 * ln_radius[:, _500C]) * halos.mean_density
        log_mass = np.log10(mass_Msun / cosmology.h)
        baryons, stars = (
            np.transpose([np.interp(log_mass, LOG10_M500C_MSUN, column) for column in table.T])
            for table in (fractions.baryons, fractions.stars)
        )
        kept = (1 - cosmic) / (1 - cosmic * baryons)
    ln_radius[:, _5X500C] = ln_radius[:, _500C] + np.log(5)
    return ln_radius, (baryons - stars) * kept, stars * kept


def _softplus(x: Array, width: float) -> Array:
    return width * np.logaddexp(0, x / width)


def _gas_share(ln_radius: Array, share: Array, enclosed: Array, far: float, settings: HaloSettings) -> Array:
    """Ionised gas inside each of `R_MPC_H`, as a share of a full load of baryons."""
    inner, outer = ln_radius[:, [_2500C]], ln_radius[:, [_5X500C]]
    # A cubic in ln r follows the eight apertures, and goes on as a power law past both ends.
    powers = ((ln_radius - inner) / (outer - inner))[..., None] ** np.arange(4)
    normal = powers.transpose(0, 2, 1)
    c0, c1, c2, c3 = np.linalg.solve(normal @ powers, normal @ np.log(share)[..., None]).transpose(1, 0, 2)
    t = (_LN_R - inner) / (outer - inner)
    edge = np.clip(t, 0, 1)
    ln_share = (
        c0 + edge * (c1 + edge * (c2 + edge * c3)) + (t - edge) * (c1 + edge * (2 * c2 + 3 * c3 * edge))
    )
    # Inside R2500c nothing is measured: the enclosed gas turns over to r^(3 - core_slope).
    ln_gas = ln_share + np.log(enclosed)
    slope = np.gradient(ln_gas, LN_STEP, axis=1)
    turn = expit((inner - 0.35 - _LN_R) / 0.15) * (3 - settings.core_slope - slope) * LN_STEP
    ln_share -= np.cumsum(turn[:, ::-1], axis=1)[:, ::-1] - turn / 2
    # Beyond 5 R500c the gas still missing is found again, and the share settles to the large-scale one.
    beyond = np.expm1(_softplus(_LN_R - outer, 0.05))
    measured = np.exp(np.minimum(ln_share, np.log(1.5)))
    ln_grid = np.broadcast_to(_LN_R, enclosed.shape)
    missing = (far - _row_interp(outer, ln_grid, measured)) * _row_interp(outer, ln_grid, enclosed)
    outside = far - missing * np.exp(-((beyond / settings.outskirts) ** 2)) / enclosed
    blend = expit((_LN_R - outer) / 0.06)
    return np.where(blend > 1e-6, measured + blend * (outside - measured), measured)


@dataclass(frozen=True, eq=False)
class HaloCrossSpectra:
    """Halos crossed with matter, and with ionised gas over the mean baryon density. (node, k), (Mpc/h)^3."""

    matter: Array
    gas: Array
    gas_bias: float  # gas over matter on large scales
    ionised_share: float  # of all baryons
    stellar_mass_Msun: Array  # of the central galaxy, for which the stars inside R2500c stand


def halo_cross_spectra(halos: Halos, fractions: Fractions, settings: HaloSettings) -> HaloCrossSpectra:
    profile = matter_profile(halos, settings)
    enclosed = _enclosed(profile)
    ln_radius, gas, stars = _read_apertures(halos, enclosed, fractions)
    reach = np.clip((ln_radius[:, [_5X500C]] - ln_radius) / np.log(5), 0, 1)
    in_core = np.exp(2 * (ln_radius[:, [_2500C]] - ln_radius))
    share = np.maximum(gas - NEUTRAL_SHARE, 0.01) * settings.gas_fraction**reach * settings.core_gas**in_core
    locked = halos.on_nodes(MASS_MSUN_H / halos.mean_density) * stars[:, _200M]
    far = float(1 - NEUTRAL_SHARE - locked @ halos.bias)
    missing = (far - _gas_share(ln_radius, share, enclosed, far, settings)) * enclosed
    missing_density = np.gradient(missing, LN_STEP, axis=1) / (4 * np.pi * R_MPC_H**3)
    linear = np.outer(halos.bias, halos.cosmology.linear_power(K_H_PER_MPC, halos.z))
    matter = linear + to_wavenumbers(profile - _surroundings(halos))
    core = _row_interp(ln_radius[:, [_2500C]], np.broadcast_to(_LN_R, enclosed.shape), enclosed)[:, 0]
    baryons_Msun = halos.mean_density * halos.cosmology.Omega_b / halos.cosmology.Omega_cb / halos.cosmology.h
    return HaloCrossSpectra(
        matter=matter,
        gas=far * matter - to_wavenumbers(missing_density),
        gas_bias=far,
        ionised_share=float(1 - NEUTRAL_SHARE - locked.sum()),
        stellar_mass_Msun=stars[:, _2500C] * core * baryons_Msun,
    )
