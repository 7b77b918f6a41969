"""The posterior of mock shear in seconds, from a model that takes many cosmologies at once.

The model is a product of three factors: the lensing signal with the true R, the intrinsic alignments, and the effect
of any other R. Each is exact in the true cosmology, and polynomials carry it to others.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import CosmologyError, InputError
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.inference.prediction import Prediction
from cobaya_ksz.inference.problem import Noise
from cobaya_ksz.inference.sampler import sample
from cobaya_ksz.models.gas.model import GasModel
from cobaya_ksz.models.gas.ratio import GRID
from cobaya_ksz.models.interface import Parameter
from cobaya_ksz.models.unit_normals import UnitNormals
from cobaya_ksz.s8_forecast.spectra import Cosmologies, Spectra
from cobaya_ksz.stored.check import R_on_grid
from cobaya_ksz.stored.copula import Summary, score_modes
from cobaya_ksz.two_point.shear_analysis import ShearAnalysis, ShearPrediction

_TRUE_ALIGNMENT = 0.5
A_MOD_PRIOR = Parameter("A_mod", r"A_\mathrm{mod}", low=0.5, high=1.2)
_ALIGNMENT_SLOPES = np.linspace(-5, 5, 2001)
_R_MODES, _R_EXAMPLES, _R_STEP = 8, 128, 1e-4
_ROWS_AT_ONCE = 128


@dataclass(frozen=True, eq=False)
class RModel:
    """What a fit assumes of R: its own parameters, and the function that gives R.

    `tables(spectra)` is a function from the shape (row, parameter) to (row, z, k) on the gas model's grid.
    """

    parameters: tuple[Parameter, ...]
    tables: Callable[[Spectra], Callable[[Array], Array]]

    @staticmethod
    def fixed(R: Array | float) -> "RModel":
        """One table of R in every cosmology. With 1, feedback is ignored."""
        return RModel((), lambda _: lambda rows: R * np.ones((len(rows), len(GRID.z), len(GRID.k_h_per_Mpc))))

    @staticmethod
    def from_prior(model: GasModel) -> "RModel":
        """The gas model with no gas data."""
        return RModel(tuple(model.suppression_parameters), lambda at: model.suppression(at.cosmology))

    @staticmethod
    def from_gas_data(analysis: Analysis, truth: Spectra, x: Array) -> "RModel":
        """The posterior of gas data, from its samples `x` in the true cosmology, as unit normals.

        In other cosmologies the samples move with the posterior's peak. Their R is summarised as in a stored posterior.
        """

        def summary(prediction: Prediction) -> Summary:
            peak = prediction.problem.peak(centre).x
            return Summary.of(R_on_grid(prediction, x + peak - centre))

        def tables(at: Spectra) -> Callable[[Array], Array]:
            copula = summary(analysis.in_cosmology(at.cosmology)).copula(modes)
            return lambda u: np.exp(copula(u))

        at_truth = analysis.in_cosmology(truth.cosmology)
        centre = at_truth.problem.peak(x.mean(axis=0)).x
        modes = score_modes(summary(at_truth).covariance)
        return RModel(tuple(Parameter(f"u_{i}", f"u_{i}", 0.0, 1.0) for i in range(1 + len(modes))), tables)

    def with_A_mod(self) -> "RModel":
        """The same, times a free suppression of the non-linear part of P. A_mod is the last parameter."""

        def tables(at: Spectra) -> Callable[[Array], Array]:
            R, share = self.tables(at), at.nonlinear_share()
            return lambda rows: R(rows[:, :-1]) * (1 + (rows[:, -1, None, None] - 1) * share)

        return RModel((*self.parameters, A_MOD_PRIOR), tables)


def true_nuisances(analysis: ShearAnalysis) -> Array:
    """The mock's values of `analysis.parameters`: a constant alignment, and the centres of the other priors."""
    return np.array([_TRUE_ALIGNMENT, *(each.mean for each in analysis.parameters[1:])])


class ShearEmulator:
    """A survey's noise-free mock `data` with the table `R`, and its model in any of `cosmologies`.

    The data are nearly linear in the redshift shifts and the multiplicative biases, so `covariance` includes those.
    """

    def __init__(self, analysis: ShearAnalysis, cosmologies: Cosmologies, R: Array) -> None:
        self.analysis, self.cosmologies, self.R = analysis, cosmologies, R
        nuisances, truth = true_nuisances(analysis), self.exact(cosmologies.truth, R)
        self.data = truth(nuisances)
        steps = np.diag([each.sigma for each in analysis.parameters])[2:]
        slopes = (truth(nuisances + steps) - truth(nuisances - steps)) / 2
        self.covariance = analysis.survey.covariance + slopes.T @ slopes

        _, self._cross, self._auto = self._alignments(truth, _ALIGNMENT_SLOPES)
        lensing, cross, _ = np.concatenate(
            [self._alignments(self.exact(each, R), np.zeros(1)) for each in cosmologies.examples], axis=1
        )
        self._ln_lensing = cosmologies.fit(np.log(lensing), 3)
        self._cross_change = cosmologies.fit(cross - self._cross[len(_ALIGNMENT_SLOPES) // 2], 1)

        nudged = R + _R_STEP * np.eye(R.size).reshape(-1, *R.shape)
        line, spectra = truth.line, cosmologies.truth
        changed = [analysis.prediction(line, spectra.suppressed(each))(nuisances) for each in nudged]
        self.response = (changed / self.data - 1) / _R_STEP  # d ln data / d R, of shape (R.size, point)

    def exact(self, spectra: Spectra, R: Array) -> ShearPrediction:
        """The model of `CosmicShear`, for one of CAMB's cosmologies and a table of R."""
        return spectra.prediction(self.analysis, spectra.suppressed(R))

    def _alignments(self, prediction: ShearPrediction, slopes: Array) -> Array:
        """The lensing signal, then the terms in A_IA and A_IA^2 as shares of it. Shape (3, slope, point)."""
        values = np.tile(true_nuisances(self.analysis), (3, len(slopes), 1))
        values[..., 0], values[..., 1] = [[-1], [0], [1]], slopes
        below, lensing, above = prediction(values)
        return np.array([lensing, (above - below) / lensing / 2, (above + below) / lensing / 2 - 1])

    def with_true_R(self, cosmology: Array, alignments: Array) -> Array:
        """The model, of shape (row, point), from rows of the cosmological parameters and of A_IA and eta_IA."""
        amplitude, terms = alignments[:, :1], self.cosmologies.terms(cosmology, 3)
        nearest = np.searchsorted((_ALIGNMENT_SLOPES[1:] + _ALIGNMENT_SLOPES[:-1]) / 2, alignments[:, 1])
        cross = self._cross[nearest] + terms[:, : len(self._cross_change)] @ self._cross_change
        return np.exp(terms @ self._ln_lensing) * (1 + amplitude * (cross + amplitude * self._auto[nearest]))


class REffect:
    """The relative change of the data when an `RModel` takes the place of the true R. It is `amplitudes @ modes`."""

    def __init__(self, emulator: ShearEmulator, model: RModel) -> None:
        self.parameters, self._cosmologies, self._true_R = (
            model.parameters,
            emulator.cosmologies.thinned(),
            emulator.R,
        )
        self._at_truth = model.tables(self._cosmologies.truth)
        rows = UnitNormals(model.parameters)(
            np.random.default_rng(0).standard_normal((_R_EXAMPLES, len(model.parameters)))
        )
        tables = np.full((len(self._cosmologies.examples), _R_EXAMPLES, *emulator.R.shape), np.nan)
        for table, spectra in zip(tables, self._cosmologies.examples, strict=True):
            try:
                table[:] = model.tables(spectra)(rows)
            except CosmologyError:
                continue
        # The modes are the principal components of the change, in units of the data's errors.
        weights = emulator.data / np.sqrt(emulator.covariance.diagonal())
        changes = np.nan_to_num(tables - emulator.R).reshape(-1, emulator.R.size) @ (
            emulator.response * weights
        )
        axes = np.linalg.eigh(changes.T @ changes)[1][:, -_R_MODES:]
        self.modes, self._projection = axes.T / weights, emulator.response * weights @ axes
        # In each cosmology, the amplitudes are regressed on those in the true one and on the parameters.
        slopes = np.linalg.pinv(self._regressors(rows), rcond=1e-8) @ self.of_tables(tables)
        self._slopes = self._cosmologies.fit(slopes.reshape(len(slopes), -1), 2)

    def of_tables(self, R: Array) -> Array:
        """The amplitudes, of shape (..., mode), of tables of shape (..., z, k)."""
        return (R - self._true_R).reshape(*R.shape[:-2], -1) @ self._projection

    def _regressors(self, rows: Array) -> Array:
        return np.hstack([np.ones((len(rows), 1)), rows, self.of_tables(self._at_truth(rows))])

    def amplitudes(self, cosmology: Array, rows: Array) -> Array:
        """Shape (row, mode), from rows of the cosmological parameters and of the model's own."""
        slopes = (self._cosmologies.terms(cosmology, 2) @ self._slopes).reshape(len(rows), -1, _R_MODES)
        return (self._regressors(rows)[:, None] @ slopes)[:, 0]


@dataclass(frozen=True, eq=False)
class MockFit:
    """The posterior of `data`, as a target for the sampler. It uses the points where `kept` is true, or all."""

    emulator: ShearEmulator
    effect: REffect
    data: Array
    kept: Array | slice = field(default_factory=lambda: slice(None))

    @property
    def parameters(self) -> list[Parameter]:
        """Cosmology's, the alignments' two, and those of R."""
        emulator = self.emulator
        return [*emulator.cosmologies.parameters, *emulator.analysis.parameters[:2], *self.effect.parameters]

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.parameters)

    @property
    def blocks(self) -> list[Array]:
        """All the parameters are one group."""
        return [np.arange(self.size)]

    @cached_property
    def whiten(self) -> Array:
        """The matrix W for which `difference @ W` is independent and of unit variance. It picks the kept points."""
        return Noise.build(self.emulator.covariance, np.arange(len(self.data))[self.kept]).whiten

    @cached_property
    def _to_theta(self) -> UnitNormals:
        return UnitNormals(self.parameters)

    def model(self, theta: Array) -> Array:
        """Shape (row, point), from rows of `parameters`."""
        cosmology, alignments, own = np.split(
            theta, len(self.emulator.cosmologies.parameters) + np.array([0, 2]), 1
        )
        change = self.effect.amplitudes(cosmology, own) @ self.effect.modes
        return self.emulator.with_true_R(cosmology, alignments) * (1 + change)

    def chi2(self, x: Array) -> Array:
        """Shape (row,), for rows of the parameters as unit normals."""
        batches = np.split(self._to_theta(x), range(_ROWS_AT_ONCE, len(x), _ROWS_AT_ONCE))
        residuals = ((self.model(each) - self.data) @ self.whiten for each in batches)
        return np.nan_to_num(np.concatenate([np.vecdot(each, each) for each in residuals]), nan=np.inf)

    def draw_prior(self, count: int, rng: np.random.Generator) -> Array:
        """Rows of unit normals."""
        return rng.standard_normal((count, self.size))

    def samples(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """So many posterior samples of each parameter, by its name. Raises `InputError` unless they converge."""
        draws = sample(self, count, rng)
        if not draws.converged:
            raise InputError(
                "the fit to the mock shear did not converge. Try another --seed, or a smaller survey."
            )
        return dict(zip((each.name for each in self.parameters), self._to_theta(draws.x).T, strict=True))
