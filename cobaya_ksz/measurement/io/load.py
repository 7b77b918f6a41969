"""One measurement file: parse it (`yaml_files`), check its keys (`schema`), and convert its tables."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from cobaya_ksz.errors import InputError
from cobaya_ksz.io.words import plain
from cobaya_ksz.io.yaml_files import checked, lookup, read_yaml
from cobaya_ksz.measurement.fingerprint import fingerprint
from cobaya_ksz.measurement.io import ksz, probes, schema
from cobaya_ksz.measurement.types import Measurement

_KINDS: dict[str, tuple[type[schema.MeasurementFile], Callable[[Any], Measurement]]] = {
    "bandpowers": (schema.BandpowersFile, ksz.read_bandpowers),
    "stack": (schema.StackFile, ksz.read_stack),
    "gas_fraction": (schema.GasFractionFile, probes.read_gas_fractions),
    "lensing": (schema.LensingFile, probes.read_lensing),
}


def load_measurement(path: str | Path) -> Measurement:
    """Read and check a measurement file of any kind, and its tables. Raises `InputError`."""
    path = Path(path).expanduser()
    values = read_yaml(path)
    description, convert = _KINDS[_kind(path, values)]
    measurement = convert(checked(description, values, path))
    return replace(measurement, fingerprint=fingerprint(measurement))


def _kind(path: Path, values: dict[str, Any]) -> str:
    """The file's kind, unless it has a key of another."""
    typed = lookup(values, "kind")
    kind = next((name for name in _KINDS if isinstance(typed, str) and plain(name) == plain(typed)), None)
    if kind is None:
        problem = "is missing" if typed is None else "is not known" if typed else "has no value"
        raise InputError(f"{path}: `kind` {problem}. Give one of {', '.join(_KINDS)}.")
    for key in values:
        owners = [name for name, (keys, _) in _KINDS.items() if lookup(keys.by_key(), key)]
        if owners and kind not in owners:
            why = ": bandpowers come with the beam deconvolved" * (kind == "bandpowers" and "beam" in key)
            raise InputError(f"{path}: `{key}` is for {' and '.join(owners)} only. Remove it{why}.")
    return kind
