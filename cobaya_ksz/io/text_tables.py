"""The named columns of a text table."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io import limits
from cobaya_ksz.io.column_units import refuse_other_units
from cobaya_ksz.io.text_cells import (
    SEPARATORS,
    Line,
    from_first_numbers,
    is_numeric,
    read_lines,
    split,
    split_rows,
    to_numbers,
    without_empty_end,
)
from cobaya_ksz.io.words import find_column

Columns = tuple[dict[str, Array], list[str]]  # those wanted, and the text of the first


def read_text_columns(
    path: Path,
    names: Mapping[str, str],
    layouts: Sequence[Sequence[str]],
    max_rows: int,
    *,
    headerless: Sequence[str],
    needed: str,
) -> Columns:
    """The columns found under the header, which must hold all the names of one of the `layouts`.

    `names` maps each wanted column to its name in the file. A file of bare columns is `headerless`, if it has
    that many. `needed` says the layouts in words.
    """
    lines = read_lines(path, max_rows)
    found = _find_header(lines, [[names[name] for name in layout] for layout in layouts])
    if found is None:
        if is_numeric(lines[0]) and len(split_rows(lines[:1])[0]) == len(headerless):
            return _take_columns(path, lines, headerless, {name: name for name in headerless})
        raise _no_header(path, lines, needed)
    index, header = found
    return _take_columns(path, lines[index + 1 :], header, names)


def read_text_columns_in_order(
    path: Path, order: Sequence[str], wanted: Collection[str], max_rows: int
) -> Columns:
    """The wanted columns of a table whose columns the user has named from left to right."""
    every_line = read_lines(path, max_rows)
    lines = from_first_numbers(every_line)
    for title in every_line[: len(every_line) - len(lines)][-1:]:
        for cells in _header_cells(title):
            if len(without_empty_end(cells)) == len(order):
                theirs = {name: cells[index] for name in wanted for index in find_column(name, order)}
                refuse_other_units(path, theirs)
    return _take_columns(path, lines, order, {name: name for name in wanted})


def read_named_columns(path: Path, names: Sequence[str], *, skip_without: str | None = None) -> Columns:
    """Columns that must all be there, less the rows in which the column `skip_without` is empty."""
    lines = read_lines(path, limits.TABLE_ROWS)
    if (found := _find_header(lines, [names])) is None:
        raise InputError(f"{path}: a column is missing. Its header must name {', '.join(names)}.")
    lines, header = lines[found[0] + 1 :], found[1]
    if skip_without and lines:
        column = find_column(skip_without, header)[0]
        rows = zip(lines, split_rows(lines, like=lines[-1]), strict=True)
        lines = [line for line, row in rows if any(row[column : column + 1])]
    return _take_columns(path, lines, header, {name: name for name in names})


def _find_header(lines: Sequence[Line], wanted: Sequence[Sequence[str]]) -> tuple[int, list[str]] | None:
    """The line above the numbers that names the columns. A comment that mentions them does not win."""
    end = next((index for index, line in enumerate(lines) if is_numeric(line)), len(lines))
    width = len(without_empty_end(split_rows(lines[end : end + 1])[0])) if end < len(lines) else 0
    candidates = []
    for index, line in enumerate(lines[: min(end, 1000)]):
        for cells in _header_cells(line):
            if any(all(find_column(name, cells) for name in names) for names in wanted):
                fits = len(without_empty_end(cells)) == width
                candidates.append(((fits, not line.is_comment, index), cells))
    if not candidates:
        return None
    (*_, index), cells = max(candidates, key=lambda candidate: candidate[0])
    return index, cells


def _header_cells(line: Line) -> list[list[str]]:
    """The names in a line, by each separator. A unit in brackets belongs to the name before it."""
    text = re.sub(r"(?i)^\s*columns?\s*[:=]", "", line.text)
    joined = re.sub(r"\s*[(\[][^)\]]*[)\]]", lambda unit: "_".join(unit[0].split()), text)
    return [split(joined, separator) for separator in SEPARATORS]


def _no_header(path: Path, lines: Sequence[Line], needed: str) -> InputError:
    start = len(lines) - len(from_first_numbers(lines))
    seen = (
        f"The line above the numbers reads {lines[start - 1].text.strip()[:80]!r}."
        if start
        else "It has no header."
    )
    return InputError(
        f"{path}: a column is missing: the table needs {needed}. {seen} "
        "Name the columns in a header line, or with `columns` beside `file`."
    )


def _take_columns(
    path: Path, lines: Sequence[Line], header: Sequence[str], names: Mapping[str, str]
) -> Columns:
    lines = [line for line in lines if not line.is_comment]
    if not lines:
        raise InputError(f"{path} holds no rows of numbers. Save or copy it again.")
    position = {}
    for name, theirs in names.items():
        found = find_column(theirs, header)
        if len(found) > 1:
            both = " and ".join(f"`{header[index]}`" for index in found[:2])
            raise InputError(f"{path}: two columns are named `{theirs}`: {both}. Rename or remove one.")
        if found:
            position[name] = found[0]
    refuse_other_units(path, {name: header[index] for name, index in position.items()})
    rows, width = split_rows(lines), len(without_empty_end(header))
    if len(without_empty_end(rows[0])) != width == len(split(lines[0].text, " ")):
        rows = [split(line.text, " ") for line in lines]  # what looked like a name was several cells
    for line, row in zip(lines, rows, strict=True):
        if len(row) != len(header) and len(without_empty_end(row)) != width:
            raise InputError(
                f"{path}, line {line.number}: {line.text.strip()[:60]!r} does not fill the {width} columns "
                f"`{' '.join(header)[:80]}`. Give one value for each, and start other text with #."
            )
    for name in position.keys() & {"ell", "ell_min", "ell_max"}:
        _refuse_thousands_points(path, names[name], [row[position[name]] for row in rows])
    cells = [[row[index] for index in position.values()] for row in rows]
    values = to_numbers(path, lines, cells, [names[name] for name in position])
    return dict(zip(position, values.T, strict=True)), [row[0] for row in rows]


def _refuse_thousands_points(path: Path, label: str, cells: Sequence[str]) -> None:
    with_point = [cell for cell in cells if "." in cell]
    if with_point and all(re.fullmatch(r"[0-9]{1,3}|[1-9][0-9]?\.[0-9]{3}", cell) for cell in cells):
        raise InputError(
            f"{path}, column `{label}`: {with_point[0]!r} looks like a multipole with a thousands separator. "
            f"Write it as {with_point[0].replace('.', '')}."
        )
