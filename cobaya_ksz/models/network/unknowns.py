"""What a network samples for one galaxy sample."""

from dataclasses import dataclass

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.interface import Parameter
from cobaya_ksz.models.network.wings import Wings

_BLEND = 0.4  # in rank: how gradually one feedback model gives way to the next
_BEND_LIMIT = 5.0


@dataclass(frozen=True, eq=False)
class Unknowns:
    """`centre + terms(theta) @ loading` is (signal, a_gg, z, bias), where theta has the `parameters`.

    The prior turns the four numbers of the signal into a_bb. If the network's error is sampled, the bias is its
    mean, with one number for each component of R, and further unit normals times `error` are its scatter.
    """

    parameters: tuple[Parameter, ...]
    centre: Array
    loading: Array
    error: Array  # (mode, component of R)
    # (feedback model, 4). If given, the first parameter is a rank among them, from 1, and adds its own to the signal.
    feedback_offsets: Array | None = None
    error_growth: Array | None = None  # `with_squares(theta) @` it is the logarithm of a factor on each mode
    wings: Wings | None = None  # if given, it replaces the model's, and is linear in 1 and the `terms`

    def terms(self, theta: Array) -> Array:
        """The `parameters` at the start of theta, then their bends if `loading` has rows for those."""
        own = theta[..., : len(self.parameters)]
        return with_bends(own) if len(self.loading) > len(self.parameters) else own

    def sampled_error(self, theta: Array) -> Array:
        """The network's error about its mean, of shape (..., component of R), from the parameters after ours."""
        own, normals, _ = np.split(theta, [len(self.parameters), len(self.parameters) + len(self.error)], -1)
        return (
            normals if self.error_growth is None else normals * np.exp(with_squares(own) @ self.error_growth)
        ) @ self.error

    def state(self, theta: Array) -> Array:
        """(signal, a_gg, z, bias) along the last axis, from parameters that start with `parameters`."""
        state = self.centre + self.terms(theta) @ self.loading
        if self.feedback_offsets is not None:
            distance = (theta[..., :1] - np.arange(1, len(self.feedback_offsets) + 1)) / _BLEND
            weights = np.exp(-(distance**2) / 2)
            state[..., :4] += weights @ self.feedback_offsets / weights.sum(axis=-1, keepdims=True)
        return state


def with_squares(theta: Array) -> Array:
    """The last axis and the square of each entry, all of which level off far out."""
    bounded = _BEND_LIMIT * np.tanh(theta / _BEND_LIMIT)
    return np.concatenate([bounded, bounded * bounded], axis=-1)


def with_bends(theta: Array) -> Array:
    """The last axis, each entry's square and cube, and its products with the first entry and with that one's square.

    Far out the powers level off, so that they cannot run away.
    """
    bounded, square = np.split(with_squares(theta), 2, axis=-1)
    by_first = theta[..., 1:] * bounded[..., :1]
    return np.concatenate([theta, square, square * bounded, by_first, by_first * bounded[..., :1]], axis=-1)


def unit_normals(stem: str, symbol: str, count: int, *, limit: float = np.inf) -> tuple[Parameter, ...]:
    """The parameters ksz_STEM_1 to ksz_STEM_COUNT."""
    return tuple(
        Parameter(f"ksz_{stem}_{n}", rf"{symbol}_{{{n}}}^\mathrm{{kSZ}}", 0.0, 1.0, -limit, limit)
        for n in range(1, count + 1)
    )


def leading_modes(covariance: Array, share: float = 0.995) -> Array:
    """The fewest rows M whose M^T M holds this share of a covariance's trace. Shape (mode, n)."""
    variance, axes = np.linalg.eigh(covariance)
    variance, axes = variance[::-1].clip(0), axes.T[::-1]
    kept = np.cumsum(variance) - variance < share * variance.sum()
    return with_fixed_signs(axes[kept]) * np.sqrt(variance[kept])[:, None]


def with_fixed_signs(axes: Array) -> Array:
    """Each row with its largest entry positive. A library may return either sign, and chains must keep meaning."""
    return np.array([row * np.sign(row[np.abs(row).argmax()]) for row in axes]).reshape(axes.shape)


def square_root(covariance: Array) -> Array:
    """The upper triangular U with U^T U = covariance, which may be singular."""
    return np.linalg.cholesky(covariance + 1e-12 * np.eye(len(covariance))).T
