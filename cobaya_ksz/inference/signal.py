"""The sampled numbers behind the spectra and R: one form for each kind of model.

Both map `x`, with any leading axes, to ln C_bb of shape (..., sample, `MODEL_ELL`) and to coefficients of R.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from cobaya_ksz.arrays import Array
from cobaya_ksz.inference.galaxies import GalaxySample
from cobaya_ksz.models.features import MODEL_ELL, continued_basis
from cobaya_ksz.models.model import DefaultModel, PaperModel
from cobaya_ksz.models.prior import limited, residual_size, shape_terms

CUBIC = continued_basis(MODEL_ELL)
PULL_LIMIT = 4.0  # in units of the prior's width: data far from the prior cannot push R without bound


def _sample_prior(model: DefaultModel, sample: GalaxySample) -> tuple[Array, Array, Array]:
    """The mean of one sample's (whitened galaxies, unknowns); their slopes in the unit normals that stand
    for an uncertain HOD; and the covariance of the unknowns that is the sample's own."""
    prior, galaxies, draws = model.prior, model.domain.whiten(sample.features), sample.draws
    if draws is None:
        own = prior.own(galaxies)
        return np.pad(galaxies, (0, len(own))), np.zeros((0, 5 + len(own))), own
    values = np.column_stack([model.domain.whiten(draws.features), prior.given_hod(draws.hods, sample.z)])
    mean = draws.weights @ values
    covariance = (draws.weights * (values - mean).T) @ (values - mean)
    slopes = np.zeros((0, len(mean)))
    if np.ptp(draws.hods, axis=0).any():
        slopes = np.linalg.solve(np.linalg.cholesky(covariance[:4, :4] + 1e-10 * np.eye(4)), covariance[:4])
    return mean, slopes, prior.given_hod.own(galaxies) + (covariance - slopes.T @ slopes)[5:, 5:]


@dataclass(frozen=True, eq=False)
class GaussianSignal:
    """x are unit normals. All samples draw on the same ones, as far as they share a universe."""

    model: DefaultModel
    centre: Array  # (sample, 9): the anomaly, and the whitened galaxies
    loading: Array  # (x, sample * 9)
    pull_centre: Array  # (component,): the network's residual, averaged over the samples...
    pull: Array  # (x, component)
    residual: Array  # (component, component): ...and its scatter at fixed x

    @staticmethod
    def build(model: DefaultModel, samples: list[GalaxySample]) -> "GaussianSignal":
        count = len(samples)
        means, slopes, owns = zip(*(_sample_prior(model, sample) for sample in samples), strict=True)
        mean = np.array(means)
        joint = model.prior.shared_covariance(mean[:, :5])
        joint[np.arange(count), :, np.arange(count), :] += owns
        # One set of unit normals for all the anomalies. It explains part of the residuals too.
        cholesky = np.linalg.cholesky(joint[:, :4, :, :4].reshape(4 * count, -1))
        common = np.linalg.solve(cholesky, joint[:, :4].reshape(4 * count, -1)).reshape(4 * count, count, -1)
        explained = common[:, :, 4:].mean(axis=1)
        residual = np.linalg.cholesky(joint[:, 4:, :, 4:].mean(axis=(0, 2)) - explained.T @ explained).T
        by_hod = block_diag(*slopes).reshape(-1, count, mean.shape[1])
        loading = np.concatenate([np.pad(common, ((0, 0), (0, 0), (5, 0))), by_hod])
        state = [5, 6, 7, 8, 0, 1, 2, 3, 4]  # the network's order
        return GaussianSignal(
            model,
            centre=mean[:, state],
            loading=loading[:, :, state].reshape(-1, 9 * count),
            pull_centre=mean[:, 9:].mean(axis=0),
            pull=loading[:, :, 9:].mean(axis=1),
            residual=residual,
        )

    @property
    def size(self) -> int:
        return len(self.loading)

    @property
    def residuals(self) -> int:
        """One for each component of R, and last the one behind `residual_size`."""
        return len(self.residual) + 1

    def rotated(self, rotation: Array) -> "GaussianSignal":
        """The same prior, along other orthogonal axes."""
        return replace(self, loading=rotation.T @ self.loading, pull=rotation.T @ self.pull)

    def log_prior(self, x: Array) -> Array:
        return -0.5 * np.sum(x**2, axis=-1)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((count, self.size))

    def ln_spectra(self, x: Array) -> Array:
        prior, state = self.model.prior, self._state(x)
        anomaly, galaxies = state[:, :4], state[:, 4:]
        a_bb = prior.mean(galaxies) + anomaly @ prior.scatter
        ln_cl = a_bb @ CUBIC + shape_terms(anomaly, galaxies) @ prior.shape
        return ln_cl.reshape(*x.shape[:-1], len(self.centre), -1)

    def coefficients(self, x: Array, residual: Array, error_growth: float) -> Array:
        state, leading = self._state(x), x.shape[:-1]
        state[:, :4] = limited(state[:, :4])
        estimates = self.model.network(state).reshape(*leading, len(self.centre), -1)
        mean = estimates.sum(axis=-2) / len(self.centre)
        pull = PULL_LIMIT * np.tanh((self.pull_centre + x @ self.pull) / PULL_LIMIT)
        size = error_growth * residual_size(residual[..., -1:])
        estimate, scatter = mean + pull, size * (residual[..., :-1] @ self.residual)
        return estimate + scatter + np.tanh(estimate[..., :1]) * (scatter @ self.model.prior.residual_trend)

    def _state(self, x: Array) -> Array:
        return (x @ self.loading + self.centre.ravel()).reshape(-1, 9)


@dataclass(frozen=True, eq=False)
class BoxSignal:
    """x are a_bb, from 0 to 1 across the smallest box that holds all that the paper's prior allows."""

    model: PaperModel
    galaxies: Array
    low: Array
    width: Array
    size = 4
    residuals = 0

    @staticmethod
    def build(model: PaperModel, sample: GalaxySample) -> "BoxSignal | None":
        """None if no a_bb is allowed with these galaxies."""
        from scipy.optimize import linprog

        prior = model.prior
        slope, offset = (
            prior.features.matrix[:4].T,
            prior.features(np.concatenate([np.zeros(4), sample.features])),
        )
        walls = np.concatenate([slope, -slope]), np.concatenate([prior.high - offset, offset - prior.low])
        ends = [linprog(axis, *walls, bounds=(None, None)) for axis in (*np.eye(4), *-np.eye(4))]
        if not all(end.success for end in ends):
            return None
        low, minus_high = np.reshape([end.fun for end in ends], (2, 4))
        return BoxSignal(model, sample.features, low, -minus_high - low)

    def log_prior(self, x: Array) -> Array:
        prior, features = self.model.prior, self._features(x)
        return np.where(np.all((prior.low <= features) & (features <= prior.high), axis=-1), 0.0, -np.inf)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        kept = np.empty((0, 4))
        while len(kept) < count:
            x = rng.random((2**17, 4))
            kept = np.concatenate([kept, x[self.log_prior(x) == 0]])
        return kept[:count]

    def ln_spectra(self, x: Array) -> Array:
        return ((self.low + x * self.width) @ CUBIC)[..., None, :]

    def coefficients(self, x: Array, residual: Array, error_growth: float) -> Array:
        coefficients = self.model.network.bulk(self._features(x).reshape(-1, 9))
        return coefficients.reshape(*x.shape[:-1], -1).astype(float)

    def _features(self, x: Array) -> Array:
        galaxies = np.broadcast_to(self.galaxies, (*x.shape[:-1], 5))
        return self.model.prior.features(np.concatenate([self.low + x * self.width, galaxies], axis=-1))


Signal = GaussianSignal | BoxSignal
