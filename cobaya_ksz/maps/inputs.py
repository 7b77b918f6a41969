"""The catalogue, the map and the mask that `measure` reads, checked against each other."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import healpy as hp
import numpy as np
from astropy.io import fits

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.maps.estimators import resample
from cobaya_ksz.maps.template import Catalogue
from cobaya_ksz.measurement.io.bandpowers import TO_B
from cobaya_ksz.measurement.io.document import Section, plain
from cobaya_ksz.measurement.io.tables import Table, read_table, requested_columns, source
from cobaya_ksz.physics.constants import T_CMB_MUK

MAX_GALAXIES = 50_000_000
MAX_NSIDE = 8192
MIN_GALAXIES = 1000
MIN_F_SKY = 0.002
_COLUMNS = ("ra_deg", "dec_deg", "z", "v_r_km_s")
_FRAMES = {"equatorial": "C", "galactic": "G"}
_FRAME_OF_HEADER = {"C": "equatorial", "Q": "equatorial", "EQ": "equatorial", "G": "galactic"}


@dataclass(frozen=True, eq=False)
class Observation:
    """The galaxies inside the mask, and a map of b and the mask in ring order at one nside."""

    catalogue: Catalogue
    z: Array
    b_map: Array
    mask: Array


def read_observation(settings: Section) -> Observation:
    frame = settings.choice("coordinates", _FRAMES, "equatorial")
    to_b = TO_B[settings.choice("temperature_unit", TO_B)]
    table = _read_catalogue(settings)
    temperature = _read_map(settings, "map", frame)
    mask = _read_mask(settings, frame, hp.npix2nside(len(temperature)))
    unseen = ~np.isfinite(temperature) | hp.mask_bad(temperature)
    mask[unseen], temperature[unseen] = 0, 0
    if (f_sky := np.count_nonzero(mask) / len(mask)) < MIN_F_SKY:
        raise settings.error(
            "mask",
            f"leaves {f_sky:.2g} of the sky with data, under the {MIN_F_SKY} needed. "
            "It must be 1 on good sky.",
        )
    _check_unit(settings, temperature[mask > 0], to_b)

    columns = table.columns
    theta, phi = np.radians(90 - columns["dec_deg"]), np.radians(columns["ra_deg"])
    if frame != "equatorial":
        theta, phi = hp.Rotator(coord=["C", _FRAMES[frame]])(theta, phi)
    weights = columns.get("weight", np.ones(len(theta)))
    low, high = settings.interval("z_range") if "z_range" in settings else (0, np.inf)
    kept = (mask[hp.ang2pix(hp.npix2nside(len(mask)), theta, phi)] > 0) & (weights > 0)
    kept &= (columns["z"] >= low) & (columns["z"] < high)
    catalogue = Catalogue(theta[kept], phi[kept], columns["v_r_km_s"][kept], weights[kept])
    _check_galaxies(table.path, catalogue, columns["z"][kept], mask)
    return Observation(catalogue, columns["z"][kept], temperature * np.float32(to_b), mask)


def _read_catalogue(settings: Section) -> Table:
    found = source(settings, "catalogue", ["columns"])
    if found.path("file").name.lower().endswith((".fits", ".fit", ".fits.gz")):
        table = _read_fits_table(found)
    else:
        table = read_table(settings, "catalogue", [_COLUMNS], ["weight"], max_rows=MAX_GALAXIES)
    for name, values in table.columns.items():
        table.check(name, np.isfinite(values), "Remove galaxies without a finite value.")
    table.check("dec_deg", np.abs(table.columns["dec_deg"]) <= 90, "A declination lies between -90 and 90.")
    table.check(
        "z", (table.columns["z"] > 0) & (table.columns["z"] < 20), "Remove galaxies without a redshift."
    )
    table.check(
        "v_r_km_s", np.abs(table.columns["v_r_km_s"]) < 2e4, "Give peculiar velocities in km/s, not c z."
    )
    if "weight" in table.columns:
        table.check("weight", table.columns["weight"] >= 0, "A weight cannot be negative.")
    return table


def _read_fits_table(found: Section) -> Table:
    path = found.path("file")
    names, (required, *_) = requested_columns(found, [_COLUMNS], ["weight"])
    with _first_table(path) as hdu:
        if hdu.header["NAXIS2"] > MAX_GALAXIES:
            raise InputError(
                f"{path} has more rows than the limit of {MAX_GALAXIES:,}. Split it in redshift."
            )
        theirs = {plain(name): name for name in hdu.columns.names}
        if missing := [names[name] for name in required if plain(names[name]) not in theirs]:
            raise InputError(
                f"{path} has no column `{missing[0]}`, only `{' '.join(theirs.values())}`. "
                "Match its names to ours with `columns` beside `file`."
            )
        present = {name: theirs[plain(names[name])] for name in names if plain(names[name]) in theirs}
        columns = {name: np.array(hdu.data[key], dtype=float) for name, key in present.items()}
    if any(values.ndim != 1 for values in columns.values()):
        raise InputError(f"{path}: a column holds vectors. Give one number for each galaxy in each.")
    return Table(path, columns)


@contextmanager
def _first_table(path: Path) -> Iterator[Any]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", message=".*truncated")
            with fits.open(path) as hdus:
                yield hdus[1]
    except InputError:
        raise
    except (OSError, EOFError, IndexError, KeyError, AttributeError, TypeError, ValueError, Warning) as error:
        raise InputError(
            f"{path} is truncated, or holds no FITS table of the kind needed ({str(error)[:80]}). "
            "Give catalogues as FITS tables, and maps as healpy.write_map saves them."
        ) from None


def _read_map(settings: Section, key: str, frame: str) -> Array:
    path = source(settings, key, []).path("file")
    with _first_table(path) as hdu:
        header = hdu.header
        if not str(header.get("ORDERING", "")).upper().startswith(("RING", "NEST")):
            raise InputError(f"{path} does not say if it is RING or NESTED. Save it with healpy.write_map.")
        if header.get("NSIDE", 0) > MAX_NSIDE:
            raise InputError(f"{path}: nside {header['NSIDE']} is over the limit of {MAX_NSIDE}. Degrade it.")
        system = str(header.get("COORDSYS", "")).strip().upper()
        stated = _FRAME_OF_HEADER.get(system[:2]) or _FRAME_OF_HEADER.get(system[:1])
        if system and stated != frame:
            raise InputError(
                f"{path} has COORDSYS = {system}, but `coordinates` is {frame}. "
                "The map and the mask must both be equatorial or both galactic: set `coordinates` to match."
            )
        hdu.header["ORDERING"] = "NESTED" if header["ORDERING"].upper().startswith("NEST") else "RING"
        return np.array(hp.read_map(hdu, dtype=np.float32))


def _read_mask(settings: Section, frame: str, nside: int) -> Array:
    mask = _read_map(settings, "mask", frame)
    mask[~np.isfinite(mask) | hp.mask_bad(mask)] = 0
    if mask.min() < -1e-3 * mask.max():
        raise settings.error("mask", "has negative values. Give weights that are 0 outside the survey.")
    mask = np.maximum(mask, 0) / max(mask.max(), np.finfo(np.float32).tiny)
    return resample(mask, nside)


def _check_unit(settings: Section, temperature: Array, to_b: float) -> None:
    rms_muK = temperature.std(dtype=float) * abs(to_b) * T_CMB_MUK
    if not 0.3 < rms_muK < 2e4:
        raise settings.error(
            "temperature_unit",
            f"gives the map an rms of {rms_muK:.2g} muK, where the CMB has 110. Is the map in K, muK or b?",
        )


def _check_galaxies(path: Path, catalogue: Catalogue, z: Array, mask: Array) -> None:
    if len(z) < MIN_GALAXIES:
        raise InputError(
            f"{path}: {len(z)} galaxies lie inside the mask and `z_range`, under the {MIN_GALAXIES} needed. "
            "Check that positions are in degrees, and `coordinates`."
        )
    if not 10 < (rms_km_s := catalogue.v_r_km_s.std()) < 3000:
        raise InputError(
            f"{path}: `v_r_km_s` has an rms of {rms_km_s:.2g}, and 300 is usual. Give it in km/s."
        )
    if np.ptp(z) == 0:
        raise InputError(
            f"{path}: all galaxies have z = {z[0]:g}. Give each its own: the depth sets the spectrum."
        )
    # Cells large enough that clustering alone never empties one.
    per_sphere = len(z) * len(mask) / np.count_nonzero(mask)
    nside = min(2 ** int(np.log2(max(per_sphere / 12 / 50, 1)) / 2), 64, hp.npix2nside(len(mask)))
    covered = hp.ud_grade((mask > 0).astype(np.float32), nside)
    counts = np.bincount(hp.ang2pix(nside, catalogue.theta_rad, catalogue.phi_rad), minlength=len(covered))
    empty = (counts == 0) & (covered * per_sphere / len(covered) > 20)
    if (share := covered[empty].sum() / covered.sum()) > 0.01:
        raise InputError(
            f"{path}: {share:.0%} of the mask holds no galaxies, which would spoil their spectrum. Give the "
            "mask of the sky that both surveys cover, and check `coordinates` and that "
            "positions are in degrees."
        )
