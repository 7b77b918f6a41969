"""What a network samples for one galaxy sample."""

from dataclasses import dataclass

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.interface import Parameter


@dataclass(frozen=True, eq=False)
class Unknowns:
    """`centre + theta @ loading` is (signal, a_gg, z, bias), where theta has the `parameters`.

    The prior turns the four numbers of the signal into a_bb. If the network's error is sampled, the bias is its
    mean, with one number for each component of R, and further unit normals times `error` are its scatter.
    """

    parameters: tuple[Parameter, ...]
    centre: Array
    loading: Array
    error: Array


def unit_normals(stem: str, symbol: str, count: int, *, limit: float = np.inf) -> tuple[Parameter, ...]:
    """The parameters ksz_STEM_1 to ksz_STEM_COUNT."""
    return tuple(
        Parameter(f"ksz_{stem}_{n}", rf"{symbol}_{{{n}}}^\mathrm{{kSZ}}", 0.0, 1.0, -limit, limit)
        for n in range(1, count + 1)
    )


def square_root(covariance: Array) -> Array:
    """The upper triangular U with U^T U = covariance, which may be singular."""
    return np.linalg.cholesky(covariance + 1e-12 * np.eye(len(covariance))).T
