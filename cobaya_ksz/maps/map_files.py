"""One map in a FITS file: a HEALPix table or a CAR image."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import healpy as hp
import numpy as np
from astropy.wcs import WCS, FITSFixedWarning

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io.words import plain
from cobaya_ksz.maps.car import CarGrid
from cobaya_ksz.maps.fits_files import first_data
from cobaya_ksz.maps.grids import HealpixGrid, SkyGrid

MAX_NSIDE = 8192
MAX_IMAGE_PIXELS = 10**9  # the whole sky at 0.5 arcmin
_FRAME_OF_COORDSYS = {
    **dict.fromkeys(["c", "q", "eq", "equ", "equatorial", "celestial", "icrs", "fk5", "j2000"], "equatorial"),
    **dict.fromkeys(["g", "gal", "galactic"], "galactic"),
    **dict.fromkeys(["e", "ecl", "ecliptic"], "ecliptic"),
    **dict.fromkeys(["", "unknown", "none"]),
}
_FRAME_OF_AXES = {
    ("RA---CAR", "DEC--CAR"): "equatorial",
    ("GLON-CAR", "GLAT-CAR"): "galactic",
    ("ELON-CAR", "ELAT-CAR"): "ecliptic",
}


@dataclass(frozen=True, eq=False)
class MapFile:
    """A file's first map, with NaN where it has no value, and the frame and unit that its header states."""

    path: Path
    values: Array
    grid: SkyGrid
    frame: str | None
    unit: str


def read_map_file(path: Path) -> MapFile:
    """The first map in a FITS file, flat and in single precision. Raises `InputError`."""
    with first_data(path) as hdu:
        found = _read_image(path, hdu) if hdu.is_image else _read_healpix(path, hdu)
    # healpy's mark for no value is -1.6e30. Projection to another grid keeps it, but not its digits.
    found.values[~((found.values > -1e25) & (found.values < 1e25))] = np.nan
    return found


def _read_healpix(path: Path, hdu: Any) -> MapFile:
    header = hdu.header
    ordering = str(header.get("ORDERING", "")).upper()
    if not ordering.startswith(("RING", "NEST")):
        raise InputError(f"{path} does not say if it is RING or NESTED. Save it with healpy.write_map.")
    if int(header.get("NSIDE", 0)) > MAX_NSIDE:
        raise InputError(f"{path}: nside {header['NSIDE']} is over the limit of {MAX_NSIDE}. Degrade it.")
    system = str(header.get("COORDSYS", ""))
    if plain(system) not in _FRAME_OF_COORDSYS:
        raise InputError(
            f"{path} has COORDSYS = {system}, which is not a known frame. "
            "Make it C (equatorial, J2000), G (galactic) or E (ecliptic)."
        )
    header["ORDERING"] = "NESTED" if ordering.startswith("NEST") else "RING"
    values = np.array(hp.read_map(hdu, dtype=np.float32))
    column = hdu.columns[int(header.get("INDXSCHM") == "EXPLICIT")]  # a partial map starts with its indices
    grid = HealpixGrid(hp.npix2nside(len(values)))
    return MapFile(path, values, grid, _FRAME_OF_COORDSYS[plain(system)], column.unit or "")


def _read_image(path: Path, hdu: Any) -> MapFile:
    header, (*planes, rows, columns) = hdu.header, hdu.shape
    axes = str(header.get("CTYPE1", "")), str(header.get("CTYPE2", ""))
    if axes not in _FRAME_OF_AXES:
        raise InputError(
            f"{path} is an image with the axes {axes}, and only RA---CAR by DEC--CAR, or its galactic or "
            "ecliptic form, is read. Reproject it to CAR or HEALPix."
        )
    if missing := [key for key in ("CDELT1", "CDELT2", "CRPIX1", "CRPIX2") if key not in header]:
        raise InputError(
            f"{path} has no {missing[0]} in its header, so its pixels have no place on the sky. "
            "Save it with pixell's write_map."
        )
    if [count for count in planes if count > 1] not in ([], [3]):
        raise InputError(
            f"{path} has the shape {hdu.shape}, which is neither one map nor I, Q and U. Save one map alone."
        )
    if rows * columns > MAX_IMAGE_PIXELS:
        raise InputError(f"{path} has over the limit of {MAX_IMAGE_PIXELS:,} pixels. Crop or downgrade it.")
    with warnings.catch_warnings(action="ignore", category=FITSFixedWarning):
        wcs = WCS(header).sub(2)
    try:
        grid = CarGrid.from_wcs((rows, columns), wcs)
    except ValueError as error:
        raise InputError(
            f"{path}: {error}. Project it onto a part of pixell's fullsky_geometry or band_geometry."
        ) from None
    values = np.array(hdu.data[(0,) * len(planes)], dtype=np.float32).ravel()
    return MapFile(path, values, grid, _FRAME_OF_AXES[axes], str(header.get("BUNIT", "")))
