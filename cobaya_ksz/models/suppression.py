"""R(k, z) as a few principal components."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError

_GRIDS_KEPT = 16


def _spline_matrix(x_new: Array, x: Array) -> Array:
    """Shape (x_new, x). Values outside the table are those of its ends."""
    from scipy.interpolate import CubicSpline

    if len(x) == 1:
        return np.ones((len(x_new), 1))
    return CubicSpline(x, np.eye(len(x)))(np.clip(x_new, x[0], x[-1]))


def resample_R(R: Array, z: Array, k_h_per_Mpc: Array, new_z: Array, new_k_h_per_Mpc: Array) -> Array:
    """Spline tables of shape (..., z, k). R - 1 falls as k^2 below them; R keeps its last value above."""
    return 1 + _resample(R - 1, z, k_h_per_Mpc, new_z, new_k_h_per_Mpc)


def _resample(table: Array, z: Array, k: Array, new_z: Array, new_k: Array) -> Array:
    in_k = _spline_matrix(np.log(np.maximum(new_k, k[0])), np.log(k)).T * np.minimum(new_k / k[0], 1) ** 2
    return _spline_matrix(new_z, z) @ table @ in_k


@dataclass(frozen=True, eq=False)
class SuppressionBasis:
    """R = mean + coefficients @ components. One redshift alone stands for the sample's own."""

    z: Array
    k_h_per_Mpc: Array
    mean: Array  # (z, k)
    components: Array  # (component, z, k)
    _grids: dict[tuple[bytes, bytes], Array] = field(default_factory=dict, init=False, repr=False)

    def on_grid(self, k_h_per_Mpc: ArrayLike, z: ArrayLike) -> Array:
        """1 - mean, then minus each component: shape (1 + component, z, k). Recent grids are remembered."""
        k, redshifts = np.asarray(k_h_per_Mpc, dtype=float).ravel(), np.asarray(z, dtype=float).ravel()
        key = k.tobytes(), redshifts.tobytes()
        if (grid := self._grids.get(key)) is None:
            if not (np.all(k >= 0) and np.all(redshifts >= 0)):
                raise InputError("R(k, z): k and z must be numbers that are not negative.")
            if len(self._grids) >= _GRIDS_KEPT:
                del self._grids[next(iter(self._grids))]
            tables = np.concatenate([1 - self.mean[None], -self.components])
            grid = self._grids[key] = _resample(tables, self.z, self.k_h_per_Mpc, redshifts, k)
        return grid

    def R(self, coefficients: Array, k_h_per_Mpc: ArrayLike, z: ArrayLike, *, scale: float = 1.0) -> Array:
        """Shape (..., z, k), in the precision of `coefficients`. `scale` multiplies 1 - R."""
        grid = self.on_grid(k_h_per_Mpc, z)
        flat = grid.reshape(len(grid), -1).astype(coefficients.dtype, copy=False)
        R = (-scale * coefficients) @ flat[1:]
        R += 1 - scale * flat[0]
        return keep_positive(R).reshape(*coefficients.shape[:-1], *grid.shape[1:])


def keep_positive(R: Array) -> Array:
    """Bend R below 0.5 smoothly towards 0.1, in place. Only absurd baryon fractions get there."""
    if R.size and R.min() < 0.5:
        low = R < 0.5
        R[low] = 0.5 + 0.4 * np.tanh((R[low] - 0.5) / 0.4)
    return R
