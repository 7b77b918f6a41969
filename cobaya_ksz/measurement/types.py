"""A checked measurement, in the package's own units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array


@dataclass(frozen=True)
class Gaussian:
    """A mean and its error. An error of zero fixes the value."""

    mean: float
    sigma: float = 0.0


@dataclass(frozen=True, eq=False)
class Bands:
    """Bandpower i is `windows[i] @ C_ell` on the multipoles `ell`. Shapes (ell,) and (band, ell)."""

    ell: Array
    windows: Array

    @property
    def centres(self) -> Array:
        """Each band's mean multipole."""
        return self.windows @ self.ell / self.windows.sum(axis=1)

    @property
    def edges(self) -> Array:
        """Shape (band, 2): the first and last multipole at which a window has half its peak, or more."""
        high = self.windows >= self.windows.max(axis=1, keepdims=True) / 2
        return np.stack([self.ell[high.argmax(axis=1)], self.ell[::-1][high[:, ::-1].argmax(axis=1)]], axis=1)


@dataclass(frozen=True, eq=False)
class Apertures:
    """Radii of the compensated aperture filter, and the beam: 1 at ell = 0, and 0 beyond its table."""

    theta_arcmin: Array
    beam_ell: Array
    beam: Array


@dataclass(frozen=True, eq=False)
class GalaxySpectrum:
    """The galaxies' angular spectrum as measured: shot noise included, pixel window removed."""

    ell: Array
    cl: Array
    path: Path


@dataclass(frozen=True, eq=False)
class HODPrior:
    """Independent Gaussians on `HOD_NAMES`, and optionally on log10 of the mean M200m in Msun/h."""

    parameters: Mapping[str, Gaussian]
    log_mean_halo_mass: Gaussian | None = None


@dataclass(frozen=True, eq=False)
class Galaxies:
    """`dn_dz` on `z`, in any normalisation; or None for constant comoving density from z[0] to z[-1]."""

    z: Array
    dn_dz: Array | None
    clustering: GalaxySpectrum | HODPrior


@dataclass(frozen=True, eq=False)
class Selection:
    """How the data came from their file: `data = factor * column[rows]`.

    `scales`, of shape (row, 2), has the lowest and highest aperture or multipole of every row of the file, and
    `names` its first column. A matrix's labels refer to these.
    """

    rows: Array
    factor: float
    scales: Array
    names: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Measurement:
    """One galaxy sample's kSZ signal, after scale cuts, in rising order of multipole or aperture.

    Bandpowers are of b with a template in v/c, so a detection is positive. Stacks are in muK arcmin^2.
    `fingerprint` is a hash of everything that affects a result.
    """

    path: Path
    binning: Bands | Apertures
    data: Array
    covariance: Array
    velocity_factor: Gaussian
    galaxies: Galaxies
    exact_velocities: bool = False
    survey: str | None = None  # files with one label, or with none, share the error of their velocities
    sample: str | None = None  # files with one label have the same galaxies
    fingerprint: str = ""
    selection: Selection | None = None


@dataclass(frozen=True, eq=False)
class MeasurementSet:
    """Measurements that may be fitted together, with the covariance of their concatenated data."""

    measurements: tuple[Measurement, ...]
    covariance: Array
    fingerprint: str = ""
