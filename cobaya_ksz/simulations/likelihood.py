"""How well the gas model holds one run: its R, its baryons' clustering, and its halos' gas and stars, all at once.

The errors are the model's own, which neighbouring points share, and the noise of a box of finite size. So a run does
not count for more because its tables have more rows.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import brentq

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.gas.halo_model import HaloModel
from cobaya_ksz.models.gas.ratio import GRID, GasSuppression
from cobaya_ksz.physics.cosmology import compute_cosmology
from cobaya_ksz.physics.gas import Feedback
from cobaya_ksz.physics.halos import MASS_MSUN_H, Halos, halos_at, mass_ratio
from cobaya_ksz.physics.interpolation import spline_matrix
from cobaya_ksz.physics.suppression import BackReaction
from cobaya_ksz.simulations.apertures import ApertureFractions
from cobaya_ksz.simulations.tables import R500C, Curve, Measured, SpectrumPoints

_K_RANGE_H_PER_MPC, _HIGHEST_Z = (0.09, 21.0), 3.05
# Lighter halos are poorly resolved and add little to kSZ or R. Heavier ones are too rare.
_LOG_MASS_RANGE = (12.7, 14.9)
_LN_K_BIN, _LN_Z_BIN, _LOG_MASS_BIN = 0.3, 0.1, 0.2  # rows that lie closer together are averaged
# The model's errors keep their sign over these distances in ln k, ln(1 + z), log10 M and ln(radius).
_LN_K_LENGTH, _LN_Z_LENGTH, _LOG_MASS_LENGTH, _LN_RADIUS_LENGTH = 0.4, 0.25, 0.3, 0.35
# What the model may miss: of R and x_b at 1 h/Mpc, of the gas over the cosmic baryon fraction, and of ln stars.
_R_ERROR, _X_ERROR, _GAS_ERROR, _STAR_ERROR = 0.002, 0.01, 0.025, 0.1
_HALO_SCATTER = 0.1  # of one halo's baryons, over the cosmic share
_VAN_DAALEN_ERROR = 0.005


def in_box(halos: Halos, side_Mpc_h: float) -> Halos:
    """Without the clusters that are too rare for a box: each mass counts by the chance of a heavier one."""
    heavier = np.cumsum(halos.number_density[:, ::-1], axis=1)[:, ::-1] * side_Mpc_h**3
    return replace(halos, number_density=halos.number_density * -np.expm1(-heavier))


def van_daalen_R(baryons: Array | float, k_h_per_Mpc: Array | float) -> Array:
    """R at z = 0 and k <= 1 h/Mpc, by van Daalen, McCarthy and Schaye 2020.

    `baryons` is the baryon fraction inside R500c at M500c = 10^14 Msun, over the cosmic one.
    """
    a, b, c, d, e = 2.215, 0.1276, 1.309, -5.99, -0.5107
    knee, k = np.power(c * baryons, b - a), k_h_per_Mpc
    return 1 - (2**a + 2**b * knee) / (k**-a + k**-b * knee) * np.exp(d * baryons + e)


@dataclass(frozen=True, eq=False)
class WeightedTable:
    """Measured values, and the matrix that makes the model's errors on them independent and of unit variance."""

    data: Array
    whiten: Array

    @staticmethod
    def build(data: Array, covariance: Array) -> "WeightedTable":
        """From the covariance of the model less the data."""
        cholesky = np.linalg.cholesky(covariance)
        return WeightedTable(
            data, solve_triangular(cholesky, np.eye(len(data)), lower=True) if len(data) else cholesky
        )


def _crowding(*scaled: Array) -> Array:
    """How many points share each one's error, for coordinates in units of the distances over which it does so."""
    return np.exp(-sum(np.subtract.outer(each, each) ** 2 for each in scaled) / 2).sum(axis=1)


def _averaged(bins: Array, *columns: Array) -> list[Array]:
    """Each column's mean over the rows that share their row of `bins`, once it is rounded down."""
    group = np.unique(np.floor(bins + 1e-6), axis=0, return_inverse=True)[1]
    return [np.bincount(group, each) / np.bincount(group) for each in columns]


def _thinned(points: SpectrumPoints) -> SpectrumPoints:
    z, k, value = points
    used = (z <= _HIGHEST_Z) & (k > _K_RANGE_H_PER_MPC[0]) & (k < _K_RANGE_H_PER_MPC[1])
    ln_z, ln_k = np.log1p(z[used]), np.log(k[used])
    ln_z, ln_k, value = _averaged(np.c_[ln_z / _LN_Z_BIN, ln_k / _LN_K_BIN], ln_z, ln_k, value[used])
    return SpectrumPoints(np.expm1(ln_z), np.exp(ln_k), value)


def _from_grid(points: SpectrumPoints) -> Array:
    """The matrix from a table on `GRID`, flattened, to these points."""
    in_z, in_k = (
        spline_matrix(points.z, GRID.z),
        spline_matrix(np.log(points.k_h_per_Mpc), np.log(GRID.k_h_per_Mpc)),
    )
    return (in_z[:, :, None] * in_k[:, None]).reshape(len(in_z), in_z.shape[1] * in_k.shape[1])


def _spectrum_covariance(points: SpectrumPoints, model_error: Array, side_Mpc_h: float) -> Array:
    """The model's error, and the cosmic variance of the effect on large scales, taken as 10% for 100 Mpc/h."""
    k = points.k_h_per_Mpc
    box = 0.1 * (100 / side_Mpc_h) ** 1.5 * (1 - points.value) / (1 + k)
    return np.diag(
        (model_error**2 + box**2) * _crowding(np.log(k) / _LN_K_LENGTH, np.log1p(points.z) / _LN_Z_LENGTH)
    )


def _twin_offset(R: SpectrumPoints, k_h_per_Mpc: Array | float) -> Array:
    """How far R may be off, at all redshifts alike, because the twin was started from another spectrum.

    That shows at early times on the largest scales, which feedback cannot reach, and it may grow as ln k.
    """
    untouched = (R.k_h_per_Mpc < 0.16) & (R.z > 1.9)
    return np.abs(1 - R.value[untouched]).max(initial=0) * (1 + np.log(k_h_per_Mpc / _K_RANGE_H_PER_MPC[0]))


def _R_table(R: SpectrumPoints, side_Mpc_h: float) -> WeightedTable:
    k, offset = R.k_h_per_Mpc, _twin_offset(R, R.k_h_per_Mpc)
    error = np.hypot(_R_ERROR * k**0.6 * np.hypot(1, (k / 8) ** 2), 0.02 * (1 - R.value))
    start = np.outer(offset, offset) * np.exp(-(np.subtract.outer(np.log(k), np.log(k)) ** 2) / 8)
    return WeightedTable.build(R.value, _spectrum_covariance(R, error, side_Mpc_h) + start)


def _used_curves(curves: tuple[Curve, ...]) -> Iterator[Curve]:
    """From R500c outwards, since the model does not resolve cores. The stars lie well inside R200."""
    for each in curves:
        mass, sphere = each.log10_M_Msun, each.aperture
        used = (mass > _LOG_MASS_RANGE[0]) & (mass < _LOG_MASS_RANGE[1])
        too_wide = each.component == "f_star" and (sphere.overdensity < 200 or sphere.multiple > 1)
        if used.any() and each.z <= _HIGHEST_Z and sphere.overdensity <= 500 and not too_wide:
            mass, fraction = _averaged(mass[used, None] / _LOG_MASS_BIN, mass[used], each.fraction[used])
            yield each._replace(log10_M_Msun=mass, fraction=fraction)


def _fractions_table(curves: list[Curve], measured: Measured) -> WeightedTable:
    cosmology, rows = measured.run.cosmology(), []
    for each in curves:
        halos = halos_at(cosmology, each.z)
        log_M500c = np.log10(MASS_MSUN_H * mass_ratio(halos, "500c")[0] / cosmology.h)
        per_bin = halos.number_density[0] * _LOG_MASS_BIN / np.gradient(log_M500c) * measured.run.box_Mpc_h**3
        count = np.maximum(np.exp(np.interp(each.log10_M_Msun, log_M500c, np.log(per_bin))), 1)
        sphere = each.aperture
        density = sphere.overdensity * (1 if sphere.over_mean else cosmology.critical_over_mean(each.z))
        ln_radius = np.log(sphere.multiple) - np.log(density / cosmology.critical_over_mean(each.z)) / 2.3
        place = each.component == "f_star", np.log1p(each.z), ln_radius
        rows += [(*place, *row) for row in zip(each.log10_M_Msun, each.fraction, count, strict=True)]
    is_stars, ln_z, ln_radius, log_mass, fraction, count = np.reshape(rows, (-1, 6)).T
    error = np.where(is_stars, _STAR_ERROR * fraction + 1e-4, _GAS_ERROR * cosmology.baryon_fraction)
    noise = np.where(is_stars, 2 * fraction, cosmology.baryon_fraction) * _HALO_SCATTER
    places = 100 * is_stars, ln_z / _LN_Z_LENGTH, ln_radius / _LN_RADIUS_LENGTH, log_mass / _LOG_MASS_LENGTH
    return WeightedTable.build(fraction, np.diag(error**2 * _crowding(*places) + noise**2 / count))


def _van_daalen_baryons(R: SpectrumPoints) -> tuple[float, float] | None:
    """The baryons that the relation implies from R(1 h/Mpc) today, and their error."""
    today = R.z < 0.06
    if not today.any():
        return None
    order = np.argsort(R.k_h_per_Mpc[today])
    at_1 = float(np.interp(0, np.log(R.k_h_per_Mpc[today][order]), R.value[today][order]))
    if not van_daalen_R(0.1, 1.0) < at_1 < van_daalen_R(1.0, 1.0):
        return None
    baryons = brentq(lambda each: van_daalen_R(each, 1.0) - at_1, 0.1, 1)
    slope = (van_daalen_R(baryons + 1e-4, 1.0) - at_1) / 1e-4
    return baryons, float(np.hypot(_VAN_DAALEN_ERROR, _twin_offset(R, 1.0)) / slope)


class RunLikelihood:
    """`theta` has the shape (parameter, n): the feedback, then B's amplitudes.

    A run that follows van Daalen's relation, and has no table of its halos, gets the baryon fraction that it implies.
    """

    def __init__(self, measured: Measured, model: HaloModel) -> None:
        self.run, cosmology = measured.run, measured.run.cosmology()
        self.R, x_baryon, side = _thinned(measured.R), _thinned(measured.x_baryon), self.run.box_Mpc_h
        self._clustering = model.baryon_clustering(
            in_box(halos_at(cosmology, GRID.z), side), GRID.k_h_per_Mpc
        )
        self._to_R, self._to_x, self._baryon_fraction = (
            _from_grid(self.R),
            _from_grid(x_baryon),
            cosmology.baryon_fraction,
        )
        self.curves = curves = list(_used_curves(measured.fractions))
        x_error = _X_ERROR * np.minimum(x_baryon.k_h_per_Mpc, 2) ** 0.6
        self.tables = {
            "R": _R_table(self.R, side),
            "x_baryon": WeightedTable.build(x_baryon.value, _spectrum_covariance(x_baryon, x_error, side)),
            "fractions": _fractions_table(curves, measured),
        }
        if self.run.van_daalen and not curves and (implied := _van_daalen_baryons(self.R)):
            baryons, error = np.array(implied)[:, None] * cosmology.baryon_fraction
            curves = [Curve("f_baryon", 0.0, R500C, R500C, np.array([14.0]), baryons)]
            self.tables["fractions"] = WeightedTable.build(
                baryons, np.diag(error**2 + (_GAS_ERROR * cosmology.baryon_fraction) ** 2)
            )
        self._fractions = ApertureFractions(model, cosmology, curves) if curves else None

    def suppression(self, back_reaction: BackReaction) -> GasSuppression:
        """R in this run's cosmology and box."""
        return GasSuppression(
            self._clustering, back_reaction, self._baryon_fraction, compute_cosmology().baryon_fraction
        )

    def errors(self, theta: Array, back_reaction: BackReaction) -> dict[str, Array]:
        """The model less each of `tables`. Shapes (point, n)."""
        feedback, n = theta[: len(Feedback._fields)], theta.shape[1]
        model = {
            "R": self._to_R @ self.suppression(back_reaction)(theta.T).reshape(n, -1).T,
            "x_baryon": self._to_x @ self._clustering(feedback).reshape(-1, n)
            if len(self._to_x)
            else theta[:0],
            "fractions": np.concatenate(self._fractions(feedback)) if self._fractions else theta[:0],
        }
        return {name: model[name] - table.data[:, None] for name, table in self.tables.items()}

    def residuals(self, back_reaction: BackReaction, tables: Sequence[str] = ()) -> Callable[[Array], Array]:
        """The function from rows of theta to rows of independent residuals of unit variance, of these tables or all."""

        def whitened(theta: Array) -> Array:
            errors = self.errors(np.ascontiguousarray(theta.T), back_reaction)
            return np.concatenate([self.tables[name].whiten @ errors[name] for name in tables or errors]).T

        return whitened
