"""What the readers of both kinds of measurement return, and the scale cuts that they share."""

from dataclasses import dataclass

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement import limits
from cobaya_ksz.measurement.document import Section
from cobaya_ksz.measurement.tables import Table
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
    return Selection(rows, len(low), factor)
