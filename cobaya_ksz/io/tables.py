"""The tables that the keys of a YAML file point to, in any format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io import limits, numpy_files, text_tables
from cobaya_ksz.io.values import TableFile
from cobaya_ksz.io.words import find_column, plain
from cobaya_ksz.io.yaml_files import BadKey, respelled

Layouts = Sequence[Sequence[str]]


@dataclass(frozen=True, eq=False)
class Table:
    """Finite columns of one length. `row_names` is the first column of a text file, as it was typed."""

    path: Path
    columns: Mapping[str, Array]
    row_names: Sequence[str] = ()

    def check(self, name: str, valid: Array, rule: str) -> None:
        """Refuse the first row that is not `valid`."""
        if not valid.all():
            row = int(np.argmin(valid))
            raise InputError(
                f"{self.path}: `{name}` is {self.columns[name][row]:g} in data row {row + 1}. {rule}"
            )

    def check_range(
        self, name: str, low: float, high: float, fix: str = "Correct or remove that row."
    ) -> None:
        """Refuse the first row whose value is not from `low` to `high`."""
        values = self.columns[name]
        self.check(name, (values >= low) & (values <= high), f"Its limits are {low:g} to {high:g}. {fix}")

    def rising(self, *names: str) -> list[Array]:
        """These columns, in the order in which the first rises."""
        order = np.argsort(self.columns[names[0]])
        return [self.columns[name][order] for name in names]

    def check_unique(self, name: str) -> None:
        """Refuse the first row that repeats an earlier value."""
        first = np.unique(self.columns[name], return_index=True)[1]
        is_first = np.isin(np.arange(len(self.columns[name])), first)
        self.check(
            name, is_first, "An earlier row has that value too. Give each once, and one sample a file."
        )


def read_table(
    source: TableFile,
    layouts: Layouts,
    optional: Sequence[str] = (),
    *,
    max_rows: int = limits.TABLE_ROWS,
    headerless: Sequence[str] = (),
    needed: str = "",
) -> Table:
    """A table with all the columns of one of the `layouts`, and any `optional` ones.

    A text file may have the columns `headerless` without naming them. In messages, `needed` stands for a long
    list of layouts.
    """
    path, given = source.file, source.columns
    is_numpy = path.suffix.lower() in numpy_files.NUMPY_SUFFIXES
    if isinstance(given, list) and not is_numpy:
        if not any(all(find_column(name, given) for name in layout) for layout in layouts):
            raise source.error("columns", f"of {path.name} must include {needed or _in_words(layouts)}.")
        wanted = [name for group in (*layouts, optional) for name in group]
        return Table(path, *text_tables.read_text_columns_in_order(path, given, wanted, max_rows))
    names, layouts = requested_columns(source, layouts, optional)
    if isinstance(given, dict) and given:
        theirs = " ".join(f"`{name}`" for name in given.values())
        headerless, needed = (), needed and f"{needed}, with {theirs} as `columns` says"
    needed = needed or _in_words([[names[name] for name in layout] for layout in layouts])
    if is_numpy:
        return Table(path, numpy_files.read_numpy_columns(path, names, layouts, max_rows, needed=needed))
    return Table(
        path,
        *text_tables.read_text_columns(path, names, layouts, max_rows, headerless=headerless, needed=needed),
    )


def _in_words(layouts: Layouts) -> str:
    return " or ".join(f"`{' '.join(layout)}`" for layout in layouts)


def requested_columns(
    source: TableFile, layouts: Layouts, optional: Sequence[str]
) -> tuple[dict[str, str], Layouts]:
    """Our names mapped to the file's, and the layouts, after the user's `columns`."""
    ours = [name for group in (*layouts, optional) for name in group]
    try:
        renamed = respelled(source.columns or {}, dict.fromkeys(ours))
    except ValueError as error:
        key = f"columns.{error.key}" if isinstance(error, BadKey) else "columns"
        raise source.error(key, f"of {source.file.name} {error}") from None
    taken = set(map(plain, renamed.values()))
    # A column that the user has named is required, and serves no other purpose.
    names = {name: f"another {name}" if plain(name) in taken else name for name in ours} | renamed
    return names, [list(dict.fromkeys([*layout, *renamed])) for layout in layouts]


def read_curve(source: TableFile, name: str) -> Table:
    """The column `name` against `ell`, in the file's order. A band, `ell_min` to `ell_max`, gives its middle."""
    table = read_table(source, [("ell", name), ("ell_min", "ell_max", name)], headerless=("ell", name))
    if "ell" not in table.columns:
        low, high = table.columns["ell_min"], table.columns["ell_max"]
        table.check("ell_max", high >= low, "It must not lie below `ell_min`.")
        table = Table(table.path, {"ell": (low + high) / 2, name: table.columns[name]})
    if len(table.columns["ell"]) < 2:
        raise InputError(f"{table.path} has one row. Give `{name}` at two multipoles or more.")
    table.check_range("ell", 0, limits.MULTIPOLE)
    table.check_unique("ell")
    return table
