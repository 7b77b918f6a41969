"""Versioned .npz files without pickles: a JSON header and named arrays."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io.input_files import note_input


def write_archive(
    path: Path, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write atomically: a reader sees the old file or the whole new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    contents: dict[str, Any] = {"header": json.dumps({"kind": kind, **header}), "format_version": version}
    contents.update(arrays)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as stream:
            np.savez(stream, **contents)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_archive(path: Path, kind: str, version: int) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and arrays of a file of this `kind`, in a format up to `version`."""
    if not path.is_file():
        raise InputError(f"{path}: no such {kind} file. Check the path.")
    note_input(path)
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as contents:
            arrays = dict(contents)
        found = int(arrays.pop("format_version"))
        header = json.loads(str(arrays.pop("header"))) if found <= version else {}
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: truncated, damaged or not a {kind} file ({error}). Copy it again or rebuild it."
        ) from None
    if found > version:
        raise InputError(
            f"{path}: format_version {found} is newer than this release reads ({version}). Upgrade cobaya_ksz."
        )
    if (actual := header.pop("kind", None)) != kind:
        raise InputError(f"{path}: this is a {actual} file. Give a {kind} file.")
    return header, arrays
