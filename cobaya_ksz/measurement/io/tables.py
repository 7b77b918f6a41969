"""The tables and matrices that the keys of a YAML file point to, in any format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement.io import limits, numpy_files, text_tables
from cobaya_ksz.measurement.io.document import Section, plain

Layouts = Sequence[Sequence[str]]


@dataclass(frozen=True, eq=False)
class Table:
    """Finite columns of one length."""

    path: Path
    columns: Mapping[str, Array]

    def check(self, name: str, valid: Array, rule: str) -> None:
        """Refuse the first row that is not `valid`."""
        if not valid.all():
            row = int(np.argmin(valid))
            raise InputError(
                f"{self.path}: `{name}` is {self.columns[name][row]:g} in data row {row + 1}. {rule}"
            )

    def check_unique(self, name: str) -> None:
        first = np.unique(self.columns[name], return_index=True)[1]
        is_first = np.isin(np.arange(len(self.columns[name])), first)
        self.check(
            name, is_first, "An earlier row has that value too. Give each once, and one sample a file."
        )


def source(section: Section, key: str, options: Sequence[str]) -> Section:
    """A key holds a path, or `file` and options on how to read it. Either way, return the second form."""
    if isinstance(section.require(key), dict):
        found = section.section(key, ["file", *options])
    else:
        found = Section(section.file, {"file": section.text(key)}, f"{section.prefix}{key}.")
    try:
        found.path("file").stat()
    except (OSError, ValueError):
        raise section.error(
            key, f"names {found.path('file')}: no such file. Paths are relative to {section.file.name}."
        ) from None
    return found


def read_table(
    section: Section,
    key: str,
    layouts: Layouts,
    optional: Sequence[str] = (),
    *,
    max_rows: int = limits.TABLE_ROWS,
) -> Table:
    """A table with all the columns of one of the `layouts`, and any `optional` ones."""
    found = source(section, key, ["columns"])
    path = found.path("file")
    if path.suffix.lower() in numpy_files.SUFFIXES:
        names, layouts = requested_columns(found, layouts, optional)
        return Table(path, numpy_files.read_numpy_columns(path, names, layouts, max_rows))
    if isinstance(found.values.get("columns"), list):
        order = found.texts("columns")
        if not any(set(map(plain, layout)) <= set(map(plain, order)) for layout in layouts):
            raise found.error("columns", f"must include {' or '.join(map(' '.join, layouts))}.")
        wanted = [name for group in (*layouts, optional) for name in group]
        return Table(path, text_tables.read_text_columns_in_order(path, order, wanted, max_rows))
    names, layouts = requested_columns(found, layouts, optional)
    return Table(path, text_tables.read_text_columns(path, names, layouts, max_rows))


def requested_columns(
    found: Section, layouts: Layouts, optional: Sequence[str]
) -> tuple[dict[str, str], Layouts]:
    """Our names mapped to the file's, and the layouts, after the user's `columns`."""
    names = {name: name for group in (*layouts, optional) for name in group}
    if "columns" not in found:
        return names, layouts
    section = found.section("columns", list(names))
    renamed = {name: section.text(name) for name in section.values}
    taken = set(map(plain, renamed.values()))
    # A column that the user has named is required, and serves no other purpose.
    names = {name: f"another {name}" if plain(name) in taken else name for name in names} | renamed
    return names, [list(dict.fromkeys([*layout, *renamed])) for layout in layouts]


def read_curve(section: Section, key: str, x: str, y: str, *, highest: float) -> Table:
    """A function tabulated from x = 0 up to `highest` at most."""
    table = read_table(section, key, [(x, y)])
    values = table.columns[x]
    if len(values) < 2:
        raise InputError(f"{table.path} has one row. `{section.prefix}{key}` needs a table of two or more.")
    table.check(x, (values >= 0) & (values <= highest), f"It must lie between 0 and {highest:g}.")
    table.check_unique(x)
    return table


def rising(table: Table, x: str, y: str) -> tuple[Array, Array]:
    order = np.argsort(table.columns[x])
    return table.columns[x][order], table.columns[y][order]


def read_matrix(path: Path, names: Sequence[str], *, or_only_matrix: bool = True) -> Array:
    """A finite matrix. In an .npz file, it is the first of these `names`."""
    if path.suffix.lower() in numpy_files.SUFFIXES:
        return numpy_files.read_numpy_matrix(path, names, or_only_matrix=or_only_matrix)
    return text_tables.read_text_matrix(path)
