"""The lines, cells and numbers of text files, as programs, spreadsheets and people write them."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io import limits
from cobaya_ksz.io.words import NUMBER, plain, to_number

SEPARATORS = (";", "|", "&", ",", " ", "\t")
_SPREADSHEET_ERROR = r"#(?:N/A|NAME\?|[A-Z/0]+!|#{3,}[,;\t])"  # a damaged cell, which must not hide its row
_COMMENT = re.compile(rf'^\s*("?)(?!{_SPREADSHEET_ERROR})[#%!]+ *')
_ROW_END = re.compile(rf"\s(?!{_SPREADSHEET_ERROR})#.*|\\\\\s*$")  # a trailing comment, or LaTeX's \\
_NO_CONTENT = re.compile(r"""[\s,;|&"'=+:_-]*|```\w*|\\hline""")  # an empty row, a rule or a fence
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+")


@dataclass(frozen=True)
class Line:
    """A line with content, less any comment mark. `number` counts from 1."""

    number: int
    text: str
    is_comment: bool


def read_lines(path: Path, max_rows: int) -> list[Line]:
    """The lines of a text file, without empty rows, rules and trailing comments."""
    text = limits.read_text(path, limits.TEXT_BYTES)
    if text.count("\n") > max_rows:
        raise InputError(f"{path} has more lines than the limit of {max_rows:,}. Give a shorter table.")
    lines = []
    for number, raw in enumerate(text.split("\n"), start=1):
        content, is_comment = _COMMENT.subn(r"\1", raw)
        content = _ROW_END.sub("", content)
        if not _NO_CONTENT.fullmatch(content):
            lines.append(Line(number, content, bool(is_comment)))
    if not lines:
        raise InputError(f"{path} holds no rows of numbers. Save or copy it again.")
    return lines


def split(text: str, separator: str) -> list[str]:
    """A line's cells, without their quotes and margins. The separator " " is any white space outside quotes."""
    try:
        reader = csv.reader([text], delimiter=separator, skipinitialspace=True)
        cells = _words(text) if separator == " " else next(reader)
    except csv.Error:  # a wide matrix' row is one overlong cell under the wrong separator
        cells = [text]
    return [cell.strip().strip("\"'").strip() for cell in cells]


def _words(text: str) -> list[str]:
    return re.findall(r'"[^"]*"(?!\S)|\S+', text) if '"' in text else text.split()


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with a decimal point or comma."""
    return bool(NUMBER.fullmatch(cell.replace(",", ".")))


def _numeric_share(cells: Sequence[str]) -> tuple[float, int]:
    """The share of the filled cells that are numbers, and their count."""
    filled = [cell for cell in cells if cell]
    count = sum(is_number(cell) or plain(cell) in ("nan", "inf") for cell in filled)
    return count / max(len(filled), 1), count


def _is_name(cell: str) -> bool:
    return any(re.search(r"[^\W\d_]", word) and not is_number(word) for word in cell.split())


def separator_of(line: Line) -> str:
    """The separator that makes the most of a row into numbers. On a tie, the one that shows empty cells.

    A mark that leaves only numbers and names comes first, so that "Abell 1835" is not cut in two.
    """

    def merit(separator: str) -> tuple[bool, float, int, bool]:
        cells, is_mark = split(line.text, separator), separator != " "
        share, count = _numeric_share(cells)
        clean = count >= 2 and all(not cell or is_number(cell) or _is_name(cell) for cell in cells)
        return clean and (is_mark or share == 1), share, count, is_mark and "" not in cells[1:-1]

    return max(SEPARATORS, key=merit)


def is_numeric(line: Line) -> bool:
    """Whether a line is a row of numbers, which a title that holds a year or a redshift is not."""
    if line.is_comment:
        return False
    share, count = _numeric_share(split(line.text, separator_of(line)))
    return share > 0.5 and count >= 2


def from_first_numbers(lines: Sequence[Line]) -> Sequence[Line]:
    """Without the titles. Any line that starts with a number counts, so that a damaged row is reported."""
    for index, line in enumerate(lines):
        first = split(line.text, separator_of(line))[0]
        if is_numeric(line) or (not line.is_comment and NUMBER.fullmatch(first)):
            return lines[index:]
    return []


def split_rows(lines: Sequence[Line], *, like: Line | None = None) -> list[list[str]]:
    """The cells of each line, by the separator of the line `like`, or else of the first."""
    like = like or lines[0]
    separator = separator_of(like)
    # Tables aligned by hand mix tabs with spaces.
    if separator == "\t" and any(
        len(split(line.text, "\t")) != len(split(like.text, "\t")) for line in lines
    ):
        separator = " "
    return [split(line.text, separator) for line in lines]


def without_empty_end(cells: Sequence[str]) -> list[str]:
    """A row without the empty cells that spreadsheets leave at its end."""
    end = len(cells)
    while end > 1 and not cells[end - 1]:
        end -= 1
    return list(cells[:end])


def to_numbers(
    path: Path, lines: Sequence[Line], rows: Sequence[Sequence[str]], labels: Sequence[str]
) -> Array:
    """The cells as finite numbers, of shape (row, label). `lines` and `labels` place a fault in the file."""
    cells = [cell for row in rows for cell in row]
    # 1,250 alone could be 1.25 or 1250. A cell like 0,5 settles it, unless points are in use too.
    decimal_comma = any("," in cell and not _THOUSANDS.fullmatch(cell) for cell in cells) and not any(
        "." in cell for cell in cells
    )
    values = np.array([to_number(cell.replace(",", ".") if decimal_comma else cell) for cell in cells])
    if not np.isfinite(values).all():
        index = int(np.argmin(np.isfinite(values)))
        row, column = divmod(index, len(labels))
        problem = f"{cells[index][:40]!r} is not a finite number" if cells[index] else "the value is missing"
        fix = "Use a decimal point and no thousands separator" if "," in cells[index] else "Correct it"
        raise InputError(
            f"{path}, line {lines[row].number}, column `{labels[column]}`: {problem}. "
            f"{fix}, or start the line with # if it is not data."
        )
    return values.reshape(len(rows), len(labels))
