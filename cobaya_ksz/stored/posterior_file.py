"""A stored posterior as one .npz file of plain arrays. Its entries are named after the fields of its dataclasses."""

import os
from pathlib import Path

import numpy as np

from cobaya_ksz.errors import InputError
from cobaya_ksz.io.bundled import BUNDLED_POSTERIORS, file_or_bundled
from cobaya_ksz.io.input_files import if_damaged
from cobaya_ksz.models.entries import from_entries, read_entries, to_entries, write_entries
from cobaya_ksz.models.model_file import SHIPPED
from cobaya_ksz.stored.posterior import StoredPosterior

_KIND, _FORMAT_VERSION = "posterior", 1
_FIX = f"Give the .npz that `cobaya-ksz export` wrote, or a bundled name: {', '.join(BUNDLED_POSTERIORS)}."


def save_posterior(stored: StoredPosterior, path: str | Path) -> None:
    """Write a file that `load_posterior` reads.

    :param stored: What `export_posterior` gave.
    :param path: The .npz file to write.
    """
    write_entries(Path(path), _KIND, _FORMAT_VERSION, to_entries(stored))


def load_posterior(posterior: str | Path) -> StoredPosterior:
    """Open a bundled posterior, or a file that `cobaya-ksz export` wrote.

    :param posterior: One of desi_act, desi_act_erosita, desi_act_xxl and prior, or a file's path.
    :raises InputError: If the file is missing, damaged, of a newer release, or no stored posterior.
    """
    path = _locate(posterior)
    entries = read_entries(path, _KIND, _FORMAT_VERSION)
    with if_damaged(path, "not a posterior file", "Copy it again or export it again."):
        stored: StoredPosterior = from_entries(StoredPosterior, entries)
        ln_R = stored.fits.copula(np.zeros(len(stored.fits.centre)))(np.zeros(stored.size))
        if not np.isfinite(ln_R).all():
            raise ValueError("its R is not all numbers")
    return stored


def _locate(posterior: str | Path) -> Path:
    if not isinstance(posterior, str | os.PathLike):
        raise InputError(f"posterior: {posterior!r} is not a name. {_FIX}")
    path = Path(posterior).expanduser()
    missing = not os.path.isfile(path) and str(posterior).casefold() not in BUNDLED_POSTERIORS
    if missing and os.path.isfile(f"{path}.npz"):
        return _locate(f"{path}.npz")
    if missing and str(posterior) in SHIPPED:
        raise InputError(f"posterior: {posterior} is a model, which has seen no data. {_FIX}")
    if path.suffix == ".txt" or missing and any(os.path.isfile(f"{path}{end}") for end in (".txt", ".1.txt")):
        raise InputError(f"posterior: {path} is a chain or a table, not a stored posterior. {_FIX}")
    if path.suffix in (".yaml", ".yml"):
        raise InputError(f"posterior: {path} is a measurement or an input, not a stored posterior. {_FIX}")
    return file_or_bundled(posterior, BUNDLED_POSTERIORS)
