"""Bandpowers of the cross-spectrum, converted to b and a template in v/c."""

from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement.io import limits, numpy_files, sacc_files
from cobaya_ksz.measurement.io.covariance import read_covariance
from cobaya_ksz.measurement.io.document import Section, rounded
from cobaya_ksz.measurement.io.scale_cuts import Signal, select_rows
from cobaya_ksz.measurement.io.tables import Table, read_table, source
from cobaya_ksz.measurement.types import Bands
from cobaya_ksz.physics.constants import C_KM_S, T_CMB_MUK

KEYS = ("temperature_unit", "velocity_unit", "velocities", "windows", "ell_range")
# b = -dT / T_CMB (Eq. 7)
TO_B = {"b": 1.0, "muK": -1 / T_CMB_MUK, "uK": -1 / T_CMB_MUK, "K": -1e6 / T_CMB_MUK}
TO_C = {"c": 1.0, "km/s": 1 / C_KM_S}


def read_bandpowers(document: Section) -> Signal:
    factor = (
        TO_B[document.choice("temperature_unit", TO_B, "b")]
        * TO_C[document.choice("velocity_unit", TO_C, "c")]
    )
    if sacc_files.is_sacc(source(document, "data", ["columns", *sacc_files.OPTIONS]).path("file")):
        table, windows, bundled = sacc_files.read_sacc(source(document, "data", sacc_files.OPTIONS))
    else:
        table = read_table(document, "data", [("ell_min", "ell_max", "cl"), ("ell", "cl")], ["sigma"])
        windows = bundled = None
    if "windows" in document:
        if windows is not None:
            raise document.error("windows", f"is given, but {table.path.name} has its own. Remove it.")
        windows = _read_windows(document, table)
    if windows is not None:
        _check_normalisation(windows, document.path("windows") if "windows" in document else table.path)
    low, high = _edges(table) if windows is None else windows.edges.T
    selection = select_rows(document, "ell_range", table, low, high, factor)
    rows = selection.rows
    if windows is not None:
        used = windows.windows[rows].any(axis=0)
        bands = Bands(windows.ell[used], windows.windows[rows][:, used])
    elif "ell_min" in table.columns:
        if (high[rows].max() - low[rows].min()) * len(rows) > limits.WINDOW_VALUES:
            raise InputError(
                f"{table.path}: bands times multipoles is over the limit of {limits.WINDOW_VALUES:,}. "
                "Use wider bands, or cut them with `ell_range`."
            )
        bands = top_hat_bands(low[rows], high[rows])
    else:
        bands = Bands(low[rows], np.eye(len(rows)))
    covariance = read_covariance(document, table, selection, bundled)
    if (
        (low[rows][1:] < high[rows][:-1]).any()
        and windows is None
        and np.count_nonzero(covariance) == len(rows)
    ):
        raise InputError(
            f"{table.path}: bands overlap, so their errors are correlated. Give their `covariance`."
        )
    return Signal(bands, factor * table.columns["cl"][rows], covariance, selection)


def top_hat_bands(ell_min: Array, ell_max: Array) -> Bands:
    """Plain means over the integer multipoles of each band, both ends included."""
    ell = np.arange(np.ceil(ell_min.min()), np.floor(ell_max.max()) + 1)
    inside = (ell >= ell_min[:, None]) & (ell <= ell_max[:, None])
    used = inside.any(axis=0)
    return Bands(ell[used], inside[:, used] / inside.sum(axis=1, keepdims=True))


def _read_windows(document: Section, table: Table) -> Bands:
    path = source(document, "windows", []).path("file")
    if path.suffix.lower() != ".npz":
        raise document.error("windows", "must be an .npz file with the arrays `ell` and `windows`.")
    ell = read_table(document, "windows", [("ell",)]).columns["ell"]
    windows = numpy_files.read_numpy_matrix(path, ["windows"], or_only_matrix=True)
    low, high = _edges(table)
    if windows.shape != (len(low), len(ell)) or (np.diff(ell) <= 0).any():
        raise InputError(
            f"{path}: `windows` has the shape {windows.shape}. "
            f"It needs a row for each of the {len(low)} bands, "
            f"and a column for each of the {len(ell)} multipoles in `ell`, which must rise."
        )
    bands = Bands(ell, windows)
    if ((bands.edges[:, 1] < low - 1) | (bands.edges[:, 0] > high + 1)).any():
        raise InputError(f"{path}: a window misses its band. Give them in the order of {table.path.name}.")
    return bands


def _check_normalisation(bands: Bands, path: Path) -> None:
    totals = bands.windows.sum(axis=1)
    if not (np.abs(totals - 1) < 0.2).all():
        raise InputError(
            f"{path}: a bandpower window sums to {rounded(totals[np.abs(totals - 1).argmax()], 3)}, not 1. "
            "Give bandpowers of C_ell with the beam deconvolved, and windows that average it."
        )


def _edges(table: Table) -> tuple[Array, Array]:
    columns = table.columns
    if ("ell_min" in columns) != ("ell_max" in columns):
        raise InputError(
            f"{table.path} has only one of the columns `ell_min` and `ell_max`. Give both or neither."
        )
    for name in {"ell", "ell_min", "ell_max"} & set(columns):
        valid = (columns[name] >= 0) & (columns[name] <= limits.MULTIPOLE)
        table.check(name, valid, f"A multipole must lie between 0 and the limit of {limits.MULTIPOLE}.")
    if "ell_min" not in columns:
        table.check_unique("ell")
        return columns["ell"], columns["ell"]
    low, high = np.ceil(columns["ell_min"]), np.floor(columns["ell_max"])
    table.check("ell_max", high >= low, "A band must hold a whole multipole from `ell_min` to `ell_max`.")
    table.check_unique("ell_min")
    if "ell" in columns:
        inside = (columns["ell"] >= columns["ell_min"]) & (columns["ell"] <= columns["ell_max"])
        table.check(
            "ell", inside, "That is outside its band, `ell_min` to `ell_max`. Check the columns' names."
        )
    return low, high
