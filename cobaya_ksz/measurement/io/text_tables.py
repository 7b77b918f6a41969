"""Tables and matrices in text files, as programs, spreadsheets and people write them."""

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement.io import limits
from cobaya_ksz.measurement.io.document import NUMBER, plain, to_number

_SEPARATORS = (";", "|", "&", ",", " ", "\t")
_SPREADSHEET_ERROR = r"#(?:N/A|NAME\?|[A-Z/0]+!|#{3,}[,;\t])"  # a damaged cell, which must not hide its row
_COMMENT = re.compile(rf'^\s*("?)(?!{_SPREADSHEET_ERROR})[#%!]+ *')
_ROW_END = re.compile(rf"\s(?!{_SPREADSHEET_ERROR})#.*|\\\\\s*$")  # a trailing comment, or LaTeX's \\
_NO_CONTENT = re.compile(r"""[\s,;|&"'=+:_-]*|```\w*|\\hline""")  # an empty row, a rule or a fence
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+")


@dataclass(frozen=True)
class _Line:
    number: int
    text: str
    is_comment: bool


def read_text_columns(
    path: Path, names: Mapping[str, str], layouts: Sequence[Sequence[str]], max_rows: int
) -> dict[str, Array]:
    """The columns found under the header, which must hold all the names of one of the `layouts`.

    `names` maps each wanted column to its name in the file. A file of two bare columns needs no header
    when only two are wanted.
    """
    lines = _read_lines(path, max_rows)
    wanted = [{plain(names[name]) for name in layout} for layout in layouts]
    found = _find_header(lines, wanted)
    if found is None:
        if len(names) == 2 and _is_numeric(lines[0]) and len(_split_rows(lines[:1])[0]) == 2:
            return _take_columns(path, lines, list(names), {name: name for name in names})
        raise _no_header(path, lines, [[names[name] for name in layout] for layout in layouts])
    index, header = found
    return _take_columns(path, lines[index + 1 :], header, names)


def read_text_columns_in_order(
    path: Path, order: Sequence[str], wanted: Collection[str], max_rows: int
) -> dict[str, Array]:
    """The wanted columns of a table whose columns the user has named from left to right."""
    lines = _from_first_numbers(_read_lines(path, max_rows))
    return _take_columns(path, lines, order, {name: name for name in wanted})


def read_text_matrix(path: Path) -> Array:
    lines = [
        line for line in _from_first_numbers(_read_lines(path, limits.TABLE_ROWS)) if not line.is_comment
    ]
    if not lines:
        raise InputError(f"{path} holds no rows of numbers. Give a square matrix, one row a line.")
    rows = [_without_empty_end(row) for row in _split_rows(lines)]
    if not rows[0][0] and len(rows[0]) == len(rows) > 1 and _is_index(rows):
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


def _is_index(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row and column hold the same labels, as pandas writes them."""
    return list(rows[0][1:]) == [row[0] for row in rows[1:]]


def _read_lines(path: Path, max_rows: int) -> list[_Line]:
    text = limits.read_text(path, limits.TEXT_BYTES)
    if text.count("\n") > max_rows:
        raise InputError(f"{path} has more lines than the limit of {max_rows:,}. Give a shorter table.")
    lines = []
    for number, raw in enumerate(text.split("\n"), start=1):
        content, is_comment = _COMMENT.subn(r"\1", raw)
        content = _ROW_END.sub("", content)
        if not _NO_CONTENT.fullmatch(content):
            lines.append(_Line(number, content, bool(is_comment)))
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
                candidates.append(((fits, not line.is_comment, index), cells))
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
    for name in position.keys() & {"ell", "ell_min", "ell_max"}:
        _refuse_thousands_points(path, names[name], [row[position[name]] for row in rows])
    cells = [[row[index] for index in position.values()] for row in rows]
    values = _to_numbers(path, lines, cells, [names[name] for name in position])
    return dict(zip(position, values.T, strict=True))


def _refuse_thousands_points(path: Path, label: str, cells: Sequence[str]) -> None:
    with_point = [cell for cell in cells if "." in cell]
    if with_point and all(re.fullmatch(r"[0-9]{1,3}|[1-9][0-9]?\.[0-9]{3}", cell) for cell in cells):
        raise InputError(
            f"{path}, column `{label}`: {with_point[0]!r} looks like a multipole with a thousands separator. "
            f"Write it as {with_point[0].replace('.', '')}."
        )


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
