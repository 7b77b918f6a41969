"""Galaxy and kSZ spectra of the halo model, for a standard shell."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.physics import flamingo
from cobaya_ksz.physics.cosmology import Cosmology
from cobaya_ksz.physics.fourier import K_H_PER_MPC, LN_STEP
from cobaya_ksz.physics.gas import HaloCrossSpectra, halo_cross_spectra, mixed_fractions
from cobaya_ksz.physics.halos import MASS_MSUN_H, Halos, halos_at, nfw_transform
from cobaya_ksz.physics.hod import occupation
from cobaya_ksz.physics.settings import HaloSettings

MISCENTRING_OVER_R200M = 0.1  # rms offset along one axis, for the centrals that have one
_LN_K = np.log(K_H_PER_MPC)


@dataclass(frozen=True, eq=False)
class Population:
    """Galaxy samples in the halos of one redshift. Shapes (sample,) and (sample, node)."""

    halos: Halos
    number_density: Array  # per (Mpc/h)^3
    centrals: Array  # share of the galaxies
    satellites: Array
    central_satellite_pairs: Array  # over number_density^2
    satellite_pairs: Array

    @property
    def bias(self) -> Array:
        return (self.centrals + self.satellites) @ self.halos.bias

    @property
    def log_mean_halo_mass(self) -> Array:
        return np.log10((self.centrals + self.satellites) @ self.halos.mass_Msun_h)


def populate(halos: Halos, centrals: Array, satellites: Array) -> Population:
    """From mean occupations of shape (sample, `MASS_MSUN_H`). Satellites do not need a central."""
    density = (centrals + satellites) @ halos.number_density
    centrals, satellites = centrals / density[:, None], satellites / density[:, None]
    terms = (centrals, satellites, centrals * satellites, satellites**2)
    return Population(halos, density, *(halos.on_nodes(term) for term in terms))


def populate_hods(halos: Halos, hods: Array) -> Population:
    return populate(halos, *occupation(hods, MASS_MSUN_H))


def _nfw(halos: Halos, factor: float) -> Array:
    return nfw_transform(np.outer(halos.radius_Mpc_h, K_H_PER_MPC), factor * halos.concentration[:, None])


def galaxy_profiles(halos: Halos, settings: HaloSettings) -> tuple[Array, Array]:
    """Transforms of where centrals and satellites sit in their halos. Shape (node, k)."""
    offset = np.outer(MISCENTRING_OVER_R200M * halos.radius_Mpc_h, K_H_PER_MPC)
    central = 1 + settings.miscentred * np.expm1(-(offset**2) / 2)
    return central, _nfw(halos, settings.concentration * settings.satellite_concentration)


def _at_multipoles(power: Array, halos: Halos, ell: Array) -> Array:
    """A spectrum in (Mpc/h)^3 on `K_H_PER_MPC`, in Mpc^3 at Limber's k = (ell + 1/2) / chi."""
    cosmology = halos.cosmology
    ln_k = np.log((ell + 0.5) / (cosmology.distance_Mpc(halos.z) * cosmology.h))
    position = np.clip((ln_k - _LN_K[0]) / LN_STEP, 0, len(_LN_K) - 1.001)
    left, step = position.astype(int), position % 1
    ln_power = np.log(power)
    return np.exp(ln_power[:, left] * (1 - step) + ln_power[:, left + 1] * step) / cosmology.h**3


def galaxy_spectrum(
    galaxies: Population, profiles: tuple[Array, Array], settings: HaloSettings, ell: Array
) -> Array:
    """C_gg with shot noise, of shape (sample, ell)."""
    halos, (central, satellite) = galaxies.halos, profiles
    one_halo = 2 * galaxies.central_satellite_pairs @ (central * satellite)
    one_halo += settings.satellite_pairs * galaxies.satellite_pairs @ satellite**2
    bias = (galaxies.centrals * halos.bias) @ central + (galaxies.satellites * halos.bias) @ satellite
    two_halo = (settings.bias * bias) ** 2 * halos.cosmology.linear_power(K_H_PER_MPC, halos.z)
    # Pairs within one halo add no power on the largest scales, where the join would inflate them.
    one_halo = np.maximum(one_halo, 0) / (1 + (0.05 / K_H_PER_MPC) ** 4) / settings.abundance
    a = settings.galaxy_join
    power = (one_halo**a + two_halo**a) ** (1 / a) + 1 / (
        settings.abundance * galaxies.number_density[:, None]
    )
    return _at_multipoles(power, halos, ell) / halos.cosmology.shell_volume_Mpc3(halos.z)


def galaxy_electron_power(
    galaxies: Population, profiles: tuple[Array, Array], gas: HaloCrossSpectra
) -> Array:
    """P_ge on `K_H_PER_MPC`: Eq. 10, with each halo's surroundings in its gas profile."""
    return galaxies.centrals @ (profiles[0] * gas.gas) + galaxies.satellites @ (profiles[1] * gas.gas)


@lru_cache(maxsize=8)
def _momentum_kernel(cosmology: Cosmology) -> tuple[Array, Array]:
    """The convolution of P_ge with the velocities, as a matrix; and today's density-velocity term."""
    mu, mu_weight = np.polynomial.legendre.leggauss(40)
    q = np.geomspace(3e-4, 30, 220)[:, None]
    weight = (1 - mu**2) * mu_weight * q * cosmology.linear_power(q)
    weight /= weight.sum()
    kernel, cross = np.zeros((2, len(_LN_K), len(_LN_K)))
    for row, k in enumerate(K_H_PER_MPC):
        p = np.sqrt(k**2 + q**2 - 2 * k * q * mu)
        position = np.clip((np.log(p) - _LN_K[0]) / LN_STEP, 0, len(_LN_K) - 1.001)
        for node, part in (
            (position.astype(int), 1 - position % 1),
            (position.astype(int) + 1, position % 1),
        ):
            # k^1.5 P is flat enough for linear interpolation.
            share = weight * part * (K_H_PER_MPC[node] / np.maximum(p, K_H_PER_MPC[0])) ** 1.5
            kernel[row] += np.bincount(node.ravel(), share.ravel(), len(_LN_K))
            cross[row] += np.bincount(node.ravel(), (share * (q / p) ** 2).ravel(), len(_LN_K))
    return kernel, cross @ cosmology.linear_power(K_H_PER_MPC)


def beyond_squeezed_limit(power: Array, linear_bias: Array, halos: Halos) -> Array:
    """What takes the place of P_ge when the velocity's wavelength is not long against 1/k."""
    kernel, cross = _momentum_kernel(halos.cosmology)
    return power @ kernel.T - np.outer(linear_bias, cross) * halos.cosmology.growth(halos.z) ** 2


def ksz_spectrum(
    galaxies: Population,
    profiles: tuple[Array, Array],
    gas: HaloCrossSpectra,
    ell: Array,
    *,
    squeezed: bool = False,
) -> Array:
    """C_bb with true velocities, of shape (sample, ell)."""
    halos = galaxies.halos
    power = galaxy_electron_power(galaxies, profiles, gas)
    if not squeezed:
        power = beyond_squeezed_limit(power, galaxies.bias * gas.gas_bias, halos)
    # A flat gas core rings about zero at k of tens, where nothing is observed.
    floor = 1e-4 * halos.cosmology.linear_power(K_H_PER_MPC, halos.z)
    return _at_multipoles(np.maximum(power, floor), halos, ell) * halos.cosmology.ksz_prefactor_per_Mpc3(
        halos.z
    )


def matter_cross_spectra(halos: Halos, gas: HaloCrossSpectra, settings: HaloSettings) -> tuple[Array, Array]:
    """Matter crossed with matter, and with ionised gas over its own mean. On `K_H_PER_MPC`."""
    mass = halos.on_nodes(MASS_MSUN_H / halos.mean_density)
    diffuse = (1 - mass @ halos.bias) / halos.bias[0]  # clusters as the lightest halos do
    profile = _nfw(halos, settings.concentration)
    matter, ionised = (mass @ (profile * power) + diffuse * power[0] for power in (gas.matter, gas.gas))
    return matter, ionised / gas.ionised_share


def shell_spectra(
    cosmology: Cosmology,
    z: float,
    hods: Array,
    *,
    ell_bb: Array,
    ell_gg: Array,
    run: str = flamingo.FIDUCIAL_RUN,
    settings: HaloSettings = HaloSettings(),  # noqa: B008
    squeezed: bool = False,
    log_min_halo_mass_Msun_h: float = 0.0,
) -> tuple[Array, Array]:
    """C_bb and C_gg of HODs of shape (sample, 6), with the gas of one run."""
    halos = halos_at(cosmology, z)
    occupied = np.log10(MASS_MSUN_H) >= log_min_halo_mass_Msun_h
    galaxies = populate(halos, *(mean * occupied for mean in occupation(hods, MASS_MSUN_H)))
    profiles = galaxy_profiles(halos, settings)
    gas = halo_cross_spectra(halos, mixed_fractions({run: 1.0}, z), settings)
    cl_bb = ksz_spectrum(galaxies, profiles, gas, ell_bb, squeezed=squeezed)
    return cl_bb, galaxy_spectrum(galaxies, profiles, settings, ell_gg)
