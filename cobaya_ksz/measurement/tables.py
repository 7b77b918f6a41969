"""The tables and matrices that the keys of a YAML file point to, in any format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement import numpy_files, text_tables
from cobaya_ksz.measurement.document import Section, plain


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
    section: Section, key: str, layouts: Sequence[Sequence[str]], optional: Sequence[str] = ()
) -> Table:
    """A table with all the columns of one of the `layouts`, and any `optional` ones."""
    found = source(section, key, ["columns"])
    path = found.path("file")
    names = {name: name for group in (*layouts, optional) for name in group}
    is_numpy = path.suffix.lower() in numpy_files.SUFFIXES
    if isinstance(found.values.get("columns"), list):
        if is_numpy:
            raise found.error(
                "columns", "must match our names to the arrays' names, such as {cl: bandpowers}."
            )
        order = found.texts("columns")
        if not any(set(map(plain, layout)) <= set(map(plain, order)) for layout in layouts):
            raise found.error(
                "columns", f"must include {' or '.join(' '.join(layout) for layout in layouts)}."
            )
        return Table(path, text_tables.read_text_columns_in_order(path, order, names))
    if "columns" in found:
        renamed = found.section("columns", list(names))
        names |= {name: renamed.text(name) for name in renamed.values}
        # A column that the user has named is never optional, nor stood in for by another of that name.
        layouts = [list(dict.fromkeys([*layout, *renamed.values])) for layout in layouts]
        taken = {plain(names[name]) for name in renamed.values}
        names = {
            name: theirs if name in renamed or plain(theirs) not in taken else f"another {theirs}"
            for name, theirs in names.items()
        }
    read = numpy_files.read_numpy_columns if is_numpy else text_tables.read_text_columns
    return Table(path, read(path, names, layouts))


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
