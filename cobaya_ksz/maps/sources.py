"""Keys that name one file or several."""

import glob
from collections.abc import Sequence
from dataclasses import replace

from cobaya_ksz.measurement.io.document import Section
from cobaya_ksz.measurement.io.tables import source


def sources(section: Section, key: str, options: Sequence[str]) -> list[Section]:
    """As `source`, for a key that may hold a list. A file's name may hold *, for every file that matches."""
    value = section.require(key)
    if value == []:
        raise section.error(key, "is an empty list. Name a file.")
    found = []
    for item in value if isinstance(value, list) else [value]:
        one = replace(section, values={key: item})
        if isinstance(item, dict):
            entry = one.section(key, ["file", *options])
        else:
            entry = Section(section.file, {"file": one.text(key)})
        path = entry.path("file").absolute()
        names = sorted(path.parent.glob("*".join(map(glob.escape, path.name.split("*")))))
        # Without a match the name stays, for `source` to report.
        for name in names or [path]:
            found.append(
                source(replace(one, values={key: {**entry.values, "file": str(name)}}), key, options)
            )
    return found
