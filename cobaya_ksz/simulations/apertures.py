"""The gas model's gas and stars inside the spheres in which a simulation measures them."""

from collections.abc import Sequence

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.gas.halo_model import HaloModel
from cobaya_ksz.physics.cosmology import Cosmology
from cobaya_ksz.physics.gas import Feedback
from cobaya_ksz.physics.halos import NODE_MASS_MSUN_H, halos_at
from cobaya_ksz.physics.interpolation import spline_matrix
from cobaya_ksz.physics.matter import HaloMatter
from cobaya_ksz.physics.spheres import SPHERE_K_H_PER_MPC, GasInSpheres, sphere_weights, stars_in_spheres
from cobaya_ksz.simulations.tables import Aperture, Curve

_RADII_MPC_H = np.geomspace(0.01, 30, 90)
# ln(r / the twin's radius). Feedback leaves a halo's radius between these, where masses are power laws in r.
_LN_RADII = np.array([-0.1, 0.02])
_FINE = spline_matrix(np.linspace(0, len(NODE_MASS_MSUN_H) - 1, 73), np.arange(len(NODE_MASS_MSUN_H)))


class ApertureFractions:
    """The model of some `Curve`s. A halo that has lost baryons is smaller and lighter than its gravity-only twin."""

    def __init__(self, model: HaloModel, cosmology: Cosmology, curves: Sequence[Curve]) -> None:
        self._curves, self._baryon_fraction = curves, cosmology.baryon_fraction
        self._z = sorted({each.z for each in curves})
        used = {sphere for each in curves for sphere in (each.aperture, each.binned_by)}
        self._spheres = sorted(used | {each._replace(multiple=1.0) for each in used})
        matter = HaloMatter.build(halos_at(cosmology, self._z), model.halo_shape, SPHERE_K_H_PER_MPC)
        self._ln_threshold = np.log(
            [[_over_mean(each, cosmology, z) for each in self._spheres] for z in self._z]
        )
        ln_profiles = np.log(1 + matter.power @ sphere_weights(_RADII_MPC_H).T)
        ln_radius = np.array(
            [
                [np.interp(-thresholds, -profile, np.log(_RADII_MPC_H)) for profile in profiles]
                for thresholds, profiles in zip(self._ln_threshold, ln_profiles, strict=True)
            ]
        ) + np.log([each.multiple for each in self._spheres])
        radius = np.exp(ln_radius[..., None] + _LN_RADII).reshape(*ln_radius.shape[:2], -1)
        self._gas = GasInSpheres.build(matter, model.gas_shape, radius)
        self._stars = stars_in_spheres(matter, model.gas_shape, radius)[..., None]
        mean_density_Msun = matter.halos.mean_density / cosmology.h
        self._ln_mean_mass = 3 * ln_radius[..., None] + np.log(4 * np.pi / 3 * mean_density_Msun)

    def __call__(self, feedback: Array) -> list[Array]:
        """Each curve's fractions, of shape (mass, n), for feedback of shape (parameter, n)."""
        f_b = self._baryon_fraction
        gas, stars = f_b * self._gas(feedback), f_b * self._stars * np.exp(Feedback(*feedback).ln_stars)
        total = 1 - f_b + gas + stars
        ln_density, slope = _power_law(np.log(self._gas.density * total))
        defining = [self._spheres.index(each._replace(multiple=1.0)) for each in self._spheres]
        shrink = ((self._ln_threshold[:, None, :, None] - ln_density) / slope)[:, :, defining]
        log_mass = (self._ln_mean_mass + ln_density + (3 + slope) * shrink) / np.log(10)
        shares = {}
        for component, mass in (("f_gas", gas), ("f_star", stars), ("f_baryon", gas + stars)):
            share, rise = _power_law(mass / total)
            shares[component] = share + rise * shrink
        found = []
        for curve in self._curves:
            at = self._z.index(curve.z)
            masses = _FINE @ log_mass[at, :, self._spheres.index(curve.binned_by)]
            values = _FINE @ shares[curve.component][at, :, self._spheres.index(curve.aperture)]
            columns = zip(masses.T, values.T, strict=True)
            found.append(np.transpose([np.interp(curve.log10_M_Msun, *each) for each in columns]))
        return found


def _over_mean(aperture: Aperture, cosmology: Cosmology, z: float) -> float:
    return aperture.overdensity * (1.0 if aperture.over_mean else float(cosmology.critical_over_mean(z)))


def _power_law(values: Array) -> tuple[Array, Array]:
    """The value at the twin's radius and the slope in ln r, from the shape (z, node, sphere * `_LN_RADII`, n)."""
    inner, outer = values[:, :, 0::2], values[:, :, 1::2]
    slope = (outer - inner) / np.diff(_LN_RADII)
    return inner - _LN_RADII[0] * slope, slope
