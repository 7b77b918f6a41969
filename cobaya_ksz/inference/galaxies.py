"""From a measurement's galaxies to the features of a standard shell."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement.types import Galaxies, GalaxySpectrum, HODPrior, Measurement
from cobaya_ksz.models.features import GG_RANGE, MODEL_ELL, fit_cubic, galaxy_features
from cobaya_ksz.models.model import DefaultModel, Model
from cobaya_ksz.physics.constants import C_KM_S, SHELL_DEPTH_Z
from cobaya_ksz.physics.cosmology import Cosmology
from cobaya_ksz.physics.halos import halos_at
from cobaya_ksz.physics.hod import HOD_NAMES
from cobaya_ksz.physics.settings import HaloSettings
from cobaya_ksz.physics.spectra import galaxy_profiles, galaxy_spectrum, populate_hods, shell_spectra

HOD_LIMITS = np.array([(11.0, 15.0), (11.5, 16.0), (0.005, 2.0), (0.0, 3.0), (0.0, 10.0), (0.005, 1.0)])
_HOD_DRAWS = 2048
_TYPICAL_HOD = np.array([[12.85, 14.0, 0.3, 1.0, 0.7, 0.9]])
_ELL_GG = np.geomspace(*GG_RANGE, 96)
_SHARE_OUTSIDE_Z = 0.05
_SHARE_OUTSIDE_HODS = 0.3
_MEAN_MASS_FLOOR_DEX = 0.01  # a fixed mean mass must still leave some draws


@dataclass(frozen=True, eq=False)
class GalaxySample:
    """`features` are (a_gg, z). An HOD comes as weighted draws, each with its own features."""

    features: Array
    depth_factor: Array  # on MODEL_ELL: C_bb averaged over the redshifts, over that at their mean
    draws: "HODDraws | None" = None

    @property
    def z(self) -> float:
        return float(self.features[-1])


@dataclass(frozen=True, eq=False)
class HODDraws:
    hods: Array
    features: Array
    weights: Array  # they sum to 1


def redshift_distribution(galaxies: Galaxies, cosmology: Cosmology) -> tuple[Array, Array]:
    """Redshifts at the middles of fine equal steps, and the share of the galaxies in each."""
    edges = np.linspace(galaxies.z[0], galaxies.z[-1], 2001)
    z = (edges[1:] + edges[:-1]) / 2
    dn_dz = (
        cosmology.shell_volume_Mpc3(z) if galaxies.dn_dz is None else np.interp(z, galaxies.z, galaxies.dn_dz)
    )
    return z, dn_dz / dn_dz.sum()


def depth_ratio(z: Array, share: Array, cosmology: Cosmology) -> float:
    """V / (chi^2 dchi): the factor that takes a sample's C_gg to that of a standard shell."""
    step_Mpc = C_KM_S * (z[1] - z[0]) / cosmology.hubble(z)
    volume = 1 / np.sum(share**2 / (step_Mpc * cosmology.distance_Mpc(z) ** 2))
    return float(volume / cosmology.shell_volume_Mpc3(share @ z))


def _depth_factor(z: Array, share: Array, cosmology: Cosmology) -> Array:
    mean = share @ z
    if share @ (z - mean) ** 2 < (SHELL_DEPTH_Z / 2) ** 2:
        return np.ones(len(MODEL_ELL))
    part = np.minimum(9 * np.cumsum(share), 8).astype(int)
    weight = np.bincount(part, share)
    nodes = np.bincount(part, share * z)[weight > 0] / weight[weight > 0]
    spectra = [
        shell_spectra(cosmology, node, _TYPICAL_HOD, ell_bb=MODEL_ELL, ell_gg=_ELL_GG)[0][0]
        for node in np.append(mean, nodes)
    ]
    return weight[weight > 0] @ spectra[1:] / spectra[0]


def draw_hods(prior: HODPrior, uniform: Array) -> Array:
    """Turn rows of six uniform numbers into HODs from the prior's Gaussians, truncated to physical values."""
    mean, sigma = np.transpose(
        [(prior.parameters[name].mean, prior.parameters[name].sigma) for name in HOD_NAMES]
    )
    low, high = ndtr((HOD_LIMITS.T - mean) / np.maximum(sigma, 1e-12))
    normal = ndtri(np.clip(low + (high - low) * uniform, 1e-12, 1 - 1e-12))
    return np.clip(mean + sigma * normal, *HOD_LIMITS.T)


def mass_weights(prior: HODPrior, log_mean_halo_mass: Array) -> Array:
    """The likelihood of each draw's mean halo mass, 1 at its peak."""
    if (mass := prior.log_mean_halo_mass) is None:
        return np.ones(len(log_mean_halo_mass))
    return np.exp(-0.5 * ((log_mean_halo_mass - mass.mean) / max(mass.sigma, _MEAN_MASS_FLOOR_DEX)) ** 2)


def _from_hod(measurement: Measurement, prior: HODPrior, z: float, model: Model) -> HODDraws:
    from scipy.stats import qmc

    halos, settings = halos_at(model.cosmology, z), HaloSettings()
    hods = draw_hods(prior, qmc.Sobol(6, seed=0).random(_HOD_DRAWS))
    galaxies = populate_hods(halos, hods)
    weight = mass_weights(prior, galaxies.log_mean_halo_mass)
    if weight.sum() < 10:
        low, high = np.quantile(galaxies.log_mean_halo_mass, [0.025, 0.975])
        raise InputError(
            f"{measurement.path}: `galaxies.log_mean_halo_mass` contradicts `galaxies.hod`, whose mean mass is "
            f"{low:.2f} to {high:.2f}. Both take log10 of M200m in Msun/h: check them, or widen their errors."
        )
    cl_gg = galaxy_spectrum(galaxies, galaxy_profiles(halos, settings), settings, _ELL_GG)
    features = galaxy_features(fit_cubic(_ELL_GG, cl_gg, GG_RANGE), z)
    weight /= weight.sum()
    inside = model.domain.contains(features)
    if isinstance(model, DefaultModel):
        inside &= model.prior.given_hod.contains(hods, z)
    if (outside := weight @ ~inside) > _SHARE_OUTSIDE_HODS:
        raise InputError(
            f"{measurement.path}: {outside:.0%} of `galaxies.hod` lies outside the training set of model "
            f"'{model.name}'. Masses are log10 of M200m in Msun/h, and sigma is not a logarithm. If the values "
            "are right, train a model with wider `hod_ranges`."
        )
    return HODDraws(hods, features, weight)


def _from_spectrum(spectrum: GalaxySpectrum, factor: float, z: float, model: Model) -> Array:
    where, ell, cl = f"{spectrum.path} (`galaxies.spectrum`)", spectrum.ell, spectrum.cl * factor
    # A table lists band centres, so its ends may fall half a band short.
    if len(ell) < 8 or ell[0] > 2 * GG_RANGE[0] or ell[-1] < 0.93 * GG_RANGE[1]:
        raise InputError(
            f"{where} has {len(ell)} rows from ell = {ell[0]:g} to {ell[-1]:g}. It must reach from about "
            f"{GG_RANGE[0]} to {GG_RANGE[1]}, in 8 rows or more. Extend it, or give `galaxies.hod` instead."
        )
    shot_noise = np.concatenate([[0], np.geomspace(0.1, 1e4, 200) * np.interp(GG_RANGE[1], ell, cl)])
    features = galaxy_features(fit_cubic(ell, cl[None], GG_RANGE), z)[0]
    if model.domain.contains(features):
        return features
    if model.domain.contains(galaxy_features(fit_cubic(ell, cl + shot_noise[:, None], GG_RANGE), z)).any():
        advice = (
            "It seems to lack shot noise: add 1/n, with n per steradian, and divide out any pixel window."
        )
    else:
        advice = (
            "It must be C_ell of the overdensity, with shot noise and no factor of ell(ell+1)/2pi. "
            "Check it and the redshifts, or train a model with wider `hod_ranges`."
        )
    raise InputError(f"{where} is outside the training set of model '{model.name}'. {advice}")


def describe_galaxies(measurement: Measurement, model: Model) -> GalaxySample:
    galaxies, (low, high) = measurement.galaxies, model.domain.z_range
    z, share = redshift_distribution(galaxies, model.cosmology)
    mean_z = float(share @ z)
    if (outside := share @ ((z < low) | (z > high))) > _SHARE_OUTSIDE_Z or not low <= mean_z <= high:
        raise InputError(
            f"{measurement.path}: `galaxies.{'z_range' if galaxies.dn_dz is None else 'nz'}` puts {outside:.0%} of "
            f"the galaxies outside the training set of model '{model.name}', which covers redshifts {low:g} to "
            f"{high:g}. Cut the sample to that range, or train a model with a wider `z_range`."
        )
    depth_factor = _depth_factor(z, share, model.cosmology)
    if isinstance(galaxies.clustering, HODPrior):
        draws = _from_hod(measurement, galaxies.clustering, mean_z, model)
        return GalaxySample(draws.weights @ draws.features, depth_factor, draws)
    features = _from_spectrum(galaxies.clustering, depth_ratio(z, share, model.cosmology), mean_z, model)
    return GalaxySample(features, depth_factor)
