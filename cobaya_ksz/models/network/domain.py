"""The galaxies that a network's training set covers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.network.perceptron import Affine
from cobaya_ksz.physics.constants import SHELL_DEPTH_Z

_POINTS_KEPT = 6000


@dataclass(frozen=True, eq=False)
class GalaxyDomain:
    """The training set's (a_gg, z) lie within `radius` of one of `points`, once whitened."""

    whiten: Affine
    points: Array
    radius: float
    z_range: Array
    hod_range: Array  # (2, `HOD_NAMES`): the lowest and highest values

    @staticmethod
    def around(galaxies: Array, hods: Array) -> "GalaxyDomain":
        """A few thousand of these rows of (a_gg, z), and the distance within which 99.5% lie of one."""
        whiten = Affine.whitening(galaxies)
        points = whiten(galaxies[:: max(2, len(galaxies) // _POINTS_KEPT)])
        radius = float(np.quantile(KDTree(points).query(whiten(galaxies))[0], 0.995))
        shells = galaxies[:, -1] / SHELL_DEPTH_Z
        z_range = np.round(np.array([np.floor(shells.min()), np.ceil(shells.max())]) * SHELL_DEPTH_Z, 6)
        hod_range = np.array([hods.min(axis=0), hods.max(axis=0)])
        return GalaxyDomain(whiten, points.astype(np.float32), radius, z_range, hod_range)

    def contains(self, galaxies: Array) -> Array:
        """For (a_gg, z) along the last axis."""
        return self._tree.query(self.whiten(galaxies))[0] <= self.radius

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)
