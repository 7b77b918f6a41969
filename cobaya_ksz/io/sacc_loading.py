"""SACC files, read by the optional package sacc."""

import warnings
from pathlib import Path
from typing import Any

from cobaya_ksz.errors import InputError


def load_sacc(path: Path) -> Any:
    """The `sacc.Sacc` that a file holds. Raises `InputError`."""
    try:
        import sacc
    except ImportError:
        raise InputError(
            f"{path}: reading a SACC file needs the package sacc. Run: pip install sacc"
        ) from None
    try:
        with warnings.catch_warnings():
            # Astropy only warns of a truncated file, and sacc then goes on without the lost tables.
            warnings.filterwarnings("error", message=".*(truncated|Error validating header)")
            return sacc.Sacc.load(str(path))
    except Exception as error:  # sacc passes on whatever its readers raise
        reason = " ".join(str(error).split())[:100]
        raise InputError(
            f"{path} is truncated, damaged or not a SACC file ({reason}). Save it again."
        ) from None
