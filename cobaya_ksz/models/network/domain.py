"""Where a network was trained: the galaxies that its training set covers, and its inputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.network.perceptron import Affine
from cobaya_ksz.physics.constants import SHELL_DEPTH_Z

_POINTS_KEPT = 6000
_INPUTS_KEPT, _SHARE_NEAR = 30_000, 0.99


@dataclass(frozen=True, eq=False)
class GalaxyDomain:
    """The training set's (a_gg, z) lie within `radius` of one of `points`, once whitened."""

    whiten: Affine
    points: Array
    radius: float
    z_range: Array
    hod_range: Array  # (2, `HOD_NAMES`): the lowest and highest values
    even_fit: bool = False  # whether a_gg is the `even` fit of `fit_cubic`

    @staticmethod
    def around(galaxies: Array, hods: Array, *, even_fit: bool) -> "GalaxyDomain":
        """A few thousand of these rows of (a_gg, z), and the distance within which 99.5% lie of one."""
        whiten = Affine.whitening(galaxies)
        points = whiten(galaxies[:: max(2, len(galaxies) // _POINTS_KEPT)])
        radius = float(np.quantile(KDTree(points).query(whiten(galaxies))[0], 0.995))
        shells = galaxies[:, -1] / SHELL_DEPTH_Z
        z_range = np.round(np.array([np.floor(shells.min()), np.ceil(shells.max())]) * SHELL_DEPTH_Z, 6)
        hod_range = np.array([hods.min(axis=0), hods.max(axis=0)])
        return GalaxyDomain(whiten, points.astype(np.float32), radius, z_range, hod_range, even_fit)

    def contains(self, galaxies: Array) -> Array:
        """For (a_gg, z) along the last axis."""
        return self._tree.query(self.whiten(galaxies))[0] <= self.radius

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)


@dataclass(frozen=True, eq=False)
class TrainedRegion:
    """The network's inputs are on the training set if they lie within `radius` of one of `points`."""

    points: Array
    radius: float

    @staticmethod
    def around(inputs: Array) -> "TrainedRegion":
        """From rows of the training set's inputs. 99% of them have another within the radius."""
        points = inputs[:: -(-len(inputs) // _INPUTS_KEPT)].astype(np.float16)
        tree = KDTree(points)
        nearest_other = tree.query(tree.data[:: -(-len(points) // _POINTS_KEPT)], 2)[0][:, 1]
        return TrainedRegion(points, float(np.quantile(nearest_other, _SHARE_NEAR)))

    def contains(self, inputs: Array) -> Array:
        """For the network's inputs along the last axis."""
        # Any point within the radius will do, and a rough search nearly always finds one.
        near = np.isfinite(self._tree.query(inputs, eps=3, distance_upper_bound=self.radius)[0])
        return (
            near if near.all() else np.isfinite(self._tree.query(inputs, distance_upper_bound=self.radius)[0])
        )

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)
