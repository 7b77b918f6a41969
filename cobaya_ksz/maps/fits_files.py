"""Opening the FITS files of maps and catalogues."""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from astropy.io import fits

from cobaya_ksz.errors import InputError
from cobaya_ksz.io.limits import check_file

SUFFIXES = (".fits", ".fit", ".fits.gz", ".fit.gz")
MAX_BYTES = 50_000_000_000
_DAMAGE = (OSError, EOFError, LookupError, AttributeError, TypeError, ValueError, Warning, zlib.error)


@contextmanager
def first_data(path: Path) -> Iterator[Any]:
    """The first HDU that holds data. Whatever goes wrong in reading it becomes an InputError."""
    check_file(path, MAX_BYTES)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", message=".*truncated")
            with fits.open(path) as hdus:
                yield hdus[0] if hdus[0].header["NAXIS"] else hdus[1]
    except InputError:
        raise
    except (*_DAMAGE, fits.VerifyError) as error:
        raise InputError(
            f"{path} is truncated, or is no FITS file of the kind needed ({str(error)[:80]}). "
            "Give catalogues as FITS tables, and maps as healpy.write_map or pixell's write_map saves them."
        ) from None
