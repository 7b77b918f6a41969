"""Matrices in text files, bare or with the labels that pandas, R and spreadsheets add."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io import limits
from cobaya_ksz.io.text_cells import (
    from_first_numbers,
    is_number,
    read_lines,
    separator_of,
    split,
    split_rows,
    to_numbers,
    without_empty_end,
)


@dataclass(frozen=True, eq=False)
class LabelledMatrix:
    """Labels are empty where the file has none. A `hint`, such as a comment, may or may not be labels."""

    values: Array
    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    hint: Sequence[str] = ()


def read_text_matrix(path: Path, sizes: Collection[int]) -> LabelledMatrix:
    """A first row or column of numbers is taken as labels if that leaves a square of one of these `sizes`."""
    every_line = read_lines(path, limits.TABLE_ROWS)
    body = from_first_numbers(every_line)
    lines = [line for line in body if not line.is_comment]
    if not lines:
        raise InputError(f"{path} holds no rows of numbers. Give a square matrix, one row a line.")
    rows = [without_empty_end(row) for row in split_rows(lines, like=lines[-1])]
    above = every_line[: len(every_line) - len(body)]
    top = above[-1] if above and not above[-1].is_comment and rows[0][0] else lines[0]
    top_cells = split(top.text, separator_of(lines[-1]))
    blank_corner = bool(rows[-1][0]) and not top_cells[0] and len(top_cells) >= len(rows[-1])
    while all(len(row) > 1 and not row[0] for row in rows):  # an empty margin
        rows = [row[1:] for row in rows]

    height, width = len(rows), len(rows[-1])
    has_corner = len(rows[0]) == width and not is_number(rows[0][0])
    columns: Sequence[str] = ()
    if height - 1 in sizes and (
        height == width + 1 or (height == width and (has_corner or len(rows[0]) == width - 1))
    ):
        columns, lines, rows = rows[0][1 - height :], lines[1:], rows[1:]
    for line, row in zip(lines, rows, strict=True):
        if len(row) != len(rows[0]):
            raise InputError(
                f"{path}, line {line.number}: {len(row)} values, but the first row has {len(rows[0])}. "
                "Give the whole square matrix, and start other text with #."
            )
    labels: Sequence[str] = ()
    one_too_wide = len(rows) in sizes and width == len(rows) + 1
    if blank_corner or one_too_wide or not any(is_number(row[0]) for row in rows):
        labels, rows = [row[0] for row in rows], [row[1:] for row in rows]
    values = to_numbers(path, lines, rows, [str(index + 1) for index in range(len(rows[0]))])

    if columns or not above:
        return LabelledMatrix(values, labels, columns)
    cells = without_empty_end(split(above[-1].text, separator_of(lines[-1])))
    if len(cells) < len(rows):
        cells = above[-1].text.split()
    heading = cells[-len(rows) :] if len(rows) <= len(cells) <= len(rows) + 2 else []
    if above[-1].is_comment:
        return LabelledMatrix(values, labels, hint=heading)
    return LabelledMatrix(values, labels, heading)
