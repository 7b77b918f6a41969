"""Tables and matrices in text files, as programs, spreadsheets and people write them."""

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement import limits
from cobaya_ksz.measurement.document import NUMBER, plain, to_number

_SEPARATORS = (";", "|", "&", ",", " ", "\t")
_COMMENT_MARKS = "#%!"
_NO_CONTENT = re.compile(r"""[\s,;|&"'=+:_-]*""")  # an empty row, or a rule under the header
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+")


@dataclass(frozen=True)
class _Line:
    number: int
    text: str
    is_comment: bool


def read_text_columns(
    path: Path, names: Mapping[str, str], layouts: Sequence[Sequence[str]]
) -> dict[str, Array]:
    """The columns found under the header, which must hold all the names of one of the `layouts`.

    `names` maps each wanted column to its name in the file. A file of two bare columns needs no header
    when only two are wanted.
    """
    lines = _read_lines(path)
    wanted = [{plain(names[name]) for name in layout} for layout in layouts]
    found = _find_header(lines, wanted)
    if found is None:
        if len(names) == 2 and _is_numeric(lines[0]) and len(_split_rows(lines[:1])[0]) == 2:
            return _take_columns(path, lines, list(names), {name: name for name in names})
        raise _no_header(path, lines, [[names[name] for name in layout] for layout in layouts])
    index, header = found
    return _take_columns(path, lines[index + 1 :], header, names)


def read_text_columns_in_order(path: Path, order: Sequence[str], wanted: Collection[str]) -> dict[str, Array]:
    """The wanted columns of a table whose columns the user has named from left to right."""
    return _take_columns(path, _from_first_numbers(_read_lines(path)), order, {name: name for name in wanted})


def read_text_matrix(path: Path) -> Array:
    lines = [line for line in _from_first_numbers(_read_lines(path)) if not line.is_comment]
    if not lines:
        raise InputError(f"{path} holds no rows of numbers. Give a square matrix, one row a line.")
    rows = [_without_empty_end(row) for row in _split_rows(lines)]
    if not rows[0][0] and all(row[0] for row in rows[1:]):  # an empty corner: both axes are labelled
        lines, rows = lines[1:], [row[1:] for row in rows[1:]]
    elif not any(NUMBER.fullmatch(row[0].replace(",", ".")) for row in rows):  # labels, or an empty margin
        rows = [row[1:] for row in rows]
    for line, row in zip(lines, rows, strict=True):
        if len(row) != len(rows[0]):
            raise InputError(
                f"{path}, line {line.number}: {len(row)} values, but the first row has {len(rows[0])}. "
                "Give the whole square matrix, and start other text with #."
            )
    return _to_numbers(path, lines, rows, [str(i + 1) for i in range(len(rows[0]) if rows else 0)])


def _read_lines(path: Path) -> list[_Line]:
    text = limits.read_text(path, limits.TEXT_BYTES)
    if text.count("\n") > limits.TABLE_LINES:
        raise InputError(f"{path} has more lines than the limit of {limits.TABLE_LINES:,}. Bin the table.")
    lines = []
    for number, raw in enumerate(text.split("\n"), start=1):
        is_comment = raw.lstrip().lstrip('"').startswith(tuple(_COMMENT_MARKS))
        content = re.sub(rf'^\s*("?)[{_COMMENT_MARKS}]+ *', r"\1", raw) if is_comment else raw
        content = re.split(r"\s#", content)[0].removesuffix("\\\\")  # a trailing comment; LaTeX's row end
        if not _NO_CONTENT.fullmatch(content):
            lines.append(_Line(number, content, is_comment))
    if not lines:
        raise InputError(f"{path} holds no rows of numbers. Save or copy it again.")
    return lines


def _split(text: str, separator: str) -> list[str]:
    if separator == " ":
        cells = text.split()
    elif '"' in text and len(text) < csv.field_size_limit():
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    else:
        cells = text.split(separator)
    return [cell.strip().strip("\"'").strip() for cell in cells]


def _numeric_share(cells: Sequence[str]) -> tuple[float, int]:
    """The share of the filled cells that are numbers, and their count."""
    filled = [cell.replace(",", ".") for cell in cells if cell]
    count = sum(bool(NUMBER.fullmatch(cell)) or plain(cell) in ("nan", "inf") for cell in filled)
    return count / max(len(filled), 1), count


def _separator(line: _Line) -> str:
    """The separator that makes the most of a row into numbers. On a tie, the one that shows empty cells."""

    def merit(separator: str) -> tuple[float, int, bool]:
        cells = _split(line.text, separator)
        return *_numeric_share(cells), separator != " " and "" not in cells[1:-1]

    return max(_SEPARATORS, key=merit)


def _is_numeric(line: _Line) -> bool:
    """Whether a line is a row of numbers, which a title that holds a year or a redshift is not."""
    if line.is_comment:
        return False
    share, count = _numeric_share(_split(line.text, _separator(line)))
    return share > 0.5 and count >= 2


def _from_first_numbers(lines: Sequence[_Line]) -> Sequence[_Line]:
    """Without the titles. Any line that starts with a number counts, so that a damaged row is reported."""
    for index, line in enumerate(lines):
        first = _split(line.text, _separator(line))[0]
        if _is_numeric(line) or (not line.is_comment and NUMBER.fullmatch(first)):
            return lines[index:]
    return []


def _split_rows(lines: Sequence[_Line]) -> list[list[str]]:
    separator = _separator(lines[0])
    # Tables aligned by hand mix tabs with spaces.
    if separator == "\t" and any(
        len(_split(line.text, "\t")) != len(_split(lines[0].text, "\t")) for line in lines
    ):
        separator = " "
    return [_split(line.text, separator) for line in lines]


def _without_empty_end(cells: Sequence[str]) -> list[str]:
    end = len(cells)
    while end > 1 and not cells[end - 1]:
        end -= 1
    return list(cells[:end])


def _find_header(lines: Sequence[_Line], wanted: Sequence[set[str]]) -> tuple[int, list[str]] | None:
    """The line above the numbers that names the columns. A comment that mentions them does not win."""
    end = next((index for index, line in enumerate(lines) if _is_numeric(line)), len(lines))
    width = len(_without_empty_end(_split_rows(lines[end : end + 1])[0])) if end < len(lines) else 0
    candidates = []
    for index, line in enumerate(lines[: min(end, 1000)]):
        text = re.sub(r"(?i)^\s*columns?\s*[:=]", "", line.text)
        for separator in _SEPARATORS:
            # A unit in brackets belongs to the name before it.
            joined = re.sub(r"\s*[(\[][^)\]]*[)\]]", lambda unit: "".join(unit[0].split()), text)
            cells = _split(joined, separator)
            if any(names <= set(map(plain, cells)) for names in wanted):
                fits = len(_without_empty_end(cells)) == width
                candidates.append(((not line.is_comment, fits, index), cells))
    if not candidates:
        return None
    (*_, index), cells = max(candidates, key=lambda candidate: candidate[0])
    return index, cells


def _no_header(path: Path, lines: Sequence[_Line], layouts: Sequence[Sequence[str]]) -> InputError:
    start = len(lines) - len(_from_first_numbers(lines))
    seen = (
        f"The line above the numbers reads {lines[start - 1].text.strip()[:80]!r}."
        if start
        else "It has no header."
    )
    needed = " or ".join(f"`{' '.join(layout)}`" for layout in layouts)
    return InputError(
        f"{path}: a column is missing: the table needs {needed}. {seen} "
        "Name the columns in a header line, or with `columns` beside `file`."
    )


def _take_columns(
    path: Path, lines: Sequence[_Line], header: Sequence[str], names: Mapping[str, str]
) -> dict[str, Array]:
    lines = [line for line in lines if not line.is_comment]
    if not lines:
        raise InputError(f"{path} holds no rows of numbers. Save or copy it again.")
    keys = [plain(cell) for cell in header]
    position = {name: keys.index(plain(theirs)) for name, theirs in names.items() if plain(theirs) in keys}
    for name, index in position.items():
        if keys.count(keys[index]) > 1:
            raise InputError(f"{path}: two columns are named `{names[name]}`. Rename or remove one.")
    rows, width = _split_rows(lines), len(_without_empty_end(header))
    for line, row in zip(lines, rows, strict=True):
        if len(row) != len(header) and len(_without_empty_end(row)) != width:
            raise InputError(
                f"{path}, line {line.number}: {line.text.strip()[:60]!r} does not fill the {width} columns "
                f"`{' '.join(header)[:80]}`. Give one value for each, and start other text with #."
            )
    cells = [[row[index] for index in position.values()] for row in rows]
    values = _to_numbers(path, lines, cells, [names[name] for name in position])
    return dict(zip(position, values.T, strict=True))


def _to_numbers(
    path: Path, lines: Sequence[_Line], rows: Sequence[Sequence[str]], labels: Sequence[str]
) -> Array:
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
