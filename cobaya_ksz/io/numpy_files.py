"""Columns and matrices in .npz and .npy files. Pickles are never loaded."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io import limits
from cobaya_ksz.io.column_units import refuse_other_units
from cobaya_ksz.io.words import find_column

NUMPY_SUFFIXES = (".npz", ".npy")
COVARIANCE_NAMES = ("covariance", "cov")


def read_numpy_columns(
    path: Path, names: Mapping[str, str], layouts: Sequence[Sequence[str]], max_rows: int, *, needed: str
) -> dict[str, Array]:
    """The arrays that `names` maps the columns to. All those of one of the `layouts` must be there."""
    with _opened(path) as arrays:
        keys = {name: key for name, theirs in names.items() if (key := _find(path, arrays, [theirs]))}
        if not any(set(layout) <= set(keys) for layout in layouts):
            raise InputError(
                f"{path}: a column is missing: the table needs the arrays {needed}, and "
                f"has {_listed(arrays)}. "
                "Give an .npz file, and match its names to ours with `columns` beside `file`."
            )
        refuse_other_units(path, keys)
        columns = {
            name: np.atleast_1d(_numbers(path, key, arrays[key]).squeeze()) for name, key in keys.items()
        }
    shapes = {column.shape for column in columns.values()}
    if len(shapes) > 1 or len(shape := shapes.pop()) > 1 or not 0 < shape[0] <= max_rows:
        found = ", ".join(f"{keys[name]} {column.shape}" for name, column in columns.items())
        raise InputError(
            f"{path}: the arrays have the shapes {found}. Save them with one axis and one length, "
            f"from 1 to the limit of {max_rows:,}."
        )
    return columns


def read_numpy_matrix(path: Path, names: Sequence[str], *, or_only_matrix: bool) -> Array:
    """The first array of these names; or, if allowed, the file's only array with two axes."""
    with _opened(path) as arrays:
        key = _find(path, arrays, names)
        if key is None and or_only_matrix:
            matrices = [key for key in arrays if np.ndim(arrays[key]) == 2]
            key = matrices[0] if len(matrices) == 1 else None
        if key is None:
            raise InputError(
                f"{path} has no matrix named `{names[0]}`, only {_listed(arrays)}. "
                "Name it with `array` beside `file`."
            )
        return _numbers(path, key, arrays[key])


def read_scales(path: Path) -> Array:
    """The apertures, multipoles, radii or masses that the file holds beside a matrix. Empty if it has none."""
    with _opened(path) as arrays:
        key = _find(path, arrays, ["theta_arcmin", "ell", "ell_min", "R_Mpc_h", "log10_M500c_Msun"])
        return np.zeros(0) if key is None else _numbers(path, key, arrays[key]).ravel()


def has_covariance(path: Path) -> bool:
    """Whether the file holds an array with one of `COVARIANCE_NAMES`."""
    with _opened(path) as arrays:
        return _find(path, arrays, COVARIANCE_NAMES) is not None


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, Array]]:
    limits.check_file(path, limits.BINARY_BYTES)
    try:
        with path.open("rb") as stream:
            contents = np.load(stream, allow_pickle=False)
            if isinstance(contents, np.ndarray):
                yield {name: contents[name] for name in contents.dtype.names or ()} or {"array": contents}
            elif sum(member.file_size for member in contents.zip.infolist()) > limits.BINARY_BYTES:
                raise InputError(
                    f"{path} unpacks to over the limit of {limits.BINARY_BYTES:,} bytes. "
                    "Save only the arrays needed."
                )
            else:
                yield contents
    except InputError:
        raise
    except (OSError, EOFError, ValueError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} is truncated, damaged or holds Python objects. Save plain arrays with numpy.savez."
        ) from None


def _find(path: Path, arrays: Mapping[str, Array], names: Sequence[str]) -> str | None:
    held = list(arrays)
    for name in names:
        keys = [key for key in arrays if key == name] or [held[index] for index in find_column(name, held)]
        if len(keys) > 1:
            raise InputError(f"{path}: `{name}` could be any of {', '.join(keys)}. Name one exactly.")
        if keys:
            return keys[0]
    return None


def _listed(arrays: Mapping[str, Array]) -> str:
    return f"`{' '.join(list(arrays)[:40])}`"


def _numbers(path: Path, key: str, array: Array) -> Array:
    if np.asarray(array).dtype.kind not in "fiu":
        raise InputError(f"{path}: the array `{key}` does not hold real numbers. Save it as floats.")
    if not np.isfinite(array).all():
        raise InputError(f"{path}: the array `{key}` holds NaN or infinity. Correct or remove those entries.")
    return array.astype(float)
