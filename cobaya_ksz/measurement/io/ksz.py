"""The tables of kSZ files: bandpowers of b with a template in v/c, and stacks in muK arcmin^2."""

from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io import limits, numpy_files
from cobaya_ksz.io.tables import Table, read_curve, read_table
from cobaya_ksz.io.values import TableFile
from cobaya_ksz.io.words import rounded
from cobaya_ksz.measurement.binning import gaussian_beam, top_hat_bands
from cobaya_ksz.measurement.io import sacc_files
from cobaya_ksz.measurement.io.data_rows import read_covariance, select_rows
from cobaya_ksz.measurement.io.galaxy_tables import read_galaxies
from cobaya_ksz.measurement.io.schema import TO_B, TO_C, BandpowersFile, BeamKeys, KSZFile, StackFile
from cobaya_ksz.measurement.types import Apertures, Bands, KSZMeasurement, Selection
from cobaya_ksz.physics.constants import ARCMIN_RAD
from cobaya_ksz.physics.ranges import HIGHEST_ELL

_TO_MUK_ARCMIN2 = {"T_muK_arcmin2": 1.0, "T_muK_sr": ARCMIN_RAD**-2}


def read_stack(document: StackFile) -> KSZMeasurement:
    """The apertures within the scale cut, in rising order."""
    if sacc_files.is_sacc(document.data.file):
        raise document.error(
            "data", "is a SACC file, which is read for bandpowers only. Give a table or an .npz."
        )
    table = read_table(document.data, [("theta_arcmin", name) for name in _TO_MUK_ARCMIN2], ["sigma"])
    name, *others = (name for name in _TO_MUK_ARCMIN2 if name in table.columns)
    if others:
        raise InputError(
            f"{table.path} has both `{name}` and `{others[0]}`. Keep the one in the errors' unit."
        )
    table.check_range("theta_arcmin", 0.1, 60, "Give radii in arcmin.")
    table.check_unique("theta_arcmin")
    theta = table.columns["theta_arcmin"]
    selection = select_rows(
        document, table, theta, theta, cut="theta_range_arcmin", factor=_TO_MUK_ARCMIN2[name]
    )
    theta = theta[selection.rows]
    if (document.pixel_arcmin or 0) >= theta[0]:
        raise document.error(
            "pixel_arcmin",
            f"is too coarse for a disc and a ring at {theta[0]:g} arcmin. Give the grid on which the filter "
            "was applied, or cut that aperture with `theta_range_arcmin`.",
        )
    beam_ell, beam = read_beam(document, needed_to=HIGHEST_ELL)
    apertures = Apertures(theta, beam_ell, beam, document.pixel_arcmin, document.map_pixel_arcmin)
    covariance = read_covariance(document, table, selection)
    return _measurement(document, apertures, table.columns[name], covariance, selection)


def read_beam(keys: BeamKeys, *, needed_to: int) -> tuple[Array, Array]:
    """Multipoles from 0, and the beam on them, which starts at 1. A table must fade or reach `needed_to`."""
    if keys.beam is None:
        ell = np.arange(0.0, 2 * HIGHEST_ELL + 1, 5)
        return ell, gaussian_beam(ell, keys.beam_fwhm_arcmin or 0)
    table = read_curve(keys.beam, "B")
    ell, beam = table.rising("ell", "B")
    # ACT's tables start at the solid angle over 2 pi.
    at_zero = beam[0] if ell[0] == 0 and beam[0] > 0 else 1.0
    values, beam = table.columns["B"] / at_zero, beam / at_zero
    table.check("B", (values > -0.1) & (values < 1.1), "Give the beam's transform, which falls from ell = 0.")
    if abs(beam[0] - 1) > 0.02:
        raise InputError(
            f"{table.path}: the beam starts with B = {beam[0]:g} at ell = {ell[0]:g}. "
            "Start the table near ell = 0, and divide B by its value there."
        )
    if ell[-1] < needed_to and beam[-1] > 0.05:
        raise InputError(
            f"{table.path}: the beam stops at ell = {ell[-1]:g}, where B is still {beam[-1]:.2g}. Extend it to "
            f"ell = {needed_to}, or end it with a row of B = 0 if the map holds nothing beyond."
        )
    return (ell, beam) if ell[0] == 0 else (np.r_[0, ell], np.r_[1, beam])


def read_bandpowers(document: BandpowersFile) -> KSZMeasurement:
    """The bands within the scale cut, in rising order."""
    source = document.data
    if sacc_files.is_sacc(source.file):
        if source.columns:
            raise document.error("data.columns", "is not for a SACC file. Remove it.")
        table, windows, bundled = sacc_files.read_sacc(source)
    else:
        if source.tracers or source.data_type:
            raise document.error("data.tracers", "and `data_type` are for SACC files only. Remove them.")
        table = read_table(source, [("ell_min", "ell_max", "cl"), ("ell", "cl")], ["sigma"])
        windows = bundled = None
    if document.windows:
        if windows is not None:
            raise document.error("windows", f"is given, but {table.path.name} has its own. Remove it.")
        windows = _read_windows(document, document.windows.file, table)
    if windows is not None:
        _check_normalisation(windows, (document.windows or source).file)
    low, high = _edges(table) if windows is None else windows.edges.T
    factor = TO_B[document.temperature_unit] * TO_C[document.velocity_unit]
    selection = select_rows(document, table, low, high, cut="ell_range", factor=factor)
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
    return _measurement(document, bands, table.columns["cl"], covariance, selection)


def _measurement(
    document: KSZFile, binning: Bands | Apertures, column: Array, covariance: Array, selection: Selection
) -> KSZMeasurement:
    return KSZMeasurement(
        document.path,
        selection.factor * column[selection.rows],
        covariance,
        binning,
        document.velocity_factor,
        read_galaxies(document, document.galaxies),
        exact_velocities=isinstance(document, BandpowersFile) and document.velocities == "exact",
        survey=document.survey,
        sample=document.sample,
        selection=selection,
    )


def _read_windows(document: BandpowersFile, path: Path, table: Table) -> Bands:
    if path.suffix.lower() != ".npz":
        raise document.error("windows", "must be an .npz file with the arrays `ell` and `windows`.")
    ell = read_table(TableFile(path=document.path, file=path), [("ell",)]).columns["ell"]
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
        table.check_range(name, 0, limits.MULTIPOLE)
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
