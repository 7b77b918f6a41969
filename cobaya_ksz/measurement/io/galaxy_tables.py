"""The tables of `galaxies`: their spectrum, and their redshifts as a histogram or a curve through points."""

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io import limits
from cobaya_ksz.io.tables import Table, read_curve, read_table
from cobaya_ksz.io.values import TableFile
from cobaya_ksz.io.words import plain
from cobaya_ksz.measurement.descriptions import is_described
from cobaya_ksz.measurement.io.galaxy_keys import GalaxyKeys
from cobaya_ksz.measurement.io.schema import MeasurementFile
from cobaya_ksz.measurement.types import Galaxies, GalaxySpectrum, HODPrior

# In order of preference. `z` and `n_z` leave open what they hold, and the others say it.
_PLACES = (("z_point",), ("z_min", "z_max"), ("z_mid",), ("z",))
_HEIGHTS = ("dn_dz", "counts", "n_z")
_STEEP = 1e-6  # the share of a bin over which its edge rises
_NEGLIGIBLE_VOLUME = 0.02


def read_galaxies(document: MeasurementFile, keys: GalaxyKeys) -> Galaxies:
    """A file's `galaxies`. If it has a `sample` label, other files may say which halos they live in."""
    z, dn_dz = _read_redshifts(keys.nz) if keys.nz else (np.array(keys.z_range), None)
    hod = HODPrior(keys.hod.parameters) if keys.hod else None
    galaxies = Galaxies(
        z,
        dn_dz,
        _read_spectrum(keys.spectrum) if keys.spectrum else hod,
        keys.log_mean_halo_mass,
        keys.number_density_h3_Mpc3,
        keys.satellite_fraction,
        keys.mass_definition,
        keys.mass_unit,
    )
    if not getattr(document, "sample", None) and not is_described(galaxies):
        raise document.error(
            "galaxies",
            "does not say which halos they live in. Add `log_mean_halo_mass`, `number_density_h3_Mpc3`, `hod` "
            "or `spectrum`. Or give this file and a lensing file of these galaxies one `sample` label.",
        )
    return galaxies


def _read_spectrum(source: TableFile) -> GalaxySpectrum:
    table = read_curve(source, "cl")
    unused = table.columns["ell"] < 2  # codes write zeros for the monopole and dipole
    table.check(
        "cl", (table.columns["cl"] > 0) | unused, "The spectrum must be positive. Leave the shot noise in."
    )
    ell, cl = (column[unused.sum() :] for column in table.rising("ell", "cl"))
    if len(ell) < 2:
        raise InputError(
            f"{table.path}: the galaxy spectrum has no multipoles above 2. Check the column `ell`."
        )
    return GalaxySpectrum(ell, cl, table.path)


def _read_redshifts(source: TableFile) -> tuple[Array, Array]:
    """`z` and `dn_dz` of `Galaxies`. A histogram becomes a curve with steep edges."""
    table, place, name = _read_nz(source)
    z, height = table.rising(place, name)
    bins = (z, table.rising(place, "z_max")[1]) if place == "z_min" else _bins_around(table, place, z, height)
    if name == "n_z":
        _refuse_unclear_heights(table, z, height, bins)
    if bins is not None:
        per_bin = name == "counts" and place == "z_min"  # centres are of equal bins
        z, height = _steps(table, *bins, height / (bins[1] - bins[0]) if per_bin else height)
    elif name == "counts":
        raise InputError(f"{table.path}: `counts` need bins. Give their edges, as `z_min` and `z_max`.")
    filled = np.flatnonzero(height)
    support = slice(max(filled[0] - 1, 0), filled[-1] + 2)
    return z[support], height[support]


def _read_nz(source: TableFile) -> tuple[Table, str, str]:
    """The checked table, and the columns that give a row's place and its height."""
    layouts = [(*place, height) for height in _HEIGHTS for place in _PLACES]
    needed = "`z dn_dz`, `z_min z_max dn_dz` or `z_min z_max counts`"
    table = read_table(source, layouts, headerless=("z", "dn_dz"), needed=needed)
    named = set(map(plain, source.columns or ()))
    present = [layout for layout in layouts if set(layout) <= set(table.columns)]
    *place, name = max(present, key=lambda layout: (plain(layout[0]) in named) + (plain(layout[-1]) in named))
    for column in place:
        table.check_range(column, 0, limits.REDSHIFT)
        table.check_unique(column)
    if place[0] == "z_min":
        table.check("z_max", table.columns["z_max"] > table.columns["z_min"], "It must lie above `z_min`.")
    elif len(table.columns[name]) < 2:
        raise InputError(f"{table.path} has one row. Give two or more, or the bin's `z_min` and `z_max`.")
    table.check(name, table.columns[name] >= 0, "A number of galaxies cannot be negative.")
    if not table.columns[name].any():
        raise InputError(
            f"{table.path}: `{name}` is zero everywhere. Give the galaxies' redshift distribution."
        )
    return table, place[0], name


def _bins_around(table: Table, place: str, z: Array, height: Array) -> tuple[Array, Array] | None:
    """The edges of the bins whose centres are `z`, or None if `z` are the points of a curve.

    Equal steps are centres. That also suits a smooth curve, unless it ends abruptly: a histogram then reaches
    half a step further, and has more volume. There the reading must be the one with rounder ends.
    """
    if place == "z_point":
        return None
    even, steps = np.linspace(z[0], z[-1], len(z)), np.diff(z)
    rounding = np.clip(
        10.0 ** -max(_decimals(value, 1e-7) for value in z), 1e-3 * steps.min(), 0.2 * steps.mean()
    )
    equal = np.abs(z - even).max() <= rounding and (len(z) > 2 or place == "z_mid")
    if equal:
        steps = np.diff(even)
    edges = np.r_[max(z[0] - steps[0] / 2, 0), even[1:] - steps / 2, z[-1] + steps[-1] / 2]
    if place == "z_mid":
        if not equal:
            raise InputError(
                f"{table.path}: `z_mid` has unequal steps, so the bins' edges are unknown. "
                "Give them as `z_min` and `z_max`."
            )
        return edges[:-1], edges[1:]

    outer, ends = edges[[0, -1]], z[[0, -1]]
    power = (height / height.max()) ** 2  # the inverse of the effective volume is its integral
    matters = np.abs(outer - ends) @ power[[0, -1]] > _NEGLIGIBLE_VOLUME * np.trapezoid(power, z)
    rounder_edges = sum(map(_decimals, outer, 0.02 * steps[[0, -1]])) < sum(map(_decimals, ends, [1e-7] * 2))
    # A histogram's centres between its two outer edges, as a curve.
    closed = len(z) > 3 and np.allclose(2 * steps[[0, -1]], steps[[1, -2]], rtol=1e-3, atol=0)
    if matters and (not rounder_edges if equal else rounder_edges and not closed):
        centres = "name the column `z_mid`" if equal else "give their edges, as `z_min` and `z_max`"
        raise InputError(
            f"{table.path}: `z` could be points of a curve from {z[0]:g} to {z[-1]:g}, or centres of bins from "
            f"{outer[0]:.4g} to {outer[1]:.4g}, which hold another volume. For points, name the column "
            f"`z_point`. For centres, {centres}."
        )
    if not rounder_edges:
        edges[[0, -1]] = ends
    return (edges[:-1], edges[1:]) if equal else None


def _decimals(value: float, tolerance: float) -> int:
    return next((digits for digits in range(7) if abs(round(value, digits) - value) <= tolerance), 7)


def _refuse_unclear_heights(table: Table, z: Array, height: Array, bins: tuple[Array, Array] | None) -> None:
    """Files use n(z) for dN/dz, for counts and for the comoving density. The first two agree in equal bins."""
    widths = np.gradient(z) if bins is None else bins[1] - bins[0]
    compared = widths if "z_min" in table.columns else widths[1:-1]
    unequal = bins is None or not np.allclose(compared, np.median(widths), rtol=0.02, atol=0)
    if unequal or (height.max() < 0.2 and abs(height.sum() - 1) > 0.05):
        raise InputError(
            f"{table.path}: the column n(z) could be a number per unit redshift, per bin or per comoving volume. "
            "Name it `dn_dz` or `counts`, in the header or with `columns` beside `file`. "
            "Multiply a comoving density by each bin's volume first."
        )


def _steps(table: Table, low: Array, high: Array, dn_dz: Array) -> tuple[Array, Array]:
    """Bins in rising order as a piecewise linear curve, which is zero between bins that do not touch."""
    width = high - low
    gap = (low[1:] - high[:-1]) / np.minimum(width[1:], width[:-1])
    if (gap < -_STEEP / 4).any():
        index = int(gap.argmin())
        raise InputError(
            f"{table.path}: the bin from z = {low[index]:g} to {high[index]:g} overlaps the next, which starts "
            f"at {low[index + 1]:g}. Give one sample a file, in bins that do not overlap."
        )
    z = np.column_stack([low, low + _STEEP * width, high - _STEEP * width, high])
    apart = gap > _STEEP
    kept = np.ones(z.shape, dtype=bool)
    kept[1:, 0] = kept[:-1, 3] = apart
    return z[kept], np.outer(dn_dz, [0, 1, 1, 0])[kept]
