"""The Gaussian likelihood of the data (Eq. 23) and the priors, in one cosmology."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.fitting import Minimum, minimise
from cobaya_ksz.models.interface import BoundModel
from cobaya_ksz.models.unit_normals import UnitNormals

_SAMPLE_POINTS_AT_ONCE = 512  # points times galaxy samples. The gas of so many fits in a core's cache


class Residuals(NamedTuple):
    """Independent and of unit variance, along the last axis."""

    data: Array
    galaxies: Array
    allowed: Array | bool


@dataclass(frozen=True, eq=False)
class Problem:
    """theta holds the model's parameters, then the velocity factors. x is theta as unit normals."""

    model: BoundModel
    to_theta: UnitNormals
    size: int
    sample_of: Array  # (file,): whose galaxies each file has
    velocity_offset: Array  # (file,): a file's velocity factor is this, plus the sampled ones times...
    velocity_loading: Array  # ...this, of shape (factor, file)
    projection: Array  # (file * MODEL_ELL, datum), whitened
    data: Array  # whitened
    cholesky: Array  # of the covariance: it undoes the whitening

    def residuals(self, theta: Array) -> Residuals:
        """The model minus the data, and the galaxies minus what is known of them."""
        split = len(self.model.parameters)
        spectra = self.model.spectra(theta[..., :split])
        velocity = self.velocity_offset + theta[..., split:] @ self.velocity_loading
        seen = spectra.cl_bb[..., self.sample_of, :] * velocity[..., None]
        return Residuals(
            seen.reshape(*theta.shape[:-1], -1) @ self.projection - self.data, spectra.misfit, spectra.allowed
        )

    def all_residuals(self, x: Array) -> Array:
        """The data's, then the galaxies', end to end."""
        return np.concatenate(self.residuals(self.to_theta(x))[:2], axis=-1)

    @property
    def blocks(self) -> list[Array]:
        """The shared parameters' columns, then each galaxy sample's."""
        owners = np.pad([each.owner for each in self.model.parameters], (0, len(self.velocity_loading)))
        return [np.flatnonzero(owners == owner) for owner in np.unique(owners)]

    @property
    def has_walls(self) -> bool:
        """Whether the model can rule points out."""
        return self.residuals(self.to_theta(np.zeros((1, self.size)))).allowed is not True

    def signal(self, theta: Array) -> Array:
        """The model of the data, in the units of the measurements, end to end."""
        return (self.residuals(theta).data + self.data) @ self.cholesky.T

    def chi2(self, x: Array) -> Array:
        """The data's and the galaxies' together, for many rows, in single precision. Infinite where x is ruled out."""
        theta, chi2 = self.to_theta(x).astype(np.float32), np.empty(len(x))
        step = max(32, _SAMPLE_POINTS_AT_ONCE // (self.sample_of.max() + 1))
        with np.errstate(all="ignore"):
            for start in range(0, len(x), step):
                data, galaxies, allowed = self.residuals(theta[start : start + step])
                chi2[start : start + step] = np.where(
                    allowed, np.vecdot(data, data) + np.vecdot(galaxies, galaxies), np.inf
                )
        return np.where(np.isnan(chi2), np.inf, chi2)

    def draw_prior(self, count: int, rng: np.random.Generator) -> Array:
        """Rows of x that the model allows."""
        kept = np.empty((0, self.size))
        while len(kept) < count:
            x = rng.standard_normal((count, self.size))
            kept = np.concatenate([kept, x[np.isfinite(self.chi2(x))]])
        return kept[:count]

    def peak(self, start: Array, *, tolerance: float = 1e-3) -> Minimum:
        """The posterior's highest point in x. Its residuals are `all_residuals`."""
        return minimise(
            self.all_residuals, start, allowed=lambda x: np.isfinite(self.chi2(x)), tolerance=tolerance
        )

    def with_data(self, values: Array) -> "Problem":
        """The same for other data, in the units of the measurements."""
        return replace(self, data=np.linalg.solve(self.cholesky, values))

    def without_data(self) -> "Problem":
        """What is known before the kSZ data are seen."""
        return replace(
            self, projection=self.projection[:, :0], data=self.data[:0], cholesky=self.cholesky[:0, :0]
        )
