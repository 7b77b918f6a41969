"""FLAMINGO's gas and stars inside spheres, against the gas model's."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.optimize import least_squares

from cobaya_ksz.arrays import Array
from cobaya_ksz.physics import flamingo
from cobaya_ksz.physics.cosmology import compute_cosmology
from cobaya_ksz.physics.gas import NEUTRAL_SHARE, Feedback, GasShape, GasWindow, stellar_shares
from cobaya_ksz.physics.halos import NODE_MASS_MSUN_H, halos_at
from cobaya_ksz.physics.matter import HaloMatter, HaloShape

_K_H_PER_MPC = np.geomspace(0.01, 300, 160)
_RADII_MPC_H = np.geomspace(0.01, 30, 90)
_500C, _200M = flamingo.APERTURES.index("500c"), flamingo.APERTURES.index("200m")
# Of M500c in Msun. Lighter halos are poorly resolved and add little to kSZ or R. Heavier ones are too rare.
_LOG_MASS_RANGE = (12.7, 14.9)
_START = GasShape(0.11, 0.03, -4.0, 1.8, 0.0, -0.5, 0.45)


def _in_spheres(radius_Mpc_h: Array) -> Array:
    """Weights, of shape (..., k), that turn a spectrum into the mean overdensity inside these radii."""
    step, x = np.log(_K_H_PER_MPC[1] / _K_H_PER_MPC[0]), radius_Mpc_h[..., None] * _K_H_PER_MPC
    top_hat = 3 * (np.sin(x) - x * np.cos(x)) / x**3 * np.exp(-((x * step / 2) ** 6))
    return top_hat * _K_H_PER_MPC**3 * step / (2 * np.pi**2)


@dataclass(frozen=True, eq=False)
class Apertures:
    """One run's baryons in spheres, over what its gravity-only twin's matter would bring. (z, node, aperture)."""

    matter: HaloMatter
    radius_Mpc_h: Array
    gas: Array
    stars: Array
    used: Array

    @staticmethod
    def read(run: flamingo.Run, shape: HaloShape) -> "Apertures":
        """The tables use the mass after feedback, which is less than the twin's by the baryons lost.

        That changes the table's row, the aperture's radius and the fraction's denominator.
        """
        tables, cosmology = flamingo.baryon_fractions()[run.name], compute_cosmology(run.cosmology)
        matter = HaloMatter.build(halos_at(cosmology, [table.z for table in tables]), shape, _K_H_PER_MPC)
        density, f_b = 1 + matter.power @ _in_spheres(_RADII_MPC_H).T, cosmology.baryon_fraction
        parts = []
        for table, profiles in zip(tables, density, strict=True):
            critical = cosmology.critical_over_mean(table.z)
            thresholds = np.array([2500, 1000, 500, 200, 200 / critical, 100, 50, 500]) * critical
            curves = PchipInterpolator(
                table.log10_M500c_Msun, np.array([table.baryons, table.stars]) / f_b, axis=1
            )
            kept = np.ones((len(profiles), len(thresholds)))
            for _ in range(4):
                ln_radius = [
                    np.interp(-np.log(thresholds / share), -np.log(profile), np.log(_RADII_MPC_H))
                    for share, profile in zip(kept, profiles, strict=True)
                ]
                radius = np.exp(ln_radius)
                volume = 4 * np.pi / 3 * radius[:, _500C] ** 3
                log_mass = np.log10(volume * thresholds[_500C] * matter.halos.mean_density / cosmology.h)
                baryons, stars = curves(np.clip(log_mass, *table.log10_M500c_Msun[[0, -1]]))
                kept = (1 - f_b) / (1 - f_b * baryons)
            radius[:, -1] = 5 * radius[:, _500C]
            used = (log_mass > _LOG_MASS_RANGE[0]) & (log_mass < _LOG_MASS_RANGE[1])
            parts.append((radius, (baryons - stars) * kept, stars * kept, used))
        return Apertures(matter, *map(np.array, zip(*parts, strict=True)))

    def star_model(self, stars: GasShape) -> Array:
        """The model of `stars`. Satellites trace matter, and far from the halo stars have their cosmic mean."""
        matter, halos, spheres = self.matter, self.matter.halos, _in_spheres(self.radius_Mpc_h)
        everywhere, central = (share[..., None] for share in stellar_shares(stars, halos.z))
        own, total = (np.einsum("zmak,zmk->zma", spheres, power) for power in (matter.own, matter.power))
        mean = np.sum(halos.large_scale_shares[..., None] * everywhere, axis=1, keepdims=True)
        galaxy = matter.own_volume / (4 * np.pi / 3 * self.radius_Mpc_h**3)
        return ((everywhere - central) * own + central * galaxy + mean * (1 + total - own)) / (1 + total)


def fit_stars(apertures: Apertures) -> GasShape:
    """By least squares in the logarithm, inside R200m and for all halos above 10^11 Msun/h."""
    used = (NODE_MASS_MSUN_H > 1e11) & (NODE_MASS_MSUN_H < 1e15)

    def residuals(values: Array) -> Array:
        return np.log(apertures.star_model(GasShape(*values)) / apertures.stars)[:, used, : _200M + 1].ravel()

    return GasShape(*least_squares(residuals, _START, loss="soft_l1", f_scale=0.1).x.tolist())


class ApertureErrors:
    """The model minus a run: its gas from R500c outwards, then ln of its stars inside R200m. Shape (datum, n)."""

    def __init__(self, apertures: Apertures, stars: GasShape) -> None:
        self._apertures, self._window = (
            apertures,
            GasWindow.build(apertures.matter.halos, stars, _K_H_PER_MPC),
        )
        self._spheres = _in_spheres(apertures.radius_Mpc_h)
        self._density = 1 + self._spheres @ apertures.matter.power[..., None]
        self._ln_stars = np.log(apertures.star_model(stars) / apertures.stars)[apertures.used][:, _200M]

    def __call__(self, feedback: Array) -> Array:
        apertures, matter, window = self._apertures, self._apertures.matter, self._window(feedback)
        mean = np.einsum("zm,zmkn->zkn", matter.halos.large_scale_shares, window)[:, None]
        neighbours = matter.halos.bias[..., None] * matter.neighbours[:, None]
        power = matter.own[..., None] * window + neighbours[..., None] * mean
        gas = (self._spheres @ power + mean[:, :, :1]) / self._density + NEUTRAL_SHARE
        errors = (gas - apertures.gas[..., None])[apertures.used][:, _500C:].reshape(-1, gas.shape[-1])
        return np.concatenate([errors, [self._ln_stars.mean() + Feedback(*feedback).ln_stars]])
