"""Names and numbers as people type them."""

import math
import re
import unicodedata
from collections.abc import Sequence

NUMBER = re.compile(r"[-+\u2212]?([0-9]+\.?[0-9]*|\.[0-9]+)([eEdD][-+\u2212]?[0-9]+)?")
_TO_PYTHON = str.maketrans("\u2212dD", "-ee")


def to_number(text: str) -> float:
    """The value of a decimal number, also with a typeset minus or Fortran's exponent. Otherwise NaN."""
    return float(text.translate(_TO_PYTHON)) if NUMBER.fullmatch(text) else math.nan


def rounded(value: float, digits: int = 2) -> str:
    """A number for a message, to so many significant digits: 100 and not 1e+02."""
    return f"{float(f'{value:.{digits}g}'):g}"


def plain(name: str) -> str:
    """A name without letter case and punctuation, so that `T [µK arcmin^2]` is `T_muK_arcmin2`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold().replace("\u03bc", "mu"))


def _edge_names(starts: str, ends: str) -> list[str]:
    return [start + end for start in starts.split() for end in ends.split()]


_LOW, _HIGH = "min low lo lower left start", "max high hi upper up right end"
_USUAL = {
    "ell_min": _edge_names("ell l", _LOW),
    "ell_max": _edge_names("ell l", _HIGH),
    "z_min": _edge_names("z zbin redshift", _LOW),
    "z_max": _edge_names("z zbin redshift", _HIGH),
    "z_mid": _edge_names("z zbin redshift", "mid centre center cen cent"),
    "counts": ["count", "nbin", "ngal", "ngals", "number"],
    "z": ["redshift"],
    "error": [
        "err",
        "errors",
        "uncertainty",
        *_edge_names("fgas fgas500 fstar fstar500 deltasigma ds", "err error"),
    ],
    "f_gas": ["fgas500", "fgas500c"],
    "f_star": ["fstars", "fstellar", "fstar500", "fstar500c"],
    "log10_M500c_Msun": ["logm500cmsun", "log10m500msun", "logm500msun"],
    "R_Mpc_h": ["rpmpch", "rh1mpc", "rph1mpc"],
    "DeltaSigma_h_Msun_pc2": ["dshmsunpc2", "dsigmahmsunpc2", plain("\u0394\u03a3_h_Msun_pc2")],
    "n_z": ["n", "nofz", "pz"],
}


def find_column(name: str, header: Sequence[str]) -> list[int]:
    """Where `name` stands in the header, whatever its case and punctuation; or else its usual other names."""
    keys = [plain(cell) for cell in header]
    exact = [index for index, key in enumerate(keys) if key == plain(name)]
    return exact or [index for index, key in enumerate(keys) if key in _USUAL.get(name, ())]
