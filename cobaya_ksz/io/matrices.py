"""Covariance and correlation files, put in the order of the data by the labels on their rows and columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io import numpy_files
from cobaya_ksz.io.text_matrices import LabelledMatrix, read_text_matrix
from cobaya_ksz.io.words import plain

_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)?(?:[eE][-+][0-9]+)?")
_R_COUNTER = re.compile(r"V[0-9]+|\[,?[0-9]+,?\]")
_ROUNDING = 0.05  # of a scale in a label


@dataclass(frozen=True, eq=False)
class DataRows:
    """What a label may call the rows of one data file, in that file's order."""

    scales: Array  # (row, 2): the lowest and highest scale
    names: Sequence[str] = ()  # the table's first column
    titles: Sequence[str] = ()  # of the file as a whole


def read_square_matrix(
    path: Path, names: Sequence[str], options: Sequence[Sequence[DataRows]], *, or_only_matrix: bool = True
) -> Array:
    """The matrix over the rows of one of the `options`, each a list of data files, in the order of those rows.

    In an .npz file it is the first array of these `names`. One that has no option's size is returned as it is.
    """
    sizes = [sum(len(file.scales) for file in files) for files in options]
    if path.suffix.lower() in numpy_files.NUMPY_SUFFIXES:
        values = numpy_files.read_numpy_matrix(path, names, or_only_matrix=or_only_matrix)
        matrix = LabelledMatrix(values, hint=[f"{scale:.12g}" for scale in numpy_files.read_scales(path)])
    else:
        matrix = read_text_matrix(path, sizes)
    for size, files in zip(sizes, options, strict=True):
        if matrix.values.shape == (size, size):
            return _in_order(path, matrix, files)
    return matrix.values


def _in_order(path: Path, matrix: LabelledMatrix, files: Sequence[DataRows]) -> Array:
    rows, columns, size = matrix.rows or matrix.columns, matrix.columns or matrix.rows, len(matrix.values)
    if not rows:
        hinted = _order(path, matrix.hint, files) if len(matrix.hint) == size else None
        return matrix.values if hinted is None else matrix.values[np.ix_(hinted, hinted)]
    if _weight(rows) != _weight(columns):
        rows = columns = max(rows, columns, key=_weight)
    first, second = (_order(path, labels, files) for labels in (rows, columns))
    for labels, order in ((rows, first), (columns, second)):
        if order is None and all(map(_NUMBER.search, labels)):
            scales = " ".join(f"{scale:g}" for scale in files[0].scales[:4].mean(axis=1))
            raise InputError(
                f"{path}: the labels `{' '.join(labels[:4])[:80]} ...` neither count the data's rows nor give "
                f"their scales ({scales} ...). If they are values, the matrix has the wrong size. Otherwise "
                "label it with those scales, or remove the labels and give it in the order of the data."
            )
    if first is None:
        first = np.arange(size) if second is None else second
    if second is None:  # words say only how the columns go with the rows
        second = _by_name(columns, [rows[index] for index in map(int, first)])
    return matrix.values[np.ix_(first, first if second is None else second)]


def _weight(labels: Sequence[str]) -> int:
    """How much an axis' labels say. pandas and R count an axis that has none, which then follows the other."""
    for start in (0, 1):
        if list(labels) == [str(index + start) for index in range(len(labels))]:
            return start
    return 2 if all(map(_R_COUNTER.fullmatch, labels)) else 3


def _order(path: Path, labels: Sequence[str], files: Sequence[DataRows]) -> Array | None:
    """For each row of the data, the index of its label. None if the labels do not say."""
    numbers = [_NUMBER.findall(label) for label in labels]
    readings = [_by_name(labels, [name for file in files for name in file.names])]
    for place in range(-min(map(len, numbers)), 0):
        values = np.array([float(found[place].replace(",", ".")) for found in numbers])
        readings.append(_by_count(values, len(values)))
        if not all(map(_R_COUNTER.fullmatch, labels)):
            readings.append(_by_file(labels, values, place, files))
    if all(re.search(r"[0-9]\s*(-|\u2013|_|to|,\s)\s*[0-9]", label) for label in labels):  # a band's two ends
        middles = np.array(
            [np.mean([float(end.replace(",", ".")) for end in found[-2:]]) for found in numbers]
        )
        readings.append(_by_scale(middles, np.concatenate([file.scales for file in files])))
    orders = {tuple(reading) for reading in readings if reading is not None}
    if len(orders) > 1:
        raise InputError(
            f"{path}: the labels `{' '.join(labels[:4])[:80]} ...` could count the data's rows or name them, "
            "which gives two orders. Remove the labels, and give the matrix in the order of the data's rows."
        )
    return np.array(orders.pop()) if orders else None


def _by_name(labels: Sequence[str], names: Sequence[str]) -> Array | None:
    index = {label: position for position, label in enumerate(labels)}
    return np.array([index[name] for name in names]) if sorted(index) == sorted(names) else None


def _by_file(labels: Sequence[str], values: Array, place: int, files: Sequence[DataRows]) -> Array | None:
    """Labels whose number at `place` is a scale, or counts within a file. The rest tells the files apart."""
    groups: dict[str, list[int]] = {}
    for index, label in enumerate(labels):
        number = list(_NUMBER.finditer(label))[place]
        groups.setdefault(plain(label[: number.start()] + label[number.end() :]), []).append(index)
    named = [next((title for title in map(plain, file.titles) if title in groups), None) for file in files]
    if len(files) == 1 or len(groups) != len(files):
        blocks = np.split(np.arange(len(labels)), np.cumsum([len(file.scales) for file in files])[:-1])
    else:
        titles = named if set(named) == set(groups) else list(groups)
        blocks = [np.array(groups[str(title)]) for title in titles]
    order = []
    for block, file in zip(blocks, files, strict=True):
        own = _by_scale(values[block], file.scales)
        if own is None and len(files) > 1:
            own = _by_count(values[block], len(file.scales))
        if own is None:
            return None
        order.append(block[own])
    return np.concatenate(order)


def _by_count(values: Array, size: int) -> Array | None:
    counts = any(np.array_equal(np.sort(values), np.arange(size) + start) for start in (0, 1))
    return values.argsort() if counts else None


def _by_scale(values: Array, scales: Array) -> Array | None:
    if len(values) != len(scales) or len(set(values)) < len(values):
        return None
    order = values.argsort()[scales.sum(axis=1).argsort().argsort()]
    low, high = scales.T * np.array([[1 - _ROUNDING], [1 + _ROUNDING]])
    return order if ((low <= values[order]) & (values[order] <= high)).all() else None
