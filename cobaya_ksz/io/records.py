"""Text tables whose rows hold names as well as numbers, and may leave cells empty."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io import limits
from cobaya_ksz.io.text_cells import SEPARATORS, Line, read_lines, split, to_numbers, without_empty_end
from cobaya_ksz.io.words import find_column, plain

_MISSING = ("", "nan", "na")  # what pandas, NumPy and R write in place of a value


@dataclass(frozen=True, eq=False)
class Records:
    """The rows under a table's header. Columns are found by name, in any letter case and punctuation."""

    path: Path
    header: list[str]
    lines: list[Line]
    rows: list[list[str]]

    def has(self, column: str) -> bool:
        """Whether the header names this column."""
        return bool(find_column(column, self.header))

    def text(self, column: str) -> list[str]:
        """A column's cells. They are all empty if the table has no such column."""
        found = find_column(column, self.header)
        if len(found) > 1:
            raise InputError(f"{self.path}: two columns are named `{column}`. Rename or remove one.")
        return ["".join(row[found[0] : found[0] + 1]) if found else "" for row in self.rows]

    def numbers(self, column: str, low: float, high: float, fix: str, *, optional: bool = False) -> Array:
        """A column's values, which must lie from `low` to `high`. Empty cells of an `optional` one give NaN."""
        cells, values = self.text(column), np.full(len(self.rows), np.nan)
        given = [row for row, cell in enumerate(cells) if not (optional and plain(cell) in _MISSING)]
        lines = [self.lines[row] for row in given]
        values[given] = to_numbers(self.path, lines, [[cells[row]] for row in given], [column])[:, 0]
        for row in np.flatnonzero((values < low) | (values > high)):
            raise self.error(row, column, f"{values[row]:g} is outside {low:g} to {high:g}. {fix}")
        return values

    def error(self, row: int | np.integer, column: str, problem: str) -> InputError:
        """The error to raise for one cell."""
        return InputError(f"{self.path}, line {self.lines[row].number}, column `{column}`: {problem}")


def read_records(path: Path, needed: Sequence[str]) -> Records:
    """The table under the first line that names all the `needed` columns. That line sets the separator."""
    lines = read_lines(path, limits.TABLE_ROWS)
    for index, line in enumerate(lines[:1000]):
        for separator in sorted(SEPARATORS, key=" ".__eq__):  # spaces come last, since names may hold them
            header = without_empty_end(split(line.text, separator))
            if all(find_column(name, header) for name in needed):
                below = [each for each in lines[index + 1 :] if not each.is_comment]
                rows = [split(each.text, separator) for each in below]
                for each, row in zip(below, rows, strict=True):
                    too_few = separator == " " and len(row) < len(header)  # spaces cannot show an empty cell
                    if too_few or len(without_empty_end(row)) > len(header) or len(row) < len(needed):
                        raise InputError(
                            f"{path}, line {each.number}: {each.text.strip()[:60]!r} does not fill the "
                            f"{len(header)} columns. Give one value for each, and start other text with #."
                        )
                return Records(path, header, below, rows)
    raise InputError(f"{path}: a column is missing. Its header must name {', '.join(needed)}.")
