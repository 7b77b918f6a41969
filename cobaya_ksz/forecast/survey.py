"""The survey file of `forecast`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement import Gaussian
from cobaya_ksz.measurement.io import limits
from cobaya_ksz.measurement.io.document import Section, read_document
from cobaya_ksz.measurement.io.galaxy_section import read_hod
from cobaya_ksz.measurement.io.load import read_survey_label, read_velocity_correlation
from cobaya_ksz.measurement.io.scale_cuts import read_band_edges
from cobaya_ksz.measurement.io.tables import read_curve, rising
from cobaya_ksz.models.interface import BB_RANGE
from cobaya_ksz.physics import flamingo
from cobaya_ksz.physics.constants import T_CMB_MUK

_KEYS = ("cmb", "f_sky", "ell_range", "bands", "galaxies", "velocity_correlation", "feedback", "survey")
_Z_RANGE = (0.1, 2.0)  # where the halo model is meant to hold


@dataclass(frozen=True, eq=False)
class Survey:
    beam_fwhm_arcmin: float
    noise_muK_arcmin: float
    cl_foregrounds: Array  # of b, from ell = 0
    f_sky: float
    edges: Array  # band i holds edges[i] <= ell < edges[i + 1]
    z_range: tuple[float, float]
    hod: Array
    velocity_correlation: Gaussian | None  # None for exact velocities
    feedback: str
    label: str | None = None


def load_survey(path: Path) -> Survey:
    document = read_document(path, _KEYS)
    cmb = document.section("cmb", ("beam_fwhm_arcmin", "noise_muK_arcmin", "foregrounds"))
    edges = read_band_edges(document)
    if edges[0] < BB_RANGE[0] or edges[-1] > BB_RANGE[1]:
        raise document.error("ell_range", f"must lie within the models' range, {list(BB_RANGE)}.")
    galaxies = document.section("galaxies", ("z_range", "hod"))
    low, high = galaxies.interval("z_range")
    if low < _Z_RANGE[0] or high > _Z_RANGE[1]:
        raise galaxies.error(
            "z_range", f"must lie within {list(_Z_RANGE)}, and within the model's redshifts."
        )
    hod = read_hod(galaxies)
    if any(parameter.sigma for parameter in hod.values()):
        raise galaxies.error("hod", "is the forecast's truth. Give plain numbers, without errors.")
    return Survey(
        beam_fwhm_arcmin=cmb.number("beam_fwhm_arcmin", 0.1, 10),
        noise_muK_arcmin=cmb.number("noise_muK_arcmin", 0, 1000),
        cl_foregrounds=_read_foregrounds(cmb, edges),
        f_sky=document.number("f_sky", 1e-4, 1),
        edges=edges,
        z_range=(low, high),
        hod=np.array([parameter.mean for parameter in hod.values()]),
        velocity_correlation=read_velocity_correlation(document)
        if "velocity_correlation" in document
        else None,
        feedback=_read_feedback(document),
        label=read_survey_label(document),
    )


def _read_feedback(document: Section) -> str:
    name = document.text("feedback") if "feedback" in document else flamingo.FIDUCIAL_RUN
    known = flamingo.measured_response()[2]
    for run in known:
        if run.casefold() == name.casefold():
            return run
    raise document.error("feedback", f"is {name!r}. It must be one of {', '.join(known)}.")


def _read_foregrounds(cmb: Section, edges: Array) -> Array:
    if "foregrounds" not in cmb:
        return np.zeros(edges[-1])
    table = read_curve(cmb, "foregrounds", "ell", "cl_muK2", highest=limits.MULTIPOLE)
    table.check("cl_muK2", table.columns["cl_muK2"] >= 0, "Power cannot be negative.")
    ell, cl_muK2 = rising(table, "ell", "cl_muK2")
    if ell[0] > edges[0] or ell[-1] < edges[-1] - 1:
        raise InputError(f"{table.path} must cover ell = {edges[0]} to {edges[-1]}. Extend it.")
    # In the logarithms, so that a coarse table of a power law is exact.
    ln_wanted, ln_ell = (np.log(np.maximum(values, 1)) for values in (np.arange(edges[-1]), ell))
    cl_muK2 = np.exp(np.interp(ln_wanted, ln_ell, np.log(np.maximum(cl_muK2, 1e-30))))
    if cl_muK2[edges[0] :].min() > 0.02:
        raise InputError(
            f"{table.path}: `cl_muK2` is over 0.02 everywhere, and 1e-5 is usual. "
            "Give C_ell, not ell(ell+1) C_ell / 2pi."
        )
    return cl_muK2 / T_CMB_MUK**2
