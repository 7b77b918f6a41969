"""Scales: the cuts and the result that both kinds of measurement share, and bands for new ones."""

from dataclasses import dataclass

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement.io import limits
from cobaya_ksz.measurement.io.document import Section
from cobaya_ksz.measurement.io.tables import Table
from cobaya_ksz.measurement.types import Apertures, Bands, Selection


@dataclass(frozen=True, eq=False)
class Signal:
    binning: Bands | Apertures
    data: Array
    covariance: Array
    selection: Selection


def select_rows(
    document: Section, key: str, table: Table, low: Array, high: Array, factor: float
) -> Selection:
    """The rows whose scales, `low` to `high`, lie wholly within the range under `key`, in rising order."""
    if len(low) > limits.DATA_POINTS:
        raise InputError(
            f"{table.path}: {len(low):,} rows is over the limit of {limits.DATA_POINTS:,}. Bin the data."
        )
    rows = np.argsort(low + high, kind="stable")
    if key in document:
        lowest, highest = document.interval(key)
        rows = rows[(low[rows] >= lowest) & (high[rows] <= highest)]
    if not len(rows):
        raise document.error(key, f"leaves no data: they run from {low.min():g} to {high.max():g}. Widen it.")
    return Selection(rows, factor, np.column_stack([low, high]), table.row_names)


def read_band_edges(section: Section) -> Array:
    """`bands` equal bands over `ell_range`, by default the paper's. Band i ends at edges[i + 1] - 1."""
    low, high = section.interval("ell_range") if "ell_range" in section else (1000, 6000)
    if low < 2 or high > 20000:
        raise section.error("ell_range", "must lie between 2 and 20000. The models take 1000 to 6000.")
    bands = section.number("bands", 1, min(500, (high - low) // 2)) if "bands" in section else 20
    if bands != int(bands) or bands > high - low:
        raise section.error("bands", f"is {bands:g}. Give a whole number that fits in `ell_range`.")
    return np.linspace(low, high, int(bands) + 1).round().astype(int)
