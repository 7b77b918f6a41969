"""The `galaxies` section: their redshifts, and their spectrum or HOD."""

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement.io import limits
from cobaya_ksz.measurement.io.document import Section
from cobaya_ksz.measurement.io.tables import read_curve, rising
from cobaya_ksz.measurement.types import Galaxies, GalaxySpectrum, Gaussian, HODPrior

KEYS = ("z_range", "nz", "spectrum", "hod", "log_mean_halo_mass")
_HIGHEST_Z = 20
_MASS = "Give log10 of the mass in Msun/h."
# In the order of HOD_NAMES. Far wider than any model: these catch values that no galaxy sample can have.
_PHYSICAL = {
    "logM_cut": (10, 16, _MASS),
    "logM_1": (10, 17, _MASS),
    "sigma": (1e-4, 3, "Give the width in log10 M itself, not its logarithm."),
    "alpha": (0, 4, "It is the slope of the satellites' number with mass."),
    "kappa": (0, 20, "Satellites start at kappa times M_cut."),
    "f_ic": (1e-4, 1, "Give a fraction, not a percentage."),
}


def read_galaxies(document: Section) -> Galaxies:
    section = document.section("galaxies", KEYS)
    z, dn_dz = read_redshifts(section)
    if section.one_of("spectrum", "hod") == "hod":
        mass = (
            _physical(section, "log_mean_halo_mass", 10, 16, _MASS)
            if "log_mean_halo_mass" in section
            else None
        )
        return Galaxies(z, dn_dz, HODPrior(read_hod(section), mass))
    section.forbid(
        ["log_mean_halo_mass"], "goes with `hod` only: a spectrum already fixes the mass. Remove it."
    )
    table = read_curve(section, "spectrum", "ell", "cl", highest=limits.MULTIPOLE)
    # Codes write zeros for the monopole and dipole.
    physical = table.columns["ell"] >= 2
    table.check(
        "cl",
        (table.columns["cl"] > 0) | ~physical,
        "The galaxy spectrum must be positive. Leave the shot noise in.",
    )
    ell, cl = rising(table, "ell", "cl")
    if physical.sum() < 2:
        raise InputError(
            f"{table.path}: the galaxy spectrum has no multipoles above 2. Check the column `ell`."
        )
    return Galaxies(z, dn_dz, GalaxySpectrum(ell[ell >= 2], cl[ell >= 2], table.path))


def read_redshifts(section: Section) -> tuple[Array, Array | None]:
    """`z` and `dn_dz` of `Galaxies`."""
    if section.one_of("z_range", "nz") == "z_range":
        z = np.array(section.interval("z_range"))
        if z[1] > _HIGHEST_Z:
            raise section.error("z_range", f"ends at {z[1]:g}. Give redshifts, below {_HIGHEST_Z}.")
        return z, None
    table = read_curve(section, "nz", "z", "dn_dz", highest=_HIGHEST_Z)
    table.check("dn_dz", table.columns["dn_dz"] >= 0, "A number of galaxies cannot be negative.")
    z, dn_dz = rising(table, "z", "dn_dz")
    filled = np.flatnonzero(dn_dz)
    if not len(filled):
        raise InputError(
            f"{table.path}: `dn_dz` is zero everywhere. Give the galaxies' redshift distribution."
        )
    support = slice(max(filled[0] - 1, 0), filled[-1] + 2)
    return z[support], dn_dz[support]


def read_hod(section: Section) -> dict[str, Gaussian]:
    hod = section.section("hod", list(_PHYSICAL))
    return {name: _physical(hod, name, *limit) for name, limit in _PHYSICAL.items()}


def _physical(section: Section, key: str, low: float, high: float, fix: str) -> Gaussian:
    value = section.gaussian(key)
    if not low <= value.mean <= high:
        raise section.error(key, f"is {value.mean:g}, outside the physical range {low:g} to {high:g}. {fix}")
    if value.sigma > high - low + 1:
        raise section.error(key, f"has the error {value.sigma:g}. Give [mean, error], not a range.")
    return value
