"""The named entries of a model's or a posterior's file, and the dataclasses whose fields they are."""

import hashlib
import os
from dataclasses import MISSING, Field, fields, is_dataclass
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io.archive import read_archive, write_archive

FORMAT_VERSION = 3
SHIPPED_FOLDER = Path(__file__).parents[1] / "data" / "models"
_MAX_FILE_BYTES = 2**30


def read_entries(path: Path, kind: str = "model", version: int = FORMAT_VERSION) -> dict[str, Any]:
    """Read the header and arrays of a file of this `kind`, and add its hash as `fingerprint`. Raises `InputError`."""
    if os.path.isfile(path) and path.stat().st_size > _MAX_FILE_BYTES:
        raise InputError(f"{path}: over 1 GiB, so not a {kind} file. Give the .npz that cobaya-ksz wrote.")
    header, arrays = read_archive(path, kind, version)
    for name, array in arrays.items():
        if array.dtype.kind not in "fi" or np.isnan(array).any():
            raise InputError(
                f"{path} is damaged: {name} is not all numbers. Copy the {kind} file again or rebuild it."
            )
    return header | arrays | {"fingerprint": hashlib.sha256(path.read_bytes()).hexdigest()}


def write_entries(path: Path, kind: str, version: int, entries: dict[str, Any]) -> None:
    """Write entries as an archive of this `kind`. The `fingerprint` is left out, since it is the file's own hash."""
    arrays = {key: value for key, value in entries.items() if isinstance(value, np.ndarray)}
    header = {key: value for key, value in entries.items() if key not in arrays and key != "fingerprint"}
    write_archive(path, kind, version, header, arrays)


def _stored_fields(thing: Any, prefix: str) -> dict[str, Field]:
    """Give a dataclass's fields by their entries' names. A field's metadata may give it another `entry`."""
    return {prefix + each.metadata.get("entry", each.name): each for each in fields(thing) if each.init}


def to_entries(thing: Any, prefix: str = "") -> dict[str, Any]:
    """Flatten a dataclass. The fields of one inside it get names such as `basis.mean`."""
    entries: dict[str, Any] = {}
    for key, field in _stored_fields(thing, prefix).items():
        value = getattr(thing, field.name)
        if is_dataclass(value):
            if get_args(get_type_hints(type(thing))[field.name]):  # the field may hold one of several classes
                entries[key] = type(value).__name__
            entries |= to_entries(value, key + ".")
        elif isinstance(value, tuple) and isinstance(value[0], np.ndarray):
            entries |= {key: len(value)} | {f"{key}.{index}": array for index, array in enumerate(value)}
        else:
            entries[key] = value
    return entries


def from_entries(kind: Any, entries: dict[str, Any], prefix: str = "") -> Any:
    """Rebuild a dataclass of this `kind` from what `to_entries` gave. Raises `KeyError` if an entry is missing."""
    hints, values = get_type_hints(kind), {}
    for key, field in _stored_fields(kind, prefix).items():
        name, hint = field.name, hints[field.name]
        if field.default is not MISSING and entries.get(key) is None:  # a field that older formats lack
            continue
        choices = {each.__name__: each for each in get_args(hint) if is_dataclass(each)}  # type: ignore[union-attr]
        if is_dataclass(hint) or choices:
            values[name] = from_entries(choices[entries[key]] if choices else hint, entries, key + ".")
        elif hasattr(hint, "_fields"):  # a named tuple of numbers
            values[name] = hint(*entries[key])
        elif hint == tuple[Array, ...]:
            values[name] = tuple(entries[f"{key}.{index}"] for index in range(entries[key]))
        else:
            values[name] = tuple(entries[key]) if isinstance(entries[key], list) else entries[key]
    return kind(**values)
