"""A stored posterior: R(k, z) as a smooth function of a few unit normals and of the cosmology."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.models.gas.ratio import GRID
from cobaya_ksz.models.interface import Parameter
from cobaya_ksz.models.network.algebra import with_constant
from cobaya_ksz.physics.cosmology import Cosmology
from cobaya_ksz.physics.interpolation import Suppression
from cobaya_ksz.stored.copula import IMPORTANCE, SCORES, Copula, Summary, score_modes
from cobaya_ksz.stored.cosmologies import CosmologyRange, describe_cosmology, edge_notes
from cobaya_ksz.stored.regression import Regression

_LOGARITHMIC, _LINEAR = ("f_b", "Omega_m", "sigma8", "h"), ("n_s", "mnu_eV", "w_pivot", "w_a")
_FAR_PULL = 2.0


def run_notes(margins: ArrayLike, u_1: ArrayLike, weights: Array | None = None) -> list[str]:
    """Warnings if a run's samples lean on the edge of the stored range, or pull R far from what the gas data give.

    The samples are those of `ksz_range_margin` and of `ksz_u_1`, which sets R's depth. Either may be empty.
    """
    notes = edge_notes(margins, weights)
    if np.size(u_1) and (pull := abs(np.average(np.asarray(u_1), weights=weights))) > _FAR_PULL:
        notes.append(
            f"The other data pull R {pull:.1f} sigma from what the gas data give, so the two are in tension. Check "
            f"both. Beyond {SCORES[-1]:.1f} sigma a stored posterior is extrapolated: use the full likelihood there."
        )
    return notes


def _coordinates(values: Mapping[str, float]) -> Array:
    return np.append(np.log([values[name] for name in _LOGARITHMIC]), [values[name] for name in _LINEAR])


@dataclass(frozen=True, eq=False)
class CosmologyFits:
    """How each part of the `Copula`, and the evidence, changes with the quantities of `describe_cosmology`."""

    centre: Array  # (coordinate,)
    spread: Array
    ln_unit: Array  # (1 + coordinate, node): a power law for the width, in units of which the mean is fitted
    mean: Regression
    ln_distances: Regression
    trend: Regression
    ln_scatter: Regression
    loadings: Regression
    ln_evidence: Regression | None = None

    @staticmethod
    def fit(
        cosmologies: Sequence[Mapping[str, float]], summaries: Sequence[Summary], ln_evidences: Array | None
    ) -> "CosmologyFits":
        """From the posterior's summary, and its ln Z if that is known, in each of some described cosmologies."""
        x = np.array([_coordinates(each) for each in cosmologies])
        centre, spread = x.mean(axis=0), x.std(axis=0)
        x = (x - centre) / spread
        means, ln_distances, trends, ln_scatters, covariances = map(np.array, zip(*summaries, strict=True))
        covariance = covariances.mean(axis=0, dtype=float)
        modes = score_modes(covariance)
        loadings = np.array([each.copula(modes).loadings for each in summaries])
        ln_unit = np.linalg.lstsq(with_constant(x), ln_distances.mean(axis=-1))[0]
        steadiness = np.exp(-(SCORES**2) / 6)  # few samples lie beyond the outer quantiles

        def regression(values: Array, importance: Array) -> Regression:
            importance = np.broadcast_to(importance, values.shape[1:])
            return Regression.fit(x, values.reshape(len(x), -1), importance.ravel())

        return CosmologyFits(
            centre,
            spread,
            ln_unit,
            regression(means / np.exp(with_constant(x) @ ln_unit), IMPORTANCE),
            regression(ln_distances, np.outer(IMPORTANCE, steadiness)),
            regression(trends, IMPORTANCE),
            regression(ln_scatters, IMPORTANCE * np.sqrt(covariance.diagonal())),
            regression(loadings, IMPORTANCE),
            None if ln_evidences is None else regression(ln_evidences[:, None], np.ones(1)),
        )

    def standardised(self, values: Mapping[str, float]) -> Array:
        """The coordinates at which the regressions are read, for a described cosmology."""
        return (_coordinates(values) - self.centre) / self.spread

    def copula(self, x: Array) -> Copula:
        """The posterior at `standardised` coordinates."""
        mean = self.mean(x) * np.exp(with_constant(x) @ self.ln_unit)
        by_node = (each(x).reshape(-1, len(mean)) for each in (self.trend, self.ln_scatter, self.loadings))
        return Copula(mean, self.ln_distances(x).reshape(len(mean), -1), *by_node)


@dataclass(frozen=True, eq=False)
class LocalPosterior:
    """A stored posterior in one cosmology.

    :ivar h: That cosmology's H0 over 100 km/s/Mpc.
    :ivar z: The galaxies' mean redshift.
    :ivar margin: The cosmology's distance to the nearest limit of the stored range, as a share of that range.
    """

    copula: Copula
    h: float
    z: float
    margin: float

    def R(self, u: ArrayLike, k_h_per_Mpc: ArrayLike, z: ArrayLike) -> Array:
        """R of shape (..., z, k). The arguments are those of `StoredPosterior.R`."""
        return GRID.R_from_log(self._ln_R(u), k_h_per_Mpc, z)

    def suppression(self, u: ArrayLike) -> Suppression:
        """R for one u of shape (size,), as a function of k in 1/Mpc and z."""
        return Suppression(GRID, self._ln_R(u), self.h, self.z)

    @cached_property
    def mean(self) -> Suppression:
        """The posterior's mean R, as a function of k in 1/Mpc and z."""
        return Suppression(GRID, self.copula.ln_mean_R, self.h, self.z)

    def _ln_R(self, u: ArrayLike) -> Array:
        u, size = np.asarray(u, float), self.copula.size
        if u.shape[-1:] != (size,) or not np.isfinite(u).all():
            problem = "is not all numbers" if u.shape[-1:] == (size,) else f"has the shape {u.shape}"
            raise InputError(f"u {problem}. This posterior takes {size} unit normals, on the last axis.")
        return self.copula(u)


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredPosterior:
    """The posterior on R of one set of gas data, in any cosmology of its `range`. `load_posterior` gives one.

    :ivar name: Its bundled name, or its file's.
    :ivar z: The galaxies' mean redshift, at which `ksz_R_k1` and `ksz_R_k5` are given.
    :ivar range: The cosmologies that it holds.
    :ivar notes: What a user must know before quoting a result.
    :ivar record: What it was made from: `data`, `model`, `version`, and the `check` on cosmologies left out.
    :ivar fingerprint: A hash of its file.
    """

    name: str
    z: float
    range: CosmologyRange
    notes: list[str]
    record: dict[str, Any]
    fits: CosmologyFits
    prior: Copula  # before the data, in the model's fiducial cosmology
    simulated_R: Array  # (run, z, k): of the model's simulations
    fingerprint: str = ""
    _latest: dict[Cosmology, LocalPosterior] = field(default_factory=dict, init=False, repr=False)

    @property
    def size(self) -> int:
        """The number of unit normals u."""
        return 1 + len(self.fits.loadings.mean) // len(self.fits.mean.mean)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The u as a sampler knows them: `ksz_u_1` and so on."""
        return tuple(Parameter(f"ksz_u_{i}", rf"u_{{{i}}}", 0.0, 1.0) for i in range(1, self.size + 1))

    @property
    def description(self) -> str:
        """Its name, data and model, to show with every result."""
        data = ", ".join(self.record["data"]) or "no data"
        return f"posterior '{self.name}', of {data}, with {self.record['model']}"

    def R(self, u: ArrayLike, k_h_per_Mpc: ArrayLike, z: ArrayLike, cosmology: Cosmology) -> Array:
        """R = P / P_DMO of shape (..., z, k). If u are drawn from unit normals, these are samples of the posterior.

        :param u: Shape (..., `size`).
        :param k_h_per_Mpc: A wavenumber, or an array of them. Above 32 h/Mpc, R keeps its value.
        :param z: A redshift, or an array of them. Above 3, R keeps its value.
        :param cosmology: What `compute_cosmology` returns.
        :raises CosmologyError: If the cosmology is outside the stored range.
        """
        return self.in_cosmology(cosmology).R(u, k_h_per_Mpc, z)

    def in_cosmology(self, cosmology: Cosmology) -> LocalPosterior:
        """The posterior in one cosmology, which is what `compute_cosmology` returns.

        :raises CosmologyError: If the cosmology is outside the stored range.
        """
        if (here := self._latest.get(cosmology)) is None:
            values = describe_cosmology(cosmology)
            margin = self.range.margin(values)
            here = LocalPosterior(
                self.fits.copula(self.fits.standardised(values)), cosmology.h, self.z, margin
            )
            self._latest.clear()
            self._latest[cosmology] = here
        return here

    def require_evidence(self) -> Regression:
        """The fit of ln Z. Raises `InputError` if the file has none."""
        if self.fits.ln_evidence is None:
            raise InputError(
                f"{self.name} holds no evidence, which is not found for five or more galaxy samples."
            )
        return self.fits.ln_evidence

    def ln_evidence_ratio(self, cosmology: Cosmology) -> float:
        """ln of the data's evidence in a cosmology, over that in the model's fiducial one.

        :raises CosmologyError: If the cosmology is outside the stored range.
        """
        values = describe_cosmology(cosmology)
        self.range.margin(values)
        return float(self.require_evidence()(self.fits.standardised(values))[0])
