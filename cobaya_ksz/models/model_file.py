"""A model as one .npz file. Its entries are named after the fields of the model's dataclasses."""

import hashlib
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io.archive import read_archive, write_archive
from cobaya_ksz.models.gas.model import GasModel, from_format_2
from cobaya_ksz.models.interface import Model
from cobaya_ksz.models.network.migration import FORMAT_1_METHODS, from_format_1
from cobaya_ksz.models.network.model import NetworkModel

FORMAT_VERSION = 3
SHIPPED = ("default", "wide", "paper", "network")
MAX_FILE_BYTES = 2**30
_METHODS = {"gas_model": GasModel, "network": NetworkModel}


def _flatten(thing: Any, prefix: str, header: dict[str, Any], arrays: dict[str, Array]) -> None:
    for name in (field.name for field in fields(thing) if field.init):
        value, key = getattr(thing, name), prefix + name
        if is_dataclass(value):
            if get_args(get_type_hints(type(thing))[name]):  # the field may hold one of several classes
                header[key] = type(value).__name__
            _flatten(value, key + ".", header, arrays)
        elif isinstance(value, np.ndarray):
            arrays[key] = value
        elif isinstance(value, tuple) and isinstance(value[0], np.ndarray):
            header[key] = len(value)
            arrays.update({f"{key}.{index}": array for index, array in enumerate(value)})
        else:
            header[key] = value


def _build(kind: Any, prefix: str, entries: dict[str, Any]) -> Any:
    hints, values = get_type_hints(kind), {}
    for name, default in ((field.name, field.default) for field in fields(kind) if field.init):
        key = prefix + name
        if default is not MISSING and entries.get(key) is None:  # a field that older formats lack
            continue
        if is_dataclass(hints[name]):
            values[name] = _build(hints[name], key + ".", entries)
        elif choices := {
            each.__name__: each
            for each in get_args(hints[name])
            if isinstance(each, type) and is_dataclass(each)
        }:
            values[name] = _build(choices[entries[key]], key + ".", entries)
        elif hasattr(hints[name], "_fields"):  # a named tuple of numbers
            values[name] = hints[name](*entries[key])
        elif hints[name] == tuple[Array, ...]:
            values[name] = tuple(entries[f"{key}.{index}"] for index in range(entries[key]))
        else:
            values[name] = tuple(entries[key]) if isinstance(entries[key], list) else entries[key]
    return kind(**values)


def save_model(model: Model, path: Path) -> None:
    """Write a file of `FORMAT_VERSION`, which `load_model` reads."""
    header: dict[str, Any] = {"method": next(name for name, kind in _METHODS.items() if type(model) is kind)}
    arrays: dict[str, Array] = {}
    _flatten(model, "", header, arrays)
    del header["fingerprint"]
    write_archive(path, "model", FORMAT_VERSION, header, arrays)


def load_model(model: str | Path = "default") -> Model:
    """A shipped model by name, or a file written by `cobaya-ksz train`."""
    if not isinstance(model, str | Path):
        raise InputError(
            f"model: {model!r} is not a name. Give default, wide, paper, network or the path of a model file."
        )
    path = Path(__file__).parents[1] / "data/models" / f"{model}.npz" if model in SHIPPED else Path(model)
    path = path.expanduser()
    if not path.is_file():
        raise InputError(
            f"model: no file {path}. Give default, wide, paper, network or the path of a model file."
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(
            f"{path}: over 1 GiB, so not a model file. Give the .npz that cobaya-ksz train named."
        )
    header, arrays = read_archive(path, "model", FORMAT_VERSION)
    if damaged := [
        name for name, array in arrays.items() if array.dtype.kind not in "fi" or np.isnan(array).any()
    ]:
        raise InputError(f"{path}: {damaged[0]} is not all numbers. Train the model again.")
    entries: dict[str, Any] = header | arrays | {"fingerprint": hashlib.sha256(path.read_bytes()).hexdigest()}
    try:
        if entries["method"] in FORMAT_1_METHODS:
            return from_format_1(entries)
        if entries["method"] == "gas_model" and "feedback_sigma" in entries:
            entries = from_format_2(entries)
        return _build(_METHODS[entries["method"]], "", entries)
    except KeyError as error:
        raise InputError(f"{path}: the model file lacks {error}. Copy it again or train it again.") from None
